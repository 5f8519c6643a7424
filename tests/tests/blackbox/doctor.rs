//! Telling the operator why a request was refused, and admitting it once the cause is mended.

use serde_json::json;
use switchboard_shared::{
    model::{Refusal, Task},
    signature::Scheme,
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    a_refusal_names_its_cause,
    refused_requests_are_admitted_after_the_secret_is_corrected,
    refused_requests_are_admitted_after_the_scheme_is_corrected
);

async fn a_refusal_names_its_cause(host: Host) {
    let server = Server::with(host, &Setup::default().source("outlet", json!({ "scheme": "shopify" }))).await;
    let order = server.sender("shop").await.event("order-1", "orders/paid");
    let outlet = server.sender("outlet").await;
    let as_github = server.sender_with("shop", Scheme::Github, SECRET_A).event("push-1", "push");
    let in_hex = order.clone().header("x-shopify-hmac-sha256", hex::encode(order.digest()));
    let late = server.sender("payments").await.event("evt_1", "invoice.paid").aged(4000);

    let mut seen: Vec<Refusal> = Vec::new();
    for (source, webhook, words) in [
        ("shop", order.clone().without("x-shopify-hmac-sha256"), &["x-shopify-hmac-sha256"][..]),
        ("shop", order.clone().signed_with(&outlet.secret), &["outlet", "secret"]),
        ("shop", as_github, &["github"]),
        ("shop", in_hex, &["hex", "base64"]),
        // Shopify has one secret for an app's hooks, and another for hooks made in the shop's admin.
        ("shop", order.forged(), &["admin", "app"]),
        ("payments", late, &["40", "clock"]),
    ] {
        let answer = webhook.send().await.refused(401).message;
        let refusal =
            server.refusals(source).await.into_iter().find(|refusal| !seen.contains(refusal)).unwrap();
        assert_mentions(&refusal.diagnosis, words);
        assert!(!answer.contains(words[0]), "the sender is told: {answer}");
        seen.push(refusal);
    }
}

async fn refused_requests_are_admitted_after_the_secret_is_corrected(host: Host) {
    let erp = Receiver::start().await;
    let with_secret = |secret| {
        Setup::erp(&erp, json!({}))
            .source("shop", json!({ "scheme": "shopify", "secret": secret, "key": "body.id" }))
            .source("payments", json!({ "scheme": "stripe", "secret": secret }))
    };
    let mut server = Server::with(host, &with_secret(SECRET_A)).await;
    let shop = server.sender_with("shop", Scheme::Shopify, SECRET_B);
    let payments = server.sender_with("payments", Scheme::Stripe, SECRET_B);

    let orders = shop.events("order", "orders/paid", 10);
    let others = [
        orders[0].clone(),
        shop.event("forged", "orders/paid").forged(),
        payments.event("old", "paid").aged(400),
    ];
    for webhook in orders.iter().chain(&others) {
        webhook.send().await.refused(401);
    }
    // This one is in time when it arrives, and too old by the time it is checked again.
    let signed_at = unix_seconds() - 292;
    payments.event("in-time", "paid").aged(292).send().await.refused(401);
    let recheck = |source: &str| Task::Recheck { source: Some(name(source)) };
    assert_eq!(server.run_job(recheck("shop")).await.changed, 0);
    assert_eq!(server.source("shop").await.recheckable, 12);

    server.restart().await;
    server.apply(&with_secret(SECRET_B)).await;
    // The sender's own retry may come first.
    orders[1].accept().await;
    server.run_job(recheck("shop")).await;
    assert_eq!((server.events_from("shop").await.len(), server.events_from("payments").await.len()), (10, 0));
    for order in &orders {
        let answer = order.send().await;
        assert!(answer.is_repeat());
        assert_eq!(server.body(answer.event()).await, order.body);
    }
    assert!(
        server.refusals("shop").await.iter().filter(|refusal| refusal.admitted_as.is_some()).count() >= 9
    );

    until("the signature has grown old", async || unix_seconds() > signed_at + 302).await;
    assert_eq!(server.run_job(Task::Recheck { source: None }).await.changed, 1);
    assert_eq!(server.events_from("payments").await[0].sender_id, "in-time");
    server.idle().await;
    assert_eq!(erp.count(), 11);
}

/// Under the wrong scheme a request has no id, so with several hubs it is kept by any of them.
async fn refused_requests_are_admitted_after_the_scheme_is_corrected(host: Host) {
    let with_scheme =
        |scheme| Setup::default().source("tool", json!({ "scheme": scheme, "secret": SECRET_A }));
    let server = Server::with(host, &with_scheme("shopify")).await;
    let pushes = server.sender_with("tool", Scheme::Github, SECRET_A).events("push", "push", 12);
    for push in &pushes {
        push.send().await.refused(401);
    }
    server.apply(&with_scheme("github")).await;
    assert_eq!(server.run_job(Task::Recheck { source: None }).await.changed, 12);
    assert!(server.refusals("tool").await.iter().all(|refusal| refusal.admitted_as.is_some()));
    for push in &pushes {
        assert!(push.send().await.is_repeat());
    }
}
