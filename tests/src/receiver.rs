//! Destinations on loopback that answer as a test tells them to, and remember what they got.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

use crate::{Certificate, signing::standard_signature, unix_seconds, until};

/// Hands each connection to a function. Dropping it closes the port and every connection.
pub struct Listener {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
    _accepting: JoinSet<()>,
}

impl Listener {
    pub async fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let connections = Arc::new(AtomicUsize::new(0));
        let (counter, mut accepting) = (connections.clone(), JoinSet::new());
        accepting.spawn(async move {
            let mut serving = JoinSet::new();
            loop {
                let (stream, _) = listener.accept().await.expect("a receiver accepts connections");
                counter.fetch_add(1, SeqCst);
                serving.spawn(serve(stream));
            }
        });
        Self { address, connections, _accepting: accepting }
    }

    /// How many were ever made.
    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
    delay: Duration,
    held: bool,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn ok() -> Self {
        Self::status(200)
    }

    /// A 200 that waits for [`Receiver::release`].
    pub fn held() -> Self {
        Self { held: true, ..Self::ok() }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

#[derive(Debug, Clone)]
pub struct Received {
    pub at: Instant,
    pub method: Method,
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The status that the receiver chose for it.
    pub status: u16,
}

impl Received {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let Some(value) = self.headers.get(name) else { panic!("no {name} in {:?}", self.headers) };
        str::from_utf8(value.as_bytes()).unwrap()
    }

    /// The idempotency key.
    pub fn key(&self) -> &str {
        self.header("webhook-id")
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// The `id` in the body.
    pub fn id(&self) -> String {
        self.json()["id"].as_str().unwrap().to_owned()
    }

    /// Checks it as the Standard Webhooks specification tells a receiver to.
    pub fn is_signed_with(&self, secret: &str) -> bool {
        let time = self.header("webhook-timestamp");
        let expected = standard_signature(secret, self.key(), time, &self.body);
        time.parse::<i64>().unwrap().abs_diff(unix_seconds()) <= 300
            && self.header("webhook-signature").split(' ').any(|signature| signature == expected)
    }
}

type Script = Box<dyn FnMut(&Received) -> Reply + Send>;

struct State {
    script: Mutex<Script>,
    received: Mutex<Vec<Received>>,
    open: AtomicUsize,
    most_open: AtomicUsize,
    released: watch::Sender<bool>,
}

/// Counts a request as open until it is answered or its connection closes.
struct Open<'a>(&'a State);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, SeqCst);
    }
}

impl State {
    async fn serve(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request| self.answer(request));
        // The server under test may hang up at any moment.
        http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok();
    }

    async fn answer(&self, request: Request<Incoming>) -> hyper::Result<Response<Full<Bytes>>> {
        self.most_open.fetch_max(self.open.fetch_add(1, SeqCst) + 1, SeqCst);
        let _open = Open(self);
        let (at, (head, body)) = (Instant::now(), request.into_parts());
        let body = body.collect().await?.to_bytes();
        let (method, path, headers) = (head.method, head.uri.to_string(), head.headers);
        let received = Received { at, method, path, headers, body, status: 0 };
        let reply = self.script.lock().unwrap()(&received);
        self.received.lock().unwrap().push(Received { status: reply.status, ..received });

        if reply.held {
            self.released.subscribe().wait_for(|&released| released).await.unwrap();
        }
        if !reply.delay.is_zero() {
            tokio::time::sleep(reply.delay).await;
        }
        let start = Response::builder().status(reply.status);
        let head = reply.headers.into_iter().fold(start, |head, (name, value)| head.header(name, value));
        Ok(head.body(reply.body.into()).unwrap())
    }
}

/// An HTTP server. It answers 200 until it is told otherwise.
pub struct Receiver {
    pub listener: Listener,
    pub url: String,
    state: Arc<State>,
}

impl Receiver {
    pub async fn start() -> Self {
        Self::listen(None).await
    }

    pub async fn answering(reply: Reply) -> Self {
        let receiver = Self::start().await;
        receiver.answer(reply);
        receiver
    }

    pub async fn with_tls(certificate: Certificate) -> Self {
        Self::listen(Some(certificate)).await
    }

    async fn listen(certificate: Option<Certificate>) -> Self {
        let state = Arc::new(State {
            script: Mutex::new(Box::new(|_| Reply::ok())),
            received: Mutex::default(),
            open: AtomicUsize::new(0),
            most_open: AtomicUsize::new(0),
            released: watch::Sender::new(false),
        });
        let (shared, tls) = (state.clone(), certificate.map(Certificate::acceptor));
        let listener = Listener::start(move |stream| {
            let (state, tls) = (shared.clone(), tls.clone());
            async move {
                match tls {
                    Some(tls) => state.serve(tls.accept(stream).await?).await,
                    None => state.serve(stream).await,
                }
                std::io::Result::Ok(())
            }
        })
        .await;
        let origin = if certificate.is_some() { "https://localhost" } else { "http://127.0.0.1" };
        Self { url: format!("{origin}:{}/hook", listener.address.port()), listener, state }
    }

    pub fn answer(&self, reply: Reply) {
        self.script(move |_| reply.clone());
    }

    pub fn script(&self, script: impl FnMut(&Received) -> Reply + Send + 'static) {
        *self.state.script.lock().unwrap() = Box::new(script);
    }

    /// Lets held replies go, now and from now on.
    pub fn release(&self) {
        self.state.released.send_replace(true);
    }

    pub fn count(&self) -> usize {
        self.state.received.lock().unwrap().len()
    }

    /// In the order they came.
    pub fn received(&self) -> Vec<Received> {
        self.state.received.lock().unwrap().clone()
    }

    /// The requests that it answered with 200.
    pub fn accepted(&self) -> Vec<Received> {
        self.received().into_iter().filter(|request| request.status == 200).collect()
    }

    /// Waits for at least `count` requests, and gives all that came.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        until(&format!("{} has {count} requests", self.url), async || self.count() >= count).await;
        self.received()
    }

    /// The most requests that were ever open at once.
    pub fn most_at_once(&self) -> usize {
        self.state.most_open.load(SeqCst)
    }
}
