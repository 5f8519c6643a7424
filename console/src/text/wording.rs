//! The words for what a server holds. Everything returned here is safe to show.

use std::{fmt::Display, time::Duration};

use strum::VariantArray;
use switchboard_shared::{
    Timestamp, closest,
    config::Policy,
    model::{
        Delivery, DeliveryCounts, DeliveryFilter, DeliveryStatus, DestinationStatus, EventFilter, Health,
        Job, Outcome, SourceStatus, Task, Try, Wait,
    },
};

use super::{clean, count, date_and_time, duration, number};

const ACRONYMS: [&str; 9] = ["api", "ci", "cms", "crm", "db", "erp", "hr", "pos", "sms"];

/// A name as a heading: `team-chat` is "Team chat", and `crm` is "CRM".
pub fn title(name: &str) -> String {
    let word =
        |word: &str| if ACRONYMS.contains(&word) { word.to_ascii_uppercase() } else { word.to_owned() };
    let mut title = name.split(['-', '_']).map(word).collect::<Vec<_>>().join(" ");
    if let Some(first) = title.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    title
}

/// ` Did you mean x?` if one of `choices` is close to `typed`, and otherwise nothing.
pub fn suggestion<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    closest(typed, choices).map(|choice| format!(" Did you mean `{choice}`?")).unwrap_or_default()
}

/// Why a delivery waits: `retry in 5.2 s`, `behind dl_75e2a1c40000_1`.
pub fn waiting(wait: &Wait, now: Timestamp) -> String {
    match wait {
        Wait::InFlight { since } => format!("in flight for {}", duration(now.since(*since))),
        Wait::Queued { since } if now.since(*since).as_secs() == 0 => "queued".to_owned(),
        Wait::Queued { since } => format!("queued for {}", duration(now.since(*since))),
        Wait::Retry { at, .. } if *at <= now => "retry due".to_owned(),
        Wait::Retry { at, .. } => format!("retry in {}", duration(at.since(now))),
        Wait::Paused => "destination paused".to_owned(),
        Wait::Breaker { probe_at } => format!("breaker open, probe in {}", duration(probe_at.since(now))),
        Wait::Rate => "held to the rate limit".to_owned(),
        Wait::Behind { delivery, failed: true } => format!("behind failed {delivery}"),
        Wait::Behind { delivery, failed: false } => format!("behind {delivery}"),
        Wait::NoAddress => "destination has no address".to_owned(),
    }
}

/// What comes next for a delivery, or what it needs. Empty if there is nothing to say.
pub fn outlook(delivery: &Delivery, now: Timestamp) -> String {
    let parts = [
        delivery.wait.as_ref().map(|wait| waiting(wait, now)),
        delivery.note.as_ref().map(|note| clean(note).into_owned()),
        delivery.holds_key.as_ref().map(|key| format!("holds key {} until resent or cancelled", clean(key))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// How a try ended, in a word: `200`, `timeout`, `DNS`.
pub fn verdict(tried: &Try) -> String {
    match (tried.outcome, tried.status) {
        (Outcome::Delivered | Outcome::Rejected, Some(status)) => status.to_string(),
        (outcome, _) => outcome.to_string(),
    }
}

/// How a try ended, with what the destination said: `503 switched off`.
pub fn answer(tried: &Try) -> String {
    let said = clean(tried.answer.trim());
    let separator = if said.is_empty() {
        ""
    } else if tried.status.is_some() {
        " "
    } else {
        ": "
    };
    format!("{}{separator}{said}", verdict(tried))
}

pub fn ended_at(tried: &Try) -> Timestamp {
    tried.started_at + Duration::from_millis(tried.took_ms.into())
}

/// The pause between a try's end and the next try, if there is one.
pub fn pause_after(tried: &Try) -> Option<Duration> {
    Some(tried.next_at?.since(ended_at(tried)))
}

/// Deliveries by status, without the zeros: `2 delivered, 1 failed`.
pub fn tally(counts: DeliveryCounts) -> String {
    let present = DeliveryStatus::VARIANTS.iter().filter(|&&status| counts.of(status) > 0);
    let parts: Vec<_> = present.map(|&status| format!("{} {status}", number(counts.of(status)))).collect();
    if parts.is_empty() { "none".to_owned() } else { parts.join(", ") }
}

/// What a destination is doing: `paused by an operator`, `down`, `fail-twice`, `no address`.
pub fn destination_state(destination: &DestinationStatus) -> String {
    match (destination.health, destination.paused, destination.target.mode()) {
        (_, Some(pause), _) => format!("paused {pause}"),
        (_, _, Some(mode)) => mode.to_string(),
        (Health::NoAddress, ..) => "no address".to_owned(),
        (Health::Down, ..) if destination.breaker_probe_at.is_some() => "down, breaker open".to_owned(),
        (Health::Down, ..) => "down".to_owned(),
        (Health::Failing, ..) => "failing".to_owned(),
        (Health::Healthy | Health::SwitchedOff | Health::Paused, ..) => "healthy".to_owned(),
    }
}

/// A source's requests that had the id of an earlier one: `3 ignored, 1 held for other content`.
pub fn repeats(source: &SourceStatus) -> String {
    let ignored = format!("{} ignored", number(source.repeats));
    match source.reused_ids {
        0 => ignored,
        reused => format!("{ignored}, {} held for other content", number(reused)),
    }
}

/// Those of the breaker, Retry-After and the pause on 410 that are on.
pub fn protections(policy: &Policy) -> impl Iterator<Item = &'static str> {
    [(policy.breaker, "breaker"), (policy.retry_after, "Retry-After"), (policy.pause_on_gone, "pause on 410")]
        .into_iter()
        .filter_map(|(is_on, words)| is_on.then_some(words))
}

/// What a task goes through, in the singular.
pub fn noun(task: &Task) -> &'static str {
    match task {
        Task::Resend { .. } | Task::Cancel { .. } => "delivery",
        Task::Replay { .. } => "event",
        Task::Recheck { .. } => "refusal",
    }
}

/// What a job does: `resend failed deliveries to warehouse`.
pub fn task(task: &Task) -> String {
    match task {
        Task::Resend { filter } => {
            format!(
                "resend {} deliveries{}",
                filter.status.unwrap_or(DeliveryStatus::Failed),
                narrowed(filter)
            )
        }
        Task::Cancel { filter } => {
            let status = filter.status.map_or("waiting and failed".to_owned(), |status| status.to_string());
            format!("cancel {status} deliveries{}", narrowed(filter))
        }
        Task::Replay { filter, to, raw } => {
            let to = match to {
                None => "through today's routes".to_owned(),
                Some(name) if *raw => format!("to {name} as raw bodies, ignoring its routes"),
                Some(name) => format!("to {name} through its routes"),
            };
            format!("replay events{} {to}", narrowed_events(filter))
        }
        Task::Recheck { source } => format!("re-check refusals{}", clause("from", source.as_ref())),
    }
}

/// How far a job has come: `120 of 5,000 seen, 118 resent`.
pub fn progress(job: &Job) -> String {
    let noun = noun(&job.task);
    let done = match job.task {
        Task::Resend { .. } => "resent",
        Task::Cancel { .. } => "cancelled",
        Task::Replay { .. } => "replayed",
        Task::Recheck { .. } => "admitted",
    };
    let seen = match job.expected {
        Some(expected) if expected > job.seen => format!("{} of {}", number(job.seen), count(expected, noun)),
        _ => count(job.seen, noun),
    };
    let skipped = if job.skipped > 0 { format!(", {} skipped", number(job.skipped)) } else { String::new() };
    format!("{seen} seen, {} {done}{skipped}", number(job.changed))
}

/// A filter without its status, as clauses that each start with a space.
fn narrowed(filter: &DeliveryFilter) -> String {
    let DeliveryFilter { destination, source, event_type, since, until, text, status: _ } = filter.clone();
    let events = EventFilter { source, event_type, since, until, text, sender_id: None };
    clause("to", destination) + &narrowed_events(&events)
}

fn narrowed_events(filter: &EventFilter) -> String {
    [
        clause("from", filter.source.as_ref()),
        clause("of type", filter.event_type.as_ref()),
        clause("with id", filter.sender_id.as_ref()),
        clause("matching", filter.text.as_ref().map(|text| format!("\"{text}\""))),
        clause("since", filter.since.map(date_and_time)),
        clause("before", filter.until.map(date_and_time)),
    ]
    .concat()
}

fn clause(lead: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!(" {lead} {}", clean(&value.to_string()))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_titles() {
        let titles = ["team-chat", "crm", "your-endpoint", "old_erp"].map(title);
        assert_eq!(titles, ["Team chat", "CRM", "Your endpoint", "Old ERP"]);
    }

    #[test]
    fn a_task_names_its_whole_filter() {
        let filter = DeliveryFilter {
            destination: "crm".parse().ok(),
            event_type: Some("orders/*\x1b".to_owned()),
            ..DeliveryFilter::default()
        };
        assert_eq!(task(&Task::Resend { filter }), r"resend failed deliveries to crm of type orders/*\u001b");
    }
}
