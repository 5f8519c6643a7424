//! The columns of every table.

use switchboard_shared::{
    Timestamp,
    model::{
        Action, Delivery, DeliveryStatus, DestinationStatus, Event, Health, Job, LedgerEntry, Outcome,
        Refusal, SourceStatus, Target, Try,
    },
};

use crate::{
    output::{Cell, Row, Tone, cells},
    text,
};

pub fn status_cell(status: DeliveryStatus) -> Cell {
    match status {
        DeliveryStatus::Waiting => Tone::Warning,
        DeliveryStatus::Delivered => Tone::Good,
        DeliveryStatus::Failed => Tone::Bad,
        DeliveryStatus::Cancelled => Tone::Plain,
    }
    .on(status)
}

pub fn answer_cell(tried: &Try) -> Cell {
    match tried.outcome {
        Outcome::Delivered => Tone::Good,
        Outcome::InFlight => Tone::Plain,
        _ => Tone::Bad,
    }
    .on(text::answer(tried))
}

impl Row for Delivery {
    const HEADINGS: &[&str] = &["ID", "AGE", "EVENT", "TO", "STATUS", "TRIES", "LAST", "NEXT"];

    fn cells(&self, now: Timestamp) -> Vec<Cell> {
        cells![
            self.id,
            text::age(now.since(self.received_at)),
            format!("{} {}", self.source, self.event_type),
            &self.destination,
            status_cell(self.status),
            self.tries,
            self.last_try.as_ref().map(text::verdict).unwrap_or_default(),
            text::outlook(self, now),
        ]
    }
}

impl Row for Try {
    const HEADINGS: &[&str] = &["TRY", "BEGAN", "TOOK", "NEXT TRY", "ANSWER"];

    fn cells(&self, _: Timestamp) -> Vec<Cell> {
        let has_ended = self.outcome != Outcome::InFlight;
        let is_free = has_ended && !self.counted && self.outcome != Outcome::Delivered;
        cells![
            format!("{}{}", self.number, if is_free { " (not counted)" } else { "" }),
            text::date_and_time(self.started_at),
            if has_ended { text::millis(self.took_ms) } else { String::new() },
            text::pause_after(self)
                .map(|pause| format!("after {}", text::duration(pause)))
                .unwrap_or_default(),
            answer_cell(self),
        ]
    }
}

impl Row for Event {
    const HEADINGS: &[&str] = &["ID", "AGE", "SOURCE", "TYPE", "SENDER'S ID", "SIZE", "DELIVERIES"];

    fn cells(&self, now: Timestamp) -> Vec<Cell> {
        let tone = if self.deliveries.failed > 0 { Tone::Bad } else { Tone::Plain };
        cells![
            self.id,
            text::age(now.since(self.received_at)),
            &self.source,
            &self.event_type,
            &self.sender_id,
            if self.erased { "erased".to_owned() } else { text::size(self.size) },
            if self.unrouted { Tone::Warning.on("unrouted") } else { tone.on(text::tally(self.deliveries)) },
        ]
    }
}

impl Row for SourceStatus {
    const HEADINGS: &[&str] =
        &["SOURCE", "SCHEME", "RECEIVED", "PER MIN", "REPEATS", "REFUSED", "LAST EVENT"];

    fn cells(&self, now: Timestamp) -> Vec<Cell> {
        let last = text::ago(self.last_event_at, now);
        cells![
            &self.name,
            self.scheme.map_or("built in".to_owned(), |scheme| scheme.to_string()),
            text::number(self.received),
            text::number(self.activity.per_minute(now)),
            text::number(self.repeats + self.reused_ids),
            text::number(self.refused),
            if self.silent { Tone::Bad.on(format!("{last}, silent")) } else { last.into() },
        ]
    }
}

impl Row for DestinationStatus {
    const HEADINGS: &[&str] = &["DESTINATION", "STATE", "WAITING", "FAILED", "DELIVERED", "P50", "ADDRESS"];

    fn cells(&self, _: Timestamp) -> Vec<Cell> {
        let tone = match self.health {
            Health::NoAddress => Tone::Plain,
            Health::Down => Tone::Bad,
            Health::Paused | Health::Failing | Health::SwitchedOff => Tone::Warning,
            Health::Healthy => Tone::Good,
        };
        cells![
            &self.name,
            tone.on(text::destination_state(self)),
            text::number(self.deliveries.waiting),
            text::number(self.deliveries.failed),
            text::number(self.deliveries.delivered),
            self.answer_p50_ms.map(text::millis).unwrap_or_default(),
            match &self.target {
                Target::Simulated { .. } => "simulated",
                Target::Address { url, .. } => url,
                Target::Unset => "",
            },
        ]
    }
}

impl Row for LedgerEntry {
    const HEADINGS: &[&str] = &["DELIVERY", "APPLIED", "REPEATS IGNORED", "EVENT", "IDEMPOTENCY KEY"];

    fn cells(&self, _: Timestamp) -> Vec<Cell> {
        let applied = self.applied_at.map_or("not yet".to_owned(), text::date_and_time);
        cells![self.delivery, applied, self.repeats, format!("{} {}", self.source, self.event_type), self.key]
    }
}

impl Row for Refusal {
    const HEADINGS: &[&str] = &["ID", "AGE", "SOURCE", "REASON", "DIAGNOSIS"];

    fn cells(&self, now: Timestamp) -> Vec<Cell> {
        let diagnosis = match self.admitted_as {
            Some(event) => Tone::Good.on(format!("admitted as {event}")),
            None => Cell::from(&self.diagnosis),
        };
        cells![self.id, text::age(now.since(self.at)), &self.source, self.reason, diagnosis]
    }
}

impl Row for Job {
    const HEADINGS: &[&str] = &["ID", "AGE", "STATE", "TASK", "PROGRESS"];

    fn cells(&self, now: Timestamp) -> Vec<Cell> {
        let age = text::age(now.since(self.started_at));
        cells![self.id, age, self.state, text::task(&self.task), text::progress(self)]
    }
}

impl Row for Action {
    const HEADINGS: &[&str] = &["TIME", "ACTION"];

    fn cells(&self, _: Timestamp) -> Vec<Cell> {
        cells![text::date_and_time(self.at), &self.text]
    }
}
