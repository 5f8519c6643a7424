//! What the story's steps do to a server, and how they wait for it.

use std::{cell::Cell, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use switchboard_shared::{
    DeliveryId, EventId,
    api::{GetDelivery, GetEvent, ListLedger, SetMode},
    model::{DeliveryDetail, DeliveryStatus, LedgerEntry, Mode},
};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    client::Client,
    output::{self, Format, Tone, cells},
    sender::{Receipt, Sample, Sender, Signature},
    text,
};

/// Twice the longest that six tries can take.
const STEP_LIMIT: Duration = Duration::from_secs(150);
const BETWEEN_LOOKS: Duration = Duration::from_millis(150);

pub struct Stage<'a> {
    pub client: &'a Client,
    format: Format,
    began: Instant,
    pub held: Cell<u64>,
    pub failed: Cell<u64>,
}

#[derive(Serialize)]
struct Verdict<'a> {
    step: &'a str,
    held: bool,
    detail: String,
}

impl<'a> Stage<'a> {
    pub fn new(client: &'a Client, format: Format) -> Self {
        Self { client, format, began: Instant::now(), held: Cell::new(0), failed: Cell::new(0) }
    }

    /// Runs a step that returns what it saw, and prints whether its claim held.
    pub async fn check(&self, claim: &str, step: impl Future<Output = Result<String>>) {
        let result = timeout(STEP_LIMIT, step).await.context("it did not happen in time").flatten();
        let (count, mark) = match result {
            Ok(_) => (&self.held, Tone::Good.on("ok  ")),
            Err(_) => (&self.failed, Tone::Bad.on("FAIL")),
        };
        count.set(count.get() + 1);
        let held = result.is_ok();
        let verdict =
            Verdict { step: claim, held, detail: result.unwrap_or_else(|error| format!("{error:#}")) };
        self.format.show(&verdict, |verdict| {
            output::line_of(&cells![self.clock(), mark, format!("{claim}: {}", verdict.detail)]);
        });
    }

    pub fn narrate(&self, sentence: impl std::fmt::Display) {
        if !self.format.json {
            output::line_of(&cells![self.clock(), "    ", sentence.to_string()]);
        }
    }

    fn clock(&self) -> String {
        format!("{:5.1} s", self.began.elapsed().as_secs_f32())
    }

    /// Looks until there is something to see.
    pub async fn until<T>(&self, mut look: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
        loop {
            if let Some(seen) = look().await? {
                return Ok(seen);
            }
            sleep(BETWEEN_LOOKS).await;
        }
    }

    pub async fn switch(&self, destination: &str, mode: Mode) -> Result<()> {
        self.client.call(&SetMode { name: destination.parse()?, mode }).await?;
        Ok(())
    }

    pub async fn post_new(&self, sender: &Sender, sample: &Sample) -> Result<EventId> {
        match sender.post(sample, Signature::Right).await? {
            Receipt::Accepted { id, repeat: false } => Ok(id),
            Receipt::Accepted { .. } => bail!("a new event was taken for a repeat"),
            Receipt::Refused(error) => bail!("{} refused it: {error}", sender.source()),
        }
    }

    pub async fn delivery_of(&self, event: EventId, destination: &str) -> Result<DeliveryId> {
        let detail = self.client.call(&GetEvent { id: event }).await?;
        let delivery = detail.deliveries.iter().find(|delivery| &*delivery.destination == destination);
        let what = format!("{} {}", detail.event.source, detail.event.event_type);
        Ok(delivery.with_context(|| format!("no route takes {what} to {destination}"))?.id)
    }

    /// Flips a switch, and sends an event that way.
    pub async fn send_while(
        &self,
        (destination, mode): (&str, Mode),
        sender: &Sender,
        event_type: &str,
    ) -> Result<DeliveryId> {
        self.switch(destination, mode).await?;
        self.narrate(format_args!(
            "{} is set to {mode}, and {} sends {event_type}.",
            text::title(destination),
            sender.source()
        ));
        self.delivery_of(self.post_new(sender, &sender.sample(Some(event_type))).await?, destination).await
    }

    /// Waits for a delivery to stop waiting, and tells of each try that is to be followed by another.
    pub async fn outcome(&self, id: DeliveryId, expected: DeliveryStatus) -> Result<DeliveryDetail> {
        let mut told = 0;
        let detail = self
            .until(async || {
                let detail = self.client.call(&GetDelivery { id }).await?;
                let delivery = &detail.delivery;
                if let Some(tried) = delivery.last_try.as_ref().filter(|tried| tried.number > told) {
                    told = tried.number;
                    if let Some(pause) = text::pause_after(tried).map(text::duration) {
                        let (name, answer) = (text::title(&delivery.destination), text::answer(tried));
                        self.narrate(format_args!("{name}, try {told}: {answer}. The next is in {pause}."));
                    }
                }
                Ok((delivery.status != DeliveryStatus::Waiting).then_some(detail))
            })
            .await?;
        ensure!(detail.delivery.status == expected, "{id} is {}, not {expected}", detail.delivery.status);
        Ok(detail)
    }

    /// The ledger's entry for a delivery, which must have been applied under the delivery's key.
    pub async fn applied(&self, detail: &DeliveryDetail) -> Result<LedgerEntry> {
        let delivery = &detail.delivery;
        let mut request = ListLedger { name: delivery.destination.clone(), cursor: None, limit: None };
        loop {
            let page = self.client.call(&request).await?;
            if let Some(entry) = page.items.into_iter().find(|entry| entry.key == delivery.key) {
                ensure!(entry.applied_at.is_some(), "{} did not apply {}", delivery.destination, delivery.id);
                return Ok(entry);
            }
            request.cursor =
                Some(page.next.with_context(|| format!("{} is not in the ledger", delivery.id))?);
        }
    }
}
