//! Starting and stopping the local host.

use std::{convert::Infallible, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use switchboard_engine::{Host, front::Gate};
use switchboard_shared::{HubNumber, Secret, limits, model::HostKind};
use tokio::{
    net::TcpListener,
    sync::{mpsc::UnboundedReceiver, watch},
    task::JoinHandle,
    time::timeout,
};

use crate::{
    data_folder::DataFolder,
    inbound::Inbound,
    outbound::Outbound,
    writer::{Committed, Message, Writer},
};

/// How long a stop waits for open requests, and then for tries in flight. The rest are made again later.
const GRACE: Duration = Duration::from_secs(4);
/// How long a connection may take over its headers, or stay idle.
const HEADER_TIME: Duration = Duration::from_secs(75);

pub struct Options {
    pub listen: SocketAddr,
    pub data: PathBuf,
    /// Without one, a token is made and stored in the data folder.
    pub token: Option<Secret>,
    pub read_token: Option<Secret>,
    pub allow_private: bool,
    /// Certificates to trust for deliveries, beside the system's.
    pub ca_file: Option<PathBuf>,
}

pub struct Server {
    address: SocketAddr,
    token: Secret,
    writer: Writer,
    is_stopping: watch::Sender<bool>,
    accepting: JoinHandle<()>,
    carrying_out: JoinHandle<()>,
    _folder: DataFolder,
}

impl Server {
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        // Every try in flight is a socket, and the usual soft limit would let hanging destinations starve intake.
        rlimit::increase_nofile_limit(1 << 16).ok();
        let folder = DataFolder::lock(&options.data)?;
        let outbound = Outbound::new(&options)?;
        let listener = TcpListener::bind(options.listen).await.with_context(|| {
            format!("Cannot listen on {}; give another address with --listen", options.listen)
        })?;
        let host = Host {
            kind: HostKind::Local,
            hub: HubNumber::LEADER,
            hubs: 1,
            allow_private: options.allow_private,
            reaches_ip_addresses: true,
            most_tries: usize::MAX,
        };
        let (writer, commits) = Writer::start(folder.database()?, host).await?;
        let token =
            options.token.filter(|token| !token.expose().is_empty()).map_or_else(|| folder.token(), Ok)?;
        let is_stopping = watch::Sender::new(false);
        let gate = Gate::new(Some(&token), options.read_token.as_ref());
        let inbound = Inbound::new(gate, writer.clone(), is_stopping.subscribe());
        Ok(Self {
            address: listener.local_addr()?,
            accepting: tokio::spawn(accept(listener, inbound, is_stopping.subscribe())),
            carrying_out: tokio::spawn(carry_out(commits, outbound, writer.clone())),
            token,
            writer,
            is_stopping,
            _folder: folder,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn token(&self) -> &Secret {
        &self.token
    }

    /// Answers the requests that are open, records the tries that end in time, and closes the database.
    pub async fn shutdown(mut self) {
        self.is_stopping.send_replace(true);
        (&mut self.accepting).await.ok();
        self.writer.messages.send(Message::Drain).ok();
        if timeout(GRACE, &mut self.carrying_out).await.is_err() {
            self.writer.messages.send(Message::Stop).ok();
            (&mut self.carrying_out).await.ok();
        }
    }
}

async fn accept(listener: TcpListener, inbound: Inbound, mut is_stopping: watch::Receiver<bool>) {
    let (inbound, connections) = (Arc::new(inbound), GracefulShutdown::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(2 * limits::HEADER_BYTES);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = is_stopping.changed() => break,
        };
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Most likely out of file descriptors. The connection waits in the backlog.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        stream.set_nodelay(true).ok();
        let inbound = inbound.clone();
        let service = service_fn(move |request| {
            let inbound = inbound.clone();
            async move { Ok::<_, Infallible>(inbound.answer(request).await) }
        });
        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(stream), service)));
    }
    drop(listener);
    timeout(GRACE, connections.shutdown()).await.ok();
}

async fn carry_out(mut commits: UnboundedReceiver<Committed>, outbound: Outbound, writer: Writer) {
    let shared = Arc::new((outbound, writer.messages));
    while let Some(Committed { answers, dispatches }) = commits.recv().await {
        for (sender, response) in answers {
            sender.send(response).ok();
        }
        for dispatch in dispatches {
            let shared = shared.clone();
            tokio::spawn(async move {
                let (outbound, messages) = &*shared;
                messages.send(Message::Report(outbound.send(dispatch).await)).ok();
            });
        }
    }
}
