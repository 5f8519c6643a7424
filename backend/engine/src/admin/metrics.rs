//! The overview in Prometheus's text format. Names need no escaping.

use std::fmt::Write;

use switchboard_shared::{
    Timestamp,
    model::{DestinationStatus, Overview, SourceStatus},
};

use crate::base::Response;

/// A metric's name, its help, and how to read it.
type Metric<T> = (&'static str, &'static str, fn(&T, Timestamp) -> Option<f64>);

fn count(number: u64) -> Option<f64> {
    Some(number as f64)
}

const OF_SERVER: &[Metric<Overview>] = &[
    ("storage_bytes", "Bytes stored.", |it, _| count(it.server.storage_bytes)),
    ("storage_limit_bytes", "The storage limit.", |it, _| count(it.server.storage_limit_bytes?)),
    ("unreachable_hubs", "Hubs that are missing from these figures.", |it, _| {
        count(it.server.unreachable_hubs.len() as u64)
    }),
    ("jobs_running", "Bulk jobs that are running.", |it, _| count(it.jobs.len() as u64)),
];

const OF_SOURCES: &[Metric<SourceStatus>] = &[
    ("events_received_total", "Events accepted.", |it, _| count(it.received)),
    ("events_stored", "Events stored now.", |it, _| count(it.stored)),
    ("repeats_total", "Requests that repeated a stored event.", |it, _| count(it.repeats)),
    ("reused_ids_total", "Events that had the id of an earlier one but other content.", |it, _| {
        count(it.reused_ids)
    }),
    ("refusals_total", "Requests refused.", |it, _| count(it.refused)),
    ("last_event_age_seconds", "Time since the last event.", |it, now| {
        Some(now.since(it.last_event_at?).as_secs_f64())
    }),
    ("source_silent", "1 if it has been quiet for longer than expect_every.", |it, _| {
        count(it.silent.into())
    }),
];

const OF_DESTINATIONS: &[Metric<DestinationStatus>] = &[
    ("deliveries_waiting", "Deliveries that are waiting or in flight.", |it, _| count(it.deliveries.waiting)),
    ("deliveries_failed", "Deliveries that wait for a person.", |it, _| count(it.deliveries.failed)),
    ("deliveries_delivered", "Stored deliveries that succeeded.", |it, _| count(it.deliveries.delivered)),
    ("deliveries_cancelled", "Stored deliveries that were cancelled.", |it, _| {
        count(it.deliveries.cancelled)
    }),
    ("tries_total", "Tries that ended.", |it, _| count(it.tries)),
    ("failed_tries_total", "Tries that did not succeed.", |it, _| count(it.failed_tries)),
    ("tries_in_flight", "Tries in flight.", |it, _| count(it.in_flight.into())),
    ("oldest_waiting_seconds", "Age of the oldest waiting delivery.", |it, now| {
        Some(now.since(it.oldest_waiting_at.unwrap_or(now)).as_secs_f64())
    }),
    ("answer_p50_seconds", "Median time of recent tries.", |it, _| {
        Some(f64::from(it.answer_p50_ms?) / 1000.0)
    }),
    ("answer_p99_seconds", "99th percentile of recent tries.", |it, _| {
        Some(f64::from(it.answer_p99_ms?) / 1000.0)
    }),
    ("destination_paused", "1 if it is paused.", |it, _| count(it.paused.is_some().into())),
    ("destination_down", "1 if it is down.", |it, _| count(it.down_since.is_some().into())),
];

pub fn metrics(overview: &Overview) -> Response {
    let mut text = String::new();
    write(&mut text, overview, OF_SERVER, std::slice::from_ref(overview), |_| String::new());
    write(&mut text, overview, OF_SOURCES, &overview.sources, |it| format!("{{source=\"{}\"}}", it.name));
    write(&mut text, overview, OF_DESTINATIONS, &overview.destinations, |it| {
        format!("{{destination=\"{}\"}}", it.name)
    });
    Response::bytes("text/plain; version=0.0.4", text)
}

fn write<T>(
    text: &mut String,
    overview: &Overview,
    metrics: &[Metric<T>],
    subjects: &[T],
    labels: fn(&T) -> String,
) {
    for (name, help, read) in metrics {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(text, "# HELP switchboard_{name} {help}\n# TYPE switchboard_{name} {kind}").ok();
        // Without one hub's share a counter would fall, which reads as a restart. A missing sample is only a gap.
        if kind == "counter" && !overview.server.unreachable_hubs.is_empty() {
            continue;
        }
        for (subject, value) in
            subjects.iter().filter_map(|subject| Some((subject, read(subject, overview.now)?)))
        {
            writeln!(text, "switchboard_{name}{} {value}", labels(subject)).ok();
        }
    }
}
