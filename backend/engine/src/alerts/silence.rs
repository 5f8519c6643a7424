//! Watches the sources that have an `expect_every`. Only hub 0 does: the others tell it what they have heard.

use serde::{Deserialize, Serialize};
use switchboard_shared::{Name, Period, Timestamp};

use crate::{
    store::{Save, SavedMap, SavedState},
    tx::{Context, Fact},
};

pub struct Silence(SavedMap<Watch>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Watch {
    /// The source's latest event on any hub, or else when the watch began.
    heard_at: Option<Timestamp>,
    /// The `heard_at` of the latest silence that raised an alert.
    announced_since: Option<Timestamp>,
}

impl Silence {
    pub fn new() -> Self {
        Self(SavedMap::new("silence/"))
    }

    pub fn saved_state(&mut self) -> &mut dyn SavedState {
        &mut self.0
    }

    pub fn observe(&mut self, context: &Context, fact: &Fact) {
        if !context.host.is_leader() {
            return;
        }
        let watched = &context.settings.compiled.watched_sources;
        let mut hear = |source: &Name, at: Timestamp, when: Save| {
            if watched.contains_key(source) {
                let heard_at = &mut self.0.edit_to_save(source, when).heard_at;
                *heard_at = (*heard_at).max(Some(at));
            }
        };
        match fact {
            Fact::EventStored { id, source, received_at, .. } => {
                hear(source, *received_at, context.save_urgency(*id))
            }
            Fact::SourceHeardElsewhere { source, at } => hear(source, *at, Save::Now),
            Fact::SourceFellSilent { source, .. } => {
                let watch = self.0.edit(source);
                watch.announced_since = watch.heard_at;
            }
            Fact::ConfigChanged(old) => {
                let newly_watched = watched.keys().filter(|name| !old.0.watched_sources.contains_key(*name));
                newly_watched.for_each(|name| hear(name, context.now, Save::Now));
                self.0.retain(|name, _| watched.contains_key(name));
            }
            Fact::ClockSetBack(step) => {
                let times =
                    self.0.edit_all().flat_map(|watch| [&mut watch.heard_at, &mut watch.announced_since]);
                times.flatten().for_each(|time| step.correct(time));
            }
            _ => {}
        }
    }

    /// The longest that a source may be quiet, and when its present silence reaches that.
    fn deadline(&self, context: &Context, source: &Name) -> Option<(Period, Timestamp)> {
        let every =
            *context.settings.compiled.watched_sources.get(source).filter(|_| context.host.is_leader())?;
        Some((every, self.0.get(source)?.heard_at? + every.0))
    }

    pub fn is_silent(&self, context: &Context, source: &Name) -> bool {
        self.deadline(context, source).is_some_and(|(_, deadline)| deadline <= context.now)
    }

    pub fn unannounced<'a>(
        &'a self,
        context: &'a Context,
    ) -> impl Iterator<Item = (&'a Name, Period, Timestamp)> {
        let unannounced = self.0.iter().filter(|(_, watch)| watch.announced_since != watch.heard_at);
        unannounced.filter_map(|(name, _)| {
            self.deadline(context, name).map(|(every, deadline)| (name, every, deadline))
        })
    }
}
