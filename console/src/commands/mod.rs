//! The command line: one file for each command or family of commands.

mod archive;
mod config;
mod deliveries;
mod destinations;
mod events;
mod filters;
mod jobs;
mod live;
mod login;
mod manual;
mod mistakes;
mod refusals;
mod rows;
mod secrets;
mod send;
mod serve;
mod session;
mod sources;
mod status;

use anyhow::Result;
use clap::{Parser, Subcommand};
use session::{Paging, Session};
use switchboard_shared::api::{GetMetrics, GetOpenApi, ListActions};

use crate::{connection::Connection, demo, exit, output::Format, ui};

/// A webhook gateway. With no command, it opens the console.
#[derive(Parser)]
#[command(name = "switchboard", version, max_term_width = 110, after_help = EXAMPLES)]
#[command(after_long_help = format!("{EXAMPLES}\n\n{}", exit::CODES))]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    drawing: ui::Options,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

const EXAMPLES: &str = "\
Examples:
  switchboard demo                                     # see it work, with nothing set up
  switchboard serve                                    # run a server here
  switchboard                                          # open the console on it
  switchboard login https://hooks.example.com          # or use a deployed one
  switchboard deliveries resend --status failed";

#[derive(Subcommand)]
enum Command {
    /// Watch a throwaway server take and deliver made-up events
    Demo(demo::Args),
    /// Run a server on this machine
    Serve(serve::Args),
    /// Remember a server and its token
    Login(login::Args),
    /// Forget a remembered server
    Logout(login::LogoutArgs),
    /// List the remembered servers, or choose the default
    Servers(login::ServersArgs),
    /// Write a commented config file
    Init(config::InitArgs),
    #[command(flatten)]
    Remote(Box<Remote>),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Print the man page, or write one for each command
    Man(manual::ManArgs),
}

/// The commands that talk to a server.
#[derive(Subcommand)]
enum Remote {
    /// Show what applying a config file would change
    Plan(config::PlanArgs),
    /// Make the server match a config file, all or nothing
    Apply(config::ApplyArgs),
    /// Print the server's config, with placeholders for its secrets
    #[command(after_help = "Examples:\n  switchboard config > switchboard.toml")]
    Config,
    /// Show the server, its sources and destinations, and what needs a person
    Status(status::Args),
    /// List, inspect, resend and cancel deliveries
    #[command(subcommand)]
    Deliveries(deliveries::Command),
    /// Search, inspect, replay and erase events
    #[command(subcommand)]
    Events(events::Command),
    /// Pause, switch, test and address the tools that receive
    #[command(subcommand)]
    Destinations(destinations::Command),
    /// Show and rotate the addresses and secrets of the tools that send
    #[command(subcommand)]
    Sources(sources::Command),
    /// See why requests were refused, and check them again
    #[command(subcommand)]
    Refusals(refusals::Command),
    /// Follow and stop bulk work
    #[command(subcommand)]
    Jobs(jobs::Command),
    /// Post a signed sample or file as a source's tool would
    Send(send::Args),
    /// Follow events and tries as lines
    Tail(live::tail::Args),
    /// Forward the server's events to a program on this machine
    Listen(live::listen::Args),
    /// List what operators did
    #[command(after_help = "Examples:\n  switchboard actions --limit 10")]
    Actions(Paging),
    /// Print the Prometheus metrics
    #[command(after_help = "Examples:\n  switchboard metrics | grep failed")]
    Metrics,
    /// Print the API's OpenAPI document
    #[command(after_help = "Examples:\n  switchboard openapi > openapi.json")]
    Openapi,
    /// Write everything that the server holds to a file
    Export(archive::export::Args),
    /// Merge an export into the server, and leave its destinations paused
    Import(archive::import::Args),
}

impl Cli {
    /// Reads the command line. Help, and most mistakes, are printed by the parser and end the program.
    pub fn read() -> Result<Self> {
        Self::try_parse().map_err(|error| mistakes::without_secret(&error).unwrap_or_else(|| error.exit()))
    }

    pub async fn run(self) -> Result<()> {
        let Self { command, drawing, format, connection } = self;
        let session = || connection.client().map(|client| Session { client, format });
        match command {
            None if ui::is_available() && !format.json => ui::run(connection.client()?, drawing).await,
            None => status::run(&session()?, status::Args::default()).await,
            Some(Command::Demo(args)) => demo::run(&connection, format, drawing, args).await,
            Some(Command::Serve(args)) => serve::run(args).await,
            Some(Command::Login(args)) => login::login(&connection, format, args).await,
            Some(Command::Logout(args)) => login::logout(&connection, format, args),
            Some(Command::Servers(args)) => login::servers(format, args),
            Some(Command::Init(args)) => config::init(format, args),
            Some(Command::Remote(command)) => command.run(&session()?).await,
            Some(Command::Completions(args)) => manual::completions(args),
            Some(Command::Man(args)) => manual::man(args),
        }
    }
}

impl Remote {
    async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Plan(args) => config::plan(session, args).await,
            Self::Apply(args) => config::apply(session, args).await,
            Self::Config => config::print(session).await,
            Self::Status(args) => status::run(session, args).await,
            Self::Deliveries(command) => command.run(session).await,
            Self::Events(command) => command.run(session).await,
            Self::Destinations(command) => command.run(session).await,
            Self::Sources(command) => command.run(session).await,
            Self::Refusals(command) => command.run(session).await,
            Self::Jobs(command) => command.run(session).await,
            Self::Send(args) => send::run(session, args).await,
            Self::Tail(args) => live::tail::run(session, args).await,
            Self::Listen(args) => live::listen::run(session, args).await,
            Self::Actions(paging) => session.list(ListActions::default(), paging, "actions").await,
            Self::Metrics => session.print_document(&GetMetrics {}).await,
            Self::Openapi => session.print_document(&GetOpenApi {}).await,
            Self::Export(args) => archive::export::run(session, args).await,
            Self::Import(args) => archive::import::run(session, args).await,
        }
    }
}
