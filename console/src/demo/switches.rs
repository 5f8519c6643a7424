//! The switches of a borrowed server, as the demo found them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use switchboard_shared::{
    Name,
    api::{GetOverview, PauseDestination, ResumeDestination, SetMode},
    model::{Mode, Overview, Pause},
};

use crate::client::Client;

pub struct Switches(BTreeMap<Name, Switch>);

struct Switch {
    mode: Option<Mode>,
    paused: Option<Pause>,
}

impl Switches {
    pub fn of(overview: &Overview) -> Self {
        let switches = overview.destinations.iter().map(|destination| {
            (destination.name.clone(), Switch { mode: destination.target.mode(), paused: destination.paused })
        });
        Self(switches.collect())
    }

    pub async fn put_back(&self, client: &Client) -> Result<()> {
        self.set(client)
            .await
            .context("The switches may not be as they were. See `switchboard destinations list`")
    }

    async fn set(&self, client: &Client) -> Result<()> {
        for (name, now) in Self::of(&client.call(&GetOverview {}).await?).0 {
            let Some(before) = self.0.get(&name) else { continue };
            if let Some(mode) = before.mode.filter(|&mode| now.mode.is_some_and(|now| now != mode)) {
                client.call(&SetMode { name: name.clone(), mode }).await?;
            }
            match (before.paused, now.paused) {
                (None, Some(Pause::Operator)) => client.call(&ResumeDestination { name }).await?,
                (Some(_), None) => client.call(&PauseDestination { name }).await?,
                _ => continue,
            };
        }
        Ok(())
    }
}
