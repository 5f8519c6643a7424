//! The headers of a forwarded event: the sender's own, signed again so that a receiver's check passes.

use std::collections::HashMap;

use anyhow::Result;
use bytes::Bytes;
use switchboard_shared::{
    Headers, Name, TRANSPORT_HEADERS,
    api::ErrorCode,
    model::EventDetail,
    signature::header::{SHOPIFY_EVENTS_SIGNATURE, SHOPIFY_SIGNATURE, STANDARD, SVIX},
};

use crate::{
    commands::session::{Patience, Session},
    output,
    sender::{Sample, Sender},
    text,
};

/// The signed headers that some senders write under another name.
const ALIASES: [(&str, &str); 4] = [
    (STANDARD.id, SVIX.id),
    (STANDARD.timestamp, SVIX.timestamp),
    (STANDARD.signature, SVIX.signature),
    (SHOPIFY_SIGNATURE, SHOPIFY_EVENTS_SIGNATURE),
];

#[derive(Default)]
pub struct Signer {
    config_version: u64,
    /// `None` for a source whose secret cannot be had.
    senders: HashMap<Name, Option<Sender>>,
}

impl Signer {
    /// A new version of the config may have new secrets.
    pub fn follow_config(&mut self, version: u64) {
        if std::mem::replace(&mut self.config_version, version) != version {
            self.senders.clear();
        }
    }

    pub async fn headers(
        &mut self,
        session: &Session,
        detail: &EventDetail,
        body: &Bytes,
    ) -> Result<Headers> {
        let event = &detail.event;
        let is_stale = |name: &str| {
            TRANSPORT_HEADERS.contains(&name)
                || ALIASES.iter().any(|&(usual, other)| name == usual || name == other)
        };
        let mut headers: Headers =
            detail.headers.iter().filter(|(name, _)| !is_stale(name)).cloned().collect();
        headers.push_event(&event.source, &event.event_type, &event.sender_id);

        let Some(sender) = self.sender(session, &event.source).await? else {
            let signed_along = |name: &str| is_stale(name) && !TRANSPORT_HEADERS.contains(&name);
            headers.extend(detail.headers.iter().filter(|(name, _)| signed_along(name)).cloned());
            return Ok(headers);
        };
        let (id, event_type) = (event.sender_id.clone(), event.event_type.clone());
        let mut signed =
            sender.signed_headers(&Sample { id, event_type, headers, body: body.clone() }, text::now());
        if detail.headers.iter().any(|(name, _)| name == SVIX.id || name == "shopify-topic") {
            let copies = ALIASES.map(|(usual, other)| Some((other, signed.get(usual)?.to_owned())));
            signed.extend(copies.into_iter().flatten());
        }
        Ok(signed)
    }

    async fn sender(&mut self, session: &Session, source: &Name) -> Result<Option<&Sender>> {
        if !self.senders.contains_key(source) && !source.is_built_in_source() {
            let found =
                session.persist(Patience::Endless, async |client| Sender::for_source(client, source).await);
            let sender = match found.await {
                Err(error) if matches!(error.code(), Some(ErrorCode::Forbidden | ErrorCode::NotFound)) => {
                    output::remark(format_args!(
                        "Events of {source} are forwarded without a signature. {error}"
                    ));
                    None
                }
                found => Some(found?),
            };
            self.senders.insert(source.clone(), sender);
        }
        Ok(self.senders.get(source).and_then(Option::as_ref))
    }
}
