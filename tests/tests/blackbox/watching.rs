//! Metrics, the overview's figures and the log of operators' actions.

use http::Method;
use serde_json::json;
use switchboard_shared::{api::*, model::*};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(metrics_and_the_overview_count_what_happened, operators_actions_are_logged);

async fn metrics_and_the_overview_count_what_happened(host: Host) {
    let (mut server, erp) = with_erp(host, brisk(2)).await;
    erp.script(|request| Reply::status(if request.id().starts_with("bad") { 422 } else { 200 }));
    let code = server.sender("code").await;
    accept_all(&[code.events("good", "push", 17), code.events("bad", "push", 3)].concat()).await;
    code.event("forged", "push").forged().send().await.refused(401);
    let status = server.drained("erp").await;
    assert!(status.answer_p50_ms.is_some() && status.answer_p50_ms <= status.answer_p99_ms);
    assert_eq!(status.activity.counts.iter().sum::<u32>(), 17);
    assert_eq!(server.source("code").await.activity.counts.iter().sum::<u32>(), 20);

    server.restart().await;
    let (source, status) = (server.source("code").await, server.destination("erp").await);
    assert_eq!((source.received, source.stored, source.refused), (20, 20, 1));
    assert_eq!((status.deliveries.delivered, status.deliveries.failed), (17, 3));
    assert_eq!((status.tries, status.failed_tries), (23, 6));

    Answer::to(server.request(Method::GET, "/metrics")).await.unwrap().refused(401);
    let metrics = Answer::to(server.request(Method::GET, "/metrics").bearer_auth(READ_TOKEN)).await.unwrap();
    assert!(metrics.headers["content-type"].to_str().unwrap().starts_with("text/plain"));
    let samples: Vec<_> = metrics.text.lines().filter(|line| !line.starts_with('#')).collect();
    let value_of = |words: &[&str]| {
        let matching: Vec<_> =
            samples.iter().filter(|line| words.iter().all(|word| line.contains(word))).collect();
        let [line] = matching[..] else { panic!("no one sample has {words:?}:\n{}", metrics.text) };
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    assert_eq!(value_of(&["received", r#"source="code""#]), 20.0);
    assert_eq!(value_of(&["refus", r#"source="code""#]), 1.0);
    assert_eq!(value_of(&["deliveries_failed", r#"destination="erp""#]), 3.0);
    for sample in &samples {
        let family = sample.split(['{', ' ']).next().unwrap();
        assert_eq!(metrics.text.matches(&format!("# TYPE {family} ")).count(), 1, "{sample}");
    }
}

async fn operators_actions_are_logged(host: Host) {
    let mut server = Server::start(host).await;
    server.apply(&Setup::default().simulated("crm", json!({})).everything_to(&["crm"])).await;
    server.set_mode("crm", Mode::Off).await;
    server.pause("crm").await;
    let event = server.sender("code").await.event("push-1", "push").accept().await;
    let id = server.delivery_id(event, "crm").await;
    server.call(CancelDelivery { id }).await;
    server.run_job(Task::Resend { filter: DeliveryFilter::default() }).await;
    server.call(RotateSourceSecret { name: name("shop"), secret: None }).await;

    server.restart().await;
    let actions = server.all(|cursor| ListActions { cursor, limit: Some(2) }).await;
    assert!(actions.is_sorted_by(|newer, older| newer.at >= older.at));
    for word in ["config", "off", "paused", &id.to_string(), "resend", "rotated"] {
        let count = actions.iter().filter(|action| action.text.to_lowercase().contains(word)).count();
        assert_eq!(count, 1, "{word} in {actions:#?}");
    }
}
