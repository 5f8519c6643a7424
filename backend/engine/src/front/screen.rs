//! What the Worker can do for the hubs with a copy of the sources: send a webhook straight to its own
//! hub, and keep a flood of forgeries away. The copy may be stale, so a hub always has the last word.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use switchboard_shared::{
    HubNumber, Name, Timestamp,
    api::{ApiError, ErrorCode},
    config::SourceConfig,
};

use super::unknown_source;
use crate::{Answer, Hub, Webhook, intake::Sources};

/// How long the Worker refuses by itself before it asks a hub again. A new secret waits no longer than this.
const SCREENING_TIME: Duration = Duration::from_secs(1);

/// What a hub adds to an answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Hint {
    /// Nothing was stored. Give the webhook to that hub.
    Elsewhere(HubNumber),
    /// The hub no longer lists requests like this one, and need not see them.
    Flooded(Flood),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Flood {
    UnknownSources,
    Refusals { source: Name, kept: bool },
}

impl Hint {
    pub(crate) fn into_answer(self) -> Answer {
        let unplaced = ErrorCode::Unavailable
            .because("The hubs are taking up a new config. Nothing was stored; try again.");
        Answer { response: unplaced.into(), hint: Some(self) }
    }
}

/// A hub's sources, with their secrets.
#[derive(Serialize, Deserialize)]
pub struct Directory(BTreeMap<Name, SourceConfig>);

impl Hub {
    pub fn directory(&self) -> Directory {
        Directory(self.rules.settings.config.sources.clone())
    }
}

#[derive(Default)]
pub struct Screen {
    sources: Option<Sources>,
    floods: BTreeMap<Flood, Timestamp>,
}

pub enum Screened {
    Refuse(ApiError),
    /// To this hub, or to any.
    Pass(Option<HubNumber>),
}

impl Screen {
    /// Takes in what a hub sent with its hints.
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
                self.floods.insert(flood.clone(), now + SCREENING_TIME);
            }
        }
    }

    /// For when the config may just have changed.
    pub fn stop_refusing(&mut self) {
        self.floods.clear();
    }

    /// Whether [`Screen::look_at`] could be of any use. If not, the Worker need not touch the webhook.
    pub fn is_of_use(&mut self, hubs: u8, now: fn() -> Timestamp) -> bool {
        // An end that is further off than the screening time is from before the clock went back.
        self.floods.retain(|_, until| now() < *until && *until <= now() + SCREENING_TIME);
        self.sources.is_some() && (hubs > 1 || !self.floods.is_empty())
    }

    pub fn look_at(&self, webhook: &Webhook) -> Screened {
        let Some(sources) = &self.sources else { return Screened::Pass(None) };
        let Some(inspected) = sources.inspect(webhook) else {
            let is_flood = self.floods.contains_key(&Flood::UnknownSources);
            return if is_flood { Screened::Refuse(unknown_source()) } else { Screened::Pass(None) };
        };
        match inspected.result {
            Err(fault)
                if self.floods.contains_key(&Flood::Refusals {
                    source: webhook.source.clone(),
                    kept: sources.is_worth_keeping(webhook, &fault),
                }) =>
            {
                Screened::Refuse(fault.answer())
            }
            _ => Screened::Pass(inspected.hub),
        }
    }
}
