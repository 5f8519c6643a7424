//! What lies between the hubs, and between them and the front. It can lose, delay and double what it carries.

use std::{cell::RefCell, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use rand::RngExt;
use switchboard_engine::{
    Answer, PeerMessage, Response, Webhook,
    front::{Directory, Hubs, ShardRouter, send_to_its_hub},
};
use switchboard_shared::{
    HubNumber, IdempotencyKey, Timestamp,
    api::{ApiError, Call, Encoded, ErrorCode},
};

use crate::host::Sim;

#[derive(Default)]
pub struct Network {
    /// The chance of each mishap.
    pub trouble: f64,
    /// So many of the next replies to peer messages are lost.
    pub replies_to_lose: u32,
    under_way: Vec<(Timestamp, Packet)>,
}

struct Packet {
    from: HubNumber,
    to: HubNumber,
    message: PeerMessage,
    leg: Leg,
}

enum Leg {
    Out,
    /// Nobody waits for the reply: this is a second copy, or its sender has died or given up.
    Stray,
    Back(Option<PeerMessage>),
}

impl Network {
    pub fn next_arrival(&self) -> Option<Timestamp> {
        self.under_way.iter().map(|(at, _)| *at).min()
    }

    pub fn times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.under_way.iter_mut().map(|(at, _)| at)
    }

    pub fn forget_sender(&mut self, hub: HubNumber) {
        self.under_way.retain(|(_, packet)| packet.from != hub || !matches!(packet.leg, Leg::Back(_)));
        self.under_way
            .iter_mut()
            .filter(|(_, packet)| packet.from == hub)
            .for_each(|(_, packet)| packet.leg = Leg::Stray);
    }
}

fn unreachable() -> ApiError {
    ErrorCode::Unavailable.because("The hub cannot be reached.")
}

/// As the edge does, messages travel as JSON.
fn copy(message: &PeerMessage) -> PeerMessage {
    Response::json(message).parse().unwrap()
}

impl Sim {
    fn has_mishap(&mut self) -> bool {
        self.nodes.len() > 1 && self.random.random_bool(self.network.trouble)
    }

    fn dispatch(&mut self, packet: Packet) {
        let longest_ms = if self.has_mishap() { 40_000 } else { 20 };
        let at = self.now + Duration::from_millis(self.random.random_range(1..longest_ms));
        self.network.under_way.push((at, packet));
    }

    /// Gives the reply, unless the message or the reply is lost. A message may also arrive again later.
    fn exchange(&mut self, from: HubNumber, to: HubNumber, message: &PeerMessage) -> Option<PeerMessage> {
        if self.has_mishap() {
            self.dispatch(Packet { from, to, message: message.clone(), leg: Leg::Stray });
        }
        if self.node(from).is_away || self.node(to).is_away || self.has_mishap() {
            return None;
        }
        let reply = self.on_hub(to, |hub, now| hub.receive_peer_message(now, copy(message)))?.ok()?;
        let is_lost = self.network.replies_to_lose > 0 || self.has_mishap();
        self.network.replies_to_lose = self.network.replies_to_lose.saturating_sub(1);
        (!is_lost).then(|| copy(&reply))
    }

    pub fn send_peer_messages(&mut self, from: HubNumber) {
        for (to, message) in self.on_hub(from, |hub, now| hub.take_peer_messages(now)).unwrap_or_default() {
            self.dispatch(Packet { from, to, message, leg: Leg::Out });
        }
    }

    pub fn deliver_peer_messages(&mut self) {
        while let Some(position) = self.network.under_way.iter().position(|(at, _)| *at <= self.now) {
            let (_, Packet { from, to, message, leg }) = self.network.under_way.remove(position);
            match leg {
                Leg::Out => {
                    let leg = Leg::Back(self.exchange(from, to, &message));
                    self.dispatch(Packet { from, to, message, leg });
                }
                Leg::Stray => drop(self.exchange(from, to, &message)),
                Leg::Back(reply) => {
                    drop(self.on_hub(from, |hub, now| hub.complete_peer_message(now, to, message, reply)))
                }
            }
        }
    }

    /// Carries a hub's urgent messages while its caller waits. `None` if that hub died.
    pub fn replicate_settings(&mut self, from: HubNumber) -> Option<()> {
        for (to, message) in self.on_hub(from, |hub, _| hub.take_urgent_peer_messages())? {
            let reply = self.exchange(from, to, &message);
            self.on_hub(from, |hub, now| hub.complete_peer_message(now, to, message, reply).ok())?;
        }
        Some(())
    }

    /// A request from the front, which can be lost on its way there or back.
    fn reach<T>(&mut self, hub: HubNumber, call: impl FnOnce(&mut Self) -> Option<T>) -> Result<T, ApiError> {
        if self.node(hub).is_away || self.has_mishap() && self.random.random_bool(0.2) {
            return Err(unreachable());
        }
        call(self).filter(|_| !(self.has_mishap() && self.random.random_bool(0.2))).ok_or_else(unreachable)
    }

    pub fn call_hub(&mut self, hub: HubNumber, request: &Encoded, body: Bytes) -> Result<Response, ApiError> {
        let call = Call::parse(&request.method, &request.target, &request.body)?;
        let changes_settings = call.changes_settings();
        self.reach(hub, |sim| {
            let response = sim.on_hub(hub, |hub, now| hub.admin(now, call, body))?;
            if !changes_settings {
                return Some(response);
            }
            sim.replicate_settings(hub)?;
            Some(sim.node(hub).hub.note_lagging_hubs(response))
        })
    }

    pub fn through_the_front(&mut self, request: Encoded, body: Bytes) -> Response {
        let call = Call::parse(&request.method, &request.target, &request.body).unwrap();
        let router = ShardRouter(Front { sim: RefCell::new(self), request, body });
        let response = match router.sole_hub(&call) {
            Some(hub) => router.0.send_import(hub).now_or_never(),
            None => router.gather(call).now_or_never(),
        };
        response.unwrap().unwrap_or_else(Response::from)
    }

    /// Takes a webhook to its hub as the Worker does.
    pub fn post_webhook(&mut self, mut webhook: Webhook, may_send: bool) -> Response {
        webhook.nonce = Some(IdempotencyKey(self.random.random()));
        let (hubs, now) = (self.nodes.len() as u8, self.now);
        let checked =
            if self.prefilter.is_of_use(hubs, || now) { self.prefilter.check(&webhook) } else { Ok(None) };
        let guess = HubNumber(self.random.random_range(0..hubs));
        let send = async |hub| {
            let arrival = self.node(hub).hub.settings().inspect(webhook.clone());
            let answer: Answer = self.reach(hub, |sim| sim.commit_on(hub, vec![arrival], may_send).pop())?;
            if answer.hint.is_some() {
                let directory = Directory::of(self.node(hub).hub.settings());
                self.prefilter.learn(answer.hint.iter(), &directory, hubs, now);
            }
            Ok(answer)
        };
        let answer = checked.and_then(|home| {
            send_to_its_hub(hubs, home, || guess, send, |answer| answer.hint.as_ref()).now_or_never().unwrap()
        });
        answer.map_or_else(Response::from, |answer| answer.response)
    }
}

/// One API call on its way through the front.
struct Front<'a> {
    sim: RefCell<&'a mut Sim>,
    request: Encoded,
    body: Bytes,
}

impl Hubs for Front<'_> {
    fn count(&self) -> u8 {
        self.sim.borrow().nodes.len() as u8
    }

    async fn send(&self, hub: HubNumber, request: Encoded) -> Result<Response, ApiError> {
        self.sim.borrow_mut().call_hub(hub, &request, Bytes::new())
    }

    async fn send_import(&self, hub: HubNumber) -> Result<Response, ApiError> {
        self.sim.borrow_mut().call_hub(hub, &self.request, self.body.clone())
    }
}
