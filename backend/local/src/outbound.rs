//! Sending tries, and naming why one failed.

use std::{
    error::Error,
    io,
    sync::{Arc, OnceLock},
};

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header::RETRY_AFTER};
use reqwest::{Certificate, Client};
use switchboard_engine::outbound::{Dispatch, Ending, Report};
use switchboard_shared::{Headers, limits::ANSWER_BYTES, model::Outcome, signature::header::STANDARD};
use tokio::time::{Instant, timeout_at};

use crate::{
    Options, now,
    resolver::{Guard, Unresolved},
};

pub struct Outbound {
    allow_private: bool,
    extra_roots: Vec<Certificate>,
    plain: Client,
    /// Made when first needed, because loading the system's certificates takes time and memory.
    secure: OnceLock<Client>,
}

impl Outbound {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        // It fails only if a provider is installed already.
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let read_roots = |path: &std::path::PathBuf| {
            let read = || anyhow::Ok(Certificate::from_pem_bundle(&std::fs::read(path)?)?);
            let roots =
                read().with_context(|| format!("Cannot read certificates from {}", path.display()))?;
            anyhow::ensure!(!roots.is_empty(), "{} holds no PEM certificate.", path.display());
            Ok(roots)
        };
        Ok(Self {
            allow_private: options.allow_private,
            extra_roots: options.ca_file.as_ref().map(read_roots).transpose()?.unwrap_or_default(),
            plain: builder(options.allow_private).tls_certs_only([]).build()?,
            secure: OnceLock::new(),
        })
    }

    fn client(&self, scheme: &str) -> reqwest::Result<&Client> {
        if scheme == "http" {
            return Ok(&self.plain);
        }
        if let Some(client) = self.secure.get() {
            return Ok(client);
        }
        let client = builder(self.allow_private).tls_certs_merge(self.extra_roots.clone()).build()?;
        Ok(self.secure.get_or_init(|| client))
    }

    pub async fn send(&self, dispatch: Dispatch) -> Report {
        let ticket = dispatch.ticket;
        let started = Instant::now();
        let ending = match now() <= dispatch.start_by {
            true => self.post(dispatch, started).await.unwrap_or_else(name_the_cause),
            false => Ending::NotStarted,
        };
        Report { ticket, took: started.elapsed(), ending }
    }

    async fn post(&self, dispatch: Dispatch, started: Instant) -> reqwest::Result<Ending> {
        let deadline = started + dispatch.timeout;
        let mut request = reqwest::Request::new(Method::POST, dispatch.url().clone());
        let mut headers = header_map(dispatch.headers(now()));
        if dispatch.body.is_empty() {
            // Some servers answer 411 to a POST that does not say so.
            headers.insert(http::header::CONTENT_LENGTH, 0.into());
        }
        *request.headers_mut() = headers;
        *request.body_mut() = Some(dispatch.body.into());
        let client = self.client(request.url().scheme())?;
        let Ok(response) = timeout_at(deadline, client.execute(request)).await else {
            return Ok(Ending::timeout());
        };
        let mut response = response?;
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let mut body = Vec::new();
        // The status decides the try. The rest is read only as far as it comes in time.
        while body.len() < ANSWER_BYTES
            && let Ok(Ok(Some(chunk))) = timeout_at(deadline, response.chunk()).await
        {
            body.extend(chunk.iter().take(ANSWER_BYTES - body.len()));
        }
        Ok(Ending::Answered { status: response.status().as_u16(), retry_after, body })
    }
}

/// The values share one buffer, and the usual names need none.
fn header_map(headers: Headers) -> HeaderMap {
    static USUAL: [HeaderName; 8] = [
        HeaderName::from_static("switchboard-source"),
        HeaderName::from_static("switchboard-event-type"),
        HeaderName::from_static("switchboard-event-id"),
        HeaderName::from_static("switchboard-try"),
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

/// A proxy would resolve names itself, past the guard.
fn builder(allow_private: bool) -> reqwest::ClientBuilder {
    Client::builder()
        .no_proxy()
        .retry(reqwest::retry::never())
        .redirect(reqwest::redirect::Policy::none())
        .dns_resolver(Arc::new(Guard::new(allow_private)))
}

fn name_the_cause(error: reqwest::Error) -> Ending {
    // An I/O error hides the error that it wraps from `source`.
    fn inner<'a>(error: &&'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
        let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        wrapped.map(|wrapped| wrapped as _).or_else(|| (*error).source())
    }
    let error = error.without_url();
    let chain: Vec<_> = std::iter::successors(Some(&error as &dyn Error), inner).collect();
    let cause = chain.iter().find_map(|error| match error.downcast_ref() {
        Some(Unresolved::Unknown(_)) => Some(Outcome::Dns),
        Some(Unresolved::Private) => Some(Outcome::Blocked),
        None => error.is::<rustls::Error>().then_some(Outcome::Tls),
    });
    Ending::Failed {
        cause: cause.unwrap_or(Outcome::Connection),
        detail: chain.last().map(ToString::to_string).unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The engine refuses `localhost` by its name, so no test from outside gets as far as the guard.
    #[tokio::test]
    async fn a_name_that_resolves_to_loopback_is_blocked() {
        #[expect(deprecated, reason = "the provider that `Outbound::new` installs")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://localhost:{}/", listener.local_addr().unwrap().port());
        let client =
            builder(false).tls_certs_only([]).timeout(std::time::Duration::from_secs(30)).build().unwrap();

        let ending = name_the_cause(client.post(url).send().await.unwrap_err());
        assert!(matches!(ending, Ending::Failed { cause: Outcome::Blocked, .. }));
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }
}
