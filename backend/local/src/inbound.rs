//! Answering HTTP requests.

use std::{pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Request,
    header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use switchboard_engine::{
    Arrival, Response, Upload, Webhook,
    front::{
        self, Auth, Entry,
        upload::{self, Budget, Head, Permit, Pool, PoolSizes, Runtime, Transfer, Uploader},
    },
};
use switchboard_shared::{
    Headers, Name, Timestamp,
    api::{ApiError, Call, ErrorCode},
    limits,
};
use tokio::{
    sync::{Semaphore, oneshot, watch},
    time::{Sleep, sleep, timeout},
};

use crate::{
    now,
    writer::{AdminReply, Message, Writer},
};

const MIB: usize = 1 << 20;
const LIMITS: PoolSizes = PoolSizes {
    tiny: 12 * MIB,
    small: 16 * MIB,
    medium: 12 * MIB,
    large: 26 * MIB,
    scratch: 16 * MIB,
    queue: 8 * MIB,
    lease: None,
};
/// How many large webhooks are inspected at once. Each may unpack its body and run templates.
const LARGE_INSPECTIONS: usize = 2;

/// A writer that is busy for longer than this is stuck.
const LONGEST_COMMIT: Duration = Duration::from_secs(10);

pub struct Inbound {
    auth: Auth,
    writer: Writer,
    budget: Budget,
    large_inspections: Arc<Semaphore>,
    is_stopping: watch::Receiver<bool>,
    is_crowded: watch::Receiver<bool>,
}

impl Runtime for &Inbound {
    type Sleep = Pin<Box<Sleep>>;

    fn now(&self) -> Timestamp {
        now()
    }

    fn sleep(&self, time: Duration) -> Self::Sleep {
        Box::pin(sleep(time))
    }

    fn is_crowded(&self) -> bool {
        *self.is_crowded.borrow()
    }
}

fn stopping() -> ApiError {
    ErrorCode::Unavailable.because("The server is stopping. Nothing was stored; try again.")
}

impl Inbound {
    pub fn new(
        auth: Auth,
        writer: Writer,
        is_stopping: watch::Receiver<bool>,
        is_crowded: watch::Receiver<bool>,
    ) -> Self {
        let large_inspections = Arc::new(Semaphore::new(LARGE_INSPECTIONS));
        Self { auth, writer, budget: Budget::new(LIMITS), large_inspections, is_stopping, is_crowded }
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
        match Auth::enter(request.method(), target, || (self.auth.clone(), authorization.map(String::from)))?
        {
            Entry::Health => self.check_health().await,
            Entry::Webhook(source) => self.take_webhook(source, request).await,
            Entry::Api { target, body_limit } => {
                let (head, body) = request.into_parts();
                if body.is_end_stream() {
                    // A call without a body needs no permit, so the console keeps working under a flood of uploads.
                    return self.call(Call::parse(&head.method, &target, &[])?, Bytes::new()).await;
                }
                let (Upload::Body(body), _permit) =
                    self.read(body, Uploader::Operator, 0, body_limit).await?
                else {
                    return Err(upload::too_large(body_limit));
                };
                self.call(Call::parse(&head.method, &target, &body)?, body).await
            }
        }
    }

    async fn check_health(&self) -> Result<Response, ApiError> {
        let (reply, health) = oneshot::channel();
        self.writer.messages.send(Message::Health(reply)).map_err(|_| stopping())?;
        let stuck = |_| {
            ErrorCode::Unavailable
                .because("Nothing can be stored or delivered, because storage does not answer.")
        };
        timeout(LONGEST_COMMIT, health)
            .await
            .map_err(stuck)?
            .map_err(|_| stopping())?
            .map(|()| front::healthy())
    }

    async fn take_webhook(&self, source: Name, request: Request<Incoming>) -> Result<Response, ApiError> {
        let (head, body) = request.into_parts();
        let received_at = now();
        let mut headers = joined(&head.headers);
        headers.push_query(head.uri.query().unwrap_or_default());
        Auth::check_headers(&headers)?;
        let (upload, permit) =
            self.read(body, Uploader::Sender, headers.as_text().len(), limits::BODY_BYTES).await?;
        let webhook = Webhook { source, headers, upload, received_at, nonce: None };
        let (arrival, scratch) = self.inspect_within_budget(webhook).await?;
        let (sender, answer) = oneshot::channel();
        self.writer
            .messages
            .send(Message::Webhook(arrival, [Some(permit), scratch], sender))
            .map_err(|_| stopping())?;
        answer.await.map_err(|_| stopping())
    }

    /// A small webhook can yield megabytes of templates' outputs. If they do not fit, they are dropped, and made
    /// again once they do.
    async fn inspect_within_budget(&self, webhook: Webhook) -> Result<(Arrival, Option<Permit>), ApiError> {
        let arrival = self.inspect(webhook.clone()).await?;
        let bytes = arrival.scratch_bytes();
        if bytes <= upload::REQUEST_BYTES {
            return Ok((arrival, None));
        }
        if let Some(permit) = self.budget.try_reserve(Pool::Scratch, bytes, now()) {
            return Ok((arrival, Some(permit)));
        }
        drop(arrival);
        let permit = upload::reserve(&self, &self.budget, Pool::Scratch, bytes).await?;
        Ok((self.inspect(webhook).await?, Some(permit)))
    }

    async fn inspect(&self, webhook: Webhook) -> Result<Arrival, ApiError> {
        let settings = Arc::clone(&self.writer.settings.borrow());
        if !matches!(&webhook.upload, Upload::Body(body) if body.len() > upload::SMALL_BYTES) {
            return Ok(settings.inspect(webhook));
        }
        let turn = self.large_inspections.clone().acquire_owned().await.map_err(|_| stopping())?;
        let inspect = move || {
            let _turn = turn;
            settings.inspect(webhook)
        };
        tokio::task::spawn_blocking(inspect).await.map_err(|_| stopping())
    }

    async fn read(
        &self,
        mut body: Incoming,
        uploader: Uploader,
        header_bytes: usize,
        limit: usize,
    ) -> Result<(Upload, Permit), ApiError> {
        let head = Head { uploader, header_bytes, announced: body.size_hint().exact(), limit };
        let (mut transfer, mut bytes) = (Transfer::new(self, &self.budget, head), Vec::new());
        let too_large = loop {
            if let Some(size) = head.excess().or((bytes.len() > limit).then_some(bytes.len() as u64)) {
                break size;
            }
            let piece = match transfer.reserve_piece(bytes.len()).await {
                Ok(piece) => piece,
                Err(refusal) => {
                    discard(body);
                    return Err(refusal);
                }
            };
            if transfer.receive(read_piece(&mut body, &mut bytes, piece)).await?? && bytes.len() <= limit {
                bytes.shrink_to_fit();
                return Ok((Upload::Body(bytes.into()), transfer.finish().0));
            }
        };
        discard(body);
        Ok((Upload::TooLarge(too_large), transfer.finish().0))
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

/// Appends at least `piece` bytes, or the rest. True at the body's end.
async fn read_piece(body: &mut Incoming, bytes: &mut Vec<u8>, piece: usize) -> Result<bool, ApiError> {
    let wanted = bytes.len() + piece;
    while bytes.len() < wanted && !body.is_end_stream() {
        let Some(frame) = body.frame().await else { return Ok(true) };
        if let Some(chunk) = frame.map_err(|_| upload::stalled())?.data_ref() {
            bytes.extend_from_slice(chunk);
        }
    }
    Ok(body.is_end_stream())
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
