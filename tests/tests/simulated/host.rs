//! A host that jumps from one thing that happens to the next, so that days take microseconds.

use std::{rc::Rc, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use switchboard_engine::{
    Answer, Arrival, Batch, Host, Hub, Limits, Response, Upload, Webhook,
    front::Prefilter,
    transport::{Dispatch, Report, TryId, TryResult},
};
use switchboard_shared::{
    DeliveryId, EventId, Headers, HubNumber, Timestamp,
    api::{self, ApiError, Endpoint},
    model::{
        Applied, Delivery, DeliveryDetail, DeliveryFilter, DeliveryStatus, DestinationStatus, HostKind,
        Order, Overview,
    },
    signature::{Key, Scheme, Signing},
};
pub use switchboard_tests::name;

use crate::{
    disk::{Disk, Fault},
    network::Network,
};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(86_400);
const START: Timestamp = Timestamp::from_seconds(1_800_000_000);
const SECRET: &str = "simulated";

/// Source `in`, keyed by `body.k`, routed to `out`. Tests append the rest of `out`'s table.
pub const ONE_ROUTE: &str = r#"
    routes = [{ source = "in", to = ["out"] }]
    sources.in = { scheme = "github", secret = "simulated", key = "body.k" }
    [destinations.out]
    url = "https://out.example/"
"#;

/// A try, as its destination saw it.
#[derive(Debug, Clone)]
pub struct Seen {
    pub at: Timestamp,
    pub try_id: TryId,
    /// The first label of its address.
    pub destination: String,
    pub sender_id: String,
    pub key: String,
    pub body: Bytes,
    pub timeout: Duration,
}

/// How long a destination takes, and what becomes of the try.
pub type Reply = (Duration, TryResult);

pub fn status(status: u16) -> Reply {
    (Duration::from_millis(10), TryResult::Answered { status, retry_after: None, body: Vec::new() })
}

/// One hub, with what dies when its process does.
pub struct Node {
    pub disk: Rc<Disk>,
    pub hub: Hub,
    /// The reports that are on their way, and when each arrives.
    pub reports: Vec<(Timestamp, Report)>,
    /// Whether nothing can reach it. It still runs.
    pub is_away: bool,
}

pub struct Sim {
    pub now: Timestamp,
    pub nodes: Vec<Node>,
    pub network: Network,
    pub prefilter: Prefilter,
    pub random: StdRng,
    pub seen: Vec<Seen>,
    pub reply: Box<dyn FnMut(&Seen) -> Reply>,
    pub crashes: u32,
    posted: u32,
}

pub fn host(hub: u8, hubs: u8) -> Host {
    let limits = Limits {
        tries_in_flight: usize::MAX,
        bytes_in_flight: if hubs == 1 { 96 << 20 } else { 2 << 20 },
        storage_bytes: None,
        rows_per_search: 2000,
        job_pause: Duration::from_millis(4),
    };
    Host {
        kind: HostKind::Local,
        hub: HubNumber(hub),
        hubs,
        allow_private: false,
        reaches_ip_addresses: true,
        limits,
    }
}

impl Sim {
    pub fn new(config: &str) -> Self {
        Self::seeded(0, 1, config)
    }

    pub fn seeded(seed: u64, hubs: u8, config: &str) -> Self {
        Self::on_disks(seed, &Disk::several(hubs), config)
    }

    /// With a hub on each disk.
    pub fn on_disks(seed: u64, disks: &[Rc<Disk>], config: &str) -> Self {
        let (mut random, hubs) = (StdRng::seed_from_u64(seed), disks.len() as u8);
        let open = |(disk, number): (&Rc<Disk>, _)| {
            let hub = Hub::open(disk.clone(), host(number, hubs), random.random(), START).unwrap();
            Node { disk: disk.clone(), hub, reports: Vec::new(), is_away: false }
        };
        let mut sim = Self {
            now: START,
            nodes: disks.iter().zip(0..).map(open).collect(),
            network: Network::default(),
            prefilter: Prefilter::default(),
            random,
            seen: Vec::new(),
            reply: Box::new(|_: &Seen| status(200)),
            crashes: 0,
            posted: 0,
        };
        sim.replicate_settings(HubNumber::LEADER);
        sim.apply(config).unwrap();
        sim
    }

    pub fn hubs(&self) -> impl Iterator<Item = HubNumber> + use<> {
        (0..self.nodes.len() as u8).map(HubNumber)
    }

    pub fn node(&mut self, hub: HubNumber) -> &mut Node {
        &mut self.nodes[usize::from(hub.0)]
    }

    /// Hub 0, which is the only one in most tests.
    pub fn hub(&self) -> &Hub {
        &self.nodes[0].hub
    }

    pub fn disk(&self) -> Rc<Disk> {
        self.nodes[0].disk.clone()
    }

    pub fn apply(&mut self, config: &str) -> Result<(), ApiError> {
        self.apply_with(config, false).map(drop)
    }

    pub fn apply_with(&mut self, config: &str, discard_waiting: bool) -> Result<Applied, ApiError> {
        self.try_call(&api::ApplyConfig {
            config: toml::from_str(config).unwrap(),
            version: None,
            discard_waiting,
        })
    }

    pub fn answer(&mut self, reply: impl FnMut(&Seen) -> Reply + 'static) {
        self.reply = Box::new(reply);
    }

    pub fn restart(&mut self) {
        self.restart_hub(HubNumber::LEADER);
    }

    /// The process dies. Its tries and messages go on, but nobody hears how they end.
    pub fn restart_hub(&mut self, hub: HubNumber) {
        let (seed, now) = (self.random.random(), self.now);
        self.crashes += 1;
        self.network.forget_sender(hub);
        let node = self.node(hub);
        node.disk.fault.set(None);
        node.reports.clear();
        node.hub = Hub::open(node.disk.clone(), node.hub.host(), seed, now).unwrap();
    }

    /// Calls a hub. `None` if its process died, in which case nothing that it was about to say got out.
    pub fn on_hub<T>(&mut self, hub: HubNumber, call: impl FnOnce(&mut Hub, Timestamp) -> T) -> Option<T> {
        let now = self.now;
        let output = call(&mut self.node(hub).hub, now);
        if self.node(hub).disk.fault.get() == Some(Fault::Dead) {
            self.restart_hub(hub);
            return None;
        }
        Some(output)
    }

    /// Moves the clock, but not the network's own time.
    pub fn jump(&mut self, shift: impl Fn(Timestamp) -> Timestamp) {
        let reports = self.nodes.iter_mut().flat_map(|node| &mut node.reports).map(|(at, _)| at);
        reports.chain(self.network.times()).chain([&mut self.now]).for_each(|time| *time = shift(*time));
    }

    pub fn signed(&self, sender_id: &str, body: &str) -> Webhook {
        self.signed_with(SECRET, sender_id, body)
    }

    pub fn signed_with(&self, secret: &str, sender_id: &str, body: &str) -> Webhook {
        let mut headers = Headers::from_iter([("x-github-delivery", sender_id), ("x-github-event", "push")]);
        Signing::Github.sign(
            &mut headers,
            &[Key::new(Scheme::Github, secret).unwrap()],
            "",
            self.now,
            body.as_bytes(),
        );
        Webhook {
            source: name("in"),
            headers,
            upload: Upload::Body(body.to_owned().into()),
            received_at: self.now,
            nonce: None,
        }
    }

    pub fn arrival(&self, sender_id: &str, body: &str) -> Arrival {
        self.hub().settings().inspect(self.signed(sender_id, body))
    }

    /// Posts a new event, and gives the id of its first delivery.
    pub fn post(&mut self, body: &str) -> DeliveryId {
        self.posted += 1;
        let answer = self.post_webhook(self.signed(&format!("e{}", self.posted), body), true);
        DeliveryId { event: stored_as(&answer).unwrap(), number: 1 }
    }

    /// One batch on hub 0.
    pub fn commit(&mut self, arrivals: Vec<Arrival>, may_send: bool) -> Vec<Response> {
        self.commit_on(HubNumber::LEADER, arrivals, may_send)
            .into_iter()
            .map(|answer| answer.response)
            .collect()
    }

    /// One batch, with the reports that have arrived. It has no answers if the process died.
    pub fn commit_on(&mut self, hub: HubNumber, arrivals: Vec<Arrival>, may_send: bool) -> Vec<Answer> {
        let neighbours = self.nodes.iter().filter(|node| node.hub.host().hub != hub);
        let (now, neighbours_bytes) = (self.now, neighbours.map(|node| node.hub.bytes_in_flight()).sum());
        let node = self.node(hub);
        let reports = node.reports.extract_if(.., |(at, _)| *at <= now).map(|(_, report)| report).collect();
        let batch = Batch { arrivals, reports, may_send, neighbours_bytes };
        let outcome = self.on_hub(hub, |hub, now| hub.commit_batch(now, batch)).unwrap_or_default();
        assert!(may_send || outcome.dispatches.is_empty(), "a try started outside the alarm");
        outcome.dispatches.into_iter().for_each(|dispatch| self.send(dispatch));
        outcome.answers
    }

    /// What follows a batch that may send.
    pub fn maintain(&mut self, hub: HubNumber) {
        // Its faults are the ones that the test asked for.
        self.on_hub(hub, |hub, now| hub.run_maintenance(now).ok());
        self.send_peer_messages(hub);
    }

    fn send(&mut self, dispatch: Dispatch) {
        let headers = dispatch.headers(self.now);
        let seen = Seen {
            at: self.now,
            try_id: dispatch.try_id,
            destination: dispatch.url().host_str().unwrap().split('.').next().unwrap().to_owned(),
            sender_id: headers.get("switchboard-event-id").unwrap().to_owned(),
            key: headers.get("webhook-id").unwrap().to_owned(),
            body: dispatch.body,
            timeout: dispatch.timeout,
        };
        let (took, result) = match (self.reply)(&seen) {
            (took, TryResult::Answered { .. }) if took > seen.timeout => (seen.timeout, TryResult::timeout()),
            reply => reply,
        };
        let at = self.now + took;
        self.node(seen.try_id.delivery.event.0.hub())
            .reports
            .push((at, Report { try_id: seen.try_id, took, result }));
        self.seen.push(seen);
    }

    pub fn next_happening(&self) -> Option<Timestamp> {
        self.nodes.iter().filter_map(Node::next_happening).chain(self.network.next_arrival()).min()
    }

    /// The hubs that have asked for a batch by now, or have a report to take.
    pub fn due_hubs(&self) -> Vec<HubNumber> {
        let is_due = |(node, _): &(&Node, _)| node.next_happening().is_some_and(|at| at <= self.now);
        self.nodes.iter().zip(self.hubs()).filter(is_due).map(|(_, hub)| hub).collect()
    }

    /// Wakes each hub exactly when it asks, and never otherwise.
    pub fn run_for(&mut self, time: Duration) {
        let (end, mut batches_in_no_time) = (self.now + time, 0);
        while let Some(at) = self.next_happening().filter(|at| *at <= end) {
            batches_in_no_time = if at > self.now { 0 } else { batches_in_no_time + 1 };
            assert!(batches_in_no_time < 5000, "a hub asks for batch after batch and gets nowhere");
            self.now = self.now.max(at);
            self.deliver_peer_messages();
            for hub in self.due_hubs() {
                self.commit_on(hub, Vec::new(), true);
                self.maintain(hub);
            }
        }
        self.now = end;
    }

    pub fn raw<E: Endpoint>(&mut self, request: &E, body: Option<Bytes>) -> Response {
        self.through_the_front(request.encode().unwrap(), body.unwrap_or_default())
    }

    pub fn try_call<E: Endpoint>(&mut self, request: &E) -> Result<E::Reply, ApiError> {
        self.raw(request, None).parse()
    }

    /// Runs `work` with every hub reachable, and no fault.
    pub fn undisturbed<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let calm = |node: &mut Node| (node.disk.fault.take(), std::mem::take(&mut node.is_away));
        let (faults, trouble): (Vec<_>, _) =
            (self.nodes.iter_mut().map(calm).collect(), std::mem::take(&mut self.network.trouble));
        let output = work(self);
        self.network.trouble = trouble;
        for (node, (fault, is_away)) in self.nodes.iter_mut().zip(faults) {
            node.disk.fault.set(fault);
            node.is_away = is_away;
        }
        output
    }

    /// A call that no fault disturbs.
    pub fn call<E: Endpoint>(&mut self, request: &E) -> E::Reply {
        self.undisturbed(|sim| sim.try_call(request).unwrap())
    }

    /// Like [`Sim::call`], for one hub's own view.
    pub fn ask<E: Endpoint>(&mut self, hub: HubNumber, request: &E) -> E::Reply {
        self.undisturbed(|sim| {
            sim.call_hub(hub, &request.encode().unwrap(), Bytes::new()).unwrap().parse().unwrap()
        })
    }

    pub fn detail(&mut self, id: DeliveryId) -> DeliveryDetail {
        self.call(&api::GetDelivery { id })
    }

    pub fn delivery(&mut self, id: DeliveryId) -> Delivery {
        self.detail(id).delivery
    }

    /// Oldest first.
    pub fn deliveries(&mut self, status: Option<DeliveryStatus>) -> Vec<Delivery> {
        let filter = DeliveryFilter { status, ..Default::default() };
        let mut list =
            api::ListDeliveries { filter, order: Some(Order::Oldest), limit: Some(40), cursor: None };
        let mut all = Vec::new();
        loop {
            let page = self.call(&list);
            all.extend(page.items);
            let Some(next) = page.next else { return all };
            list.cursor = Some(next);
        }
    }

    pub fn overview(&mut self) -> Overview {
        self.call(&api::GetOverview::default())
    }

    pub fn destination(&mut self, name: &str) -> DestinationStatus {
        self.overview().destinations.into_iter().find(|destination| *destination.name == *name).unwrap()
    }
}

impl Node {
    fn next_happening(&self) -> Option<Timestamp> {
        self.reports.iter().map(|(at, _)| *at).chain(self.hub.next_wake()).min()
    }
}

/// The event that a sender was told it has delivered.
pub fn stored_as(response: &Response) -> Option<EventId> {
    let body: serde_json::Value = serde_json::from_slice(&response.body).unwrap();
    (response.status == StatusCode::OK).then(|| body["id"].as_str().unwrap().parse().unwrap())
}
