//! The senders: they sign events, post them, and fail unless each is accepted as new.

use std::{
    net::SocketAddr,
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use hyper::{Request, http::request};
use switchboard::sender::Receipt;
use switchboard_shared::{
    Headers,
    config::SourceConfig,
    signature::{Key, Scheme},
};
use tokio::{
    task::JoinSet,
    time::{sleep_until, timeout},
};
use xtask::process::PATIENCE;

use crate::{
    bodies::{self, Bodies, EVENT_TYPE},
    http::Connection,
    setup::SECRET,
};

/// No two events of a run share a number, so any load can follow any other on any server.
static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone)]
pub struct Load {
    pub events: usize,
    /// Also the name of the source.
    pub scheme: Scheme,
    pub bodies: Bodies,
    /// Each has a connection, and sends every so-manieth event, one at a time.
    pub senders: usize,
    /// From one event to the next. With zero, each sender goes on as soon as it has an answer.
    pub interval: Duration,
}

pub struct Sent {
    pub numbers: Range<usize>,
    /// When each event's request began.
    pub times: Vec<Instant>,
    pub began: Instant,
}

impl Load {
    pub fn flat_out(events: usize) -> Self {
        let bodies = Bodies::sized(bodies::USUAL_BYTES);
        Self { events, scheme: Scheme::Github, bodies, senders: 64, interval: Duration::ZERO }
    }

    /// 100 events a second.
    pub fn steady(events: usize) -> Self {
        Self { interval: Duration::from_millis(10), senders: 16, ..Self::flat_out(events) }
    }

    /// The same kind of load, long enough to open connections and warm caches and compilers.
    pub fn warm_up(&self) -> Self {
        Self { events: self.events.div_ceil(5), interval: Duration::ZERO, ..self.clone() }
    }

    pub async fn send(&self, address: SocketAddr) -> Result<Sent> {
        let first = NEXT_NUMBER.fetch_add(self.events, Ordering::Relaxed);
        let began = Instant::now();
        let mut senders = JoinSet::new();
        for sender in 0..self.senders.min(self.events) {
            senders.spawn(self.clone().send_share(address, first, sender, began));
        }
        let mut times = vec![began; self.events];
        while let Some(share) = senders.join_next().await {
            for (position, time) in share?? {
                times[position] = time;
            }
        }
        Ok(Sent { numbers: first..first + self.events, times, began })
    }

    async fn send_share(
        self,
        address: SocketAddr,
        first: usize,
        sender: usize,
        began: Instant,
    ) -> Result<Vec<(usize, Instant)>> {
        let mut connection = Connection::open(address).await?;
        let key = Key::new(self.scheme, SECRET)?;
        let mut times = Vec::new();
        for position in (sender..self.events).step_by(self.senders) {
            if !self.interval.is_zero() {
                sleep_until((began + self.interval * position as u32).into()).await;
            }
            let number = first + position;
            let body = self.bodies.body(number);
            let request = self.signed_request(&key, number, &body);
            times.push((position, Instant::now()));
            let answered = async { timeout(PATIENCE, connection.send(request, body)).await? };
            let (status, answer) = answered.await.with_context(|| format!("Event {number} got no answer"))?;
            // A relay answers with no body.
            let is_new = answer.is_empty()
                || matches!(serde_json::from_slice(&answer), Ok(Receipt::Accepted { repeat: false, .. }));
            ensure!(status.is_success() && is_new, "Event {number} was not accepted: {status} {answer:?}");
        }
        Ok(times)
    }

    fn signed_request(&self, key: &Key, number: usize, body: &[u8]) -> request::Builder {
        let id = bodies::sender_id(number);
        let mut headers = Headers::from_iter([("content-type", "application/json")]);
        match self.scheme {
            Scheme::Github => headers.extend([("x-github-delivery", &*id), ("x-github-event", EVENT_TYPE)]),
            Scheme::Shopify => {
                headers.extend([("x-shopify-webhook-id", &*id), ("x-shopify-topic", EVENT_TYPE)]);
            }
            Scheme::Stripe | Scheme::Standard | Scheme::Hmac => {}
        }
        let signing = SourceConfig::new(self.scheme).signing();
        signing.sign(&mut headers, std::slice::from_ref(key), &id, SystemTime::now().into(), body);
        let request = Request::post(format!("/hooks/{}", self.scheme));
        headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }
}
