//! The few values that a hub has one of, each as JSON.

use serde::{Serialize, de::DeserializeOwned};
use switchboard_shared::Serial;

use super::{Store, column::Json};
use crate::base::Result;

#[derive(Clone, Copy)]
pub enum Meta {
    Format,
    /// How many hubs the data is spread over.
    Hubs,
    Config,
    Switches,
}

impl Meta {
    fn name(self) -> &'static str {
        match self {
            Self::Format => "format",
            Self::Hubs => "hubs",
            Self::Config => "config",
            Self::Switches => "switches",
        }
    }
}

impl Store {
    pub fn meta<T: DeserializeOwned>(&self, meta: Meta) -> Result<Option<T>> {
        self.one("SELECT value FROM meta WHERE name = ?", params![meta.name()], |row| {
            Ok(row.next::<Json<T>>()?.0)
        })
    }

    pub fn set_meta(&self, meta: Meta, value: &impl Serialize) -> Result<()> {
        let statement = "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2";
        self.execute(statement, params![meta.name(), Json(value)]).map(drop)
    }

    /// The highest serial in any table.
    pub fn last_serial(&self) -> Result<Serial> {
        let statement = "SELECT max(
            ifnull((SELECT max(id) FROM events), 0), ifnull((SELECT max(id) FROM refusals), 0),
            ifnull((SELECT max(id) FROM jobs), 0), ifnull((SELECT max(id) FROM actions), 0))";
        Ok(self.one(statement, &[], |row| row.next())?.unwrap_or_default())
    }
}
