//! Planning and applying a config.

use serde_json::json;
use switchboard_shared::{api::*, model::*, signature::Scheme};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    a_wrong_config_changes_nothing,
    secrets_are_taken_as_people_paste_them,
    a_plan_shows_changes_and_their_effect,
    the_printed_config_applies_without_change,
    waiting_deliveries_are_discarded_only_when_told,
);

fn apply(setup: &Setup) -> ApplyConfig {
    ApplyConfig { config: setup.config(), version: None, discard_waiting: false }
}

async fn a_wrong_config_changes_nothing(host: Host) {
    let (server, erp) = (Server::start(host).await, Receiver::start().await);
    let before = server.call(GetConfig {}).await;
    let base = || Setup::default().simulated("accounting", json!({}));
    let secret = |text| base().source("forms", json!({ "scheme": "standard", "secret": text }));
    let route =
        |key: &str, value| base().route(json!({ "source": "shop", "to": ["accounting"], key: value }));
    let destination = |settings| base().receiver("erp", &erp, settings);
    for (setup, path, word) in [
        (secret("whsec_"), "sources.forms.secret", "nothing after"),
        (secret("whsec_xyz!"), "sources.forms.secret", "base64"),
        (secret("v1,whsec_c2VjcmV0"), "sources.forms.secret", "v1,"),
        (secret(" "), "sources.forms.secret", "empty"),
        (
            base().source("shop", json!({ "scheme": "shopify", "key": "body..id" })),
            "sources.shop.key",
            "this key",
        ),
        (base().source("switchboard", json!({ "scheme": "github" })), "sources.switchboard", "built"),
        (route("to", json!(["acounting"])), "routes.0.to", "accounting"),
        (route("source", json!("shopp")), "routes.0.source", "shop"),
        (route("when", json!("body.total >")), "routes.0.when", "this filter"),
        (route("when", json!("bodi.total > 1")), "routes.0.when", "body"),
        (route("template", json!("{{ body.name")), "routes.0.template", "this template"),
        (destination(json!({ "url": "ftp://localhost/" })), "destinations.erp.url", "https"),
        (destination(json!({ "secret": "whsec_!" })), "destinations.erp.secret", "base64"),
        (destination(json!({ "concurrency": 0 })), "destinations.erp.concurrency", "1"),
        (destination(json!({ "timeout": "0s" })), "destinations.erp.timeout", "from 50ms"),
        (
            destination(json!({ "headers": { "X-A": "a\r\nX-B: b" } })),
            "destinations.erp.headers",
            "line break",
        ),
        (destination(json!({ "headers": { "Webhook-Id": "a" } })), "destinations.erp.headers", "itself"),
        (destination(json!({ "simulated": true })), "destinations.erp", "simulated"),
    ] {
        let error = server.refuses(apply(&setup), ErrorCode::InvalidConfig).await;
        let [problem] = &error.problems[..] else { panic!("{path}: {error:?}") };
        assert!(problem.path.join(".").starts_with(path), "{path}: {problem:?}");
        assert_mentions(&problem.message, &[word]);
        assert!(!error.message.contains("xyz") && !error.message.contains("c2VjcmV0"), "{error:?}");
        assert_eq!(
            server.refuses(PlanConfig { config: setup.config() }, ErrorCode::InvalidConfig).await,
            error
        );
    }
    assert_eq!(server.call(GetConfig {}).await, before);
}

async fn secrets_are_taken_as_people_paste_them(host: Host) {
    let server = Server::start(host).await;
    let hex = "0123456789abcdef0123456789abcdef";
    let cases = [
        ("newline", Scheme::Stripe, format!("{SECRET_A}\r\n"), SECRET_A),
        ("unpadded", Scheme::Standard, SECRET_A.trim_end_matches('=').to_owned(), SECRET_A),
        ("bare", Scheme::Standard, SECRET_A.trim_start_matches("whsec_").to_owned(), SECRET_A),
        ("hex", Scheme::Shopify, format!(" {hex}\n"), hex),
        ("words", Scheme::Github, "ein Geheimnis für alle".to_owned(), "ein Geheimnis für alle"),
    ];
    // As raw JSON, because the typed client would trim the secrets before the server could.
    let sources = cases
        .iter()
        .map(|(source, scheme, pasted, _)| (source, json!({ "scheme": scheme, "secret": pasted })));
    let body = json!({ "config": { "sources": std::collections::BTreeMap::from_iter(sources) } });
    let request = server.request(http::Method::POST, "/api/v1/config/apply").bearer_auth(TOKEN);
    assert_eq!(Answer::to(request.body(body.to_string())).await.unwrap().status, 200);
    for (source, scheme, _, secret) in cases {
        server.sender_with(source, scheme, secret).event("first", "ping").accept().await;
    }
    // The config replaced the sources that the server started with.
    server.sender_with("shop", Scheme::Shopify, hex).event("first", "ping").send().await.refused(404);
}

async fn a_plan_shows_changes_and_their_effect(host: Host) {
    let base = Setup::default().simulated("books", json!({}));
    let server = Server::with(host, &base.clone().everything_to(&["books"])).await;
    let shop = server.sender("shop").await;
    for total in 1..=10 {
        shop.event(&format!("order-{total}"), "orders/paid").with(json!({ "total": total })).accept().await;
    }

    let wanted = base
        .simulated("chat", json!({}))
        .simulated("broken", json!({}))
        .route(json!({ "source": "shop", "when": "body.total > 3", "to": ["books", "chat"] }))
        .route(json!({ "source": "shop", "types": ["orders/*"], "when": "body.total > 8", "to": ["chat"] }))
        .route(json!({ "source": "shop", "template": "{{ body.id + 1 }}", "to": ["broken"] }));
    let plan = server.call(PlanConfig { config: wanted.config() }).await;
    let added =
        |change: &ConfigChange| change.kind == ChangeKind::Add && change.subject == "destination chat";
    assert!(plan.changes.iter().any(added), "{plan:?}");
    assert_eq!(plan.events_checked, 10);
    let impact = |name| plan.impact.iter().find(|impact| &*impact.destination == name).unwrap();
    assert_eq!((impact("books").gained, impact("books").lost), (0, 3));
    assert_eq!((impact("chat").gained, impact("chat").lost), (7, 0));
    assert!(impact("broken").errors == 10 && impact("broken").first_error.is_some());
    assert_eq!(server.overview().await.destinations.len(), 1);

    let overlapping = wanted.clone().everything_to(&["chat"]).everything_to(&["chat"]);
    let warnings = server.call(PlanConfig { config: overlapping.config() }).await.warnings;
    assert!(warnings.iter().any(|warning| warning.path.join(".").starts_with("routes.4")), "{warnings:?}");

    // Someone else changes the server between the plan and its apply.
    server.call(RotateSourceSecret { name: name("code"), secret: None }).await;
    server.refuses(ApplyConfig { version: Some(plan.version), ..apply(&wanted) }, ErrorCode::StalePlan).await;
    let plan = server.call(PlanConfig { config: wanted.config() }).await;
    let applied = server.call(ApplyConfig { version: Some(plan.version), ..apply(&wanted) }).await;
    assert_eq!(applied.changes, plan.changes);
    assert_eq!(server.call(PlanConfig { config: wanted.config() }).await.changes, []);
}

async fn the_printed_config_applies_without_change(host: Host) {
    let erp = Receiver::start().await;
    let settings = json!({ "headers": { "X-Key": "erp-key" }, "rate": "600/m", "retry": ["1s", "5m"] });
    let setup = Setup::erp(&erp, settings).simulated("crm", json!({}));
    let server = Server::with(host, &setup).await;
    let (code, secret) = (server.sender("code").await, server.signing_secret("erp").await);
    server.set_mode("crm", Mode::Slow).await;
    server.pause("crm").await;

    let printed = server.call(GetConfig {}).await;
    let applied = server.apply_config(printed.config.clone()).await;
    assert_eq!((applied.changes, applied.version), (vec![], printed.version));

    // A real change keeps the secrets that are left out or stand as placeholders, and the switches.
    let mut edited = printed.config;
    edited.destinations.get_mut("erp").unwrap().concurrency = Some(8);
    edited.destinations.get_mut("crm").unwrap().concurrency = Some(8);
    edited.sources.get_mut("code").unwrap().secret = None;
    assert_eq!(server.apply_config(edited).await.changes.len(), 2);
    code.event("push-1", "push").accept().await;
    let request = erp.wait_for(1).await.remove(0);
    assert!(request.is_signed_with(&secret));
    assert_eq!((&*request.path, request.header("x-key")), ("/hook", "erp-key"));
    let crm = server.destination("crm").await;
    assert!(crm.target.mode() == Some(Mode::Slow) && crm.paused.is_some());
}

async fn waiting_deliveries_are_discarded_only_when_told(host: Host) {
    let (server, erp) = with_erp(host, json!({})).await;
    server.pause("erp").await;
    accept_all(&server.sender("code").await.events("push", "push", 12)).await;

    for without in [Setup::default().destination("erp", json!({})), Setup::default()] {
        let plan = server.call(PlanConfig { config: without.config() }).await;
        assert_eq!(plan.stranded, [Stranded { destination: name("erp"), waiting: 12 }]);
        assert_mentions(
            &server.refuses(apply(&without), ErrorCode::WouldDiscard).await.message,
            &["erp", "12"],
        );
    }
    // Dropping only the route leaves them a place to go.
    server.apply(&Setup::default().receiver("erp", &erp, json!({}))).await;
    assert_eq!(server.destination("erp").await.deliveries.waiting, 12);

    let applied = server.call(ApplyConfig { discard_waiting: true, ..apply(&Setup::default()) }).await;
    assert_eq!(server.job_ended(&applied.jobs[0]).await.changed, 12);
    assert_eq!(server.overview().await.deliveries, DeliveryCounts { cancelled: 12, ..Default::default() });
    assert_eq!((server.events_from("code").await.len(), erp.count()), (12, 0));
}
