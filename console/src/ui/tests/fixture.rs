//! A new server, and one in the middle of an incident.

use std::time::Duration;

use serde_json::{from_value, json};
use switchboard_shared::{
    ActionId, DeliveryId, EventId, IdempotencyKey, RefusalId, Serial, Timestamp,
    config::{DestinationConfig, Retry},
    model::*,
};

use super::Server;

/// 2027-01-02 14:04:30 UTC.
pub const NOW: Timestamp = Timestamp::from_seconds(1_798_898_670);
pub const SECRET: &str = "whsec_bm90IGEgcmVhbCBzZWNyZXQgYXQgYWxs";
const ORDER: &str = r##"{"id":820982911946154508,"name":"#1001","total_price":"403.00","test":false,"note":null,
    "tags":[],"customer":{"first_name":"Zo\u00eb","city":"東京"},"line_items":[{"sku":"MUG-1","quantity":2}]}"##;

pub fn ago(seconds: u64) -> Timestamp {
    NOW - Duration::from_secs(seconds)
}

pub fn new() -> Server {
    let source = |name: &str, scheme: Option<&str>| {
        json!({
            "name": name, "scheme": scheme, "received": 0, "repeats": 0, "stored": 0, "refused": 0, "recheckable": 0,
            "has_previous_secret": false, "silent": false, "activity": Series::default(),
        })
    };
    let destination = |name: &str, target: Target| {
        json!({
            "name": name, "target": target, "policy": DestinationConfig::default().policy(),
            "failures_in_a_row": 0, "failure_threshold": 5, "deliveries": DeliveryCounts::default(),
            "in_flight": 0, "tries": 0, "failed_tries": 0, "activity": Series::default(),
        })
    };
    let simulated =
        |name| destination(name, Target::Simulated { mode: Mode::Healthy, applied: 0, repeats: 0 });
    let overview = json!({
        "now": NOW,
        "server": {
            "version": "1.2.3", "host": "local", "hubs": 1, "unreachable_hubs": [], "events_by_hub": [0],
            "allow_private": false, "config_version": 1, "retention": "90d", "storage_bytes": 98_304,
            "storage_nearly_full": false,
        },
        "sources": [
            source("code", Some("github")), source("forms", Some("standard")), source("payments", Some("stripe")),
            source("shop", Some("shopify")), source("switchboard", None),
        ],
        "destinations": [
            simulated("accounting"), simulated("crm"), simulated("team-chat"), simulated("warehouse"),
            destination("your-endpoint", Target::Unset),
        ],
        "routes": [
            { "source": "shop", "types": ["orders/*"], "to": ["accounting", "warehouse"] },
            { "source": "shop", "types": ["customers/*"], "to": ["crm"] },
            { "source": "payments", "to": ["accounting"] },
            { "source": "code", "to": ["team-chat"] },
            { "source": "forms", "to": ["crm", "team-chat"] },
            { "source": "switchboard", "to": ["team-chat"] },
            { "source": "*", "to": ["your-endpoint"] },
        ],
        "deliveries": DeliveryCounts::default(),
        "jobs": [],
    });
    Server {
        overview: from_value(overview).unwrap(),
        deliveries: Vec::new(),
        events: Vec::new(),
        body: ORDER.into(),
        refusals: Vec::new(),
        actions: Vec::new(),
        job: None,
        objection: None,
    }
}

/// Warehouse is off, Team chat is slow, and Your endpoint is down.
pub fn busy() -> Server {
    let mut server = new();
    let mut held = delivery(2, "shop orders/paid", "your-endpoint", "");
    (held.id.number, held.wait) = (3, Some(Wait::Breaker { probe_at: NOW + Duration::from_secs(14) }));
    let second = |delivery: Delivery| Delivery { id: DeliveryId { number: 2, ..delivery.id }, ..delivery };
    server.store(&[
        delivery(130, "shop orders/create", "accounting", "+"),
        second(delivery(130, "shop orders/create", "warehouse", "xxxxxx")),
        delivery(75, "forms form.submitted", "crm", "xx+"),
        delivery(40, "payments invoice.paid", "accounting", "+"),
        delivery(11, "code push", "team-chat", "x+"),
        delivery(9, "shop orders/paid", "warehouse", "xxx"),
        delivery(2, "shop orders/paid", "accounting", "+"),
        second(delivery(2, "shop orders/paid", "warehouse", "x")),
        held,
        delivery(1, "code issues.opened", "team-chat", "~"),
    ]);
    server.events = server.deliveries.chunk_by(|a, b| a.event == b.event).map(event).collect();
    let overview = &mut server.overview;
    let series = |seed: usize| Series {
        last_step: NOW.seconds() / 5,
        counts: (0..Series::STEPS).map(|step| ((step * (seed + 2) + seed) % 7) as u32).collect(),
    };
    for (index, source) in overview.sources.iter_mut().take(4).enumerate() {
        let last = server.events.iter().rfind(|event| event.source == source.name);
        (source.received, source.activity) = (310 + 97 * index as u64, series(index));
        source.last_event_at = last.map(|event| event.received_at);
    }
    for (index, destination) in overview.destinations.iter_mut().enumerate() {
        let own: Vec<_> =
            server.deliveries.iter().filter(|each| each.destination == destination.name).cloned().collect();
        destination.deliveries = counts(&own);
        destination.deliveries.delivered += 400;
        destination.oldest_waiting_at =
            own.iter().find(|each| each.wait.is_some()).map(|each| each.received_at);
        (destination.tries, destination.failed_tries, destination.activity) = (412, 9, series(index + 1));
        (destination.answer_p50_ms, destination.answer_p99_ms) = (Some(12), Some(48));
        let mode = [Mode::Healthy, Mode::Healthy, Mode::Slow, Mode::Off, Mode::Healthy][index];
        destination.target =
            Target::Simulated { mode, applied: destination.deliveries.delivered, repeats: 1 };
        overview.deliveries += destination.deliveries;
    }
    let endpoint = &mut overview.destinations[4];
    endpoint.target = Target::Address { url: "https://erp.example.com/<stored>".to_owned(), headers: vec![] };
    endpoint.policy = DestinationConfig { retry: Some(Retry::Patient), ..Default::default() }.policy();
    (endpoint.failures_in_a_row, endpoint.down_since) = (7, Some(ago(95)));
    endpoint.breaker_probe_at = Some(NOW + Duration::from_secs(14));
    let payments = &mut overview.sources[2];
    (payments.refused, payments.recheckable, payments.last_refused_at) = (1, 1, Some(ago(20)));
    overview.server.events_by_hub = vec![1822];
    server.refusals.push(Refusal {
        id: RefusalId(Serial::first_at(ago(20))),
        source: payments.name.clone(),
        at: ago(20),
        reason: RefusalReason::WrongSignature,
        diagnosis: "The signature is well formed, but this source's secret did not make it. Stripe has one \
                    secret for test mode and one for live mode."
            .to_owned(),
        size: 1432,
        kept: true,
        admitted_as: None,
    });
    let action = |(seconds, text): (u64, &str)| Action {
        id: ActionId(Serial::first_at(ago(seconds))),
        at: ago(seconds),
        text: text.to_owned(),
    };
    server.actions = [(140, "Set warehouse to off."), (30, "Set team-chat to slow.")].map(action).into();
    server
}

/// `count` deliveries, a second apart. Those whose age `fails` picks have failed.
pub fn many(count: u64, fails: impl Fn(u64) -> bool) -> Server {
    let one = |age| delivery(age, "shop orders/paid", "crm", if fails(age) { "xxxxxx" } else { "+" });
    Server { deliveries: (1..=count).rev().map(one).collect(), ..new() }
}

/// `marks` has `+` for a success, `x` for a failure and `~` for a try in flight.
pub fn delivery(age: u64, what: &str, to: &str, marks: &str) -> Delivery {
    let (source, event_type) = what.split_once(' ').unwrap();
    let event = EventId(Serial::first_at(ago(age)));
    let mark = |sign| match sign {
        '+' => Mark::Delivered,
        'x' => Mark::Failed,
        _ => Mark::InFlight,
    };
    let mut delivery = Delivery {
        id: DeliveryId { event, number: 1 },
        event,
        source: source.parse().unwrap(),
        event_type: event_type.to_owned(),
        sender_id: format!("evt_{:08x}", age * 2_654_435_761 % (1 << 32)),
        received_at: ago(age),
        destination: to.parse().unwrap(),
        key: IdempotencyKey(u128::from(age).wrapping_mul(0x6f1c_0d0a_9be5_4c7d_8a3e_5b2f_90c4_1d77)),
        status: DeliveryStatus::Waiting,
        wait: None,
        tries: marks.len() as u32,
        tries_left: 6 - marks.len() as u32,
        marks: marks.chars().map(mark).collect(),
        last_try: None,
        note: None,
        holds_key: None,
        replay: false,
    };
    delivery.last_try = tries(&delivery).into_iter().rfind(|tried| tried.outcome != Outcome::InFlight);
    match &delivery.last_try {
        Some(Try { outcome: Outcome::Delivered, .. }) => delivery.status = DeliveryStatus::Delivered,
        Some(Try { next_at: None, .. }) => delivery.status = DeliveryStatus::Failed,
        Some(Try { next_at: Some(at), started_at, .. }) => {
            delivery.wait = Some(Wait::Retry { since: *started_at, at: *at })
        }
        None => delivery.wait = Some(Wait::InFlight { since: ago(age) }),
    }
    delivery
}

pub fn tries(delivery: &Delivery) -> Vec<Try> {
    let start = |number: u32| delivery.received_at + Duration::from_millis(2200 * ((1 << (number - 1)) - 1));
    let one = |(mark, number): (&Mark, u32)| {
        let (outcome, status, answer) = match mark {
            Mark::Delivered => (Outcome::Delivered, Some(200), "applied"),
            Mark::InFlight => (Outcome::InFlight, None, ""),
            Mark::Failed | Mark::Uncounted => (Outcome::Rejected, Some(503), "switched off"),
        };
        let next_at = (outcome == Outcome::Rejected && number < 6).then(|| start(number + 1));
        Try {
            number,
            started_at: start(number),
            took_ms: 12,
            outcome,
            status,
            answer: answer.into(),
            counted: true,
            next_at,
        }
    };
    delivery.marks.iter().zip(1..).map(one).collect()
}

pub fn event(deliveries: &[Delivery]) -> Event {
    let Delivery { event: id, source, sender_id, event_type, received_at, .. } = deliveries[0].clone();
    let deliveries = counts(deliveries);
    Event {
        id,
        source,
        sender_id,
        event_type,
        key: None,
        received_at,
        size: 1432,
        erased: false,
        unrouted: false,
        deliveries,
    }
}

fn counts(deliveries: &[Delivery]) -> DeliveryCounts {
    let mut counts = DeliveryCounts::default();
    deliveries.iter().for_each(|delivery| *counts.of_mut(delivery.status) += 1);
    counts
}

pub fn ledger_entry(delivery: &Delivery) -> Option<LedgerEntry> {
    let Delivery { id, key, source, event_type, sender_id, received_at, status, tries, .. } =
        delivery.clone();
    let applied_at = Some(received_at);
    (status == DeliveryStatus::Delivered).then(|| LedgerEntry {
        delivery: id,
        key,
        source,
        event_type,
        sender_id,
        applied_at,
        repeats: tries - 1,
    })
}

pub fn headers() -> Vec<(String, String)> {
    let headers = [("content-type", "application/json"), ("x-shopify-topic", "orders/paid")];
    headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}
