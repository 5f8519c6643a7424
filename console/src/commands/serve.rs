//! `switchboard serve`

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Result;
use switchboard_local::{Options, Server};
use switchboard_shared::Secret;

use crate::{
    connection::{
        TOKEN_VARIABLE,
        local::{self, Note},
        logins::Logins,
        variable,
    },
    files, listen_address, output, signals,
};

#[derive(clap::Args)]
#[command(after_help = "\
The admin token is SWITCHBOARD_TOKEN. Without it, one is made and stored in the data folder, and your commands on \
this machine find it by themselves. SWITCHBOARD_READ_TOKEN adds a read-only token.

Examples:
  switchboard serve
  switchboard serve --listen 0.0.0.0:8787 --data /var/lib/switchboard")]
pub struct Args {
    /// The address to listen on; a port alone means loopback
    #[arg(long, value_name = "ADDR", default_value = local::DEFAULT_ADDRESS, value_parser = listen_address::parse)]
    listen: SocketAddr,
    /// The folder for the database [default: ~/.local/share/switchboard]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Also deliver to plain http, and to loopback and private addresses
    #[arg(long)]
    allow_private: bool,
    /// Also trust the certificates in this PEM file when delivering
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<()> {
    let stop = signals::stop_requested_unless_detached()?;
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let data = std::path::absolute(args.data.map_or_else(files::data_folder, Ok)?)?;
    let token = variable(TOKEN_VARIABLE).map(Secret::from);
    let makes_token = token.is_none();
    let server = Server::start(Options {
        listen: args.listen,
        data: data.clone(),
        token,
        read_token: variable("SWITCHBOARD_READ_TOKEN").map(Secret::from),
        allow_private: args.allow_private,
        ca_file: args.ca_file,
    })
    .await?;

    let note =
        Note { url: local::url_of(server.address()), token: makes_token.then(|| server.token().clone()) };
    let announcement = local::announce(&note);
    let is_default = announcement.is_ok() && local::running().len() == 1 && !names_another_server();
    let flag = if is_default { String::new() } else { format!(" --url {}", note.url) };
    let token =
        if makes_token { data.join("token").display().to_string() } else { TOKEN_VARIABLE.to_owned() };
    let mut console = format!("switchboard{flag}");
    if let Err(error) = &announcement {
        output::remark(format_args!(
            "Commands on this machine will not find this server by themselves. {error:#}"
        ));
        if makes_token {
            console = format!("{TOKEN_VARIABLE}=$(cat '{}') {console}", token.replace('\'', r"'\''"));
        }
    }
    output::fields([
        ("Listening", format!("http://{}", server.address())),
        ("Data", data.display().to_string()),
        ("Token", token),
        ("Console", console),
    ]);

    stop.await;
    drop(announcement);
    server.shutdown().await;
    Ok(())
}

fn names_another_server() -> bool {
    variable(crate::connection::URL_VARIABLE).is_some()
        || Logins::load().is_ok_and(|logins| logins.default.is_some())
}
