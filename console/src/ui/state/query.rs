//! What is typed after `/`: words to look for, and terms such as `to:crm`.

use std::str::SplitWhitespace;

use switchboard_shared::{
    Name, ParseError, Timestamp,
    model::{Delivery, DeliveryFilter, EventFacts, EventFilter, Matcher, Overview},
};

use crate::text::{parse_time, suggestion};

pub const DELIVERY_TERMS: &str = "words, status:failed to:crm from:shop type:orders/* since:2h until:10m";
pub const EVENT_TERMS: &str = "words in the body, from:shop type:orders/* id:evt_1 since:2h until:10m";

/// As in `1 hour 30 minutes ago`.
const MOST_WORDS_IN_A_TIME: usize = 5;

#[derive(Debug, Default)]
pub struct Query<F> {
    pub text: String,
    pub filter: F,
    /// About a name that the server does not have.
    pub remark: Option<String>,
}

pub fn deliveries(text: &str, overview: &Overview, now: Timestamp) -> Result<Query<DeliveryFilter>, String> {
    let mut filter = DeliveryFilter::default();
    let mut words = Vec::new();
    let mut rest = text.split_whitespace();
    while let Some(word) = rest.next() {
        match word.split_once(':') {
            Some(("status", status)) => {
                let unknown = |_| format!("`{status}` is not waiting, delivered, failed or cancelled");
                filter.status = Some(status.parse().map_err(unknown)?);
            }
            Some(("to", name)) => filter.destination = Some(name.parse().map_err(sentence)?),
            Some(("from", name)) => filter.source = Some(name.parse().map_err(sentence)?),
            Some(("type", pattern)) => filter.event_type = Some(pattern.to_owned()),
            Some(("since", when)) => filter.since = Some(time(when, &mut rest, now)?),
            Some(("until", when)) => filter.until = Some(time(when, &mut rest, now)?),
            _ => words.push(word),
        }
    }
    filter.text = (!words.is_empty()).then(|| words.join(" "));
    let remarks = [
        resolve(&mut filter.destination, overview.destinations.iter().map(|each| &each.name), "destination"),
        resolve(&mut filter.source, overview.sources.iter().map(|each| &each.name), "source"),
    ];
    let remark = remarks.into_iter().flatten().reduce(|first, second| format!("{first} {second}"));
    Ok(Query { text: text.trim().to_owned(), filter, remark })
}

pub fn events(text: &str, overview: &Overview, now: Timestamp) -> Result<Query<EventFilter>, String> {
    let (ids, rest): (Vec<_>, Vec<_>) = text.split_whitespace().partition(|word| word.starts_with("id:"));
    let Query { filter, remark, .. } = deliveries(&rest.join(" "), overview, now)?;
    let DeliveryFilter { status: None, destination: None, source, event_type, since, until, text: words } =
        filter
    else {
        return Err("status: and to: work on the Deliveries screen".to_owned());
    };
    let sender_id = ids.last().and_then(|word| word.strip_prefix("id:")).map(str::to_owned);
    let filter = EventFilter { source, event_type, sender_id, since, until, text: words };
    Ok(Query { text: text.trim().to_owned(), filter, remark })
}

/// Spells a name as the server does. One that it lacks stays, with a remark: what was removed can still have rows.
fn resolve<'a>(
    typed: &mut Option<Name>,
    known: impl Iterator<Item = &'a Name> + Clone,
    kind: &str,
) -> Option<String> {
    let typed = typed.as_mut()?;
    let alike = known.clone().filter(|name| name.eq_ignore_ascii_case(typed));
    let Some(name) = alike.max_by_key(|name| *name == typed) else {
        let hint = suggestion(typed, known.map(|name| &**name));
        return Some(format!("There is no {kind} named {typed}.{hint}"));
    };
    *typed = name.clone();
    None
}

/// Reads the longest time that starts with `first`, and takes its other words off `rest`.
fn time(first: &str, rest: &mut SplitWhitespace, now: Timestamp) -> Result<Timestamp, String> {
    let (mut typed, mut ahead, mut longest) = (first.to_owned(), rest.clone(), None);
    for _ in 0..MOST_WORDS_IN_A_TIME {
        if let Some(time) = parse_time(typed.trim_matches(['"', '\'']), now) {
            (longest, *rest) = (Some(time), ahead.clone());
        }
        let Some(word) = ahead.next() else { break };
        typed = format!("{typed} {word}");
    }
    longest.ok_or_else(|| format!("`{first}` is not a time such as 2h, today, yesterday 14:00 or 2027-01-02"))
}

fn sentence(error: ParseError) -> String {
    error.to_string()
}

/// `text` with its status term switched to `term`, or taken out if it was that already.
pub fn toggle_status(text: &str, term: &str) -> String {
    let (statuses, mut words): (Vec<_>, Vec<_>) =
        text.split_whitespace().partition(|word| word.starts_with("status:"));
    if statuses != [term] {
        words.insert(0, term);
    }
    words.join(" ")
}

/// Whether the server would list a delivery that has just changed. `None` if that depends on its source's scheme.
pub fn matches(filter: &DeliveryFilter, delivery: &Delivery) -> Option<bool> {
    let (Delivery { source, event_type, sender_id, received_at, .. }, matcher) =
        (delivery, Matcher::of_deliveries(filter));
    let [without_actions, with_actions] = [false, true].map(|has_actions| {
        let event = EventFacts { source, event_type, sender_id, received_at: *received_at, has_actions };
        matcher.takes_delivery(
            &event,
            &delivery.destination,
            delivery.status,
            filter.idempotency_key() == Some(delivery.key),
        )
    });
    (without_actions == with_actions).then_some(with_actions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_takes_its_own_words_and_leaves_the_others() {
        let now = Timestamp::from_seconds(1_800_000_000);
        for (first, others, meant, left) in [
            ("yesterday", "14:00 refund", "yesterday 14:00", "refund"),
            ("2", "hours ago to:crm", "2h", "to:crm"),
            ("\"Yesterday", "2pm\" 4711", "yesterday 14:00", "4711"),
            ("today", "4711", "today", "4711"),
        ] {
            let mut rest = others.split_whitespace();
            assert_eq!(time(first, &mut rest, now).ok(), parse_time(meant, now));
            assert_eq!(Vec::from_iter(rest), [left]);
        }
    }
}
