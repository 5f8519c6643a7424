//! Deliveries to real addresses.

use serde_json::json;
use switchboard_shared::{
    api::{ErrorCode, PlanConfig, RevealDestination, SetAddress, TestDestination},
    config::Retry,
    model::{Outcome, Target},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    your_endpoint_gets_a_signed_copy_of_every_event,
    a_senders_secrets_go_no_further,
    a_destination_has_its_own_headers_and_a_test_event,
    private_addresses_are_refused_when_saved_and_when_tried,
    an_added_destination_gets_only_the_sources_that_are_named,
    a_plan_says_what_a_real_address_goes_without,
);

fn address(destination: &str, url: &str) -> SetAddress {
    SetAddress::new(name(destination), url.into())
}

async fn your_endpoint_gets_a_signed_copy_of_every_event(host: Host) {
    let (server, endpoint) = (Server::start(host).await, Receiver::with_tls(Certificate::Trusted).await);
    server.sender("code").await.event("too-early", "push").accept().await;
    assert_eq!(server.deliveries_to("your-endpoint").await, []);

    server.call(address("your-endpoint", &format!("{}?from=switchboard", endpoint.url))).await;
    let secret = server.signing_secret("your-endpoint").await;
    for source in FOUR_SOURCES {
        let webhook = server.sender(source).await.event("copy", "thing.happened");
        let event = webhook.accept().await;
        let delivery = server.ended(event, "your-endpoint").await.delivery;
        assert_eq!(delivery.last_try.unwrap().outcome, Outcome::Delivered);

        let request =
            endpoint.received().into_iter().find(|one| one.key() == delivery.key.to_string()).unwrap();
        assert!(request.is_signed_with(&secret) && !request.is_signed_with(SECRET_A));
        assert_eq!((request.method.as_str(), &*request.path), ("POST", "/hook?from=switchboard"));
        assert_eq!(request.body, webhook.body);
        assert_eq!(request.header("content-type"), "application/json");
        assert_eq!(request.header("idempotency-key"), request.key());
        assert_eq!(request.header("switchboard-source"), source);
        assert_eq!(request.header("switchboard-event-type"), "thing.happened");
        assert_eq!(request.header("switchboard-event-id"), "copy");
        match source {
            "shop" => assert_eq!(request.header("x-shopify-topic"), "thing.happened"),
            "code" => assert_eq!(request.header("x-github-event"), "thing.happened"),
            _ => assert_eq!(request.headers.get_all("webhook-id").iter().count(), 1),
        }
    }
}

async fn a_senders_secrets_go_no_further(host: Host) {
    let (erp, echo) = (Receiver::start().await, Receiver::start().await);
    let setup = Setup::erp(&erp, json!({}))
        .receiver("echo", &echo, json!({}))
        .route(json!({ "source": "*", "to": ["echo"], "template": "{{ headers }}" }));
    let server = Server::with(host, &setup).await;
    for (number, source) in FOUR_SOURCES.into_iter().enumerate() {
        let webhook = server.sender(source).await.event("private", "push");
        let (header, _) = webhook.signature(0);
        let signed = webhook.headers();
        let event = signed
            .iter()
            .fold(webhook, |webhook, (name, value)| webhook.header(name.as_str(), value))
            .header("cookie", "session=hush-cookie")
            .header("authorization", "Basic hush-password")
            .header("x-hub-signature", "sha1=hush-legacy")
            .header("switchboard-source", "hush-impostor")
            .accept()
            .await;

        let sent = format!("{:?}", erp.wait_for(number + 1).await[number].headers);
        let templated = echo.wait_for(number + 1).await[number].json().to_string();
        let stored = format!("{:?}", server.event(event).await.headers);
        assert!(!sent.contains("hush-impostor"), "{sent}");
        for shown in [sent, templated, stored] {
            assert_mentions(&shown, &["application/json"]);
            for secret in [signed[header].to_str().unwrap(), "hush-cookie", "hush-password", "hush-legacy"] {
                assert!(!shown.contains(secret), "{secret} is in {shown}");
            }
        }
    }
}

async fn a_destination_has_its_own_headers_and_a_test_event(host: Host) {
    let headers = json!({ "Authorization": "Bearer erp-key", "X-Tenant": "7" });
    let (server, erp) = with_erp(host, json!({ "headers": headers, "secret": SECRET_A })).await;
    let test = server.call(TestDestination { name: name("erp") }).await;
    let request = erp.wait_for(1).await.remove(0);
    assert_eq!((request.header("authorization"), request.header("x-tenant")), ("Bearer erp-key", "7"));
    assert_eq!((request.key(), &request.json()["type"]), (&*test.key.to_string(), &json!("test")));
    assert!(request.is_signed_with(SECRET_A));

    let Target::Address { url, headers } = server.destination("erp").await.target else { panic!() };
    assert!(url.contains(&erp.listener.address.to_string()) && !url.contains("hook"), "{url}");
    assert_eq!(headers.len(), 2);
    assert_eq!(server.call(RevealDestination { name: name("erp") }).await.url.unwrap().expose(), erp.url);

    let second = Receiver::start().await;
    server
        .call(SetAddress {
            create: true,
            sources: vec!["code".parse().unwrap()],
            ..address("second", &second.url)
        })
        .await;
    assert_eq!(server.destination("second").await.policy.retry, Retry::Patient);
    server.sender("code").await.event("push-1", "push").accept().await;
    let request = second.wait_for(1).await.remove(0);
    assert!(request.is_signed_with(&server.signing_secret("second").await));
    assert!(!request.is_signed_with(SECRET_A) && !request.headers.contains_key("authorization"));
}

async fn an_added_destination_gets_only_the_sources_that_are_named(host: Host) {
    let (server, receiver) = (Server::with(host, &Setup::default()).await, Receiver::start().await);
    let add = |destination, sources: &[&str]| {
        let sources = sources.iter().map(|source| source.parse().unwrap()).collect();
        SetAddress { create: true, sources, ..address(destination, &receiver.url) }
    };
    server.refuses(add("some", &[]), ErrorCode::BadRequest).await;
    assert_mentions(&server.refuses(add("some", &["shops"]), ErrorCode::NotFound).await.message, &["shops"]);
    server.call(add("some", &["shop", "code", "shop"])).await;
    server.call(add("all", &["*", "shop"])).await;
    server.refuses(SetAddress { create: false, ..add("some", &["forms"]) }, ErrorCode::BadRequest).await;
    assert_eq!(server.overview().await.routes.len(), 3);
    for (source, expected) in FOUR_SOURCES.into_iter().zip([&["all", "some"][..], &["all"]].repeat(2)) {
        let event = server.sender(source).await.event("one", "thing.happened").accept().await;
        assert_eq!(server.routed_to(event).await, expected);
    }
}

async fn a_plan_says_what_a_real_address_goes_without(host: Host) {
    let (server, erp) = (Server::start(host).await, Receiver::start().await);
    let warnings = async |settings| {
        let config = Setup::erp(&erp, settings).simulated("books", json!({})).config();
        String::from_iter(server.call(PlanConfig { config }).await.warnings.into_iter().map(|it| it.message))
    };
    assert_mentions(&warnings(json!({})).await, &["erp has no retry", "patient"]);
    assert_mentions(&warnings(json!({ "retry": ["1s", "5m"] })).await, &["breaker", "Retry-After", "410"]);
    let partly = warnings(json!({ "retry": ["1s"], "breaker": true, "retry_after": false })).await;
    assert!(
        partly.contains("pause_on_gone") && !partly.contains("breaker") && !partly.contains("Retry-After")
    );
    let decided = json!({ "retry": ["1s"], "breaker": true, "retry_after": true, "pause_on_gone": false });
    for settings in [json!({ "retry": "quick" }), json!({ "retry": "patient" }), decided] {
        assert_eq!(warnings(settings).await, "");
    }
}

/// Every address here is a way to write this test's own receiver.
async fn private_addresses_are_refused_when_saved_and_when_tried(host: Host) {
    let inside = Receiver::with_tls(Certificate::Trusted).await;
    let port = inside.listener.address.port();
    let saved = ["https://localhost", "https://127.0.0.1", "http://localhost"];
    let names = ["by-name", "by-number", "plain"];
    let setup = names.iter().zip(saved).fold(Setup::default(), |setup, (name, origin)| {
        setup.destination(name, json!({ "url": format!("{origin}:{port}/"), "retry": ["100ms"] }))
    });
    let mut server = Server::with(host, &setup.everything_to(&names)).await;
    server.settings.allow_private = false;
    server.restart().await;
    assert!(!server.overview().await.server.allow_private);

    let event = server.sender("code").await.event("push-1", "push").accept().await;
    for destination in names {
        assert_eq!(outcomes(&server.ended(event, destination).await), [Outcome::Blocked; 2], "{destination}");
    }

    let disguised =
        ["https://LOCALHOST.", "https://2130706433", "https://0x7f.1", "https://[::ffff:127.0.0.1]"];
    for origin in saved.into_iter().chain(disguised) {
        let request = SetAddress {
            create: true,
            sources: vec!["code".parse().unwrap()],
            ..address("another", &format!("{origin}:{port}/hook"))
        };
        let error = server.client.call(&request).await.expect_err(origin);
        assert_mentions(&error.to_string(), &["--allow-private"]);
    }
    assert_eq!(inside.listener.connections(), 0);
}

/// The engine refuses `localhost` by its name. Here it is told not to, which stands for a public name
/// that resolves to a private address, and leaves the check to the runtime.
#[test]
fn on_the_edge_the_runtime_checks_what_a_name_resolves_to() {
    run(async {
        let inside = Receiver::with_tls(Certificate::Trusted).await;
        let mut server = Server::with(Host::EDGE, &Setup::erp(&inside, brisk(2))).await;
        server.kill();
        server.settings.allow_private = false;
        let command = server.settings.command(&server.home, server.address(), &server.data()).unwrap();
        let file = server.data().join("workerd.capnp");
        let config = std::fs::read_to_string(&file).unwrap();
        std::fs::write(file, config.replace(r#"PRIVATE", json = "false""#, r#"PRIVATE", json = "true""#))
            .unwrap();
        server.restart_with(command).await.unwrap();
        assert!(server.overview().await.server.allow_private);

        let event = server.sender("code").await.event("push-1", "push").accept().await;
        assert_eq!(outcomes(&server.ended(event, "erp").await), [Outcome::Blocked; 2]);
        assert_eq!(inside.listener.connections(), 0);
    });
}
