//! Lists and counts, which the server answers a bounded part at a time.

use serde::Serialize;
use switchboard_shared::{
    Cursor,
    api::{
        CountDeliveries, CountEvents, CountTask, Endpoint, ListActions, ListDeliveries, ListEvents, ListJobs,
        ListLedger, ListRefusals,
    },
    model::{
        Action, Count, Delivery, DeliveryFilter, Event, EventFilter, Job, LedgerEntry, Page, Refusal, Task,
    },
};

use super::{Client, ClientError};

/// A request for one page of a list.
pub trait Paged: Endpoint<Reply = Page<<Self as Paged>::Item>> {
    type Item: Serialize;

    fn turn_to(&mut self, cursor: Option<Cursor>, limit: u32);
}

macro_rules! paged {
    ($($request:ty => $item:ty,)*) => {$(
        impl Paged for $request {
            type Item = $item;

            fn turn_to(&mut self, cursor: Option<Cursor>, limit: u32) {
                (self.cursor, self.limit) = (cursor, Some(limit));
            }
        }
    )*};
}

paged! {
    ListActions => Action,
    ListDeliveries => Delivery,
    ListEvents => Event,
    ListJobs => Job,
    ListLedger => LedgerEntry,
    ListRefusals => Refusal,
}

impl Client {
    pub async fn count_deliveries(&self, filter: &DeliveryFilter) -> Result<u64, ClientError> {
        self.add_up(|cursor| CountDeliveries { filter: filter.clone(), cursor }).await
    }

    pub async fn count_events(&self, filter: &EventFilter) -> Result<u64, ClientError> {
        self.add_up(|cursor| CountEvents { filter: filter.clone(), cursor }).await
    }

    /// How many deliveries, events or refusals a job would go through.
    pub async fn count_task(&self, task: &Task) -> Result<u64, ClientError> {
        self.add_up(|cursor| CountTask { task: task.clone(), cursor }).await
    }

    async fn add_up<E: Endpoint<Reply = Count>>(
        &self,
        request: impl Fn(Option<String>) -> E,
    ) -> Result<u64, ClientError> {
        let (mut total, mut cursor) = (0, None);
        loop {
            let part = self.call(&request(cursor)).await?;
            total += part.count;
            cursor = part.next;
            if cursor.is_none() {
                return Ok(total);
            }
        }
    }
}
