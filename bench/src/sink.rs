//! A destination that notes when each event arrives, and fails the run if one is lost or repeated.

use std::{
    collections::{HashMap, HashSet},
    net::Ipv4Addr,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use http_body_util::BodyExt;
use hyper::{Request, StatusCode, body::Incoming};
use tokio::{net::TcpListener, task::JoinHandle, time::sleep};
use xtask::process::PATIENCE;

use crate::{
    bodies::{self, HEAD_BYTES},
    http,
};

#[derive(Debug, Clone, Copy, Default)]
pub enum Manner {
    #[default]
    Healthy,
    /// Answers 503.
    Dead,
    /// Never answers.
    Hanging,
    /// Answers 503 to the first try of one event in so many.
    Flaky { one_in: usize },
}

#[derive(Default)]
struct Record {
    manner: Manner,
    arrivals: HashMap<usize, Instant>,
    turned_away: HashSet<usize>,
    repeats: usize,
    unnumbered: usize,
}

impl Record {
    fn answer(&mut self, number: Option<usize>) -> Option<StatusCode> {
        match (self.manner, number) {
            (Manner::Hanging, _) => return None,
            (Manner::Dead, _) => return Some(StatusCode::SERVICE_UNAVAILABLE),
            (Manner::Flaky { one_in }, Some(number))
                if number.is_multiple_of(one_in) && self.turned_away.insert(number) =>
            {
                return Some(StatusCode::SERVICE_UNAVAILABLE);
            }
            (_, Some(number)) => {
                self.repeats += usize::from(self.arrivals.insert(number, Instant::now()).is_some());
            }
            (_, None) => self.unnumbered += 1,
        }
        Some(StatusCode::OK)
    }
}

pub struct Sink {
    pub url: String,
    record: Arc<Mutex<Record>>,
    serving: JoinHandle<Result<()>>,
}

impl Sink {
    pub async fn start(manner: Manner) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}/", listener.local_addr()?);
        let record = Arc::new(Mutex::new(Record { manner, ..Record::default() }));
        let shared = record.clone();
        let serving = tokio::spawn(http::serve(listener, move |request| take(request, shared.clone())));
        Ok(Self { url, record, serving })
    }

    /// Also forgets what has arrived, so the same events may come again.
    pub fn reset(&self, manner: Manner) {
        *lock(&self.record) = Record { manner, ..Record::default() };
    }

    /// Waits for these events, and gives the time at which each arrived.
    pub async fn receive(&self, numbers: Range<usize>) -> Result<Vec<Instant>> {
        let mut times = Vec::with_capacity(numbers.len());
        let (mut arrived, mut progress_at) = (0, Instant::now());
        while times.len() < numbers.len() {
            sleep(Duration::from_millis(10)).await;
            ensure!(!self.serving.is_finished(), "A sink cannot accept connections; raise `ulimit -n`");
            self.check()?;
            let record = lock(&self.record);
            let awaited = numbers.start + times.len()..numbers.end;
            times.extend(awaited.map_while(|number| record.arrivals.get(&number)));
            if record.arrivals.len() > arrived {
                (arrived, progress_at) = (record.arrivals.len(), Instant::now());
            }
            ensure!(
                progress_at.elapsed() < PATIENCE,
                "{} of {} events were accepted but never arrived",
                numbers.clone().filter(|number| !record.arrivals.contains_key(number)).count(),
                numbers.len()
            );
        }
        Ok(times)
    }

    pub fn check(&self) -> Result<()> {
        let Record { repeats, unnumbered, .. } = *lock(&self.record);
        ensure!(repeats == 0, "{repeats} events arrived more than once");
        ensure!(unnumbered == 0, "{unnumbered} bodies arrived that were never sent");
        Ok(())
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

fn lock(record: &Mutex<Record>) -> MutexGuard<'_, Record> {
    record.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn take(request: Request<Incoming>, record: Arc<Mutex<Record>>) -> Result<StatusCode> {
    let (mut body, mut head) = (request.into_body(), Vec::with_capacity(HEAD_BYTES));
    while let Some(frame) = body.frame().await {
        head.extend(frame?.into_data().unwrap_or_default().iter().take(HEAD_BYTES - head.len()));
    }
    let answer = lock(&record).answer(bodies::number_in(&head));
    match answer {
        Some(status) => Ok(status),
        None => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use super::*;
    use crate::{bodies::Bodies, http::Connection, load::Load};

    fn address(sink: &Sink) -> SocketAddr {
        sink.url.trim_start_matches("http://").trim_end_matches('/').parse().unwrap()
    }

    #[tokio::test]
    async fn a_refused_event_fails_the_load() {
        let sink = Sink::start(Manner::Dead).await.unwrap();
        let error = Load::flat_out(1).send(address(&sink)).await.err().unwrap();
        assert!(error.to_string().contains("was not accepted: 503"), "{error}");
    }

    #[tokio::test]
    async fn a_repeated_event_fails_the_sink() {
        let sink = Sink::start(Manner::Healthy).await.unwrap();
        let numbers = Load::flat_out(3).send(address(&sink)).await.unwrap().numbers;
        assert_eq!(sink.receive(numbers.clone()).await.unwrap().len(), 3);
        let mut connection = Connection::open(address(&sink)).await.unwrap();
        connection.send(Request::post("/"), Bodies::sized(200).body(numbers.start)).await.unwrap();
        assert_eq!(sink.receive(numbers).await.unwrap_err().to_string(), "1 events arrived more than once");
    }
}
