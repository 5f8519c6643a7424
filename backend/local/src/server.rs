//! Starting and stopping the local host.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use switchboard_engine::{Host, Limits, front::Auth};
use switchboard_shared::{HubNumber, Secret, model::HostKind};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::{mpsc::UnboundedReceiver, watch},
    task::JoinHandle,
    time::{interval, timeout},
};

use crate::{
    data_folder::DataFolder,
    descriptors::Shares,
    inbound::Inbound,
    listener::Listener,
    outbound::Outbound,
    pool::LONGEST_IDLE,
    writer::{Committed, Message, Writer},
};

/// How long a stop waits for open requests, and then for tries in flight. The rest are made again later.
pub const GRACE: Duration = Duration::from_secs(4);
/// How many connections may wait to be accepted. Past it the system drops them, and senders stall for a second.
const BACKLOG: u32 = 4096;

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
        let shares = Shares::of_this_process();
        let folder = DataFolder::lock(&options.data)?;
        let outbound = Outbound::new(&options, shares.idle_connections)?;
        let socket = listen(options.listen).with_context(|| {
            format!("Cannot listen on {}; give another address with --listen", options.listen)
        })?;
        let host = Host {
            kind: HostKind::Local,
            hub: HubNumber::LEADER,
            hubs: 1,
            allow_private: options.allow_private,
            reaches_ip_addresses: true,
            limits: Limits {
                tries_in_flight: shares.tries,
                // With the uploads' budget, this leaves the server under 256 MB.
                bytes_in_flight: 48 << 20,
                storage_bytes: None,
                rows_per_search: 2000,
                job_pause: Duration::from_millis(4),
            },
        };
        let (writer, commits) = Writer::start(folder.database()?, host).await?;
        let token =
            options.token.filter(|token| !token.expose().is_empty()).map_or_else(|| folder.token(), Ok)?;
        let is_stopping = watch::Sender::new(false);
        let auth = Auth::new(Some(&token), options.read_token.as_ref());
        let (address, is_crowded) = (socket.local_addr()?, watch::Sender::new(false));
        let inbound = Inbound::new(auth, writer.clone(), is_stopping.subscribe(), is_crowded.subscribe());
        let listener = Listener { socket, most_connections: shares.inbound_connections, is_crowded };
        Ok(Self {
            address,
            accepting: tokio::spawn(listener.serve(inbound, is_stopping.subscribe())),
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

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn carry_out(mut commits: UnboundedReceiver<Committed>, outbound: Outbound, writer: Writer) {
    let shared = Arc::new((outbound, writer.messages));
    let mut expiry = interval(LONGEST_IDLE / 2);
    loop {
        let committed = tokio::select! {
            committed = commits.recv() => committed,
            _ = expiry.tick() => {
                shared.0.pool.close_expired();
                continue;
            }
        };
        let Some(Committed { answers, dispatches }) = committed else { return };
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
