//! The switches of a borrowed server, as the demo found them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use switchboard_shared::{
    Name,
    api::{GetOverview, PauseDestination, ResumeDestination, SetMode},
    model::{Mode, Overview, Pause},
};

use super::{Player, story};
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

    /// Undoes only what `player` can have done. Anything else is another operator's work.
    pub async fn put_back(&self, client: &Client, player: Player) -> Result<()> {
        self.set(client, player)
            .await
            .context("The switches may not be as they were. See `switchboard destinations list`")
    }

    async fn set(&self, client: &Client, player: Player) -> Result<()> {
        for (name, now) in Self::of(&client.call(&GetOverview::default()).await?).0 {
            let Some(before) = self.0.get(&name) else { continue };
            if let Some((mode, now)) = before.mode.zip(now.mode)
                && now != mode
                && (player == Player::Person || story::sets(&name, now))
            {
                client.call(&SetMode { name: name.clone(), mode }).await?;
            }
            match (before.paused, now.paused) {
                _ if player == Player::Story => continue,
                (None, Some(Pause::Operator)) => client.call(&ResumeDestination { name }).await?,
                (Some(_), None) => client.call(&PauseDestination { name }).await?,
                _ => continue,
            };
        }
        Ok(())
    }
}
