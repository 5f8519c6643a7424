//! What hubs tell each other. Hub 0 sends out its settings; the others send it what it needs for alerts.
//! Any hub hands on a re-checked request that belongs to another.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use switchboard_shared::{EventId, Headers, HubNumber, Name, RefusalId, Timestamp};

use super::{Hub, alerts::Signal, clock::SetBack, refuse_hub_count};
use crate::{Upload, Webhook, error::Result, setup::Settings};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// It holds secrets, and may travel only between hubs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mail {
    /// How many hubs its sender believes in. While a deploy spreads, hubs can differ in that.
    hubs: u8,
    letter: Letter,
}

#[derive(Clone, Serialize, Deserialize)]
enum Letter {
    Settings(Box<Settings>),
    News { revision: u64, signals: Vec<Signal>, heard: Vec<(Name, Timestamp)> },
    Rechecked { refusal: RefusalId, source: Name, headers: Headers, hex_body: String, at: Timestamp },
    Admitted(EventId),
    Thanks,
}

/// For each hub with mail under way or undeliverable: when to send again. `None` while it is under way.
#[derive(Default)]
pub(super) struct Post(BTreeMap<HubNumber, Option<Timestamp>>);

impl Post {
    pub fn follow(&mut self, step: SetBack) {
        self.0.values_mut().flatten().for_each(|retry_at| step.correct(retry_at));
    }
}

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

    /// The hubs that are owed settings or news, and from when.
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
        let homes = self.tally.misplaced.values().map(|home| (*home, Timestamp::EPOCH));
        let unless_under_way =
            |(hub, from)| Some((hub, self.post.0.get(&hub).copied().unwrap_or(Some(from))?.max(from)));
        self.owed().into_iter().chain(homes).filter_map(unless_under_way)
    }

    pub(super) fn next_mail(&self) -> Option<Timestamp> {
        self.sendable().map(|(_, from)| from).min()
    }

    /// Mail for the host to carry to [`Hub::receive`], and to bring the reply of to [`Hub::mail_returned`].
    pub fn take_mail(&mut self, now: Timestamp) -> Vec<(HubNumber, Mail)> {
        let due: BTreeMap<_, _> = self.sendable().filter(|(_, from)| *from <= now).collect();
        let owed = self.owed();
        let write_to = |hub: HubNumber| {
            self.post.0.insert(hub, None);
            let is_owed = owed.iter().any(|(other, from)| *other == hub && *from <= now);
            let letter = if is_owed { Some(self.settings_or_news()) } else { self.next_misplaced(hub) };
            (hub, self.mail(letter.unwrap_or(Letter::Thanks)))
        };
        due.into_keys().map(write_to).collect()
    }

    /// The mail that brings settings, even if it is under way already, so that a caller can wait for it.
    pub fn take_urgent_mail(&mut self) -> Vec<(HubNumber, Mail)> {
        let owed = if self.host.is_leader() || !self.has_settings() { self.owed() } else { Vec::new() };
        self.post.0.extend(owed.iter().map(|(hub, _)| (*hub, None)));
        owed.into_iter().map(|(hub, _)| (hub, self.mail(self.settings_or_news()))).collect()
    }

    fn mail(&self, letter: Letter) -> Mail {
        Mail { hubs: self.host.hubs, letter }
    }

    fn settings_or_news(&self) -> Letter {
        if self.host.is_leader() {
            return Letter::Settings(Box::new(self.rules.settings.clone()));
        }
        Letter::News {
            revision: self.rules.settings.revision,
            signals: self.tally.alerts.outbox.clone(),
            heard: self.unreported().map(|(name, latest, _)| (name.clone(), latest)).collect(),
        }
    }

    /// One that cannot be read is not offered again. It stays listed.
    fn next_misplaced(&mut self, home: HubNumber) -> Option<Letter> {
        let (&refusal, _) = self.tally.misplaced.iter().find(|(_, hub)| **hub == home)?;
        let stored =
            self.store.refusal(refusal).ok().flatten().and_then(|stored| self.refused_webhook(&stored).ok());
        let Some(Webhook { source, headers, upload: Upload::Body(body), received_at: at, .. }) = stored
        else {
            self.tally.misplaced.remove(&refusal);
            return None;
        };
        Some(Letter::Rechecked { refusal, source, headers, hex_body: hex::encode(body), at })
    }

    pub fn receive(&mut self, now: Timestamp, Mail { hubs, letter }: Mail) -> Result<Mail> {
        if hubs != self.host.hubs {
            return refuse_hub_count(self.host.hubs, hubs);
        }
        self.set_now(now);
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
            Letter::Rechecked { source, headers, hex_body, at, .. } => {
                let upload = Upload::Body(hex::decode(hex_body).unwrap_or_default().into());
                let webhook = Webhook { source, headers, upload, received_at: at, nonce: None };
                Ok(hub.store_if_it_passes(&webhook)?.map_or(Letter::Thanks, Letter::Admitted))
            }
            Letter::Settings(_) | Letter::Admitted(_) | Letter::Thanks => Ok(Letter::Thanks),
        })
        .map(|reply| self.mail(reply))
    }

    /// `reply` is `None` if the other hub could not be reached.
    pub fn mail_returned(
        &mut self,
        now: Timestamp,
        to: HubNumber,
        Mail { letter: sent, .. }: Mail,
        reply: Option<Mail>,
    ) -> Result<()> {
        self.post.0.insert(to, Some(now + RETRY_PAUSE));
        let Some(reply) = reply else { return Ok(()) };
        self.receive(now, reply.clone())?;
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
                Letter::Rechecked { refusal, .. } => {
                    hub.tally.misplaced.remove(&refusal);
                    if let (Some(refusal), Letter::Admitted(event)) =
                        (hub.store.refusal(refusal)?, reply.letter)
                    {
                        hub.mark_admitted(&refusal, event)?;
                    }
                }
                Letter::Admitted(_) | Letter::Thanks => {}
            }
            hub.tally.must_save();
            Ok(())
        })?;
        self.post.0.remove(&to);
        Ok(())
    }
}
