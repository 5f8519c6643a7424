//! The bare relay as a native process: one thread for the network and one for SQLite, like the local host.

use std::{
    iter,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, mpsc},
};

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, StatusCode, Uri, body::Incoming};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rusqlite::Connection;
use tokio::{
    net::TcpListener,
    sync::{Semaphore, oneshot},
};

use crate::{http, setup::CONCURRENCY};

#[derive(clap::Args)]
pub struct Options {
    listen: SocketAddr,
    database: PathBuf,
    targets: Vec<Uri>,
}

struct Arrival {
    sender_id: String,
    body: Bytes,
    on_disk: oneshot::Sender<()>,
}

struct Relay {
    arrivals: mpsc::Sender<Arrival>,
    client: Client<HttpConnector, Full<Bytes>>,
    targets: Vec<Uri>,
    connections: Semaphore,
}

pub async fn serve(Options { listen, database, targets }: Options) -> Result<()> {
    let database = Connection::open(database)?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        CREATE TABLE events (sender_id TEXT UNIQUE, body BLOB)",
    )?;
    let (arrivals, queue) = mpsc::channel();
    let writer = tokio::task::spawn_blocking(move || commit_in_groups(database, &queue));
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let relay = Arc::new(Relay {
        arrivals,
        client: Client::builder(TokioExecutor::new()).build(connector),
        connections: Semaphore::new(CONCURRENCY as usize * targets.len()),
        targets,
    });
    tokio::select! {
        ended = http::serve(TcpListener::bind(listen).await?, move |request| relay.clone().take(request)) => ended,
        ended = writer => ended?,
    }
}

fn commit_in_groups(mut database: Connection, queue: &mpsc::Receiver<Arrival>) -> Result<()> {
    for first in queue {
        let batch: Vec<_> = iter::once(first).chain(queue.try_iter()).collect();
        let transaction = database.transaction()?;
        for Arrival { sender_id, body, .. } in &batch {
            transaction
                .prepare_cached("INSERT INTO events VALUES (?, ?)")?
                .execute((sender_id, &body[..]))?;
        }
        transaction.commit()?;
        for arrival in batch {
            arrival.on_disk.send(()).ok();
        }
    }
    Ok(())
}

impl Relay {
    async fn take(self: Arc<Self>, request: Request<Incoming>) -> Result<StatusCode> {
        if request.method() == Method::POST {
            let sender_id = request.headers().get("x-github-delivery").context("no id")?.to_str()?.to_owned();
            let body = request.into_body().collect().await?.to_bytes();
            let (on_disk, committed) = oneshot::channel();
            self.arrivals.send(Arrival { sender_id, body: body.clone(), on_disk })?;
            committed.await?;
            for target in &self.targets {
                tokio::spawn(self.clone().forward(target.clone(), body.clone()));
            }
        }
        Ok(StatusCode::OK)
    }

    /// A failure here shows at the sink, as a lost event.
    async fn forward(self: Arc<Self>, target: Uri, body: Bytes) -> Result<()> {
        let _connection = self.connections.acquire().await?;
        self.client.request(Request::post(target).body(body.into())?).await?;
        Ok(())
    }
}
