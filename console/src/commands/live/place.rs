//! How far `listen` has come, kept on disk so that it resumes there.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use switchboard_shared::{EventId, Timestamp};

use crate::files;

#[derive(Default, Serialize, Deserialize)]
pub struct Place {
    /// Where the present page of the feed starts.
    pub cursor: Option<String>,
    /// Where the first page starts, until there is a cursor.
    pub since: Option<Timestamp>,
    /// The events of that page that have been forwarded.
    pub forwarded: Vec<EventId>,
    #[serde(skip)]
    path: PathBuf,
}

impl Place {
    /// The place of the listener that `identity` describes.
    pub fn load(identity: &impl Serialize) -> Result<Self> {
        let name = hex::encode(&Sha256::digest(serde_json::to_vec(identity)?)[..16]);
        let path = files::state_folder()?.join("listen").join(name);
        let stored = files::read_if_present(&path)?.map(|text| serde_json::from_str(&text)).transpose();
        let stored =
            stored.map_err(|_| anyhow::anyhow!("{} is damaged. Remove it to start anew.", path.display()))?;
        Ok(Self { path, ..stored.unwrap_or_default() })
    }

    pub fn is_known(&self) -> bool {
        self.cursor.is_some() || self.since.is_some()
    }

    pub fn start_anew(&mut self, since: Option<Timestamp>) {
        (self.cursor, self.since) = (None, since);
        self.forwarded.clear();
    }

    pub fn pass(&mut self, event: EventId) -> Result<()> {
        self.forwarded.push(event);
        self.save()
    }

    pub fn turn_to(&mut self, cursor: String) -> Result<()> {
        if self.cursor.as_ref() == Some(&cursor) {
            return Ok(());
        }
        self.start_anew(None);
        self.cursor = Some(cursor);
        self.save()
    }

    fn save(&self) -> Result<()> {
        files::save_unsynced(&self.path, &serde_json::to_vec(self)?)
    }
}
