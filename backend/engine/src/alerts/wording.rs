//! What an alert says.

use bytesize::ByteSize;
use serde_json::json;
use switchboard_shared::model::Backlog;

use crate::tx::{Alert, Topic};

/// An event of the built-in source.
pub struct Announcement {
    pub event_type: &'static str,
    pub text: String,
    /// The body's other fields.
    pub details: serde_json::Value,
}

pub fn announcement(Alert { topic, subject, count, detail }: &Alert) -> Announcement {
    let counted = |one, many| if *count == 1 { format!("1 {one}") } else { format!("{count} {many}") };
    let (event_type, about, text) = match topic {
        Topic::Failed => {
            let deliveries = counted("delivery", "deliveries");
            (
                "deliveries.failed",
                "destination",
                format!("{deliveries} to {subject} failed for good. The latest: {detail}"),
            )
        }
        Topic::Down => {
            ("destination.down", "destination", format!("{subject} is down. Its latest answer: {detail}"))
        }
        Topic::Gone => {
            ("destination.down", "destination", format!("{subject} answered 410 Gone, and is paused."))
        }
        Topic::Recovered => ("destination.recovered", "destination", format!("{subject} has recovered.")),
        Topic::Refused => {
            let requests = counted("request", "requests");
            ("source.refused", "source", format!("{subject} refused {requests}. The latest: {detail}"))
        }
        Topic::ReusedId => {
            let text = format!(
                "{subject} sent {} with the id of an earlier one but other content. Their deliveries are held as \
                 failed: resend or cancel them. The latest: {detail}",
                counted("event", "events")
            );
            ("source.reused_id", "source", text)
        }
        Topic::Silent => {
            ("source.silent", "source", format!("{subject} has sent nothing for more than {detail}."))
        }
        Topic::Storage => {
            let text = format!(
                "Storage is nearly full: {detail}. The oldest finished events are losing their bodies, and then their history."
            );
            ("storage.nearly_full", "source", text)
        }
    };
    Announcement { event_type, text, details: json!({ about: subject, "count": count }) }
}

pub(super) fn storage_detail(size: u64, limit: u64, backlog: Option<&Backlog>) -> String {
    let sizes = format!("{} of {}", ByteSize(size).display().si(), ByteSize(limit).display().si());
    let Some(Backlog { destination, deliveries }) = backlog else { return sizes };
    format!(
        "{sizes}. Waiting and failed deliveries are never erased, and {destination} has the most, {deliveries}"
    )
}
