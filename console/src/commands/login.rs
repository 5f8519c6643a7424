//! `switchboard login`, `logout` and `servers`

use anyhow::Result;
use serde::Serialize;
use switchboard_shared::{Name, Secret, Timestamp, api::GetOverview};
use url::Url;

use crate::{
    client::Client,
    connection::{
        self, Connection, TOKEN_VARIABLE, URL_VARIABLE, local,
        logins::{Login, Logins},
        parse_server_url, variable,
    },
    exit::Exit,
    output::{self, Cell, Format, Row, Table, cells},
    text,
};

#[derive(clap::Args)]
#[command(after_help = "\
The token is SWITCHBOARD_TOKEN, or else read from standard input. It is checked, and kept in a file that you \
alone can read. The server becomes the default.

Examples:
  switchboard login https://hooks.example.com
  switchboard login https://hooks.staging.example.com --name staging < token.txt
  switchboard status --server staging")]
pub struct Args {
    /// The server's address
    #[arg(value_name = "URL", value_parser = parse_server_url)]
    address: Option<Url>,
    /// What --server calls it [default: made from the address]
    #[arg(long)]
    name: Option<Name>,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  switchboard logout staging")]
pub struct LogoutArgs {
    /// The server to forget [default: the default one]
    name: Option<Name>,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  switchboard servers\n  switchboard servers --use staging\n  switchboard servers --use local"
)]
pub struct ServersArgs {
    /// Make this one the default; `local` is this machine's `serve`
    #[arg(long = "use", value_name = "NAME")]
    chosen: Option<Name>,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    url: &'a str,
    default: bool,
}

impl Row for Listed<'_> {
    const HEADINGS: &'static [&'static str] = &["NAME", "ADDRESS", "DEFAULT"];

    fn cells(&self, _: Timestamp) -> Vec<Cell> {
        cells![self.name, self.url, if self.default { "yes" } else { "" }]
    }
}

pub async fn login(connection: &Connection, format: Format, args: Args) -> Result<()> {
    let missing = || Exit::Usage.because("Name the server: switchboard login https://hooks.example.com");
    let url = args.address.map_or_else(|| connection.given_url()?.ok_or_else(missing), Ok)?;
    connection::require_privacy(&url, connection.allow_http)?;
    let mut logins = Logins::load()?;
    let known = logins.servers.iter().find(|(_, login)| login.url.parse().as_ref() == Ok(&url));
    let name = args.name.or(connection.server.clone()).or(known.map(|(name, _)| name.clone()));
    let name = name.map_or_else(|| name_for(&url), Ok)?;
    if &*name == local::NAME {
        return Err(
            Exit::Usage.because("`local` stands for this machine's own server. Choose another --name.")
        );
    }
    let token = variable(TOKEN_VARIABLE)
        .map_or_else(|| output::read_secret("token"), |token| Ok(Secret::from(token)))?;
    let client = Client::new(&url, token.clone())?;
    client.call(&GetOverview::default()).await?;

    let url = client.url();
    logins
        .servers
        .insert(name.clone(), Login { url: url.to_owned(), token, allow_http: connection.allow_http });
    logins.default = Some(name.clone());
    logins.save()?;
    let sentence =
        format!("Remembered {url} as {name}, in {}. It is now the default.", Logins::path()?.display());
    format.say(&Listed { name: &name, url, default: true }, sentence);
    remark_on_override();
    Ok(())
}

fn name_for(url: &Url) -> Result<Name> {
    let words = url.authority().split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-");
    name.parse()
        .map_err(|_| Exit::Usage.because("The address is too long to be a name. Choose one with --name."))
}

pub fn logout(connection: &Connection, format: Format, args: LogoutArgs) -> Result<()> {
    let mut logins = Logins::load()?;
    let name = args.name.or(connection.server.clone()).or(logins.default.clone());
    let name = name
        .ok_or_else(|| Exit::Usage.because("Name the server to forget. `switchboard servers` lists them."))?;
    let url = logins.get(&name)?.url.clone();
    logins.servers.remove(&name);
    logins.default.take_if(|default| *default == name);
    logins.save()?;
    format.say(
        &Listed { name: &name, url: &url, default: false },
        format_args!("Forgot {name} and its token."),
    );
    Ok(())
}

pub fn servers(format: Format, args: ServersArgs) -> Result<()> {
    let mut logins = Logins::load()?;
    if let Some(name) = args.chosen {
        logins.default =
            (&*name != local::NAME).then(|| logins.get(&name).map(|_| name.clone())).transpose()?;
        logins.save()?;
    }
    let running = local::running();
    let is_local_default = logins.default.is_none() && running.len() == 1;
    let here =
        running.iter().map(|note| Listed { name: local::NAME, url: &note.url, default: is_local_default });
    let remembered = logins.servers.iter().map(|(name, login)| Listed {
        name,
        url: &login.url,
        default: logins.default.as_ref() == Some(name),
    });
    let all: Vec<_> = here.chain(remembered).collect();
    if all.is_empty() {
        output::remark(
            "No server is remembered or running here. Try `switchboard login URL` or `switchboard serve`.",
        );
    }
    Table::new(format, text::now()).print(&all);
    remark_on_override();
    Ok(())
}

fn remark_on_override() {
    if variable(URL_VARIABLE).is_some() {
        output::remark(format_args!("{URL_VARIABLE} is set, and comes before the default."));
    }
}
