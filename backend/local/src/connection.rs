//! Opening a connection to a destination.

use std::{
    collections::VecDeque, io, net::SocketAddr, sync::Arc, sync::OnceLock, task::Poll, time::Duration,
};

use anyhow::Context;
use bytes::Bytes;
use futures_util::{FutureExt, future::poll_fn};
use http_body_util::Full;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use switchboard_engine::transport::TryResult;
use switchboard_shared::model::Outcome;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    task::AbortHandle,
    time::timeout,
};
use tokio_rustls::TlsConnector;
use url::{Host, Url};

use crate::{
    Options,
    resolver::{Resolver, Unresolved},
};

/// How long an address has to answer before the next one is tried beside it, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);
/// The most sockets of one try.
pub const SOCKETS_PER_TRY: usize = 2;

/// Dropping it closes the socket, also in mid-request.
pub struct Connection {
    pub requests: SendRequest<Full<Bytes>>,
    task: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub struct Connector {
    resolver: Resolver,
    extra_roots: Vec<CertificateDer<'static>>,
    /// Made when first needed, because loading the system's certificates takes time and memory.
    tls: OnceLock<TlsConnector>,
}

/// The innermost error says most, and holds no URL.
pub fn failed(cause: Outcome, error: impl Into<anyhow::Error>) -> TryResult {
    TryResult::Failed { cause, detail: error.into().root_cause().to_string() }
}

impl Connector {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        let read_roots = |path: &std::path::PathBuf| {
            let read = || anyhow::Ok(CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?);
            let roots =
                read().with_context(|| format!("Cannot read certificates from {}", path.display()))?;
            anyhow::ensure!(!roots.is_empty(), "{} holds no PEM certificate.", path.display());
            Ok(roots)
        };
        Ok(Self {
            resolver: Resolver::new(options.allow_private),
            extra_roots: options.ca_file.as_ref().map(read_roots).transpose()?.unwrap_or_default(),
            tls: OnceLock::new(),
        })
    }

    pub async fn connect(&self, url: &Url) -> Result<Connection, TryResult> {
        let (name, ips) = match url.host().unwrap_or(Host::Domain("")) {
            Host::Ipv4(ip) => (Ok(ServerName::from(ip)), vec![ip.into()]),
            Host::Ipv6(ip) => (Ok(ServerName::from(ip)), vec![ip.into()]),
            Host::Domain(name) => {
                let ips = self.resolver.resolve(name).await.map_err(|error| match error {
                    Unresolved::Unknown(_) => failed(Outcome::Dns, error),
                    Unresolved::Private => failed(Outcome::Blocked, error),
                })?;
                (ServerName::try_from(name.to_owned()), ips)
            }
        };
        let port = url.port_or_known_default().unwrap_or_default();
        let addresses = ips.into_iter().map(|ip| SocketAddr::new(ip, port));
        let stream = first_to_answer(addresses).await.map_err(|error| failed(Outcome::Connection, error))?;
        stream.set_nodelay(true).ok();
        if url.scheme() == "http" {
            return speak_http(stream).await;
        }
        let name = name.map_err(|error| failed(Outcome::Tls, error))?;
        let tls = self.tls().map_err(|error| failed(Outcome::Tls, error))?;
        match tls.connect(name, stream).await {
            Ok(stream) => speak_http(stream).await,
            Err(error) if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
                Err(TryResult::Failed { cause: Outcome::Tls, detail: error.to_string() })
            }
            Err(error) => Err(failed(Outcome::Connection, error)),
        }
    }

    fn tls(&self) -> Result<&TlsConnector, rustls::Error> {
        if let Some(tls) = self.tls.get() {
            return Ok(tls);
        }
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder =
            ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let verifier =
            rustls_platform_verifier::Verifier::new_with_extra_roots(self.extra_roots.clone(), provider)?;
        // rustls calls every verifier but its own dangerous. This is the system's.
        let mut config =
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(self.tls.get_or_init(|| Arc::new(config).into()))
    }
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<Connection, TryResult> {
    let (requests, connection) =
        http1::handshake(TokioIo::new(stream)).await.map_err(|error| failed(Outcome::Connection, error))?;
    Ok(Connection { requests, task: tokio::spawn(connection).abort_handle() })
}

/// Tries the addresses in order. The oldest attempt stays open, in case it is only slow, and the others take
/// turns beside it.
async fn first_to_answer(addresses: impl Iterator<Item = SocketAddr>) -> io::Result<TcpStream> {
    let (mut addresses, mut attempts) = (addresses.peekable(), VecDeque::new());
    let mut last_error = io::ErrorKind::AddrNotAvailable.into();
    loop {
        if let Some(address) = addresses.next() {
            attempts.truncate(SOCKETS_PER_TRY - 1);
            attempts.push_back(TcpStream::connect(address).boxed());
        } else if attempts.is_empty() {
            return Err(last_error);
        }
        let first_to_end = poll_fn(|context| {
            let ended = attempts.iter_mut().enumerate().find_map(|(position, attempt)| {
                let Poll::Ready(result) = attempt.poll_unpin(context) else { return None };
                Some((position, result))
            });
            ended.map_or(Poll::Pending, Poll::Ready)
        });
        let patience = if addresses.peek().is_some() { HEAD_START } else { Duration::MAX };
        match timeout(patience, first_to_end).await {
            Ok((_, Ok(stream))) => return Ok(stream),
            Ok((position, Err(error))) => {
                attempts.remove(position);
                last_error = error;
            }
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    /// The engine refuses `localhost` by its name, so no test from outside gets as far as the resolver.
    #[tokio::test]
    async fn a_name_that_resolves_to_loopback_is_blocked() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://localhost:{}/", listener.local_addr().unwrap().port()).parse().unwrap();
        let connector =
            Connector { resolver: Resolver::new(false), extra_roots: Vec::new(), tls: OnceLock::new() };

        assert!(matches!(
            connector.connect(&url).await,
            Err(TryResult::Failed { cause: Outcome::Blocked, .. })
        ));
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }

    #[tokio::test]
    async fn silent_and_closed_addresses_are_passed_over() {
        let [silent, closed] = [(); 2].map(|()| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            socket
        });
        // A listener with a full backlog ignores new connections.
        let (listener, mut backlog) = (silent.listen(1).unwrap(), Vec::new());
        let silent = listener.local_addr().unwrap();
        while let Ok(stream) = timeout(HEAD_START, TcpStream::connect(silent)).await {
            backlog.push(stream.unwrap());
        }
        let open = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addresses = [silent, silent, closed.local_addr().unwrap(), open.local_addr().unwrap()];

        let stream = timeout(Duration::from_secs(30), first_to_answer(addresses.into_iter())).await.unwrap();
        assert_eq!(stream.unwrap().peer_addr().unwrap(), addresses[3]);
    }
}
