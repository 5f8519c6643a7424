//! Limits that Cloudflare enforces and workerd does not. Every test on workerd fails if the Worker passes one,
//! and these go as close to them as it will.

use std::time::Instant;

use futures_util::future::join_all;
use serde_json::json;
use switchboard_engine::front::upload::WAIT_FOR_MEMORY;
use switchboard_shared::limits::BODY_BYTES;
use switchboard_tests::*;
use tokio::time::timeout;

use crate::support::*;

on_edge_hosts!(
    connections_and_subrequests_stay_within_the_free_plan,
    no_row_passes_two_megabytes,
    a_lost_alarm_is_set_again,
    an_idle_object_leaves_memory,
);
on_every_host!(the_largest_bodies_fit_in_memory);

async fn connections_and_subrequests_stay_within_the_free_plan(host: Host) {
    let (server, erp) = with_erp(host, json!({ "concurrency": 512 })).await;
    let mut sent = make_tries_take_turns(&server).await;
    // When it stops answering, those that waited for their turn get connections of their own.
    erp.answer(Reply::held());
    join_all(server.sender("code").await.events("held", "push", 200).iter().map(Webhook::accept)).await;
    sent += 200;
    erp.wait_for(sent).await;
    erp.release();
    let status = server.drained("erp").await;
    assert_eq!([status.deliveries.delivered as usize, status.tries as usize, erp.count()], [sent; 3]);
    assert_eq!(server.platform().seen().await.connections, 6);
}

#[test]
fn an_alarm_hands_over_before_its_calls_run_out() {
    run(async {
        // Each try is a call of its own.
        let (server, erp) = with_erp(Host::EDGE, json!({ "concurrency": 1 })).await;
        queue_up(&server, "push", 1100).await;
        erp.wait_for(1100).await;
        let seen = server.platform().seen().await;
        assert!((100..=1000).contains(&seen.object_calls) && !seen.alarms.is_empty(), "{seen:?}");
    });
}

#[test]
fn an_alarm_hands_over_after_many_steps() {
    run(async {
        // Each try is a step of its own, and none is a call.
        let setup = Setup::default().simulated("erp", json!({ "concurrency": 1 })).everything_to(&["erp"]);
        let server = Server::with(Host::EDGE, &setup).await;
        queue_up(&server, "push", 2400).await;
        assert_eq!(server.drained("erp").await.tries, 2400);
        let seen = server.platform().seen().await;
        assert!((100..=2100).contains(&seen.commits), "{seen:?}");
    });
}

#[test]
fn an_alarm_hands_over_in_time_and_its_tries_go_on() {
    run(async {
        let (server, erp) = with_erp(Host::EDGE, json!({ "timeout": "120s" })).await;
        erp.answer(Reply::held());
        let (code, platform) = (server.sender("code").await, server.platform());
        code.event("early", "push").accept().await;
        erp.wait_for(1).await;

        let before = platform.set_clock_ahead(ms(20_000)).await.alarms.len();
        code.event("late", "push").accept().await;
        erp.wait_for(2).await;
        let alarms = platform.seen().await.alarms;
        assert!(alarms.get(before).is_some_and(Option::is_some), "{alarms:?}");

        erp.release();
        let status = server.drained("erp").await;
        assert_eq!([status.deliveries.delivered, status.tries, erp.count() as u64], [2; 3]);
    });
}

async fn the_largest_bodies_fit_in_memory(host: Host) {
    let erp = Receiver::start().await;
    let ten = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let setup = ten.iter().fold(Setup::default(), |setup, name| setup.receiver(name, &erp, json!({})));
    let setup = setup.route(json!({ "source": "code", "types": ["push"], "to": ten }));
    let server =
        Server::with(host, &setup.route(json!({ "source": "code", "types": ["fork"], "to": ["a"] }))).await;
    let (code, body) = (server.sender("code").await, noise(BODY_BYTES, 1));

    let webhooks = ["push", "fork", "fork", "fork", "fork"].into_iter().enumerate();
    let webhooks =
        webhooks.map(|(number, kind)| code.event(&format!("big-{number}"), kind).body(body.clone()));
    let send = async |webhook: Webhook| loop {
        let start = Instant::now();
        match webhook.try_send().await {
            Ok(answer) if answer.status == 200 => break,
            // GitHub never retries, so only a machine too busy to make room in time may turn one away.
            refused => assert!(start.elapsed() >= WAIT_FOR_MEMORY, "{refused:?}"),
        }
    };
    let carry = async {
        timeout(2 * PATIENCE, join_all(webhooks.map(send))).await.unwrap();
        server.idle().await;
    };
    let peak_resident_bytes = server.process.peak_resident_bytes(carry).await;
    let requests = erp.received();
    assert!(requests.len() == 14 && requests.iter().all(|request| request.body == body));

    // The local host's budgets for large uploads and for tries in flight are 51 and 96 MiB, and a commit
    // holds copies. On workerd, passing 128 MB would have ended the isolate.
    assert!(host != Host::Local || peak_resident_bytes <= 300 * MIB as u64, "{peak_resident_bytes}");
    assert!(!server.log().contains("memory"), "{}", server.log());
}

async fn no_row_passes_two_megabytes(host: Host) {
    let server = Server::start(host).await;
    let shop = server.sender("shop").await;
    // workerd itself would take each of these in one row.
    let large =
        shop.event("large", "orders/paid").header("x-padding", "p".repeat(30_000)).body(noise(3 * MIB, 1));
    large.accept().await;
    large.forged().send().await.refused(401);
    shop.event("long-key", "orders/paid")
        .with(json!({ "id": hex::encode(noise(MIB + MIB / 2, 2)) }))
        .accept()
        .await;
    server.idle().await;
    assert!((MIB as u64..2_000_000).contains(&server.platform().seen().await.row_bytes));
}

async fn a_lost_alarm_is_set_again(host: Host) {
    let (mut server, erp) = with_erp(host, json!({ "timeout": "3s", "retry": vec!["3s"; 20] })).await;
    erp.answer(Reply::status(503));
    accept_all(&server.sender("code").await.events("push", "push", 12)).await;
    until("each has been tried", async || server.destination("erp").await.tries >= 12).await;
    server.kill();

    // workerd keeps the alarms apart from the objects' own data.
    let hubs = hub_databases(&server);
    let is_alarms = |file: &std::path::PathBuf| !hubs.contains(file) && file.ends_with("metadata.sqlite");
    let alarms: Vec<_> = databases_in(server.data()).into_iter().filter(is_alarms).collect();
    assert!(!alarms.is_empty());
    alarms.iter().for_each(|file| std::fs::remove_file(file).unwrap());

    erp.answer(Reply::ok());
    server.restart().await;
    server.platform().fire_cron_trigger().await;
    until("all have arrived", async || erp.accepted().len() >= 12).await;
}

/// An object's counters start again when it wakes. workerd lets it go after ten quiet seconds.
async fn an_idle_object_leaves_memory(host: Host) {
    let (server, _erp) = with_erp(host, json!({})).await;
    accept_all(&server.sender("code").await.events("push", "push", 20)).await;
    server.idle().await;
    assert!(usage(&server).await.courier_calls > 0);
    until("the hubs have slept", async || {
        tokio::time::sleep(ms(12_000)).await;
        usage(&server).await.courier_calls == 0
    })
    .await;
}
