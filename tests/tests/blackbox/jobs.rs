//! Bulk resend and cancel.

use std::collections::HashSet;

use serde_json::json;
use switchboard_shared::{api::*, model::*};
use switchboard_tests::*;

on_every_host!(they_take_what_the_filter_counted, a_large_job_survives_a_crash_and_lets_new_events_pass);

async fn they_take_what_the_filter_counted(host: Host) {
    let setup =
        Setup::default().simulated("books", json!({ "retry": [] })).simulated("crm", json!({ "retry": [] }));
    let server = Server::with(host, &setup.everything_to(&["books", "crm"])).await;
    server.set_mode("books", Mode::Off).await;
    server.set_mode("crm", Mode::Off).await;
    let (shop, code) = (server.sender("shop").await, server.sender("code").await);
    accept_all(&shop.events("order", "orders/paid", 10)).await;
    accept_all(&shop.events("refund", "refunds/create", 6)).await;
    server.idle().await;
    let since = Some(server.overview().await.now);
    accept_all(&code.events("push", "push", 5)).await;
    server.idle().await;
    server.set_mode("books", Mode::Healthy).await;

    let orders = json!({ "status": "failed", "destination": "books", "source": "shop", "type": "orders/*" });
    let filter: DeliveryFilter = serde_json::from_value(orders).unwrap();
    let expected = Some(server.client.count_deliveries(&filter).await.unwrap());
    let resend = server.call(StartJob { task: Task::Resend { filter }, expected, id: None }).await;
    let resend = server.job_ended(&resend).await;
    assert_eq!(
        (resend.state, resend.expected, resend.seen, resend.changed),
        (JobState::Done, Some(10), 10, 10)
    );

    let cancel =
        server.run_job(Task::Cancel { filter: DeliveryFilter { since, ..Default::default() } }).await;
    assert_eq!(cancel.changed, 10);
    let counts = |delivered, failed| DeliveryCounts { waiting: 0, delivered, failed, cancelled: 5 };
    assert_eq!(server.drained("books").await.deliveries, counts(10, 6));
    assert_eq!(server.drained("crm").await.deliveries, counts(0, 16));
    assert_eq!(server.call(ListJobs::default()).await.items, [cancel, resend]);

    // Without a status it takes the failed ones once, although they fail again while it runs.
    assert_eq!(server.run_job(Task::Resend { filter: DeliveryFilter::default() }).await.changed, 22);
    assert_eq!(server.drained("books").await.deliveries, counts(16, 0));
    assert_eq!(server.drained("crm").await.tries, 21 + 16);
}

async fn a_large_job_survives_a_crash_and_lets_new_events_pass(host: Host) {
    const EVENTS: usize = 400;
    let erp = Receiver::start().await;
    let at_rate = |rate| {
        Setup::default()
            .receiver("erp", &erp, json!({ "rate": rate, "timeout": "3s" }))
            .simulated("crm", json!({ "rate": rate }))
            .route(json!({ "source": "shop", "to": ["erp"] }))
    };
    let mut server = Server::with(host, &at_rate("8/s")).await;
    accept_all(&server.sender("code").await.events("old", "push", EVENTS)).await;
    let replay_to =
        |destination| Task::Replay { filter: EventFilter::default(), to: Some(name(destination)), raw: true };
    let (job, unwanted) =
        (server.start_job(replay_to("erp")).await, server.start_job(replay_to("crm")).await);
    erp.wait_for(4).await;

    // At this rate the job takes most of a minute, and a new event does not stand at its end.
    server.ended(server.sender("shop").await.event("new", "orders/paid").accept().await, "erp").await;
    let progress = server.call(GetJob { id: job.id }).await;
    assert!(
        progress.state == JobState::Running && (4..EVENTS as u64).contains(&progress.seen),
        "{progress:?}"
    );
    let stopped = server.call(StopJob { id: unwanted.id }).await;
    assert_eq!(stopped.state, JobState::Stopped);
    assert!(server.overview().await.jobs.iter().map(|job| job.id).eq([job.id]));

    server.restart().await;
    server.apply(&at_rate("10000/s")).await;
    let job = server.job_ended(&job).await;
    assert_eq!((job.state, job.seen, job.changed), (JobState::Done, EVENTS as u64, EVENTS as u64));
    assert_eq!(server.drained("erp").await.deliveries.delivered, EVENTS as u64 + 1);
    assert_eq!(erp.received().iter().map(Received::id).collect::<HashSet<_>>().len(), EVENTS + 1);
    assert_eq!(server.call(GetJob { id: stopped.id }).await, stopped);
    assert_eq!(server.destination("crm").await.deliveries.total(), stopped.changed);
}
