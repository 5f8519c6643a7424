//! What a data folder holds and an export does not: jobs of every kind, a refusal and the operators' log.

use std::collections::BTreeSet;

use switchboard_shared::{
    Timestamp,
    api::{GetConfig, GetJob, GetRefusal, ListActions, ListJobs},
    model::{DeliveryFilter, DeliveryStatus, EventFilter, JobState, RefusalReason, Task},
};
use switchboard_tests::*;

use crate::contents::sender;

/// Far more than the warehouse's rate lets through, which keeps their replay running.
const FORKS: usize = 24;
const SINCE: Option<Timestamp> = Some(Timestamp::from_seconds(1_700_000_000));
const UNTIL: Option<Timestamp> = Some(Timestamp::from_seconds(3_900_000_000));

fn stars(status: DeliveryStatus) -> DeliveryFilter {
    DeliveryFilter {
        status: Some(status),
        destination: Some(name("crm")),
        source: Some(name("code")),
        event_type: Some("st*".into()),
        since: SINCE,
        until: UNTIL,
        text: Some("star".into()),
    }
}

pub fn cancel_the_stars() -> Task {
    Task::Cancel { filter: stars(DeliveryStatus::Waiting) }
}

/// Two that change nothing.
fn idle_tasks() -> [Task; 2] {
    [Task::Resend { filter: stars(DeliveryStatus::Failed) }, Task::Recheck { source: Some(name("code")) }]
}

/// No route gives the forks to the warehouse.
fn replay_the_forks(raw: bool) -> Task {
    let filter = EventFilter {
        source: Some(name("code")),
        event_type: Some("fork".into()),
        sender_id: None,
        since: SINCE,
        until: UNTIL,
        text: Some("wanted".into()),
    };
    Task::Replay { filter, to: Some(name("warehouse")), raw }
}

pub async fn fill(server: &Server) {
    for task in idle_tasks() {
        server.run_job(task).await;
    }
    accept_all(&sender(server).events("wanted", "fork", FORKS)).await;
    // It comes last, so only a job that still has its filter leaves it out.
    sender(server).event("other", "fork").accept().await;
    let id = server.start_job(replay_the_forks(true)).await.id;
    until("the rate holds the replay up", async || {
        let warehouse = server.destination("warehouse").await;
        warehouse.deliveries.delivered > 0 && warehouse.deliveries.waiting > 0 && warehouse.in_flight == 0
    })
    .await;
    assert_eq!(server.call(GetJob { id }).await.state, JobState::Running);
}

pub async fn check_and_finish(server: &Server, format: u32) {
    let [refusal] = &server.refusals("code").await[..] else { panic!("one request was refused") };
    assert_eq!((refusal.reason, refusal.kept), (RefusalReason::WrongSignature, true));
    assert!(server.call(GetRefusal { id: refusal.id }).await.body.starts_with(r#"{"id":"forged""#));

    let log = server.all(|cursor| ListActions { cursor, limit: None }).await;
    for words in ["Paused erp", "cancel, destination crm", "Erased the body", "replay, "] {
        assert!(log.iter().any(|action| action.text.contains(words)), "{words:?} is missing from {log:?}");
    }

    let jobs = server.all(|cursor| ListJobs { cursor, limit: None }).await;
    let [replay, recheck, resend, cancel] = &jobs[..] else { panic!("{jobs:?}") };
    assert_eq!((&cancel.task, cancel.seen, cancel.changed), (&cancel_the_stars(), 2, 2));
    assert_eq!([resend, recheck].map(|job| job.task.clone()), idle_tasks());
    assert_eq!([cancel, resend, recheck].map(|job| job.state), [JobState::Done; 3]);
    // Format 1 could not say that a replay was meant to go round the routes, so its job sends no more.
    let raw = format > 1;
    assert_eq!(replay.task, replay_the_forks(raw));

    let mut config = server.call(GetConfig {}).await.config;
    config.destinations.get_mut("warehouse").unwrap().rate = None;
    server.apply_config(config).await;
    let replay = server.job_ended(replay).await;
    assert_eq!(
        (replay.state, replay.seen, replay.changed == replay.seen),
        (JobState::Done, FORKS as u64, raw)
    );
    assert_eq!(server.drained("warehouse").await.deliveries.delivered, replay.changed);
    let replayed: BTreeSet<_> =
        server.deliveries_to("warehouse").await.into_iter().map(|it| it.sender_id).collect();
    assert!(replayed.len() as u64 == replay.changed && !replayed.contains("other"), "{replayed:?}");
}
