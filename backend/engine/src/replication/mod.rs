//! What hubs tell each other. Hub 0 sends out its settings, and the others send it what it needs for alerts. Any hub
//! hands over a re-checked request that belongs to another.
//!
//! What is owed to a hub is worked out from saved state, and sent again until that hub has replied.

mod message;

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
pub use message::PeerMessage;
use serde::{Deserialize, Serialize};
use switchboard_shared::{HubNumber, IdempotencyKey, Name, Timestamp, api::ErrorCode};

use self::message::{Body, PendingAlerts, Version};
use crate::{
    base::{Host, Result, SetBack, refuse},
    config::CompiledConfig,
    intake::{Refusals, store_if_it_passes},
    queue::Queue,
    senders::{Upload, Webhook},
    store::{Saved, SavedMap, SavedState},
    tx::{Alert, Context, Fact, Tx},
};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub struct Replication {
    /// On hub 0, by hub number.
    followers: Saved<BTreeMap<u8, Follower>>,
    /// On the other hubs.
    pending: Saved<PendingAlerts>,
    heard: SavedMap<Heard>,
    /// The hubs that cannot be sent to now.
    links: BTreeMap<HubNumber, Link>,
}

/// What hub 0 knows of another hub.
#[derive(Default, Clone, Copy, Serialize, Deserialize)]
struct Follower {
    /// The settings that its latest reply showed.
    version: Version,
    /// The number of its latest alerts that were taken in.
    sequence: u64,
}

/// A watched source's latest event on this hub, and the latest that hub 0 knows of.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Heard {
    latest: Option<Timestamp>,
    reported: Option<Timestamp>,
}

#[derive(Clone, Copy)]
enum Link {
    AwaitingReply,
    RetryAt(Timestamp),
}

impl Replication {
    pub fn new() -> Self {
        Self {
            followers: Saved::new("followers"),
            pending: Saved::new("pending_alerts"),
            heard: SavedMap::new("heard/"),
            links: BTreeMap::new(),
        }
    }

    pub fn saved_state(&mut self) -> [&mut dyn SavedState; 3] {
        [&mut self.followers, &mut self.pending, &mut self.heard]
    }

    pub fn observe(&mut self, context: &Context, fact: &Fact) {
        let watched = &context.settings.compiled.watched_sources;
        match fact {
            Fact::EventStored { id, source, received_at, .. }
                if !context.host.is_leader() && watched.contains_key(source) =>
            {
                let latest = &mut self.heard.edit_to_save(source, context.save_urgency(*id)).latest;
                *latest = (*latest).max(Some(*received_at));
            }
            Fact::ConfigChanged(_) => self.heard.retain(|name, _| watched.contains_key(name)),
            Fact::ClockSetBack(step) => {
                let times = self.heard.edit_all().flat_map(|heard| [&mut heard.latest, &mut heard.reported]);
                times.flatten().for_each(|time| step.correct(time));
            }
            _ => {}
        }
    }

    pub fn follow_clock(&mut self, step: SetBack) {
        for link in self.links.values_mut() {
            if let Link::RetryAt(at) = link {
                step.correct(at);
            }
        }
    }

    /// While hub 0 has yet to take the last alerts, new ones add up in their throttles, and the pending stays small.
    pub fn can_forward_alerts(&self) -> bool {
        self.pending.alerts.is_empty()
    }

    pub fn forward_alerts(&mut self, alerts: Vec<Alert>, now: Timestamp) {
        debug_assert!(self.can_forward_alerts(), "alerts that hub 0 has not taken would be lost");
        // With the time in it, the number still rises after a hub has lost its saved state.
        let sequence = (self.pending.sequence + 1).max(now.millis() as u64);
        *self.pending.edit() = PendingAlerts { sequence, alerts };
    }

    fn follower(&self, hub: HubNumber) -> Follower {
        self.followers.get(&hub.0).copied().unwrap_or_default()
    }

    /// On hub 0: the hubs that have not confirmed its present settings.
    pub fn lagging_hubs(&self, context: &Context) -> impl Iterator<Item = HubNumber> {
        let others = (1..context.host.hubs).filter(|_| context.host.is_leader()).map(HubNumber);
        others.filter(|hub| self.follower(*hub).version < Version::of(context))
    }

    /// The watched sources with an event that hub 0 does not know of: that event's time, and when to tell of it.
    fn unreported(&self, context: &Context) -> impl Iterator<Item = (&Name, Timestamp, Timestamp)> {
        self.heard.iter().filter_map(|(name, Heard { latest, reported })| {
            let every = context.settings.compiled.watched_sources.get(name)?;
            Some((name, latest.filter(|_| latest > reported)?, reported.unwrap_or_default() + every.0 / 4))
        })
    }

    /// The hubs that are owed settings or news, and from when.
    fn owed(&self, context: &Context) -> Vec<(HubNumber, Timestamp)> {
        if context.host.is_leader() {
            return self.lagging_hubs(context).map(|hub| (hub, Timestamp::EPOCH)).collect();
        }
        let is_urgent = context.settings.switches.revision == 0 || !self.pending.alerts.is_empty();
        let from =
            self.unreported(context).map(|(.., due)| due).chain(is_urgent.then_some(Timestamp::EPOCH)).min();
        from.map(|from| (HubNumber::LEADER, from)).into_iter().collect()
    }

    /// Each hub that is owed anything and has no message on its way, with when to send one.
    fn sendable(
        &self,
        context: &Context,
        refusals: &Refusals,
    ) -> impl Iterator<Item = (HubNumber, Timestamp)> {
        let handovers = refusals.handovers().values().map(|home| (*home, Timestamp::EPOCH));
        self.owed(context).into_iter().chain(handovers).filter_map(|(hub, from)| match self.links.get(&hub) {
            None => Some((hub, from)),
            Some(Link::RetryAt(at)) => Some((hub, from.max(*at))),
            Some(Link::AwaitingReply) => None,
        })
    }

    pub fn next_message_at(&self, context: &Context, refusals: &Refusals) -> Option<Timestamp> {
        self.sendable(context, refusals).map(|(_, from)| from).min()
    }

    /// At most one for each hub.
    pub fn take_due(&mut self, context: &Context, refusals: &Refusals) -> Vec<(HubNumber, PeerMessage)> {
        let is_due = |(_, from): &(HubNumber, Timestamp)| *from <= context.now;
        let due: BTreeMap<_, _> = self.sendable(context, refusals).filter(is_due).collect();
        let owed: BTreeMap<_, _> = self.owed(context).into_iter().filter(is_due).collect();
        // A handover holds a body, so only one is sent at a time.
        let mut may_hand_over = !self.links.values().any(|link| matches!(link, Link::AwaitingReply));
        let mut messages = Vec::new();
        for hub in due.into_keys() {
            if owed.contains_key(&hub) {
                messages.push((hub, self.settings_or_news(context, hub)));
            } else if std::mem::take(&mut may_hand_over) {
                messages.extend(handover(context, refusals, hub).map(|message| (hub, message)));
            } else {
                self.links.insert(hub, Link::RetryAt(context.now + Duration::from_millis(20)));
            }
        }
        self.links.extend(messages.iter().map(|(hub, _)| (*hub, Link::AwaitingReply)));
        messages
    }

    /// The messages that bring settings, even if one is on its way already, so that a caller can wait for them.
    pub fn take_urgent(&mut self, context: &Context) -> Vec<(HubNumber, PeerMessage)> {
        let needs_settings = !context.host.is_leader() && context.settings.switches.revision == 0;
        let hubs: Vec<_> =
            self.lagging_hubs(context).chain(needs_settings.then_some(HubNumber::LEADER)).collect();
        self.links.extend(hubs.iter().map(|hub| (*hub, Link::AwaitingReply)));
        hubs.into_iter().map(|hub| (hub, self.settings_or_news(context, hub))).collect()
    }

    fn settings_or_news(&self, context: &Context, to: HubNumber) -> PeerMessage {
        if context.host.is_leader() {
            return PeerMessage::settings(context, self.follower(to).version);
        }
        let heard = self.unreported(context).map(|(name, latest, _)| (name.clone(), latest)).collect();
        PeerMessage::new(
            context,
            Body::News { from: context.host.hub.0, pending: self.pending.clone(), heard },
        )
    }

    /// Takes in another hub's message, and gives the reply.
    pub fn receive(
        &mut self,
        tx: &mut Tx,
        queue: &mut Queue,
        PeerMessage { hubs, version, body }: PeerMessage,
    ) -> Result<PeerMessage> {
        if hubs != tx.host.hubs {
            return Host::refuse_hub_count(tx.host.hubs, hubs);
        }
        let ours = Version::of(tx);
        let reply = match body {
            Body::Settings { switches, config } if version > ours => {
                match config.filter(|_| version.config_version != ours.config_version) {
                    Some(json) => tx.adopt_settings(CompiledConfig::from_json(json, tx.host)?, *switches)?,
                    None if version.config_version == ours.config_version => {
                        tx.adopt_settings(tx.settings.compiled.clone(), *switches)?
                    }
                    // The reply's version tells hub 0 to send the config too.
                    None => {}
                }
                Body::Ack
            }
            Body::News { from, pending, heard } => {
                let follower = self.followers.edit().entry(from).or_default();
                if pending.sequence > follower.sequence && !pending.alerts.is_empty() {
                    follower.sequence = pending.sequence;
                    pending.alerts.into_iter().for_each(|alert| tx.record(Fact::AlertForwarded(alert)));
                }
                heard
                    .into_iter()
                    .for_each(|(source, at)| tx.record(Fact::SourceHeardElsewhere { source, at }));
                if version < ours {
                    return Ok(PeerMessage::settings(tx, version));
                }
                Body::Ack
            }
            Body::Handover { .. } if version.config_version > ours.config_version => {
                return refuse(
                    ErrorCode::Unavailable,
                    "This hub has yet to get the config that admits this request.",
                );
            }
            Body::Handover { refusal, source, headers, base64_body, received_at } => {
                let upload = Upload::Body(BASE64.decode(base64_body).unwrap_or_default().into());
                // If the source has no ids, this is what makes a second copy of the message a repeat.
                let nonce = Some(IdempotencyKey(
                    u128::from(received_at.millis() as u64) << 64 | refusal.0.number() as u128,
                ));
                let webhook = Webhook { source, headers, upload, received_at, nonce };
                store_if_it_passes(tx, queue, &webhook)?.map_or(Body::Ack, Body::Admitted)
            }
            Body::Settings { .. } | Body::Admitted(_) | Body::Ack => Body::Ack,
        };
        Ok(PeerMessage::new(tx, reply))
    }

    /// For a message that got no reply, or whose reply could not be recorded.
    pub fn retry_later(&mut self, to: HubNumber, now: Timestamp) {
        self.links.insert(to, Link::RetryAt(now + RETRY_PAUSE));
    }

    /// Records that a hub has taken in `sent`.
    pub fn complete(
        &mut self,
        tx: &mut Tx,
        queue: &mut Queue,
        refusals: &mut Refusals,
        to: HubNumber,
        sent: PeerMessage,
        reply: PeerMessage,
    ) -> Result<()> {
        if tx.host.is_leader() {
            // A late reply can lower it, which costs one more message. A hub that was restored from a backup must.
            self.followers.edit().entry(to.0).or_default().version = reply.version;
        }
        match sent.body {
            Body::News { pending, heard, .. } => {
                if pending.sequence == self.pending.sequence {
                    self.pending.edit().alerts.clear();
                }
                for (source, at) in heard {
                    self.heard
                        .edit_existing(&source)
                        .into_iter()
                        .for_each(|heard| heard.reported = heard.latest.min(Some(at)).max(heard.reported));
                }
            }
            Body::Handover { refusal, .. } => {
                refusals.end_handover(
                    tx,
                    refusal,
                    if let Body::Admitted(event) = reply.body { Some(event) } else { None },
                )?;
            }
            Body::Settings { .. } | Body::Admitted(_) | Body::Ack => {}
        }
        self.links.remove(&to);
        // The reply to news may bring settings.
        self.receive(tx, queue, reply).map(drop)
    }
}

/// The first handover for `home`. One that cannot be read goes with no body, so the other hub refuses it, and it stays
/// listed here.
fn handover(context: &Context, refusals: &Refusals, home: HubNumber) -> Option<PeerMessage> {
    let (&refusal, _) = refusals.handovers().iter().find(|(_, hub)| **hub == home)?;
    let stored = context
        .store
        .refusal(refusal)
        .ok()
        .flatten()
        .and_then(|stored| Refusals::webhook(context, &stored).ok());
    let (source, headers, base64_body, received_at) = match stored {
        Some(Webhook { source, headers, upload: Upload::Body(body), received_at, .. }) => {
            (source, headers, BASE64.encode(body), received_at)
        }
        _ => (Name::unreadable(), Default::default(), String::new(), context.now),
    };
    Some(PeerMessage::new(context, Body::Handover { refusal, source, headers, base64_body, received_at }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use switchboard_shared::model::Pause;

    use super::*;
    use crate::{store::Store, tx::Topic};

    struct Peer {
        context: Context,
        replication: Replication,
    }

    /// Hub 0 with a config, and a new hub 1.
    fn peers() -> [Peer; 2] {
        let leader = Context::for_test(0, 2, json!({ "destinations": { "erp": { "simulated": true } } }));
        let follower =
            Context::new(Store::in_memory(), Host { hub: HubNumber(1), ..leader.host }, [1; 32], leader.now)
                .unwrap();
        [leader, follower].map(|context| Peer { context, replication: Replication::new() })
    }

    impl Peer {
        fn next_message(&mut self) -> Option<PeerMessage> {
            self.replication.take_due(&self.context, &Refusals::new()).pop().map(|(_, message)| message)
        }

        /// Gives the reply, and how many alerts the message brought.
        fn receive(&mut self, message: &PeerMessage) -> (PeerMessage, usize) {
            let mut tx = Tx::new(&mut self.context);
            let reply = self.replication.receive(&mut tx, &mut Queue::new(), message.clone()).unwrap();
            tx.publish(|_, _| Ok(())).unwrap();
            (reply, tx.finish().iter().filter(|fact| matches!(fact, Fact::AlertForwarded(_))).count())
        }

        fn exchange_with(&mut self, other: &mut Self) -> PeerMessage {
            let sent = self.next_message().unwrap();
            let (reply, to, tx) =
                (other.receive(&sent).0, other.context.host.hub, &mut Tx::new(&mut self.context));
            self.replication
                .complete(tx, &mut Queue::new(), &mut Refusals::new(), to, sent.clone(), reply)
                .unwrap();
            sent
        }
    }

    #[test]
    fn a_pause_travels_without_the_config_and_a_late_message_undoes_nothing() {
        let [mut leader, mut follower] = peers();
        let first = leader.exchange_with(&mut follower);
        assert!(leader.next_message().is_none());

        let pause = |switches: &mut crate::config::Switches| {
            switches.pauses.extend([("erp".parse().unwrap(), Pause::Operator)])
        };
        Tx::new(&mut leader.context).change_settings(None, pause).unwrap();
        assert!(leader.replication.lagging_hubs(&leader.context).eq([HubNumber(1)]));
        assert!(matches!(leader.exchange_with(&mut follower).body, Body::Settings { config: None, .. }));
        follower.receive(&first);
        assert_eq!(follower.context.settings.switches, leader.context.settings.switches);
        assert!(std::sync::Arc::ptr_eq(
            &follower.context.settings.compiled,
            &leader.context.settings.compiled
        ));
    }

    #[test]
    fn a_hub_that_has_lost_its_config_gets_it_again() {
        let ([mut leader, mut follower], [_, mut restored]) = (peers(), peers());
        leader.exchange_with(&mut follower);
        Tx::new(&mut leader.context)
            .change_settings(None, |switches| {
                switches.rotated_out.push(crate::base::Fingerprint::of(&"old".into()))
            })
            .unwrap();
        (0..2).for_each(|_| _ = leader.exchange_with(&mut restored));
        assert!(leader.next_message().is_none());
        assert_eq!(restored.context.settings.switches, leader.context.settings.switches);
    }

    #[test]
    fn news_that_comes_twice_counts_once() {
        let [mut leader, mut follower] = peers();
        let alert =
            Alert { topic: Topic::Failed, subject: "erp".parse().unwrap(), count: 3, detail: String::new() };
        follower.replication.forward_alerts(vec![alert], follower.context.now);
        let news = follower.next_message().unwrap();
        assert_eq!([(); 2].map(|()| leader.receive(&news).1), [1, 0]);
    }
}
