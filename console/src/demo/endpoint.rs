//! A stand-in for Your endpoint: a real HTTP server on loopback that takes one request.

use std::convert::Infallible;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use switchboard_shared::Headers;
use tokio::{net::TcpListener, sync::mpsc};

pub struct Endpoint(TcpListener);

impl Endpoint {
    pub async fn open() -> Result<Self> {
        Ok(Self(TcpListener::bind("127.0.0.1:0").await?))
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("http://{}/hooks", self.0.local_addr()?))
    }

    /// Answers a request with 200, and returns its headers and body.
    pub async fn receive(self) -> Result<(Headers, Bytes)> {
        let (received, mut requests) = mpsc::unbounded_channel();
        let answer = service_fn(|request: Request<Incoming>| async {
            let (head, body) = request.into_parts();
            let pairs =
                head.headers.iter().map(|(name, value)| (name, String::from_utf8_lossy(value.as_bytes())));
            let headers: Headers = pairs.collect();
            received.send(body.collect().await.map(|body| (headers, body.to_bytes()))).ok();
            Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new()))
        });
        let (stream, _) = self.0.accept().await?;
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), answer).await?;
        Ok(requests.try_recv().context("no request came")??)
    }
}
