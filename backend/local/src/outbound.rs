//! Sending tries.

use std::{ops::Index, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response,
    header::{ACCEPT, CONTENT_LENGTH, HOST, RETRY_AFTER},
};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use switchboard_engine::transport::{Dispatch, Report, TryResult};
use switchboard_shared::{
    Headers, OWN_HEADERS, limits::ANSWER_BYTES, model::Outcome, signature::header::STANDARD,
};
use tokio::time::{Instant, timeout, timeout_at};
use url::Position;

use crate::{
    Options,
    connection::{Connection, Connector, failed},
    now,
    pool::Pool,
};

/// How long a connection has, after its answer, to be ready for another request.
const READY_TIME: Duration = Duration::from_millis(20);

pub struct Outbound {
    connector: Connector,
    pub pool: Pool,
}

impl Outbound {
    pub fn new(options: &Options, most_idle_connections: usize) -> anyhow::Result<Self> {
        Ok(Self { connector: Connector::new(options)?, pool: Pool::new(most_idle_connections) })
    }

    pub async fn send(&self, dispatch: Dispatch) -> Report {
        let started = Instant::now();
        let result = match now() <= dispatch.start_by {
            true => self.post(&dispatch, started + dispatch.timeout).await,
            false => TryResult::NotStarted,
        };
        Report { try_id: dispatch.try_id, took: started.elapsed(), result }
    }

    async fn post(&self, dispatch: &Dispatch, deadline: Instant) -> TryResult {
        let origin = dispatch.url().index(..Position::BeforePath);
        let (connection, response) = match timeout_at(deadline, self.exchange(origin, dispatch)).await {
            Ok(Ok(answered)) => answered,
            Ok(Err(result)) => return result,
            Err(_) => return TryResult::timeout(),
        };
        let (head, mut rest) = response.into_parts();
        let retry_after =
            head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let mut body = Vec::new();
        // The status decides the try. The rest is read only as far as it comes in time.
        while body.len() < ANSWER_BYTES
            && let Ok(frame) = timeout_at(deadline, rest.frame()).await
        {
            match frame {
                Some(Ok(frame)) => {
                    body.extend(frame.data_ref().into_iter().flatten().take(ANSWER_BYTES - body.len()))
                }
                Some(Err(_)) => break,
                None => {
                    self.keep(origin, connection).await;
                    break;
                }
            }
        }
        TryResult::Answered { status: head.status.as_u16(), retry_after, body }
    }

    /// A connection that is still sending, because its receiver answered early, is closed instead.
    async fn keep(&self, origin: &str, mut connection: Connection) {
        if let Ok(Ok(())) = timeout(READY_TIME, connection.requests.ready()).await {
            self.pool.put(origin, connection);
        }
    }

    /// Sends the request, and waits for the head of its answer.
    async fn exchange(
        &self,
        origin: &str,
        dispatch: &Dispatch,
    ) -> Result<(Connection, Response<Incoming>), TryResult> {
        if let Some(mut connection) = self.pool.take(origin) {
            match connection.requests.send_request(request(dispatch)?).await {
                Ok(response) => return Ok((connection, response)),
                Err(error) if error.is_parse() => return Err(failed(Outcome::Connection, error)),
                // The receiver closed the idle connection as the request set out. That costs no try.
                Err(_) => {}
            }
        }
        // Boxed, because a TLS handshake is large and most tries need none.
        let mut connection = Box::pin(self.connector.connect(dispatch.url())).await?;
        let response = connection.requests.send_request(request(dispatch)?).await;
        Ok((connection, response.map_err(|error| failed(Outcome::Connection, error))?))
    }
}

fn request(dispatch: &Dispatch) -> Result<Request<Full<Bytes>>, TryResult> {
    let (url, mut request) = (dispatch.url(), Request::new(Full::new(dispatch.body.clone())));
    let (host, target) = (
        url.index(Position::BeforeHost..Position::AfterPort),
        url.index(Position::BeforePath..Position::AfterQuery),
    );
    *request.method_mut() = Method::POST;
    *request.uri_mut() = target.parse::<http::Uri>().map_err(|error| failed(Outcome::Connection, error))?;
    let mut headers = header_map(dispatch.headers(now()));
    let host = HeaderValue::from_str(host).map_err(|error| failed(Outcome::Connection, error))?;
    headers.entry(HOST).or_insert(host);
    headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    // Some servers answer 411 to an empty POST that does not give its length.
    headers.insert(CONTENT_LENGTH, dispatch.body.len().into());
    *request.headers_mut() = headers;
    Ok(request)
}

/// The values share one buffer, and the usual names need none.
fn header_map(headers: Headers) -> HeaderMap {
    static USUAL: [HeaderName; 8] = [
        HeaderName::from_static(OWN_HEADERS[0]),
        HeaderName::from_static(OWN_HEADERS[1]),
        HeaderName::from_static(OWN_HEADERS[2]),
        HeaderName::from_static(OWN_HEADERS[3]),
        HeaderName::from_static("idempotency-key"),
        HeaderName::from_static(STANDARD.id),
        HeaderName::from_static(STANDARD.timestamp),
        HeaderName::from_static(STANDARD.signature),
    ];
    let text = Bytes::from(headers.into_text());
    let mut map = HeaderMap::with_capacity(16);
    for (name, value) in str::from_utf8(&text).into_iter().flat_map(Headers::pairs_in) {
        let name = USUAL.iter().find(|usual| usual.as_str() == name).cloned().or_else(|| name.parse().ok());
        if let (Some(name), Ok(value)) =
            (name, HeaderValue::from_maybe_shared(text.slice_ref(value.as_bytes())))
        {
            map.append(name, value);
        }
    }
    map
}
