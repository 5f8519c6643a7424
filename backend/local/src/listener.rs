//! Accepting connections, up to a limit. At the limit, idle ones are closed to make room.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use switchboard_shared::limits;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{sleep, timeout},
};

use crate::{inbound::Inbound, server::GRACE};

/// How long a connection may take over its headers, or stay idle.
const HEADER_TIME: Duration = Duration::from_secs(75);
/// The same, once new connections have had to wait.
const HEADER_TIME_WHEN_CROWDED: Duration = Duration::from_secs(2);
/// The largest headers, and room for the request line.
const BUFFER_BYTES: usize = limits::HEADER_BYTES + (8 << 10);

pub struct Listener {
    pub socket: TcpListener,
    pub most_connections: usize,
    /// True from when a connection has to wait until there is room to spare again.
    pub is_crowded: watch::Sender<bool>,
}

impl Listener {
    pub async fn serve(self, inbound: Inbound, mut is_stopping: watch::Receiver<bool>) {
        let (inbound, connections) = (Arc::new(inbound), GracefulShutdown::new());
        let slots = Arc::new(Semaphore::new(self.most_connections));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(BUFFER_BYTES);
        loop {
            let (stream, slot) = tokio::select! {
                Some(accepted) = self.accept(&slots) => accepted,
                _ = is_stopping.changed() => break,
            };
            let (inbound, activity) = (inbound.clone(), Arc::new(Activity::default()));
            let idle = activity.clone().idle_in_a_crowd(self.is_crowded.subscribe());
            let service = service_fn(move |request| {
                let (inbound, activity) = (inbound.clone(), activity.clone());
                async move {
                    activity.toggle();
                    let response = inbound.answer(request).await;
                    activity.toggle();
                    Ok::<_, Infallible>(response)
                }
            });
            let connection = connections.watch(http.serve_connection(TokioIo::new(stream), service));
            let (slots, is_crowded, spare) =
                (slots.clone(), self.is_crowded.clone(), self.most_connections / 8);
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = connection => {}
                    () = idle => {}
                }
                drop(slot);
                is_crowded.send_if_modified(|it| slots.available_permits() > spare && std::mem::take(it));
            });
        }
        drop(self.socket);
        timeout(GRACE, connections.shutdown()).await.ok();
    }

    async fn accept(&self, slots: &Arc<Semaphore>) -> Option<(TcpStream, OwnedSemaphorePermit)> {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => {
                    stream.set_nodelay(true).ok();
                    if slots.available_permits() == 0 {
                        self.is_crowded.send_if_modified(|it| !std::mem::replace(it, true));
                    }
                    return Some((stream, slots.clone().acquire_owned().await.ok()?));
                }
                Err(error) => {
                    // Most likely the system is out of file descriptors. The connection waits in the backlog.
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(250)).await;
                }
            }
        }
    }
}

/// Counts the starts and ends of a connection's requests, so it is odd while one is being answered.
#[derive(Default)]
struct Activity(AtomicUsize);

impl Activity {
    fn toggle(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    async fn idle_in_a_crowd(self: Arc<Self>, mut is_crowded: watch::Receiver<bool>) {
        while is_crowded.wait_for(|is_crowded| *is_crowded).await.is_ok() {
            let before = self.0.load(Relaxed);
            sleep(HEADER_TIME_WHEN_CROWDED).await;
            if before.is_multiple_of(2) && self.0.load(Relaxed) == before && *is_crowded.borrow() {
                return;
            }
        }
        std::future::pending().await
    }
}
