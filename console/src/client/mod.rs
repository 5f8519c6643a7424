//! The only way the console and the commands reach a server: its JSON API.

mod paging;

use std::time::Duration;

use bytes::Bytes;
pub use paging::Paged;
use reqwest::{Body, ClientBuilder, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use switchboard_shared::{
    Headers, Name, Secret,
    api::{ApiError, Encoded, Endpoint, ErrorCode, Import},
    archive::Imported,
};
use tokio::time::timeout;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the server holds a poll.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(40);
/// In bytes a second. No answer can come before the request is through, so a large one is given time at this rate.
const SLOWEST_LINK: usize = 4096;
/// How soon a [`Client::watchful`] gives up on a peer that acknowledges nothing.
const DEAD_AFTER: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Refused(ApiError),
    #[error("Cannot reach {url}: {cause}. Check the address, and that the server is running.")]
    Unreachable { url: String, cause: String, timed_out: bool },
    #[error("{url} answered {status}, but not as Switchboard does. Check the address.")]
    NotSwitchboard { url: String, status: u16 },
    #[error("The request cannot be made: {0}.")]
    Unsendable(String),
}

impl ClientError {
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(error) => Some(error.code),
            _ => None,
        }
    }

    /// Whether the same request may succeed later. A proxy answers in the 500s while its server restarts.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::NotSwitchboard { status: 429 | 500.., .. })
            || self.code() == Some(ErrorCode::Unavailable)
    }
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    /// Without a final slash.
    url: String,
    token: Secret,
    silence_timeout: Duration,
}

impl Client {
    pub fn new(url: &Url, token: Secret) -> Result<Self, ClientError> {
        let http = build(builder(url.as_str()))?;
        Ok(Self {
            http,
            url: url.as_str().trim_end_matches('/').to_owned(),
            token,
            silence_timeout: SILENCE_TIMEOUT,
        })
    }

    /// One that gives up when a server that has the whole request is silent for this long.
    pub fn with_silence_timeout(self, silence_timeout: Duration) -> Self {
        Self { silence_timeout, ..self }
    }

    /// One that soon notices a link that dies without a word. Its probes are TCP's, and cost no request.
    pub fn watchful(self) -> Result<Self, ClientError> {
        let step = DEAD_AFTER / 5;
        let http =
            builder(&self.url).tcp_keepalive(2 * step).tcp_keepalive_interval(step).tcp_keepalive_retries(3);
        // Here this overrides the count of probes, and also covers a request that is sent into a dead link.
        #[cfg(target_os = "linux")]
        let http = http.tcp_user_timeout(DEAD_AFTER);
        Ok(Self { http: build(http)?, ..self })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub async fn call<E: Endpoint>(&self, request: &E) -> Result<E::Reply, ClientError> {
        self.parse(&self.bytes(request).await?)
    }

    /// For the endpoints that answer with bytes instead of JSON.
    pub async fn bytes<E: Endpoint>(&self, request: &E) -> Result<Bytes, ClientError> {
        self.send(encode(request)?).await
    }

    pub async fn import(&self, frames: Vec<u8>) -> Result<Imported, ClientError> {
        self.parse(&self.send(Encoded { body: frames, ..encode(&Import {})? }).await?)
    }

    /// Posts a webhook as a sender would, without the token.
    pub async fn post_hook<T: DeserializeOwned>(
        &self,
        source: &Name,
        headers: &Headers,
        body: Bytes,
    ) -> Result<T, ClientError> {
        let request = self.http.post(hook_address(&self.url, source)).body(body);
        self.parse(&self.answer(with_headers(request, headers)).await?)
    }

    pub async fn send(&self, request: Encoded) -> Result<Bytes, ClientError> {
        let builder = self.http.request(request.method, format!("{}{}", self.url, request.target));
        self.answer(builder.bearer_auth(self.token.expose()).body(request.body)).await
    }

    async fn answer(&self, request: RequestBuilder) -> Result<Bytes, ClientError> {
        let unreachable = |error: reqwest::Error| match root_cause(&error) {
            cause if error.is_builder() => ClientError::Unsendable(cause),
            cause => ClientError::Unreachable { url: self.url.clone(), cause, timed_out: error.is_timeout() },
        };
        let silent = |_| ClientError::Unreachable {
            url: self.url.clone(),
            cause: "timed out".to_owned(),
            timed_out: true,
        };
        let request = request.build().map_err(unreachable)?;
        let size = request.body().and_then(Body::as_bytes).map_or(0, <[u8]>::len);
        let upload_time = Duration::from_secs((size / SLOWEST_LINK) as u64);
        let response = timeout(upload_time + self.silence_timeout, self.http.execute(request));
        let mut response = response.await.map_err(silent)?.map_err(unreachable)?;
        let (status, mut body) = (response.status(), Vec::new());
        while let Some(chunk) =
            timeout(self.silence_timeout, response.chunk()).await.map_err(silent)?.map_err(unreachable)?
        {
            body.extend_from_slice(&chunk);
        }
        if status.is_success() {
            return Ok(body.into());
        }
        Err(serde_json::from_slice(&body)
            .map_or_else(|_| self.stranger(status.as_u16()), ClientError::Refused))
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, ClientError> {
        serde_json::from_slice(body).map_err(|_| self.stranger(200))
    }

    fn stranger(&self, status: u16) -> ClientError {
        ClientError::NotSwitchboard { url: self.url.clone(), status }
    }
}

/// Where a source's tool posts to.
pub fn hook_address(server_url: &str, source: &Name) -> String {
    format!("{server_url}/hooks/{source}")
}

/// An HTTP client for `url`, which follows no redirect.
pub fn http_client(url: &Url) -> Result<reqwest::Client, ClientError> {
    build(builder(url.as_str()).read_timeout(SILENCE_TIMEOUT))
}

fn builder(url: &str) -> ClientBuilder {
    // It fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let http = reqwest::Client::builder()
        // Cloudflare's Browser Integrity Check challenges a request that has none.
        .user_agent(concat!("switchboard-console/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    // Loading the system's certificates would be most of a command's run time.
    if url.starts_with("http:") { http.tls_certs_only([]).no_proxy() } else { http }
}

fn build(http: ClientBuilder) -> Result<reqwest::Client, ClientError> {
    http.build().map_err(|error| ClientError::Unsendable(root_cause(&error)))
}

pub fn with_headers(request: RequestBuilder, headers: &Headers) -> RequestBuilder {
    headers.iter().fold(request, |request, (name, value)| request.header(name, value))
}

pub fn encode(request: &impl Endpoint) -> Result<Encoded, ClientError> {
    request.encode().map_err(|error| ClientError::Unsendable(error.to_string()))
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default()
}
