//! `switchboard demo`

mod endpoint;
mod stage;
mod story;
mod switches;
mod traffic;

use anyhow::Result;
use switchboard_local::{Options, Server};
use switchboard_shared::{api::GetOverview, model::Overview};
use switches::Switches;

use crate::{
    client::Client,
    connection::{Connection, local},
    exit::Exit,
    output::{self, Format},
    sender, signals, ui,
};

#[derive(clap::Args)]
#[command(after_help = "\
Without --url or --server it starts a server of its own, and removes it afterwards. SWITCHBOARD_URL is never \
used. On another server the made-up events and refusals stay, and the switches are put back.

Examples:
  switchboard demo
  switchboard demo --headless
  switchboard demo --url https://hooks.example.com")]
pub struct Args {
    /// Walk through the story in plain lines and check each step; the default without a terminal
    #[arg(long)]
    headless: bool,
    /// Go ahead even if made-up events could reach a real address
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    drawing: ui::Options,
}

/// Whose server the demo runs on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Venue {
    Throwaway,
    Borrowed,
}

/// Who flips the switches.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Player {
    Story,
    /// At the console, where they can change any switch.
    Person,
}

/// `drawing` is what stood before the command's name.
pub async fn run(
    connection: &Connection,
    format: Format,
    drawing: ui::Options,
    mut args: Args,
) -> Result<()> {
    args.drawing.ascii |= drawing.ascii;
    let player =
        if args.headless || format.json || !ui::is_available() { Player::Story } else { Player::Person };
    let stop = signals::stop_requested()?;
    let play = async |client: &Client, venue| {
        tokio::select! {
            played = perform(client, venue, player, format, &args) => played,
            () = stop => Err(Exit::Interrupted.because("The demo was stopped.")),
        }
    };
    if connection.is_named() {
        let client = connection.client()?;
        let overview = client.call(&GetOverview::default()).await?;
        if !args.yes {
            require_no_real_address(&overview)?;
        }
        let switches = Switches::of(&overview);
        let played = play(&client, Venue::Borrowed).await;
        let restored = switches.put_back(&client, player).await;
        if let (Err(error), Err(_)) = (&played, &restored) {
            output::remark(error);
        }
        return restored.and(played);
    }

    let data = tempfile::Builder::new().prefix("switchboard-demo-").tempdir()?;
    let server = Server::start(Options {
        listen: ([127, 0, 0, 1], 0).into(),
        data: data.path().to_owned(),
        token: None,
        read_token: None,
        // So that Your endpoint can be a program on this machine.
        allow_private: true,
        ca_file: None,
    })
    .await?;
    let client = Client::new(&local::url_of(server.address()).parse()?, server.token().clone())?;
    let played = play(&client, Venue::Throwaway).await;
    server.shutdown().await;
    played
}

async fn perform(client: &Client, venue: Venue, player: Player, format: Format, args: &Args) -> Result<()> {
    if player == Player::Story {
        return story::tell(client, venue, format).await;
    }
    let _senders = traffic::start(client).await?;
    ui::run(client.clone(), ui::Options { demo: true, ..args.drawing }).await
}

/// The built-in source counts too: the demo's failures raise alerts.
fn require_no_real_address(overview: &Overview) -> Result<()> {
    let sources: Vec<_> = overview.sources.iter().map(|source| source.name.clone()).collect();
    let real = sender::real_addresses(overview, &sources);
    if real.is_empty() {
        return Ok(());
    }
    Err(Exit::Usage.because(format!(
        "Nothing was sent, because made-up events or their alerts could reach {}. Pass --yes to send them anyway.",
        sender::list_addresses(&real)
    )))
}
