//! What hubs tell each other. Hub 0 sends out its settings; the others send it what it needs for alerts.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use switchboard_shared::{HubNumber, Name, Timestamp};

use super::{Hub, alerts::Signal};
use crate::{error::Result, setup::Settings};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// It holds secrets, and may travel only between hubs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mail(Letter);

#[derive(Clone, Serialize, Deserialize)]
enum Letter {
    Settings(Box<Settings>),
    News { revision: u64, signals: Vec<Signal>, heard: Vec<(Name, Timestamp)> },
    Thanks,
}

/// For each hub with mail under way or undeliverable: when to send again. `None` while it is under way.
#[derive(Default)]
pub(super) struct Post(BTreeMap<HubNumber, Option<Timestamp>>);

impl Hub {
    /// False on a new hub that has not heard from hub 0. Exchanging its mail mends that.
    pub fn has_settings(&self) -> bool {
        self.rules.settings.revision > 0
    }

    /// Watched sources with an event that hub 0 does not know of, and when it has to be told.
    fn unreported(&self) -> impl Iterator<Item = (&Name, Timestamp, Timestamp)> {
        self.rules.settings.config.sources.iter().filter_map(|(name, source)| {
            let (every, tally) = (source.expect_every?, self.tally.sources.get(name)?);
            let latest = tally.last_event_at.filter(|latest| Some(*latest) > tally.heard_at)?;
            Some((name, latest, tally.heard_at.unwrap_or_default() + every.0 / 4))
        })
    }

    /// The hubs that are owed mail, and from when.
    fn owed(&self) -> Vec<(HubNumber, Timestamp)> {
        if self.host.is_leader() {
            let is_behind = |hub: &u8| self.tally.followers.get(hub) != Some(&self.rules.settings.revision);
            return (1..self.host.hubs)
                .filter(is_behind)
                .map(|hub| (HubNumber(hub), Timestamp::EPOCH))
                .collect();
        }
        let is_urgent = !self.has_settings() || !self.tally.alerts.outbox.is_empty();
        let from = self.unreported().map(|(.., due)| due).chain(is_urgent.then_some(Timestamp::EPOCH)).min();
        from.map(|from| (HubNumber::LEADER, from)).into_iter().collect()
    }

    fn sendable(&self) -> impl Iterator<Item = (HubNumber, Timestamp)> {
        self.owed().into_iter().filter_map(|(hub, from)| {
            Some((hub, self.post.0.get(&hub).copied().unwrap_or(Some(from))?.max(from)))
        })
    }

    pub(super) fn next_mail(&self) -> Option<Timestamp> {
        self.sendable().map(|(_, from)| from).min()
    }

    /// Mail for the host to carry to [`Hub::receive`], and to bring the reply of to [`Hub::mail_returned`].
    ///
    /// With `urgently`, mail that is already under way or resting is sent again, so that the caller can wait for it.
    pub fn take_mail(&mut self, now: Timestamp, urgently: bool) -> Vec<(HubNumber, Mail)> {
        let owed = if urgently { self.owed() } else { self.sendable().collect() };
        let to: Vec<_> = owed.into_iter().filter(|(_, from)| *from <= now).map(|(hub, _)| hub).collect();
        self.post.0.extend(to.iter().map(|hub| (*hub, None)));
        let letter = || match self.host.is_leader() {
            true => Letter::Settings(Box::new(self.rules.settings.clone())),
            false => Letter::News {
                revision: self.rules.settings.revision,
                signals: self.tally.alerts.outbox.clone(),
                heard: self.unreported().map(|(name, latest, _)| (name.clone(), latest)).collect(),
            },
        };
        to.into_iter().map(|hub| (hub, Mail(letter()))).collect()
    }

    pub fn receive(&mut self, now: Timestamp, Mail(letter): Mail) -> Result<Mail> {
        self.now = now;
        self.write(|hub| match letter {
            Letter::Settings(settings) if settings.revision > hub.rules.settings.revision => {
                hub.adopt(*settings).map(|()| Letter::Thanks)
            }
            Letter::News { revision, signals, heard } => {
                for Signal { topic, subject, count, detail } in signals {
                    hub.raise(topic, &subject, count, &detail);
                }
                for (source, at) in heard {
                    let tally = hub.tally.source(&source);
                    tally.heard_at = tally.heard_at.max(Some(at));
                    hub.tally.must_save();
                }
                let settings = &hub.rules.settings;
                Ok(if revision < settings.revision {
                    Letter::Settings(Box::new(settings.clone()))
                } else {
                    Letter::Thanks
                })
            }
            Letter::Settings(_) | Letter::Thanks => Ok(Letter::Thanks),
        })
        .map(Mail)
    }

    /// `reply` is `None` if the other hub could not be reached.
    pub fn mail_returned(
        &mut self,
        now: Timestamp,
        to: HubNumber,
        Mail(sent): Mail,
        reply: Option<Mail>,
    ) -> Result<()> {
        self.post.0.insert(to, Some(now + RETRY_PAUSE));
        let Some(reply) = reply else { return Ok(()) };
        self.receive(now, reply)?;
        self.write(|hub| {
            match sent {
                Letter::Settings(settings) => {
                    let known = hub.tally.followers.entry(to.0).or_default();
                    *known = settings.revision.max(*known);
                }
                Letter::News { signals, heard, .. } => {
                    let outbox = &mut hub.tally.alerts.outbox;
                    outbox.drain(..signals.len().min(outbox.len()));
                    heard.into_iter().for_each(|(source, at)| hub.tally.source(&source).heard_at = Some(at));
                }
                Letter::Thanks => {}
            }
            hub.tally.must_save();
            Ok(())
        })?;
        self.post.0.remove(&to);
        Ok(())
    }
}
