//! A host that jumps from one thing that happens to the next, so that days take microseconds.

use std::{rc::Rc, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use switchboard_engine::{
    Arrival, Group, Host, Hub, Response, Upload, Webhook,
    outbound::{Dispatch, Ending, Report, Ticket},
};
use switchboard_shared::{
    DeliveryId, EventId, Headers, HubNumber, Timestamp,
    api::{self, ApiError, Call, Endpoint},
    model::{
        Delivery, DeliveryDetail, DeliveryFilter, DeliveryStatus, DestinationStatus, HostKind, Order,
        Overview,
    },
    signature::{Key, Scheme, Signing},
};
pub use switchboard_tests::name;

use crate::disk::{Disk, Fault};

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
    pub ticket: Ticket,
    /// The first label of its address.
    pub destination: String,
    pub sender_id: String,
    pub key: String,
    pub body: Bytes,
    pub timeout: Duration,
}

/// How long a destination takes, and what becomes of the try.
pub type Reply = (Duration, Ending);

pub fn status(status: u16) -> Reply {
    (Duration::from_millis(10), Ending::Answered { status, retry_after: None, body: Vec::new() })
}

pub struct Sim {
    pub now: Timestamp,
    pub disk: Rc<Disk>,
    pub hub: Hub,
    pub random: StdRng,
    pub seen: Vec<Seen>,
    pub reply: Box<dyn FnMut(&Seen) -> Reply>,
    /// The reports that are on their way, and when each arrives.
    pub reports: Vec<(Timestamp, Report)>,
    pub crashes: u32,
    posted: u32,
}

fn open(disk: &Rc<Disk>, random: &mut StdRng, now: Timestamp) -> Hub {
    let host = Host {
        kind: HostKind::Local,
        hub: HubNumber::LEADER,
        hubs: 1,
        allow_private: false,
        reaches_ip_addresses: true,
        most_tries: usize::MAX,
    };
    Hub::open(disk.clone(), host, random.random(), now).unwrap()
}

impl Sim {
    pub fn new(config: &str) -> Self {
        Self::seeded(0, config)
    }

    pub fn seeded(seed: u64, config: &str) -> Self {
        let (disk, mut random) = (Rc::new(Disk::new()), StdRng::seed_from_u64(seed));
        let hub = open(&disk, &mut random, START);
        let reply = Box::new(|_: &Seen| status(200));
        let mut sim = Self {
            now: START,
            disk,
            hub,
            random,
            seen: Vec::new(),
            reply,
            reports: Vec::new(),
            crashes: 0,
            posted: 0,
        };
        sim.apply(config).unwrap();
        sim
    }

    pub fn apply(&mut self, config: &str) -> Result<(), ApiError> {
        let config = toml::from_str(config).unwrap();
        self.try_call(&api::ApplyConfig { config, version: None, discard_waiting: false }).map(drop)
    }

    pub fn answer(&mut self, reply: impl FnMut(&Seen) -> Reply + 'static) {
        self.reply = Box::new(reply);
    }

    /// The process dies. Tries in flight go on, but nobody hears how they end.
    pub fn restart(&mut self) {
        self.disk.fault.set(None);
        self.reports.clear();
        self.crashes += 1;
        self.hub = open(&self.disk, &mut self.random, self.now);
    }

    /// True if the process died, in which case nothing that it was about to say got out.
    fn restart_if_dead(&mut self) -> bool {
        let is_dead = self.disk.fault.get() == Some(Fault::Dead);
        if is_dead {
            self.restart();
        }
        is_dead
    }

    pub fn signed(&self, sender_id: &str, body: &str) -> Webhook {
        let mut headers = Headers::from_iter([("x-github-delivery", sender_id), ("x-github-event", "push")]);
        Signing::Github.sign(
            &mut headers,
            &[Key::new(Scheme::Github, SECRET).unwrap()],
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
        self.hub.rules().inspect(self.signed(sender_id, body))
    }

    /// Posts a new event, and gives the id of its first delivery.
    pub fn post(&mut self, body: &str) -> DeliveryId {
        self.posted += 1;
        let arrival = self.arrival(&format!("e{}", self.posted), body);
        DeliveryId { event: stored_as(&self.turn(vec![arrival], true)[0]).unwrap(), number: 1 }
    }

    pub fn do_chores(&mut self) {
        // Its faults are the ones that the test asked for.
        self.hub.do_chores(self.now).ok();
        self.restart_if_dead();
    }

    /// One group commit, with the reports that have arrived.
    pub fn turn(&mut self, arrivals: Vec<Arrival>, may_send: bool) -> Vec<Response> {
        let now = self.now;
        let reports = self.reports.extract_if(.., |(at, _)| *at <= now).map(|(_, report)| report).collect();
        let turn = self.hub.turn(now, Group { arrivals, reports, may_send });
        if self.restart_if_dead() {
            return Vec::new();
        }
        assert!(may_send || turn.dispatches.is_empty(), "a try started outside the alarm");
        turn.dispatches.into_iter().for_each(|dispatch| self.send(dispatch));
        turn.answers.into_iter().map(|answer| answer.response).collect()
    }

    fn send(&mut self, dispatch: Dispatch) {
        let headers = dispatch.headers(self.now);
        let seen = Seen {
            at: self.now,
            ticket: dispatch.ticket,
            destination: dispatch.url().host_str().unwrap().split('.').next().unwrap().to_owned(),
            sender_id: headers.get("switchboard-event-id").unwrap().to_owned(),
            key: headers.get("webhook-id").unwrap().to_owned(),
            body: dispatch.body,
            timeout: dispatch.timeout,
        };
        let (took, ending) = match (self.reply)(&seen) {
            (took, Ending::Answered { .. }) if took > seen.timeout => (seen.timeout, Ending::timeout()),
            reply => reply,
        };
        self.reports.push((self.now + took, Report { ticket: seen.ticket, took, ending }));
        self.seen.push(seen);
    }

    pub fn next_happening(&self) -> Option<Timestamp> {
        self.reports.iter().map(|(at, _)| *at).chain(self.hub.next_wake()).min()
    }

    /// Wakes the hub exactly when it asks, and never otherwise.
    pub fn run_for(&mut self, time: Duration) {
        let (end, mut turns_in_no_time) = (self.now + time, 0);
        while let Some(at) = self.next_happening().filter(|at| *at <= end) {
            turns_in_no_time = if at > self.now { 0 } else { turns_in_no_time + 1 };
            assert!(turns_in_no_time < 5000, "the hub asks for turn after turn and gets nowhere");
            self.now = self.now.max(at);
            self.turn(Vec::new(), true);
            self.do_chores();
        }
        self.now = end;
    }

    pub fn raw<E: Endpoint>(&mut self, request: &E, body: Option<Bytes>) -> Response {
        let encoded = request.encode().unwrap();
        let call = Call::parse(&encoded.method, &encoded.target, &encoded.body).unwrap();
        let response = self.hub.admin(self.now, call, body.unwrap_or_default());
        self.restart_if_dead();
        response
    }

    pub fn try_call<E: Endpoint>(&mut self, request: &E) -> Result<E::Reply, ApiError> {
        self.raw(request, None).parse()
    }

    /// A call that no fault disturbs.
    pub fn call<E: Endpoint>(&mut self, request: &E) -> E::Reply {
        let fault = self.disk.fault.take();
        let reply = self.try_call(request).unwrap();
        self.disk.fault.set(fault);
        reply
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
        self.call(&api::GetOverview {})
    }

    pub fn destination(&mut self, name: &str) -> DestinationStatus {
        self.overview().destinations.into_iter().find(|destination| *destination.name == *name).unwrap()
    }
}

/// The event that a sender was told it has delivered.
pub fn stored_as(response: &Response) -> Option<EventId> {
    let body: serde_json::Value = serde_json::from_slice(&response.body).unwrap();
    (response.status == StatusCode::OK).then(|| body["id"].as_str().unwrap().parse().unwrap())
}
