//! Getting a webhook to the hub that it belongs to.

use http::StatusCode;
use switchboard_engine::{
    Response,
    front::{
        Gate, Hint, Screened,
        upload::{self, Head, Uploader},
    },
};
use switchboard_shared::{Headers, HubNumber, Name, api::ApiError, limits};
use worker::{Delay, Env, js_sys::Math, web_sys};

use super::{SCREEN, batcher};
use crate::{
    body::{self, Pieces, Received},
    protocol::{Envelope, Reply},
    runtime::{self, hub_count, now, unavailable},
};

pub async fn pass(
    request: &web_sys::Request,
    env: &Env,
    source: Name,
    query: &str,
) -> Result<Response, ApiError> {
    let mut headers = Headers::from_text(runtime::header_text(request).map_err(unavailable)?);
    headers.push_query(query);
    Gate::check_headers(&headers)?;
    let announced = headers.get("content-length").and_then(|size| size.parse().ok());
    let header_bytes = headers.as_text().len();
    let head = Head { uploader: Uploader::Sender, header_bytes, announced, limit: limits::BODY_BYTES };
    let Received { body, permit: _permit, timer } = body::from_outside(request, head).await?;
    let (too_large, body) = (body.as_ref().err().copied(), body.unwrap_or_default());
    let nonce = u128::from(Math::random().to_bits()) << 64 | u128::from(Math::random().to_bits());
    let envelope = Envelope { source, headers, too_large, nonce };
    let Reply { status, json, .. } = match hub_count(env)? {
        1 => {
            screen(&envelope, &body, 1)?;
            batcher::send(env, HubNumber::LEADER, envelope, body, Some(timer)).await?
        }
        hubs => find_its_hub(env, hubs, &envelope, &body, timer).await?,
    };
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
    Ok(Response { status, ..Response::bytes(Response::JSON, json) })
}

/// Any hub can say where a webhook belongs, and the Worker learns to tell by itself.
async fn find_its_hub(
    env: &Env,
    hubs: u8,
    envelope: &Envelope,
    body: &Pieces,
    timer: Delay,
) -> Result<Reply, ApiError> {
    let send = |hub, timer| batcher::send(env, hub, envelope.clone(), body.clone(), timer);
    let known = screen(envelope, body, hubs)?;
    let first = known.unwrap_or_else(|| HubNumber((Math::random() * f64::from(hubs)) as u8));
    let (mut reply, mut failure) = (send(first, Some(timer)).await, None);
    // A hub that is down must not take the other hubs' events with it.
    if known.is_none()
        && let Err(error) = reply
    {
        failure = Some(error);
        reply = send(HubNumber((first.0 + 1) % hubs), None).await;
    }
    match (reply?, failure) {
        (Reply { hint: Some(Hint::Elsewhere(home)), .. }, Some(failure)) if home == first => Err(failure),
        (Reply { hint: Some(Hint::Elsewhere(home)), .. }, _) => send(home, None).await,
        (reply, _) => Ok(reply),
    }
}

/// The hub that a webhook belongs to, if that is known. A large one is not looked at: on the free plan
/// a Worker has 10 ms.
fn screen(envelope: &Envelope, body: &Pieces, hubs: u8) -> Result<Option<HubNumber>, ApiError> {
    SCREEN.with_borrow_mut(|screen| {
        if !screen.is_of_use(hubs, now) || body.len() > upload::SMALL_BYTES {
            return Ok(None);
        }
        match screen.look_at(&envelope.clone().open(body.to_vec().into(), now())) {
            Screened::Pass(hub) => Ok(hub),
            Screened::Refuse(refusal) => Err(refusal),
        }
    })
}
