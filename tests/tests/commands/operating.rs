use std::time::Duration;

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::json;
use switchboard_shared::{model::Mode, signature::Scheme};
use switchboard_tests::*;

use crate::{assert_fails, assert_has, cli, objects};

on_every_host!(
    an_outage_is_seen_and_mended,
    a_test_waits_for_a_slow_answer_in_a_held_poll,
    send_speaks_every_scheme,
    a_wrong_secret_is_corrected
);

async fn an_outage_is_seen_and_mended(host: Host) {
    let setup =
        Setup::default().simulated("erp", json!({ "retry": ["10ms"] })).simulated("archive", json!({}));
    let server = Server::with(host, &setup.everything_to(&["erp"])).await;
    // A stranger's request is news, but needs nobody.
    Answer::to(server.request(http::Method::POST, "/hooks/shop")).await.unwrap().refused(401);
    assert_has(&cli(&server, "status --check").await.success(), "shop had 1 request refused");
    cli(&server, "destinations set erp off").await.success();
    assert_has(&cli(&server, "send shop --count 12").await.success(), "12 events stored");
    server.idle().await;
    assert_fails(cli(&server, "status --check").await, 1, "erp is switched off, 12 failed");

    let failed = objects(&server, "deliveries list --status failed").await;
    assert_eq!(failed.len(), 12);
    let [first, second] = [0, 1].map(|position| failed[position]["id"].as_str().unwrap());
    assert_has(&cli(&server, &format!("deliveries show {first}")).await.success(), "503");
    let key = failed[11]["key"].as_str().unwrap();
    assert_has(
        &cli(&server, &format!("deliveries show {key}")).await.success(),
        failed[11]["id"].as_str().unwrap(),
    );
    assert_fails(cli(&server, "deliveries show msg_1").await, 5, "No delivery");
    server.set_mode("erp", Mode::Healthy).await;
    assert_fails(cli(&server, "status --check").await, 1, "resend --status failed --destination erp");
    assert_fails(cli(&server, &format!("deliveries resend dl_1_1 {first}")).await, 5, "dl_1_1");
    cli(&server, &format!("deliveries cancel {second}")).await.success();
    assert_fails(cli(&server, "deliveries resend --status failed").await, 2, "Found 10 deliveries");
    assert_has(&cli(&server, "deliveries resend --status failed --yes").await.success(), "10 resent");
    server.idle().await;
    assert_eq!(cli(&server, "deliveries count --status delivered").await.success(), "11\n");
    assert_eq!(objects(&server, "destinations ledger erp").await.len(), 11);

    cli(&server, "destinations pause archive").await.success();
    assert_has(
        &cli(&server, "events replay --since Yesterday --to archive -y").await.success(),
        " 0 replayed",
    );
    assert_fails(cli(&server, "events replay --source shop --to archive --raw").await, 2, "12 raw bodies");
    assert_has(
        &cli(&server, "events replay --source shop --since 1h --to archive --raw -y").await.success(),
        "12 replayed",
    );
    assert_has(&cli(&server, "deliveries list --destination archive").await.success(), "destination paused");
    assert_has(&cli(&server, "deliveries cancel --destination archive -y").await.success(), "12 cancelled");
    assert_eq!(objects(&server, "jobs list").await.len(), 4);
    assert_fails(cli(&server, "jobs stop").await, 5, "No job is running");
    assert_has(&cli(&server, "actions").await.success(), "archive");
    assert_has(&cli(&server, "metrics").await.success(), "switchboard_");
}

async fn a_test_waits_for_a_slow_answer_in_a_held_poll(host: Host) {
    let receiver = Receiver::answering(Reply::ok().after(Duration::from_millis(1500))).await;
    let server =
        Server::with(host, &Setup::erp(&receiver, json!({ "timeout": "30s", "rate": "50/s" }))).await;
    let link = Link::to(server.url().trim_start_matches("http://").parse().unwrap(), Duration::ZERO).await;
    assert_has(
        &cli(&server, &format!("destinations test erp --url {}", link.url())).await.success(),
        "erp: 200",
    );
    assert!(link.requests() < 10, "{} requests", link.requests());
}

async fn send_speaks_every_scheme(host: Host) {
    let hmac = json!({ "scheme": "hmac", "header": "X-Sig", "encoding": "base64", "id": "body.a.b", "type": "headers.x-kind" });
    let server = Server::with(host, &Setup::default().source("bookings", hmac)).await;
    for source in ["shop", "payments", "code", "forms", "bookings"] {
        let receipts = objects(&server, &format!("send {source} --id id-7 --type thing.made --repeat")).await;
        assert_eq!([&receipts[0]["repeat"], &receipts[1]["repeat"]], [false, true]);
        let events = server.events_from(source).await;
        assert_eq!((events.len(), &*events[0].sender_id, &*events[0].event_type), (1, "id-7", "thing.made"));
        assert_fails(cli(&server, &format!("send {source} --forged")).await, 1, "Not accepted");
    }
    assert_fails(cli(&server, "send payments --old").await, 1, "Not accepted");
    assert_has(&cli(&server, "refusals list --source payments").await.success(), "old signature");
    assert_fails(cli(&server, "send shop --old").await, 2, "signs no time");

    let body = "{\"id\": 820982911946154508}\r\n";
    server.home.write("order.json", body);
    cli(&server, "send shop --file order.json --type orders/paid").await.success();
    let found = objects(&server, "events search 820982911946154508").await;
    let id = found[0]["id"].as_str().unwrap();
    assert_eq!(cli(&server, &format!("events body {id}")).await.success(), body);
    cli(&server, &format!("events erase {id} --yes")).await.success();
    assert_has(&cli(&server, &format!("events show {id}")).await.success(), "erased");
}

async fn a_wrong_secret_is_corrected(host: Host) {
    let server = Server::start(host).await;
    let (old, new) = (cli(&server, "sources secret code").await.success(), "the-tools-own-secret");
    server.sender("code").await.event("push-1", "push").signed_with(new).send().await.refused(401);
    until("it is listed", async || !server.refusals("code").await.is_empty()).await;

    let mut rotate = server.command(&["sources", "rotate", "code", "--stdin"]);
    rotate.stdin(std::fs::File::open(server.home.write("secret", format!("{new}\n"))).unwrap());
    let rotated = Ran::to_end(rotate).await;
    assert_has(&rotated.stderr, "refusals recheck");
    assert!(!rotated.success().contains(new));
    assert_eq!(cli(&server, "sources secret code --previous").await.success(), old);
    assert_has(&cli(&server, "refusals recheck --yes").await.success(), "1 admitted");
    server.sender_with("code", Scheme::Github, old.trim()).event("push-2", "push").accept().await;
    assert_fails(cli(&server, "sources retire code").await, 2, "still signed with the previous");
    cli(&server, "sources retire code --yes").await.success();
    assert!(!server.source("code").await.has_previous_secret);
}

#[test]
fn a_new_destination_is_tested_and_rotated() {
    run(async {
        let (server, receiver) = (Server::start(Host::Local).await, Receiver::start().await);
        let add = format!("destinations add erp {}", receiver.url);
        assert_fails(cli(&server, &add).await, 2, "--source: some of code, forms, payments, shop");
        let added = cli(&server, &format!("{add} --source shop,code --source forms")).await.success();
        assert_has(&added, "the events of shop, code, forms.");
        let old = cli(&server, "destinations secret erp").await.success();
        let new = cli(&server, "destinations rotate erp --overlap 1h").await.success();
        assert_has(&cli(&server, "destinations test erp").await.success(), "erp: 200");
        let received = receiver.wait_for(1).await.remove(0);
        assert!(old != new && received.is_signed_with(old.trim()) && received.is_signed_with(new.trim()));

        receiver.answer(Reply::status(500));
        assert_fails(cli(&server, "destinations test erp").await, 1, "has not arrived");
        assert_has(&cli(&server, "destinations show erp").await.success(), "patient");
        cli(&server, &format!("destinations address erp {} --retry 1s,5m", receiver.url)).await.success();
        let shown = cli(&server, "destinations show erp").await.success();
        ["[1s, 5m]", "holds the queue", "honoured", "pauses", "15s"]
            .iter()
            .for_each(|part| assert_has(&shown, part));
    });
}

#[test]
fn send_tells_a_full_disk_from_a_refusal() {
    run(async {
        let server = Server::start(Settings { file_size_limit: Some(2 << 20), ..Host::Local.into() }).await;
        let mut noise = vec![0; 3 << 20];
        StdRng::seed_from_u64(1).fill_bytes(&mut noise);
        server.home.write("large", noise);
        let ran = cli(&server, "send code --file large --type push").await;
        assert_has(&ran.stdout, "503");
        assert_eq!((ran.code, ran.stderr.contains("refusals list")), (Some(3), false), "{ran:?}");
    });
}

#[test]
fn send_refuses_flags_that_an_hmac_source_would_not_see() {
    run(async {
        let setup = Setup::default()
            .source("inside", json!({ "scheme": "hmac", "header": "X-Sig", "id": "body.id", "type": "body.kind" }))
            .source("beside", json!({ "scheme": "hmac", "header": "X-Sig", "id": "headers.x-id", "type": "headers.x-kind" }))
            .source("bare", json!({ "scheme": "hmac", "header": "X-Sig" }));
        let server = Server::with(Host::Local, &setup).await;
        server.home.write("body", r#"{"id": "a", "kind": "b"}"#);
        for (source, flag) in [("inside", "--id"), ("inside", "--type"), ("bare", "--id"), ("bare", "--type")]
        {
            let ran = cli(&server, &format!("send {source} --file body {flag} x")).await;
            assert_fails(ran, 2, &format!("leave out {flag}"));
        }
        assert_has(&cli(&server, "send inside --file body").await.success(), "b (a)");
        assert_has(&cli(&server, "send beside --file body --id x --type y").await.success(), "y (x)");
    });
}

#[test]
fn a_bulk_action_prints_one_object_also_if_nothing_matches() {
    run(async {
        let server = Server::start(Host::Local).await;
        let none = objects(&server, "deliveries resend --status failed --yes").await;
        assert_eq!((none.len(), &none[0]["id"], &none[0]["changed"]), (1, &json!(null), &json!(0)));

        cli(&server, "send code").await.success();
        let some = objects(&server, "events replay --source code --yes").await;
        let fields = |job: &serde_json::Value| Vec::from_iter(job.as_object().unwrap().keys().cloned());
        assert_eq!(fields(&none[0]), fields(&some[0]));
    });
}
