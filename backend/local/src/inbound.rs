//! Answering HTTP requests.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Request,
    header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use switchboard_engine::{
    Response, Upload, Webhook,
    front::{self, Entry, Gate, upload},
};
use switchboard_shared::{
    Headers, Name,
    api::{ApiError, Call, ErrorCode},
    limits,
};
use tokio::{
    sync::{Semaphore, SemaphorePermit, oneshot, watch},
    time::{Instant, timeout},
};

use crate::{
    now,
    writer::{AdminReply, Message, Writer},
};

/// How much the medium uploads may hold together, and the large ones.
const POOL_BYTES: usize = 80 << 20;

pub struct Inbound {
    gate: Gate,
    writer: Writer,
    medium_uploads: Semaphore,
    large_uploads: Semaphore,
    is_stopping: watch::Receiver<bool>,
}

fn stopping() -> ApiError {
    ErrorCode::Unavailable.because("The server is stopping. Nothing was stored; try again.")
}

impl Inbound {
    pub fn new(gate: Gate, writer: Writer, is_stopping: watch::Receiver<bool>) -> Self {
        Self {
            gate,
            writer,
            medium_uploads: Semaphore::new(POOL_BYTES),
            large_uploads: Semaphore::new(POOL_BYTES),
            is_stopping,
        }
    }

    pub async fn answer(&self, request: Request<Incoming>) -> http::Response<Full<Bytes>> {
        let answer = self.handle(request).await.unwrap_or_else(Response::from);
        let mut response = http::Response::new(Full::new(answer.body.clone()));
        *response.status_mut() = answer.status;
        for (name, value) in
            [(CONTENT_TYPE, Some(&*answer.content_type)), (RETRY_AFTER, answer.retry_after())]
        {
            response
                .headers_mut()
                .extend(value.and_then(|value| Some((name, HeaderValue::try_from(value).ok()?))));
        }
        response
    }

    async fn handle(&self, request: Request<Incoming>) -> Result<Response, ApiError> {
        let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
        let authorization =
            request.headers().get(AUTHORIZATION).map(|value| String::from_utf8_lossy(value.as_bytes()));
        match Gate::enter(request.method(), target, || (self.gate.clone(), authorization.map(String::from)))?
        {
            Entry::Health => Ok(front::healthy()),
            Entry::Webhook(source) => self.take_webhook(source, request).await,
            Entry::Api { target, body_limit } => {
                let (head, body) = request.into_parts();
                let (Upload::Body(body), _room) =
                    self.read(body, body_limit, upload::Uploader::Operator).await?
                else {
                    return Err(upload::too_large(body_limit));
                };
                self.call(Call::parse(&head.method, &target, &body)?, body).await
            }
        }
    }

    async fn take_webhook(&self, source: Name, request: Request<Incoming>) -> Result<Response, ApiError> {
        let (head, body) = request.into_parts();
        let received_at = now();
        let mut headers = joined(&head.headers);
        headers.push_query(head.uri.query().unwrap_or_default());
        Gate::check_headers(&headers)?;
        let (upload, room) = self.read(body, limits::BODY_BYTES, upload::Uploader::Sender).await?;
        let webhook = Webhook { source, headers, upload, received_at, nonce: None };
        let rules = Arc::clone(&self.writer.rules.borrow());
        let arrival = match room {
            None => rules.inspect(webhook),
            Some(_) => {
                tokio::task::spawn_blocking(move || rules.inspect(webhook)).await.map_err(|_| stopping())?
            }
        };
        let (sender, answer) = oneshot::channel();
        self.writer.messages.send(Message::Webhook(arrival, sender)).map_err(|_| stopping())?;
        answer.await.map_err(|_| stopping())
    }

    /// A large upload takes its room once it has really sent its free part, so announcing one holds nothing.
    async fn read(
        &self,
        mut body: Incoming,
        limit: usize,
        uploader: upload::Uploader,
    ) -> Result<(Upload, Option<SemaphorePermit<'_>>), ApiError> {
        let announced = body.size_hint().exact();
        if let Some(size) = announced.filter(|size| *size > limit as u64) {
            discard(body);
            return Ok((Upload::TooLarge(size), None));
        }
        let expected = announced.map_or(limit, |size| size as usize);
        let mut began = Instant::now();
        let (mut bytes, mut room) = (Vec::new(), None);
        while !body.is_end_stream() {
            let next = timeout(uploader.patience(bytes.len(), began.elapsed()), body.frame()).await;
            let Some(frame) = next.map_err(|_| upload::stalled())? else { break };
            let Ok(chunk) = frame.map_err(|_| upload::stalled())?.into_data() else { continue };
            let size = bytes.len() + chunk.len();
            if size > limit {
                discard(body);
                return Ok((Upload::TooLarge(size as u64), None));
            }
            if size > upload::FREE_BYTES && room.is_none() {
                let pool =
                    if expected > upload::MEDIUM_BYTES { &self.large_uploads } else { &self.medium_uploads };
                let granted = timeout(upload::WAIT_FOR_ROOM, pool.acquire_many(expected as u32)).await;
                room = Some(granted.ok().and_then(Result::ok).ok_or_else(upload::no_room)?);
                began = Instant::now();
                bytes.reserve_exact(expected - bytes.len());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((Upload::Body(bytes.into()), room))
    }

    async fn call(&self, call: Call, body: Bytes) -> Result<Response, ApiError> {
        let mut may_hold = true;
        loop {
            let (reply, replied) = oneshot::channel();
            let message =
                Message::Admin { call: Box::new(call.clone()), body: body.clone(), may_hold, reply };
            self.writer.messages.send(message).map_err(|_| stopping())?;
            match replied.await.map_err(|_| stopping())? {
                AdminReply::Now(response) => return Ok(response),
                AdminReply::Hold(hold, version) => {
                    let (mut versions, mut is_stopping) =
                        (self.writer.version.clone(), self.is_stopping.clone());
                    tokio::select! {
                        _ = timeout(hold.time, versions.wait_for(|current| hold.ends_on_change && *current > version)) => {}
                        _ = is_stopping.wait_for(|is_stopping| *is_stopping) => {}
                    }
                    may_hold = false;
                }
            }
        }
    }
}

/// A header that comes twice gets one value with a comma, as it does on the edge.
fn joined(headers: &HeaderMap) -> Headers {
    let value = |name| {
        let values = headers.get_all(name).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.reduce(|earlier, value| earlier + ", " + value).unwrap_or_default()
    };
    headers.keys().map(|name| (name, value(name))).collect()
}

/// Reads on for a moment after a refusal. Closing at once would reset the connection before the sender,
/// who is still writing, has seen the answer.
fn discard(mut body: Incoming) {
    tokio::spawn(timeout(
        limits::UPLOAD_SILENCE,
        async move { while let Some(Ok(_)) = body.frame().await {} },
    ));
}
