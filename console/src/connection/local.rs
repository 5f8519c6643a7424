//! How commands find a `switchboard serve` on this machine.
//!
//! Each server keeps a private note in the user's state folder, and a lock on it. The lock goes with the
//! process, so a token is never sent to a port that a dead server left behind.

use std::{
    fs::{self, File},
    io::Write,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use switchboard_shared::Secret;
use tempfile::NamedTempFile;
use url::Url;

use super::{TOKEN_VARIABLE, URL_VARIABLE, variable};
use crate::{exit::Exit, files};

/// What `--server` calls it.
pub const NAME: &str = "local";
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8787";

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub url: String,
    /// The token that the server made for itself. One from the environment is never written down.
    pub token: Option<Secret>,
}

fn folder() -> Result<PathBuf> {
    Ok(files::state_folder()?.join("running"))
}

/// Where this machine reaches a server that listens on `address`.
pub fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{address}")
}

/// Makes a server known for as long as the returned file is kept.
pub fn announce(note: &Note) -> Result<NamedTempFile> {
    let folder = folder()?;
    let write = || {
        files::make_private_folder(&folder)?;
        let mut file = NamedTempFile::with_prefix_in("server-", &folder)?;
        file.as_file().lock()?;
        file.write_all(&serde_json::to_vec(note)?)?;
        anyhow::Ok(file)
    };
    write().with_context(|| format!("Cannot write in {}", folder.display()))
}

pub fn running() -> Vec<Note> {
    let entries = folder().ok().and_then(|folder| fs::read_dir(folder).ok());
    entries.into_iter().flatten().filter_map(|entry| read_if_alive(entry.ok()?.path())).collect()
}

fn read_if_alive(path: PathBuf) -> Option<Note> {
    let file = File::open(&path).ok()?;
    // A note is written after it is locked, so one that parses and has no lock was left by a crash.
    let note = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
    if file.try_lock_shared().is_ok() {
        fs::remove_file(path).ok();
        return None;
    }
    Some(note)
}

/// The address of the one server that runs here.
pub fn only_url() -> Result<Url> {
    let urls: Vec<_> = running().into_iter().map(|note| note.url).collect();
    match urls.as_slice() {
        [url] => Ok(url.parse()?),
        // Another user's server, or the Worker on workerd.
        [] if variable(TOKEN_VARIABLE).is_some() => Ok(format!("http://{DEFAULT_ADDRESS}").parse()?),
        [] => Err(Exit::Unreachable.because(format!(
            "No server is running here, and none is named. Try `switchboard demo`, start one with \
             `switchboard serve`, or name one with `switchboard login URL`, --url or {URL_VARIABLE}."
        ))),
        several => Err(Exit::Usage
            .because(format!("Several servers run here: {}. Choose one with --url.", several.join(", ")))),
    }
}

pub fn token_for(url: &Url) -> Option<Secret> {
    let mut url = url.clone();
    if url.host_str() == Some("localhost") {
        url.set_ip_host(Ipv4Addr::LOCALHOST.into()).ok()?;
    }
    running().into_iter().find(|note| note.url.parse().as_ref() == Ok(&url))?.token
}
