//! The migration from storage format 1 to format 2. It rewrites no event and no delivery.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use switchboard_shared::{Serial, Timestamp};

use super::{Meta, Store, column::Json, journal::Page};
use crate::base::Result;

pub const STATEMENTS: &[&str] = &[
    "ALTER TABLE events RENAME COLUMN key TO ordering_key",
    "ALTER TABLE deliveries RENAME COLUMN key TO idempotency_key",
    "ALTER TABLE deliveries RENAME COLUMN line TO ordering_key",
    "ALTER TABLE deliveries RENAME COLUMN claim_ends TO lease_ends",
    "ALTER TABLE deliveries RENAME COLUMN used TO counted_tries",
    // The columns that end in `_text` hold ids of this table.
    "CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT NOT NULL)",
    "ALTER TABLE deliveries ADD COLUMN body_text INTEGER",
    "ALTER TABLE deliveries ADD COLUMN answer_text INTEGER",
    "ALTER TABLE earlier_tries ADD COLUMN answer_text INTEGER",
    "CREATE TABLE journal (number INTEGER PRIMARY KEY, page TEXT NOT NULL)",
];

/// Splits format 1's two large rows of `meta`: `settings` into the config and the switches, and `tally` into the
/// entries of the journal.
pub fn convert(store: &Store) -> Result<()> {
    let take = |name: &str| {
        store.one("DELETE FROM meta WHERE name = ? RETURNING value", params![name], |row| {
            row.next::<Json<Value>>()
        })
    };
    let mut config = Value::Null;
    if let Some(Json(mut switches)) = take("settings")? {
        config = switches.as_object_mut().and_then(|fields| fields.remove("config")).unwrap_or_default();
        store.set_meta(Meta::Config, &config)?;
        store.set_meta(Meta::Switches, &switches)?;
    }
    let Some(Json(tally)) = take("tally")? else { return Ok(()) };
    let checkpoint: Serial = serde_json::from_value(at(&tally, "/through").clone())?;
    store.write_journal_page(0, &Page { sequence: 1, checkpoint, entries: entries(&tally, &config) })
}

fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

/// An object with those of these fields that `from` has.
fn pick(from: &Value, fields: &str) -> Value {
    let present = fields.split(' ').filter_map(|field| Some((field.to_owned(), from.get(field)?.clone())));
    present.collect::<Map<_, _>>().into()
}

fn entries(tally: &Value, config: &Value) -> BTreeMap<String, Value> {
    let members = |pointer| at(tally, pointer).as_object().into_iter().flatten();
    let items = |pointer| at(tally, pointer).as_array().into_iter().flatten();
    let through = at(tally, "/through");
    let mut entries = BTreeMap::new();
    let mut add = |prefix: &str, name: &str, value: Value| {
        if !value.is_null() {
            entries.insert(format!("{prefix}{name}"), value);
        }
    };

    // Where no reading of the clock is stored, the latest id tells of one.
    let seen = through.as_i64().filter(|serial| *serial > 0).map(|serial| Serial::new(serial).time());
    add("clock", "", tally.get("clock").cloned().unwrap_or_else(|| json!({ "seen": seen })));
    add("retention", "", at(tally, "/retention").clone());
    add("oldest_refusal", "", at(tally, "/oldest_refusal_at").clone());
    add("handovers", "", at(tally, "/misplaced").clone());
    let outbox = Vec::from_iter(items("/alerts/outbox"));
    add("pending_alerts", "", json!({ "sequence": 1, "alerts": outbox }));
    let lead_ms = at(tally, "/id_lead_ms").as_u64().unwrap_or(0);
    add("id_lead", "", json!({ "late": [{ "first": Serial::MIN, "last": through, "lead_ms": lead_ms }] }));

    for (name, source) in members("/sources") {
        add(
            "source/",
            name,
            pick(source, "received stored repeats last_event_at matched_at previous_matched placed_by"),
        );
        add("refusals/", name, at(source, "/refused").clone());
        if !at(config, &format!("/sources/{name}/expect_every")).is_null() {
            let time = |pointer| serde_json::from_value::<Timestamp>(at(source, pointer).clone()).ok();
            let (latest, heard_at) = (time("/last_event_at"), time("/heard_at"));
            add(
                "silence/",
                name,
                json!({ "heard_at": latest.max(heard_at), "announced_since": time("/silent_since") }),
            );
            add("heard/", name, json!({ "latest": latest, "reported": heard_at }));
        }
    }
    for (name, destination) in members("/destinations") {
        add("destination/", name, pick(destination, "deliveries tries failed_tries applied repeats"));
        let health = at(destination, "/health");
        let breaker = "failures_in_a_row failed failing_since down_since probe_pause failed_probes is_gone";
        add("breaker/", name, pick(health, breaker));
        add("rate/", name, pick(destination, "next_slot_micros"));
        add("held_keys/", name, at(destination, "/held_lines").clone());
        let raised = (*at(health, "/was_announced_down") == true).then_some("down");
        let exists = !at(config, &format!("/destinations/{name}")).is_null();
        let announced =
            (exists && items("/alerts/announced_down").any(|down| down == name)).then_some("down");
        add("outage/", name, json!({ "raised": raised, "announced": announced }));
    }
    let mut throttles = BTreeMap::<_, Vec<_>>::new();
    for thread in items("/alerts/threads") {
        let throttle = json!({
            "alert": at(thread, "/signal"), "due": at(thread, "/due"),
            "last_sent": at(thread, "/last_sent"), "quiet": at(thread, "/quiet"),
        });
        throttles
            .entry(at(thread, "/signal/subject").as_str().unwrap_or_default())
            .or_default()
            .push(throttle);
    }
    throttles.into_iter().for_each(|(subject, throttles)| add("alerts/", subject, throttles.into()));
    entries
}
