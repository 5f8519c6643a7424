//! Several hubs behave as one server. The rest of the suite shows that too, by running with four.

use serde_json::json;
use switchboard_shared::{
    HubNumber,
    api::{ApplyConfig, ListEvents},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(changing_a_key_never_stores_a_repeat_as_new);
on_edge_hosts!(another_hub_count_is_refused);

#[test]
fn events_spread_evenly_and_stay_single_and_in_order() {
    run(async {
        let (server, erp) = with_erp(Host::FOUR_HUBS, json!({ "ordered": true })).await;
        let (shop, code) = (server.sender("shop").await, server.sender("code").await);
        let assert_even = async |total: u64| {
            let by_hub = server.overview().await.server.events_by_hub;
            assert_eq!((by_hub.len(), by_hub.iter().sum()), (4, total));
            assert!(by_hub.iter().all(|&count| count.abs_diff(total / 4) < total / 12), "{by_hub:?}");
        };

        send_orders(&shop, 400, 0..2).await;
        assert_even(800).await;
        server.idle().await;
        assert_complete_and_in_order(&erp.received(), 400, 2);
        let pushes = code.events("push", "push", 400);
        accept_all(&pushes).await;
        assert_even(1200).await;

        for repeat in (0..40).flat_map(|number| [order_update(&shop, number, 1), pushes[number].clone()]) {
            assert!(repeat.send().await.is_repeat());
        }
        assert_even(1200).await;
    });
}

async fn changing_a_key_never_stores_a_repeat_as_new(host: Host) {
    let server = Server::start(host).await;
    let keyed = |key| Setup::default().source("shop", json!({ "scheme": "shopify", "key": key }));
    // A source that holds no event may change its key on any host.
    server.apply(&keyed("body.step")).await;
    let shop = server.sender("shop").await;
    let updates: Vec<_> = (0..12).map(|order| order_update(&shop, order, order as u64 + 100)).collect();
    accept_all(&updates).await;

    let change = ApplyConfig { config: keyed("body.id").config(), version: None, discard_waiting: false };
    match server.client.call(&change).await {
        Ok(_) => assert_eq!(host.hubs(), 1),
        Err(error) => {
            assert!(host.hubs() > 1, "{error}");
            assert_mentions(&error.to_string(), &["key", "hubs"]);
        }
    }
    for update in updates {
        assert!(update.send().await.is_repeat());
    }
}

async fn another_hub_count_is_refused(host: Host) {
    let mut server = Server::start(host).await;
    let pushes = server.sender("code").await.events("push", "push", 16);
    accept_all(&pushes).await;

    for hubs in [2, 8] {
        server.settings.host = Host::Edge { hubs };
        let refusal = server.try_restart().await.unwrap_err();
        assert_mentions(&refusal, &["hubs", &hubs.to_string(), &host.hubs().to_string(), "export"]);
        for push in &pushes {
            push.send().await.refused(503);
        }
    }

    server.settings.host = host;
    server.restart().await;
    for push in &pushes {
        assert!(push.send().await.is_repeat());
    }
    assert_eq!(server.events_from("code").await.len(), 16);
}

#[test]
fn the_view_is_partial_while_a_hub_is_out_of_reach() {
    run(async {
        let mut server = Server::start(Host::FOUR_HUBS).await;
        let pushes = server.sender("code").await.events("push", "push", 40);
        let events = accept_all(&pushes).await;
        server.idle().await;
        server.stop().await;

        let broken = HubNumber(2);
        let holds_its_events = "SELECT EXISTS (SELECT 1 FROM events WHERE id & 63 = 2)";
        for file in hub_databases(&server) {
            let spoil =
                format!("UPDATE meta SET value = 9999 WHERE name = 'format' AND ({holds_its_events})");
            rusqlite::Connection::open(file).unwrap().execute(&spoil, []).unwrap();
        }
        server.restart().await;

        assert_eq!(server.overview().await.server.unreachable_hubs, [broken]);
        let paused = server.cli(&["destinations", "pause", "crm"]).await;
        assert_mentions(&paused.success(), &["Hub 2 could not be reached, and has yet to hear"]);
        // A counter that lacks one hub's share would fall, which reads as a restart.
        let metrics = server.metrics().await;
        let samples: Vec<_> = metrics.lines().filter(|line| !line.starts_with('#')).collect();
        assert!(samples.contains(&"switchboard_unreachable_hubs 1"), "{metrics}");
        assert!(samples.iter().all(|sample| !sample.contains("_total")), "{metrics}");

        let page = server.call(ListEvents::default()).await;
        assert_eq!(page.unreachable_hubs, [broken]);
        assert_eq!(page.items.len(), events.iter().filter(|id| id.0.hub() != broken).count());
        for (push, id) in pushes.iter().zip(events) {
            // The Worker does not look into a large body, so it cannot tell which hub that belongs to.
            let answer = push.clone().body(noise(300_000, 1)).send().await;
            assert_eq!(answer.status, if id.0.hub() == broken { 503 } else { 200 }, "{id}");
        }
    });
}
