//! Where Cloudflare, working as it should, differs from workerd.

use serde_json::json;
use switchboard::client::Client;
use switchboard_shared::{
    api::{ErrorCode, GetOverview, PlanConfig, PollChanges},
    model::Outcome,
};
use switchboard_tests::*;

use crate::support::*;

/// If the Hub's clock stood still, each try would be too late by its Courier's, and the next would get a new Courier.
#[test]
fn the_clock_keeps_up_while_the_alarm_works_without_a_pause() {
    run(async {
        let erp = Receiver::start().await;
        let setup = Setup::default()
            .simulated("busy", json!({ "concurrency": 1 }))
            .receiver("erp", &erp, json!({ "concurrency": 1 }))
            .route(json!({ "source": "code", "to": ["busy"] }))
            .route(json!({ "source": "payments", "to": ["erp"] }));
        let server = Server::with(Host::EDGE, &setup).await;
        server.pause("busy").await;
        accept_all(&server.sender("code").await.events("push", "push", 300)).await;
        server.platform().slow_commits(ms(20)).await;
        server.resume("busy").await;
        until("it has worked for 3 s", async || server.destination("busy").await.tries >= 150).await;

        accept_all(&server.sender("payments").await.events("paid", "paid", 5)).await;
        erp.wait_for(5).await;
        let couriers = server.platform().seen().await.couriers;
        assert!(couriers <= 3, "{couriers} Couriers");
    });
}

#[test]
fn network_failures_that_come_as_answers_are_named() {
    run(async {
        let (closed, self_signed) = (Port::reserve(), Receiver::with_tls(Certificate::SelfSigned).await);
        let (slow, broken) =
            (Receiver::answering(Reply::status(524)).await, Receiver::answering(Reply::status(502)).await);
        let cases = [
            ("closed", format!("http://{}/", closed.address()), Outcome::Connection, None),
            // No query can carry a label this long, so the look-up fails without leaving the machine.
            ("nameless", format!("http://{}.invalid/", "a".repeat(70)), Outcome::Dns, None),
            ("self-signed", self_signed.url.clone(), Outcome::Tls, None),
            ("slow", slow.url.clone(), Outcome::Timeout, None),
            ("broken", broken.url.clone(), Outcome::Rejected, Some(502)),
        ];
        let setup = cases.iter().fold(Setup::default(), |setup, (name, url, ..)| {
            setup
                .destination(name, json!({ "url": url, "retry": [], "timeout": "60s" }))
                .everything_to(&[name])
        });
        let server = Server::with(Host::EDGE, &setup).await;
        server.platform().answer_network_failures().await;
        let event = server.sender("code").await.event("push", "push").accept().await;
        for (name, _, outcome, status) in cases {
            let only = server.ended(event, name).await.tries.remove(0);
            assert_eq!((only.outcome, only.status), (outcome, status), "{name}");
            assert!(status.is_some() || only.answer.contains("Cloudflare"), "{only:?}");
        }
    });
}

/// A plan saves nothing, so nothing is ever sent to these addresses.
#[test]
fn a_bare_ip_address_is_refused_on_the_edge_alone() {
    run(async {
        let plan =
            |url| PlanConfig { config: Setup::default().destination("erp", json!({ "url": url })).config() };
        let start = |host: Host| Server::start(Settings { allow_private: false, ..host.into() });
        let (edge, local) = (start(Host::EDGE).await, start(Host::Local).await);
        for url in ["https://192.1.2.3/hook", "https://[2001:db9::1]/hook"] {
            let refusal = edge.refuses(plan(url), ErrorCode::InvalidConfig).await;
            assert_mentions(&format!("{refusal:?}"), &["bare IP"]);
            local.call(plan(url)).await;
        }
        edge.call(plan("https://erp.example/hook")).await;
    });
}

/// Starts the server again with a jurisdiction and a location hint among its variables.
async fn restart_in_the_eu(server: &mut Server) -> Result<(), String> {
    server.kill();
    let command = server.settings.command(&server.home, server.address(), &server.data()).unwrap();
    let file = server.data().join("workerd.capnp");
    let place =
        r#"bindings = [(name = "JURISDICTION", text = "eu"), (name = "LOCATION_HINT", text = "weur"),"#;
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace("bindings = [", place)).unwrap();
    server.restart_with(command).await
}

#[test]
fn objects_are_made_in_the_chosen_place() {
    run(async {
        let (mut server, erp) = (Server::start(Host::FOUR_HUBS).await, Receiver::start().await);
        server.kill();
        std::fs::remove_dir_all(server.data()).unwrap();
        restart_in_the_eu(&mut server).await.unwrap();

        server.apply(&Setup::erp(&erp, json!({}))).await;
        server.sender("code").await.event("push", "push").accept().await;
        erp.wait_for(1).await;
        let mut placed = server.platform().seen().await.locations;
        placed.retain(|(name, hint)| name.starts_with("eu/") && hint.as_deref() == Some("weur"));
        assert_eq!(placed.len(), 5, "four Hubs and a Courier: {placed:?}");
        server.kill();
        assert_eq!(hub_databases(&server).len(), 4);
    });
}

#[test]
fn a_jurisdiction_that_is_set_too_late_does_not_start_an_empty_server() {
    run(async {
        let mut server = Server::start(Host::EDGE).await;
        let code = server.sender("code").await;
        let stored = code.event("stored", "push").accept().await;

        assert_mentions(&restart_in_the_eu(&mut server).await.unwrap_err(), &["JURISDICTION", "export"]);
        code.event("refused", "push").send().await.refused(503);
        server.restart().await;
        assert_eq!(server.event(stored).await.event.sender_id, "stored");
    });
}

#[test]
fn a_held_poll_that_one_hub_answers_leaves_no_call_open() {
    run(async {
        let server = Server::with(Host::FOUR_HUBS, &Setup::default()).await;
        let (code, platform) = (server.sender("code").await, server.platform());
        let cursor = Some(
            server
                .call(PollChanges { cursor: None, wait_seconds: Some(0), only_changed: false })
                .await
                .cursor,
        );
        let cause_a_change = async {
            until("the poll is held", async || platform.seen().await.open_polls >= 4).await;
            code.event("push", "push").accept().await;
        };
        tokio::join!(
            server.call(PollChanges { cursor, wait_seconds: None, only_changed: false }),
            cause_a_change
        );
        assert_eq!(platform.seen().await.open_polls, 0);
    });
}

/// Cloudflare's Browser Integrity Check challenges a request without a User-Agent.
#[test]
fn the_console_names_itself() {
    run(async {
        let receiver = Receiver::start().await;
        let client = Client::new(&receiver.url.parse().unwrap(), TOKEN.into()).unwrap();
        client.bytes(&GetOverview::default()).await.unwrap();
        assert!(receiver.received()[0].header("user-agent").starts_with("switchboard-console/"));
    });
}

#[test]
fn a_clock_that_jumps_ahead_and_back_erases_nothing_and_delays_nothing() {
    run(async {
        let (server, erp) = with_erp(Host::EDGE, json!({})).await;
        let (code, platform) = (server.sender("code").await, server.platform());
        let first = code.event("first", "push").accept().await;
        server.drained("erp").await;

        platform.set_clock_ahead(ms(400 * 86_400_000)).await;
        code.event("ahead", "push").accept().await;
        server.drained("erp").await;
        server.pause("erp").await;
        code.event("untried", "push").accept().await;

        platform.set_clock_ahead(ms(0)).await;
        server.resume("erp").await;
        let repeat = code.event("first", "push").send().await;
        assert_eq!((repeat.is_repeat(), repeat.event()), (true, first));
        assert_eq!((server.drained("erp").await.deliveries.delivered, erp.count()), (3, 3));
        assert_eq!(server.events_from("code").await.len(), 3);
    });
}
