//! Getting a webhook to the hub that it belongs to.

use http::StatusCode;
use switchboard_engine::{
    Response,
    front::{
        Auth, send_to_its_hub,
        upload::{self, Head, Uploader},
    },
};
use switchboard_shared::{Headers, HubNumber, Name, api::ApiError, limits};
use worker::{Env, js_sys::Math, web_sys};

use super::{PREFILTER, batcher};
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
    Auth::check_headers(&headers)?;
    let announced = headers.get("content-length").and_then(|size| size.parse().ok());
    let header_bytes = headers.as_text().len();
    let head = Head { uploader: Uploader::Sender, header_bytes, announced, limit: limits::BODY_BYTES };
    let Received { body, permit: _permit, timer } = body::from_outside(request, head).await?;
    let (too_large, body) = (body.as_ref().err().copied(), body.unwrap_or_default());
    let nonce = u128::from(Math::random().to_bits()) << 64 | u128::from(Math::random().to_bits());
    let envelope = Envelope { source, headers, too_large, nonce };
    let (hubs, mut timer) = (hub_count(env)?, Some(timer));
    let (home, guess) =
        (prefilter(&envelope, &body, hubs)?, || HubNumber((Math::random() * f64::from(hubs)) as u8));
    let send = async |hub| batcher::send(env, hub, envelope.clone(), body.clone(), timer.take()).await;
    let Reply { status, json, .. } =
        send_to_its_hub(hubs, home, guess, send, |reply| reply.hint.as_ref()).await?;
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
    Ok(Response { status, ..Response::bytes(Response::JSON, json) })
}

/// The hub that a webhook belongs to, if that is known. A large one is not looked at: on the free plan
/// a Worker has 10 ms.
fn prefilter(envelope: &Envelope, body: &Pieces, hubs: u8) -> Result<Option<HubNumber>, ApiError> {
    PREFILTER.with_borrow_mut(|prefilter| {
        if !prefilter.is_of_use(hubs, now) || body.len() > upload::SMALL_BYTES {
            return Ok(None);
        }
        prefilter.check(&envelope.clone().open(body.to_vec().into(), now()))
    })
}
