//! What a server is like before anyone has configured it.

use std::{collections::HashSet, os::unix::fs::PermissionsExt};

use switchboard::client::ClientError;
use switchboard_shared::{
    api::{ErrorCode, GetOverview},
    config::Retry,
    model::{HostKind, Mode, Target},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(it_has_a_business_set_up, it_shares_no_secret_or_key_with_another, it_has_no_default_token);

async fn it_has_a_business_set_up(host: Host) {
    let server = Server::start(host).await;
    let overview = server.overview().await;
    assert_eq!(overview.server.host, if host == Host::Local { HostKind::Local } else { HostKind::Edge });
    assert_eq!((overview.server.hubs, overview.server.retention.to_string()), (host.hubs(), "90d".into()));
    let sources: Vec<_> = overview.sources.iter().map(|source| &*source.name).collect();
    assert_eq!(sources, ["code", "forms", "payments", "shop", "switchboard"]);
    let destinations: Vec<_> = overview.destinations.iter().map(|destination| &*destination.name).collect();
    assert_eq!(destinations, ["accounting", "crm", "team-chat", "warehouse", "your-endpoint"]);
    for destination in &overview.destinations {
        let healthy = Target::Simulated { mode: Mode::Healthy, applied: 0, repeats: 0 };
        assert_eq!(
            destination.target,
            if &*destination.name == "your-endpoint" { Target::Unset } else { healthy }
        );
        assert_eq!((&destination.policy.retry, destination.policy.timeout.0), (&Retry::Quick, ms(3000)));
    }

    let mut keys = HashSet::new();
    for (source, event_type, destinations) in [
        ("shop", "orders/create", &["accounting", "warehouse"][..]),
        ("shop", "customers/create", &["crm"]),
        ("payments", "invoice.paid", &["accounting"]),
        ("code", "push", &["team-chat"]),
        ("forms", "form.submitted", &["crm", "team-chat"]),
        ("shop", "themes/publish", &[]),
    ] {
        let id = server.sender(source).await.event(event_type, event_type).accept().await;
        assert_eq!(server.routed_to(id).await, destinations);
        assert_eq!(server.event(id).await.event.unrouted, destinations.is_empty());
        for destination in destinations {
            let detail = server.ended(id, destination).await;
            assert_eq!(statuses(&detail), [200]);
            assert!(keys.insert(detail.delivery.key), "two deliveries share a key");
        }
    }

    server.sender("shop").await.event("forged", "orders/paid").forged().send().await.refused(401);
    until("Team chat has an alert", async || {
        server.ledger("team-chat").await.iter().any(|entry| entry.event_type == "source.refused")
    })
    .await;
}

async fn it_shares_no_secret_or_key_with_another(host: Host) {
    let mut seen = HashSet::new();
    for _ in 0..2 {
        let server = Server::start(host).await;
        for source in FOUR_SOURCES {
            let secret = server.sender(source).await.secret;
            assert!(secret.len() >= 32 && seen.insert(secret));
        }
        assert!(seen.insert(server.signing_secret("your-endpoint").await));
        let id = server.sender("code").await.event("same", "push").accept().await;
        assert!(seen.insert(server.event(id).await.deliveries[0].key.to_string()));
    }
}

async fn it_has_no_default_token(host: Host) {
    let mut server = Server::start(Settings { tokens: false, ..host.into() }).await;
    for guess in ["", "null", "undefined", "admin", TOKEN] {
        let Err(ClientError::Refused(error)) = server.client_with(guess).call(&GetOverview::default()).await
        else {
            panic!("the token {guess:?} was not refused");
        };
        match host {
            Host::Local => assert_eq!(error.code, ErrorCode::Unauthorized),
            Host::Edge { .. } => assert_mentions(&error.message, &["SWITCHBOARD_TOKEN"]),
        }
    }
    if host != Host::Local {
        return;
    }

    let token = std::fs::read_to_string(server.data().join("token")).unwrap();
    server.restart().await;
    server.client_with(token.trim()).call(&GetOverview::default()).await.unwrap();
    assert!(!server.log().contains(token.trim()));
    let is_private = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o077 == 0;
    assert!(is_private(&server.data()));
    for file in server.data().read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        assert!(is_private(&file), "others can read {file:?}");
    }
}
