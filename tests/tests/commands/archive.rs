use std::{fs, io::Write, os::unix::fs::PermissionsExt};

use serde_json::json;
use switchboard_shared::{
    archive::Record,
    model::{Delivery, DeliveryFilter, EventFilter},
};
use switchboard_tests::*;

use crate::{assert_fails, cli, objects};

async fn fates(server: &Server) -> Vec<String> {
    let fate = |delivery: Delivery| {
        format!(
            "{} {} {} {} {}",
            delivery.sender_id, delivery.destination, delivery.key, delivery.status, delivery.tries
        )
    };
    let mut fates: Vec<_> =
        server.deliveries(DeliveryFilter::default()).await.into_iter().map(fate).collect();
    fates.sort();
    fates
}

/// Exports from one server into another, and returns what the import said.
async fn transfer(from: &Server, to: &Server) -> serde_json::Value {
    cli(from, "export backup").await.success();
    let file = from.home.path().join("backup");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    objects(to, &format!("import {}", file.display())).await.remove(0)
}

#[test]
fn a_round_trip_through_the_edge_host_loses_nothing() {
    run(async {
        let edge = Server::start(Host::FOUR_HUBS).await;
        let (first, last) = tokio::join!(Server::start(Host::Local), Server::start(Host::Local));
        first.pause("warehouse").await;
        let shop = first.sender("shop").await;
        // More than one batch, and one body that is larger than a batch and is not text.
        let padded = |event: Webhook| event.with(json!({ "note": "x".repeat(30_000) }));
        let mut events: Vec<_> = shop.events("order", "orders/paid", 59).into_iter().map(padded).collect();
        let large: Vec<u8> = (0..3_000_000_u32).map(|position| (position % 251) as u8).collect();
        events.push(shop.event("large", "orders/paid").body(large.clone()));
        accept_all(&events).await;
        first.drained("accounting").await;

        assert_eq!(transfer(&first, &edge).await, json!({ "added": 60, "merged": 0 }));
        assert_eq!(transfer(&first, &edge).await, json!({ "added": 0, "merged": 60 }));
        assert_eq!(transfer(&edge, &last).await, json!({ "added": 60, "merged": 0 }));
        assert_eq!(fates(&last).await, fates(&first).await);
        assert_eq!(last.sender("shop").await.secret, shop.secret);
        let found = last.events(EventFilter { sender_id: Some("large".into()), ..Default::default() }).await;
        assert!(last.body(found[0].id).await == large);

        cli(&last, "destinations resume --all").await.success();
        last.idle().await;
        assert_eq!((last.ledger("warehouse").await.len(), last.ledger("accounting").await.len()), (60, 60));
    });
}

#[test]
fn a_file_that_is_not_whole_is_refused_before_anything_is_sent() {
    run(async {
        let (from, to) = tokio::join!(Server::start(Host::Local), Server::start(Host::Local));
        accept_all(&from.sender("code").await.events("push", "push", 3)).await;
        cli(&from, "export backup").await.success();
        let whole = fs::read_to_string(from.home.path().join("backup")).unwrap();
        for (file, complaint) in [
            (&whole[..whole.len() / 2], "cut off"),
            (&whole[..whole.rfind("{\"end\"").unwrap()], "cut off"),
            (&whole[..whole.len() - 1], "cut off"),
            (&whole.replace("push-1", "push-7"), "damaged"),
            (&whole.repeat(2), "damaged"),
            (&whole.replace("\"format\":2", "\"format\":3"), "format 3"),
            ("[sources.shop]\n", "not a Switchboard export"),
        ] {
            to.home.write("bad", file);
            assert_fails(cli(&to, "import bad").await, 1, complaint);
        }
        assert!(to.events_from("code").await.is_empty());
        assert!(to.destination("crm").await.paused.is_none());
    });
}

#[test]
fn an_export_replaces_only_an_export() {
    run(async {
        let server = Server::start(Host::Local).await;
        let notes = server.home.write("notes", "mine");
        assert_fails(cli(&server, "export notes").await, 7, "is not an export");
        assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
    });
}

#[test]
fn a_format_1_frame_that_is_larger_than_one_call_imports() {
    run(async {
        let (from, to) = tokio::join!(Server::start(Host::Local), Server::start(Host::EDGE));
        from.pause("team-chat").await;
        from.sender("code").await.event("large", "push").accept().await;
        cli(&from, "export backup").await.success();
        let (mut frames, mut file) = (fs::read(from.home.path().join("backup")).unwrap().into(), Vec::new());
        while let Some((mut record, body)) = Record::take(&mut frames).unwrap() {
            match &mut record {
                Record::Switchboard { format, .. } => *format = 1,
                Record::Event(event) => {
                    let mut delivery = event.deliveries.remove(0);
                    (delivery.number, delivery.replay, delivery.body) =
                        (None, true, Some("1".repeat(240_000)));
                    for key in 0..160 {
                        delivery.key.0 = key;
                        event.deliveries.push(delivery.clone());
                    }
                }
                Record::End { sha256, .. } => {
                    *sha256 = hex::encode(ring::digest::digest(&ring::digest::SHA256, &file))
                }
                _ => {}
            }
            record.write(&mut file, |file| file.write_all(&body)).unwrap();
        }
        fs::write(to.home.path().join("old"), file).unwrap();
        assert_eq!(objects(&to, "import old").await, [json!({ "added": 1, "merged": 0 })]);
        assert_eq!(to.destination("team-chat").await.deliveries.waiting, 160);
    });
}
