//! Events and checks that several topics share.

use std::{
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use switchboard_shared::model::{DeliveryDetail, Outcome, Try, Usage};
use switchboard_tests::*;
use walkdir::WalkDir;

pub const MIB: usize = 1024 * 1024;
pub const FOUR_SOURCES: [&str; 4] = ["shop", "payments", "code", "forms"];

/// Two Standard Webhooks secrets, which also serve as text in the other schemes.
pub const SECRET_A: &str = "whsec_Zmlyc3Qgc2VjcmV0IG9mIHRoZSB0ZXN0cywgMzIgQi4=";
pub const SECRET_B: &str = "whsec_b3RoZXIgc2VjcmV0IG9mIHRoZSB0ZXN0cywgMzIgQi4=";

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Settings for a destination that makes this many tries with hardly a pause.
pub fn brisk(tries: usize) -> Value {
    json!({ "retry": vec!["100ms"; tries - 1] })
}

/// Bytes that do not compress, and in which no part equals another.
pub fn noise(size: usize, seed: u64) -> Bytes {
    let mut block = vec![0; size.min(100_003)];
    StdRng::seed_from_u64(seed).fill_bytes(&mut block);
    let mut bytes = Vec::with_capacity(size + block.len());
    while bytes.len() < size {
        bytes.extend_from_slice(&block);
        bytes.extend_from_slice(&bytes.len().to_le_bytes());
    }
    bytes.truncate(size);
    bytes.into()
}

/// A server that delivers every event to one receiver, as `erp`.
pub async fn with_erp(host: Host, settings: Value) -> (Server, Receiver) {
    let erp = Receiver::start().await;
    (Server::with(host, &Setup::erp(&erp, settings)).await, erp)
}

pub async fn usage(server: &Server) -> Usage {
    server.overview().await.server.usage.unwrap()
}

/// Forges their signatures, sends many at a time, and expects 401 for each.
pub async fn refuse_all(webhooks: Vec<Webhook>) {
    let refuse = async |webhook: Webhook| drop(webhook.forged().send().await.refused(401));
    stream::iter(webhooks).for_each_concurrent(32, refuse).await;
}

pub fn statuses(detail: &DeliveryDetail) -> Vec<u16> {
    detail.tries.iter().map(|one| one.status.unwrap_or(0)).collect()
}

pub fn outcomes(detail: &DeliveryDetail) -> Vec<Outcome> {
    detail.tries.iter().map(|one| one.outcome).collect()
}

/// From the end of a try to the time set for the next.
pub fn pause_after(one: &Try) -> Duration {
    one.next_at.unwrap().since(one.started_at + ms(one.took_ms.into()))
}

/// For a try that was just seen to have ended.
///
/// The pause starts when the server hears of the end. That lies between the end that it records and now,
/// and on a busy machine it can be far from both.
#[track_caller]
pub fn assert_pause(one: &Try, millis: RangeInclusive<u64>) {
    let still_to_wait = one.next_at.unwrap().since(SystemTime::now().into());
    assert!(pause_after(one) >= ms(*millis.start()) && still_to_wait <= ms(*millis.end()), "{one:?}");
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.to_lowercase().contains(&word.to_lowercase()), "{word:?} is missing from: {text}");
    }
}

/// The `step`th update of one order. The shop's key tells orders apart.
pub fn order_update(shop: &Sender, order: usize, step: u64) -> Webhook {
    shop.event(&format!("order-{order}-{step}"), "orders/updated").with(json!({ "id": order, "step": step }))
}

/// Sends each order's updates one after another, and many orders at once.
pub async fn send_orders(shop: &Sender, orders: usize, steps: Range<u64>) {
    let send_updates = async |order| {
        for step in steps.clone() {
            order_update(shop, order, step).accept().await;
        }
    };
    stream::iter(0..orders).for_each_concurrent(50, send_updates).await;
}

/// Each order's steps, as the requests brought them.
pub fn steps_by_order(requests: &[Received]) -> BTreeMap<u64, Vec<u64>> {
    let mut orders = BTreeMap::<_, Vec<_>>::new();
    for update in requests.iter().map(Received::json) {
        orders.entry(update["id"].as_u64().unwrap()).or_default().push(update["step"].as_u64().unwrap());
    }
    orders
}

#[track_caller]
pub fn assert_complete_and_in_order(requests: &[Received], orders: usize, steps: u64) {
    let arrived = steps_by_order(requests);
    assert_eq!(arrived.len(), orders);
    for (order, arrived) in arrived {
        assert_eq!(arrived, Vec::from_iter(0..steps), "the updates of order {order}");
    }
}

/// Checks the tries that the server recorded: no second holds the start of more than `per_second`.
pub async fn assert_within_rate(server: &Server, destination: &str, per_second: usize) {
    let deliveries = server.deliveries_to(destination).await;
    let mut starts: Vec<_> = deliveries.into_iter().map(|one| one.last_try.unwrap().started_at).collect();
    starts.sort();
    assert!(starts.len() > per_second);
    for window in starts.windows(per_second + 1) {
        let span = window[per_second].since(window[0]);
        assert!(span >= ms(1000), "{} tries began within {span:?}", per_second + 1);
    }
}

pub fn alerts(pager: &Receiver, alert_type: &str) -> Vec<Value> {
    pager.received().iter().map(Received::json).filter(|alert| alert["type"] == alert_type).collect()
}

/// Waits for an alert of this type, and gives its sentence.
pub async fn alert_text(pager: &Receiver, alert_type: &str) -> String {
    let what = format!("a {alert_type} alert comes");
    let alert = eventually(&what, async || alerts(pager, alert_type).into_iter().next()).await;
    alert["text"].as_str().unwrap().to_owned()
}

/// The SQLite files in a folder and below it.
pub fn databases_in(folder: PathBuf) -> Vec<PathBuf> {
    let paths = WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "sqlite")).collect()
}

/// The databases of a stopped server's hubs. Opening them folds each one's log into it.
pub fn hub_databases(server: &Server) -> Vec<PathBuf> {
    let is_hub =
        |file: &PathBuf| rusqlite::Connection::open(file).unwrap().table_exists(None, "meta").unwrap();
    databases_in(server.data()).into_iter().filter(is_hub).collect()
}

/// Gives `erp` a backlog, all of which comes due at once.
pub async fn queue_up(server: &Server, prefix: &str, count: usize) {
    server.pause("erp").await;
    accept_all(&server.sender("code").await.events(prefix, "push", count)).await;
    server.resume("erp").await;
}

/// Once `erp` has answered promptly, the rest of a queue comes in batches that are larger than a Courier's
/// connections. Says how many events that took.
pub async fn make_tries_take_turns(server: &Server) -> usize {
    let mut sent = 0;
    until("tries have taken turns", async || {
        queue_up(server, &format!("quick-{sent}"), 1000).await;
        sent += 1000;
        server.idle().await;
        server.platform().seen().await.fetches > 6
    })
    .await;
    sent
}
