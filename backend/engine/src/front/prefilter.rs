//! What the front can do for the hubs with a copy of the sources: send a webhook straight to its own hub, and keep a
//! flood of forgeries away. The copy may be stale, so a hub always has the last word.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use switchboard_shared::{HubNumber, Name, Timestamp, api::ApiError, config::SourceConfig};

use crate::{
    config::Settings,
    intake::{Flood, Hint, unknown_source},
    senders::{Sources, Webhook},
};

/// How long the front refuses a flood by itself before it asks a hub again. A new secret waits no longer than this.
const REFUSING_TIME: Duration = Duration::from_secs(1);

/// A hub's sources, with their secrets. It must go no further than the front.
#[derive(Serialize, Deserialize)]
pub struct Directory(BTreeMap<Name, SourceConfig>);

impl Directory {
    /// For a host to send along with any [`Hint`].
    pub fn of(settings: &Settings) -> Self {
        Self(settings.config().sources.clone())
    }
}

/// What one front has learned from the hubs' hints.
#[derive(Default)]
pub struct Prefilter {
    sources: Option<Sources>,
    /// Until when each is refused here.
    floods: BTreeMap<Flood, Timestamp>,
}

impl Prefilter {
    /// Takes in a hub's hints, and the directory that came with them.
    pub fn learn<'a>(
        &mut self,
        hints: impl Iterator<Item = &'a Hint>,
        directory: &Directory,
        hubs: u8,
        now: Timestamp,
    ) {
        self.sources = Some(Sources::new(&directory.0, hubs));
        for hint in hints {
            if let Hint::Flooded(flood) = hint {
                self.floods.insert(flood.clone(), now + REFUSING_TIME);
            }
        }
    }

    /// For when the config may just have changed.
    pub fn stop_refusing(&mut self) {
        self.floods.clear();
    }

    /// Whether [`Prefilter::check`] could be of any use. If not, the front need not touch the webhook's body.
    pub fn is_of_use(&mut self, hubs: u8, now: impl Fn() -> Timestamp) -> bool {
        // An end that is further off than the refusing time is from before the clock went back.
        self.floods.retain(|_, until| now() < *until && *until <= now() + REFUSING_TIME);
        self.sources.is_some() && (hubs > 1 || !self.floods.is_empty())
    }

    /// Refuses a webhook that is part of a flood. For any other, gives its hub if that can be told.
    pub fn check(&self, webhook: &Webhook) -> Result<Option<HubNumber>, ApiError> {
        let Some(sources) = &self.sources else { return Ok(None) };
        let Some(inspected) = sources.inspect(webhook) else {
            return if self.floods.contains_key(&Flood::UnknownSources) {
                Err(unknown_source())
            } else {
                Ok(None)
            };
        };
        let flood_of = |fault| Flood::Refusals {
            source: webhook.source.clone(),
            kept: sources.is_worth_keeping(webhook, fault),
        };
        match &inspected.result {
            Err(fault) if self.floods.contains_key(&flood_of(fault)) => Err(fault.answer()),
            _ => Ok(inspected.hub),
        }
    }
}
