//! The servers that `switchboard login` remembers.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use switchboard_shared::{Name, Secret};

use crate::{exit::Exit, files, text};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Logins {
    /// The server for commands that name none. Without one, it is this machine's.
    pub default: Option<Name>,
    pub servers: BTreeMap<Name, Login>,
}

#[derive(Serialize, Deserialize)]
pub struct Login {
    pub url: String,
    pub token: Secret,
    #[serde(default)]
    pub allow_http: bool,
}

impl Logins {
    pub fn path() -> Result<PathBuf> {
        Ok(files::config_folder()?.join("servers.toml"))
    }

    pub fn load() -> Result<Self> {
        // A service account may have no home, and needs none to use the environment.
        let Ok(path) = Self::path() else { return Ok(Self::default()) };
        let text = files::read_if_present(&path)?.unwrap_or_default();
        // The parser's own message would quote a token.
        toml::from_str(&text)
            .map_err(|_| anyhow!("{} is damaged. Remove it and log in again.", path.display()))
    }

    pub fn save(&self) -> Result<()> {
        files::save(&Self::path()?, toml::to_string(self)?.as_bytes())
    }

    pub fn get(&self, name: &Name) -> Result<&Login> {
        self.servers.get(name).ok_or_else(|| {
            let hint = text::suggestion(name, self.servers.keys().map(|name| &**name));
            Exit::Usage.because(format!(
                "No server is remembered as {name}.{hint} `switchboard servers` lists them."
            ))
        })
    }
}
