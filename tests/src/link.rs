//! A network between a client and a server, which can be slow and can go down.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until},
};

use crate::Listener;

pub struct Link {
    listener: Listener,
    up: watch::Sender<bool>,
    requests: Arc<AtomicUsize>,
}

#[derive(Clone, Copy)]
struct Quality {
    delay: Duration,
    bytes_per_second: Option<u32>,
}

impl Link {
    pub async fn to(server: SocketAddr, round_trip: Duration) -> Self {
        Self::start(server, Quality { delay: round_trip / 2, bytes_per_second: None }).await
    }

    /// One that carries no more than this in each direction of each connection.
    pub async fn narrow(server: SocketAddr, bytes_per_second: u32) -> Self {
        Self::start(server, Quality { delay: Duration::ZERO, bytes_per_second: Some(bytes_per_second) }).await
    }

    async fn start(server: SocketAddr, quality: Quality) -> Self {
        let (up, requests) = (watch::Sender::new(true), Arc::new(AtomicUsize::new(0)));
        let (state, counter) = (up.subscribe(), requests.clone());
        let listener = Listener::start(move |client| {
            let (mut state, counter) = (state.clone(), counter.clone());
            async move {
                tokio::select! {
                    biased;
                    _ = state.wait_for(|up| !up) => {}
                    _ = connect(client, server, quality, &counter) => {}
                }
            }
        });
        Self { listener: listener.await, up, requests }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.listener.address)
    }

    /// While it is down, every connection is closed.
    pub fn set_up(&self, up: bool) {
        self.up.send_replace(up);
    }

    /// How many HTTP requests have gone through.
    pub fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }
}

async fn connect(
    client: TcpStream,
    server: SocketAddr,
    quality: Quality,
    requests: &AtomicUsize,
) -> io::Result<()> {
    let server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    let count = |chunk: &[u8]| {
        requests.fetch_add(usize::from(chunk.starts_with(b"GET /") || chunk.starts_with(b"POST /")), SeqCst);
    };
    tokio::try_join!(
        carry(from_client, to_server, quality, count),
        carry(from_server, to_client, quality, |_| {})
    )
    .map(drop)
}

async fn carry(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    quality: Quality,
    see: impl Fn(&[u8]),
) -> io::Result<()> {
    let (depart, mut under_way) = mpsc::unbounded_channel();
    let reading = async move {
        let mut chunk = vec![0; 64 * 1024];
        while let length @ 1.. = from.read(&mut chunk).await? {
            see(&chunk[..length]);
            depart.send((Instant::now() + quality.delay, chunk[..length].to_vec())).ok();
        }
        Ok(())
    };
    let writing = async move {
        while let Some((arrival, chunk)) = under_way.recv().await {
            sleep_until(arrival).await;
            let Some(rate) = quality.bytes_per_second else {
                to.write_all(&chunk).await?;
                continue;
            };
            for packet in chunk.chunks(rate as usize / 20) {
                sleep(Duration::from_secs(packet.len() as u64) / rate).await;
                to.write_all(packet).await?;
            }
        }
        to.shutdown().await
    };
    tokio::try_join!(reading, writing).map(drop)
}
