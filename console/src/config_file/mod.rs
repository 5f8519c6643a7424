//! The config file: reading it, and pointing at the places that are wrong.
//!
//! No message repeats a value or a line of the file, since any of them may be a secret.

mod explain;
mod places;
#[cfg(test)]
mod tests;
mod variables;

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result};
use places::Places;
use serde::Deserialize;
use switchboard_shared::{
    config::{Config, Problem},
    limits::API_BODY_BYTES,
};
use toml::de::{DeTable, Deserializer};
use variables::Variables;

use crate::{exit::Exit, text};

/// What `switchboard init` writes: a new server's set-up, with every setting explained.
pub use switchboard_shared::config::STARTER;

/// Looks up an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct ConfigFile {
    pub config: Config,
    places: Places,
}

impl ConfigFile {
    pub fn load(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(API_BODY_BYTES as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("Cannot read {}", path.display()))?;
        Self::parse(&path.display().to_string(), &bytes, &|name| std::env::var(name).ok()).map_err(refused)
    }

    /// Fails with one line for each thing that is wrong.
    fn parse(name: &str, bytes: &[u8], environment: Environment) -> Result<Self, Vec<String>> {
        if bytes.len() > API_BODY_BYTES {
            let limit = text::size(API_BODY_BYTES as u64);
            return Err(vec![format!("{name}: a config may have {limit} at most. Is this the right file?")]);
        }
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = bytes.iter().take(error.valid_up_to()).filter(|&&byte| byte == b'\n').count() + 1;
            vec![format!("{name}:{line}: this is not UTF-8. Save the file again with that encoding.")]
        })?;
        // Otherwise a template would depend on the editor that saved it.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut places = Places::new(name, &text);

        let mut table = DeTable::parse(&text).map_err(|error| {
            let offset = error.span().unwrap_or_default().start;
            vec![places.at(offset, &explain::syntax(error.message(), &text, offset))]
        })?;
        places.learn(table.get_ref());

        let variables = Variables::fill_in(table.get_mut(), environment).map_err(|unfilled| {
            Vec::from_iter(unfilled.iter().map(|(offset, cause)| places.at(*offset, cause)))
        })?;
        let mut config = Config::deserialize(Deserializer::from(table)).map_err(|error| {
            vec![places.at(error.span().unwrap_or_default().start, &explain::meaning(error.message()))]
        })?;
        variables.protect(&mut config);
        if config == Config::default() {
            let cause = "the file sets nothing, so applying it would remove everything";
            return Err(vec![format!("{name}: {cause}. `switchboard config` prints the server's config.")]);
        }
        Ok(Self { config, places })
    }

    /// What the server said about a key, with that key's place in the file.
    pub fn locate(&self, problem: &Problem) -> String {
        self.places.of_key(&problem.path, &problem.message)
    }

    /// The error for a config that the server refused.
    pub fn refused_for(&self, problems: &[Problem]) -> anyhow::Error {
        refused(problems.iter().map(|problem| self.locate(problem)).collect())
    }
}

fn refused(lines: Vec<String>) -> anyhow::Error {
    let lines: Vec<_> = lines.iter().map(|line| text::clean(line)).collect();
    Exit::InvalidConfig
        .because(format!("The config is invalid, and nothing was changed.\n{}", lines.join("\n")))
}

/// The file that loads as `config`.
pub fn render(config: &Config) -> Result<String> {
    Ok(variables::escape(&toml::to_string(config)?, config))
}
