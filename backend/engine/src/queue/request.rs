//! The request that a try sends.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use switchboard_shared::{
    Headers, Timestamp,
    signature::{Key, Scheme},
};

use crate::{
    base::{Delivery, Response},
    expr::with_secrets,
    senders::descriptive_headers,
    store::{Content, EventRow},
    transport::{Address, Dispatch, LatencyClass, TryId},
    tx::Context,
};

/// A request's body, with the headers that describe it and its event.
#[derive(Default)]
pub struct Request {
    pub body: Bytes,
    headers: Headers,
}

impl Request {
    /// The event's own bytes and headers.
    pub fn original(event: &EventRow, content: &Content) -> Self {
        Self::new(event, content.body.clone(), descriptive_headers(&content.headers))
    }

    /// What a template made, with the secrets that it names filled in.
    pub fn templated(context: &Context, event: &EventRow, body: &str) -> Self {
        let body = with_secrets(body, &context.config().secrets).into_owned();
        Self::new(event, body.into(), Headers::from_iter([("content-type", Response::JSON)]))
    }

    fn new(event: &EventRow, body: Bytes, mut headers: Headers) -> Self {
        headers.push_event(&event.source, &event.event_type, &event.sender_id);
        Self { body, headers }
    }

    /// For the try that `delivery` is leased for.
    pub fn into_dispatch(
        self,
        context: &Context,
        delivery: &Delivery,
        address: &Arc<Address>,
        timing: Timing,
    ) -> Dispatch {
        let (Self { body, mut headers }, number) = (self, delivery.progress().tries);
        headers.push_try_number(number);
        let overlap = context.settings.overlap(&delivery.destination, context.now);
        Dispatch {
            try_id: TryId { delivery: delivery.id, number },
            destination: delivery.destination.clone(),
            body,
            timeout: timing.timeout,
            start_by: timing.start_by,
            latency: timing.latency,
            address: address.clone(),
            previous_signing_key: overlap
                .and_then(|it| Some((Key::new(Scheme::Standard, it.secret.expose()).ok()?, it.until))),
            idempotency_key: delivery.idempotency_key,
            headers,
        }
    }
}

pub struct Timing {
    pub start_by: Timestamp,
    pub timeout: Duration,
    pub latency: LatencyClass,
}
