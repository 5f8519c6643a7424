//! A walk of every route of the API: who may call it, and what it gives away.

use http::Method;
use serde_json::{Value, json};
use switchboard_shared::{api::*, model::*};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(every_route_needs_its_token_and_keeps_secrets);

/// A server that holds one of everything, with a marker in each secret.
struct Scene {
    server: Server,
    setup: Setup,
    /// For each of the API's collections, the id or name of one member.
    members: Vec<(&'static str, String)>,
    secrets: Vec<String>,
}

impl Scene {
    async fn set(host: Host, closed: &Port) -> Self {
        let url = format!("http://{}/hush-path?key=hush-query", closed.address());
        let erp =
            json!({ "url": url, "secret": SECRET_A, "headers": { "X-Key": "hush-header" }, "retry": [] });
        let setup = Setup::default()
            .source(
                "code",
                json!({ "scheme": "github", "secret": "hush-new", "previous_secret": "hush-old" }),
            )
            .destination("erp", erp)
            .simulated("crm", json!({}))
            .everything_to(&["erp", "crm"])
            .route(json!({ "source": "switchboard", "to": ["crm"] }));
        let server = Server::with(host, &setup).await;
        server
            .call(RotateDestinationSecret { name: name("erp"), secret: Some(SECRET_B.into()), overlap: None })
            .await;

        let webhook = server.sender("code").await.event("push-1", "push").header("cookie", "hush-cookie");
        let event = webhook.accept().await;
        let delivery = server.ended(event, "erp").await.delivery.id;
        // With its body on show, the signature of a refused request could be enough to forge an event.
        webhook.clone().without("x-github-delivery").send().await.refused(400);
        let job = server.run_job(Task::Recheck { source: None }).await;
        until("the alerts are out", async || server.events_from("switchboard").await.len() == 2).await;
        server.idle().await;

        let members = vec![
            ("events", event.to_string()),
            ("deliveries", delivery.to_string()),
            ("refusals", server.refusals("code").await[0].id.to_string()),
            ("jobs", job.id.to_string()),
            ("sources", "code".into()),
            ("destinations", "crm".into()),
        ];
        let mut secrets =
            ["hush-", &SECRET_A[6..30], &SECRET_B[6..30], TOKEN, READ_TOKEN].map(String::from).to_vec();
        secrets.extend([hex::encode(webhook.digest()), server.sender("shop").await.secret]);
        Self { server, setup, members, secrets }
    }

    async fn call(&self, route: &Route, authorization: Option<String>, body: &Value) -> Answer {
        let member = self.members.iter().find(|(collection, _)| route.path[1..].starts_with(collection));
        let member = member.map_or("", |(_, member)| member);
        let path = route.path.replace("{id}", member).replace("{name}", member);
        let mut request = self.server.request(route.method.clone(), &format!("{PREFIX}{path}"));
        if route.method != Method::GET {
            request = request.body(body.to_string());
        }
        if let Some(authorization) = authorization {
            request = request.header("authorization", authorization);
        }
        Answer::to(request).await.unwrap()
    }

    #[track_caller]
    fn assert_no_secret(&self, place: &str, text: &str) {
        for secret in &self.secrets {
            assert!(!text.contains(secret), "{place} shows {secret}: {text}");
        }
    }

    async fn state(&self) -> impl PartialEq + std::fmt::Debug + use<> {
        let server = &self.server;
        let actions = server.call(ListActions::default()).await;
        (server.call(GetConfig {}).await, server.deliveries(DeliveryFilter::default()).await, actions)
    }
}

async fn every_route_needs_its_token_and_keeps_secrets(host: Host) {
    let closed = Port::reserve();
    let scene = Scene::set(host, &closed).await;
    let (server, nothing) = (&scene.server, json!({}));
    let bearer = |token: &str| Some(format!("Bearer {token}"));

    let before = scene.state().await;
    for route in ROUTES {
        let wrong = [None, bearer(""), bearer(&TOKEN[..TOKEN.len() - 1]), bearer(&format!("{TOKEN}0"))];
        for authorization in wrong {
            scene.assert_no_secret(
                route.path,
                &scene.call(route, authorization, &nothing).await.refused(401).message,
            );
        }
        let answer = scene.call(route, bearer(READ_TOKEN), &nothing).await;
        assert_eq!(answer.status, if route.access == Access::Read { 200 } else { 403 }, "{}", route.path);
        assert!(route.method == Method::GET || answer.status == 403, "{}", route.path);
        scene.assert_no_secret(route.path, &answer.text);
    }
    assert_eq!(scene.state().await, before);
    for alert in server.events_from("switchboard").await {
        scene.assert_no_secret("an alert", &String::from_utf8_lossy(&server.body(alert.id).await));
    }

    // The admin sees secrets only where it asks for them, also when a call is wrong.
    let shows_secrets =
        |route: &&Route| ["/secret", "/rotate", "/export"].iter().any(|end| route.path.ends_with(end));
    let changed = scene.setup.clone().source("code", json!({ "scheme": "github", "secret": "hush-third" }));
    let unusable =
        changed.clone().destination("erp", json!({ "url": "hush-typo", "secret": "whsec_hush-!" }));
    let bodies = [
        nothing.clone(),
        json!({ "url": "ftp://localhost/hush-path" }),
        json!({ "config": unusable.config() }),
        json!({ "config": changed.config() }),
    ];
    for body in &bodies {
        for route in ROUTES.iter().filter(|route| !shows_secrets(route)) {
            let answer = scene.call(route, bearer(TOKEN), body).await;
            assert!(answer.status < 500, "{}: {answer:?}", route.path);
            scene.assert_no_secret(route.path, &answer.text);
        }
    }
    scene.assert_no_secret("the log", &server.log());
}
