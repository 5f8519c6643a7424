//! The documents for a delivery, an event and a refusal.

use bytes::Bytes;
use switchboard_shared::model::{DeliveryDetail, EventDetail, RefusalDetail};

use super::Document;
use crate::{payload, text};

/// A larger body is fetched only when its event is opened.
pub const PREVIEW_BYTES: u64 = 256 * 1024;

pub fn delivery(detail: &DeliveryDetail) -> Document {
    let delivery = &detail.delivery;
    let mut document = Document::default();
    document.section("Delivery", |document| {
        document.field("event", delivery.event);
        document.field("sender's id", &delivery.sender_id);
        document.field("received", text::date_and_time(delivery.received_at));
        document.field("idempotency key", delivery.key);
        document.field("tries left", delivery.tries_left);
        if delivery.replay {
            document.field("made by", "a replay");
        }
    });
    for tried in &detail.tries {
        let (verdict, took) = (text::verdict(tried), text::millis(tried.took_ms));
        document.section(&format!("Try {}: {verdict}", tried.number), |document| {
            document.field("began", format!("{}, took {took}", text::date_and_time(tried.started_at)));
            if let Some(next) = tried.next_at {
                document.field("next try", text::date_and_time(next));
            }
            if !tried.counted {
                document.field("counted", "no, it did not use up a try");
            }
            content(document, &tried.answer);
        });
    }
    if let Some(body) = &detail.body {
        document.section("Body, from the route's template", |document| content(document, body));
    }
    document
}

pub fn event(detail: &EventDetail, body: &Bytes) -> Document {
    let mut document = Document::default();
    if let Some(cause) = &detail.unreadable {
        document.section("No fields", |document| document.plain(cause));
    }
    let body = payload::readable(&detail.headers, body);
    document.section(&format!("Body, {}", text::size(detail.event.size)), |document| match body.is_empty() {
        _ if detail.event.erased => document.plain("It was erased."),
        true => document.plain("It is empty."),
        false => content(document, &String::from_utf8_lossy(&body)),
    });
    if !detail.query.is_empty() {
        document.section("Query", |document| document.plain(&detail.query));
    }
    headers(&mut document, &detail.headers);
    document
}

pub fn refusal(detail: &RefusalDetail) -> Document {
    let refusal = &detail.refusal;
    let mut document = Document::default();
    document.section(&format!("{}: {}", text::title(&refusal.source), refusal.reason), |document| {
        document.plain(&refusal.diagnosis);
        document.field("arrived", text::date_and_time(refusal.at));
        if let Some(event) = refusal.admitted_as {
            document.field("admitted as", event);
        }
    });
    headers(&mut document, &detail.headers);
    document.section(&format!("Body, {}", text::size(refusal.size)), |document| {
        content(document, if refusal.kept { &detail.body } else { "It was not kept." });
    });
    document
}

fn headers(document: &mut Document, headers: &[(String, String)]) {
    document
        .section("Headers", |document| headers.iter().for_each(|(name, value)| document.field(name, value)));
}

fn content(document: &mut Document, text: &str) {
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => document.json(text),
        Err(_) => document.plain(text),
    }
}
