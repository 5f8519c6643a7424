//! Which server a command talks to, and with which token.

pub mod local;
pub mod logins;

use std::env;

use anyhow::Result;
use logins::{Login, Logins};
use switchboard_shared::{Name, Secret, api};
use url::{Host, Url};

use crate::{client::Client, exit::Exit};

pub const URL_VARIABLE: &str = "SWITCHBOARD_URL";
pub const TOKEN_VARIABLE: &str = "SWITCHBOARD_TOKEN";

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Connection {
    /// The server's address [env: SWITCHBOARD_URL]; its token comes from SWITCHBOARD_TOKEN or a login
    #[arg(long, global = true, value_parser = parse_server_url, conflicts_with = "server")]
    pub url: Option<Url>,
    /// A server that `login` remembered, or `local` for this machine's `serve`
    #[arg(long, global = true, value_name = "NAME")]
    pub server: Option<Name>,
    /// Send the token over plain http, also to another machine
    #[arg(long, global = true, env = "SWITCHBOARD_ALLOW_HTTP", value_parser = clap::builder::FalseyValueParser::new())]
    pub allow_http: bool,
}

/// A server, and what this machine remembers about it.
struct Known {
    url: Url,
    token: Option<Secret>,
    allow_http: bool,
}

impl Connection {
    /// Whether the command line itself names a server.
    pub fn is_named(&self) -> bool {
        self.url.is_some() || self.server.is_some()
    }

    /// The address from `--url`, or else from the environment.
    pub fn given_url(&self) -> Result<Option<Url>> {
        if self.is_named() {
            return Ok(self.url.clone());
        }
        let parsed = variable(URL_VARIABLE).map(|text| parse_server_url(&text)).transpose();
        parsed.map_err(|cause| Exit::Usage.because(format!("{URL_VARIABLE} is wrong: {cause}.")))
    }

    pub fn client(&self) -> Result<Client> {
        let (url, given) = (self.given_url()?, variable(TOKEN_VARIABLE).map(Secret::from));
        let needs_logins = match &self.server {
            Some(name) => **name != *local::NAME,
            None => url.as_ref().is_none_or(|url| given.is_none() && local::token_for(url).is_none()),
        };
        let logins = if needs_logins { Logins::load()? } else { Logins::load().unwrap_or_default() };
        let known = match (url, self.server.as_ref().or(logins.default.as_ref())) {
            (Some(url), _) => known_at(url, &logins),
            (None, Some(name)) if **name != *local::NAME => known_from(logins.get(name)?)?,
            (None, _) => known_at(local::only_url()?, &Logins::default()),
        };
        // A server chosen by name gets its own token, not one that was exported for another.
        let token = if self.server.is_some() { known.token.or(given) } else { given.or(known.token) };
        let token = token.ok_or_else(|| {
            let url = shown(&known.url);
            Exit::Denied.because(format!(
                "There is no token for {url}. Set {TOKEN_VARIABLE}, or run `switchboard login {url}`."
            ))
        })?;
        require_privacy(&known.url, self.allow_http || known.allow_http)?;
        Ok(Client::new(&known.url, token)?)
    }
}

fn known_from(login: &Login) -> Result<Known> {
    let url = parse_server_url(&login.url).map_err(anyhow::Error::msg)?;
    Ok(Known { url, token: Some(login.token.clone()), allow_http: login.allow_http })
}

fn known_at(url: Url, logins: &Logins) -> Known {
    let mut remembered = logins.servers.values().filter_map(|login| known_from(login).ok());
    let known = remembered.find(|known| known.url == url);
    known.unwrap_or_else(|| Known { token: local::token_for(&url), url, allow_http: false })
}

/// Fails if a token would cross a network unencrypted.
pub fn require_privacy(url: &Url, allow_http: bool) -> Result<()> {
    if url.scheme() == "http" && !is_loopback(url) && !allow_http {
        return Err(Exit::Usage.because(format!(
            "{} is plain http to another machine, so anyone on the way could read the token. Use https, or \
             pass --allow-http on a network that you trust.",
            shown(url)
        )));
    }
    Ok(())
}

/// An environment variable that is set and not blank.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn shown(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// An address as people type it. Without a scheme it is https, or http on this machine.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let parsed = if text.contains("://") {
        Url::parse(text)
    } else {
        let plain = Url::parse(&format!("http://{text}"));
        if plain.as_ref().is_ok_and(is_loopback) { plain } else { Url::parse(&format!("https://{text}")) }
    };
    match parsed {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err("the address must start with https:// or http://".to_owned()),
        Err(cause) => Err(format!("{cause}; write an address such as https://hooks.example.com")),
    }
}

pub fn parse_server_url(text: &str) -> Result<Url, String> {
    let url = parse_url(text)?;
    if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some() {
        return Err(format!("give the server's address alone, and the token in {TOKEN_VARIABLE}"));
    }
    let is_a_source = url.path().trim_end_matches('/').rsplit('/').nth(1) == Some("hooks");
    if is_a_source || url.path().contains(api::PREFIX) {
        return Err(format!("give the server's own address, without {} or /hooks/<source>", api::PREFIX));
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_scheme_is_the_safe_one() {
        for (typed, meant) in [
            (" hooks.example.com\n", "https://hooks.example.com/"),
            ("localhost:8787", "http://localhost:8787/"),
            ("[::1]:8787", "http://[::1]:8787/"),
            ("localhost.example.com", "https://localhost.example.com/"),
        ] {
            assert_eq!(parse_server_url(typed).unwrap().as_str(), meant);
        }
        assert!(parse_server_url("https://example.com/hooks/").is_ok());
        assert!(parse_server_url("https://example.com/hooks/shop").is_err());
        assert!(parse_server_url("https://example.com/api/v1/").is_err());
        assert!(parse_server_url("ftp://example.com").is_err());
        assert!(parse_server_url("https://admin:token@example.com").is_err());
    }

    #[test]
    fn the_token_crosses_no_network_in_the_clear() {
        let connects = |url: &str, allowed| require_privacy(&url.parse().unwrap(), allowed).is_ok();
        assert!(connects("http://127.0.0.1:8787", false));
        assert!(!connects("http://127.0.0.1.example.com", false));
        assert!(!connects("http://192.0.2.1", false));
        assert!(connects("http://192.0.2.1", true));
    }
}
