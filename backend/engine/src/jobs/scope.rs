//! What a task covers. Counting it beforehand and running it both go by this.

use switchboard_shared::{
    Cursor,
    api::ErrorCode,
    archive::Kept,
    model::{Count, DeliveryFilter, DeliveryStatus, EventFilter, Order, Refusal, Task},
};

use crate::{
    base::{Result, refuse},
    intake::Refusals,
    search::{Found, Search, span_after},
    store::{EventRow, Scanned, Span},
};

/// One thing that a job goes through.
pub enum Item {
    Delivery(Scanned),
    Event(EventRow),
    Refusal(Refusal),
}

impl Item {
    pub fn cursor(&self) -> Cursor {
        match self {
            Self::Delivery(delivery) => delivery.id.into(),
            Self::Event(event) => event.id.into(),
            Self::Refusal(refusal) => refusal.id.into(),
        }
    }

    pub fn id(&self) -> String {
        match self {
            Self::Delivery(delivery) => delivery.id.to_string(),
            Self::Event(event) => event.id.to_string(),
            Self::Refusal(refusal) => refusal.id.to_string(),
        }
    }
}

/// The statuses of the deliveries that a task takes.
fn statuses(task: &Task) -> Vec<DeliveryStatus> {
    match task {
        Task::Resend { filter } => vec![filter.status.unwrap_or(DeliveryStatus::Failed)],
        Task::Cancel { filter } => {
            let unfinished = [DeliveryStatus::Failed, DeliveryStatus::Waiting].into_iter();
            unfinished.filter(|status| filter.status.is_none_or(|wanted| wanted == *status)).collect()
        }
        Task::Replay { .. } | Task::Recheck { .. } => Vec::new(),
    }
}

/// Cancelling the first delivery of an ordering key unblocks the next, which could be sent before its own turn came.
/// So a cancellation goes from the newest.
pub fn order(task: &Task) -> Order {
    if matches!(task, Task::Cancel { .. }) { Order::Newest } else { Order::Oldest }
}

/// Whether a bulk replay to one destination takes an event. Old alerts go only where they are asked for.
pub fn is_backfilled(event: &EventRow, filter: &EventFilter) -> bool {
    event.kept == Kept::Whole && (filter.source.is_some() || !event.source.is_built_in_source())
}

/// Up to `limit` of a task's items in `span`.
pub fn find(search: Search, task: &Task, span: Span, limit: usize) -> Result<Found<Item>> {
    Ok(match task {
        Task::Resend { filter } | Task::Cancel { filter } => {
            let statuses = statuses(task);
            let status = statuses.first().copied().filter(|_| statuses.len() == 1);
            let mut found = search.deliveries(&DeliveryFilter { status, ..filter.clone() }, span, limit)?;
            found.items.retain(|delivery| statuses.contains(&delivery.status));
            found.map(Item::Delivery)
        }
        Task::Replay { filter, .. } => search.events(filter, span, limit)?.map(Item::Event),
        Task::Recheck { source } => {
            let mut items = search.context.store.refusals(source.as_ref(), span, limit)?;
            let next = items.last().filter(|_| items.len() == limit).map(|last| last.id.into());
            items.retain(|refusal| refusal.kept);
            Found { items, next }.map(Item::Refusal)
        }
    })
}

/// Like [`find`], but it reads no body, and so cannot crash on one. A text in a replay's filter is not looked for.
pub fn find_candidate(search: Search, task: &Task, span: Span) -> Result<Found<Item>> {
    match task {
        Task::Replay { filter, .. } => {
            Ok(search.events(&EventFilter { text: None, ..filter.clone() }, span, 1)?.map(Item::Event))
        }
        _ => find(search, task, span, 1),
    }
}

/// Part of the number of items that a task would go through.
pub fn count(search: Search, refusals: &Refusals, task: &Task, cursor: Option<&str>) -> Result<Count> {
    match task {
        Task::Resend { filter } | Task::Cancel { filter } => {
            // One status after another, because each has an index or a counter. The cursor is `position:cursor`.
            let (statuses, (position, cursor)) =
                (statuses(task), cursor.and_then(|it| it.split_once(':')).unwrap_or(("0", "")));
            let position: usize = position.parse().unwrap_or(0);
            let Some(&status) = statuses.get(position) else {
                return refuse(ErrorCode::BadRequest, "Only waiting and failed deliveries can be cancelled.");
            };
            let filter = DeliveryFilter { status: Some(status), ..filter.clone() };
            let Count { count, next } =
                search.count_deliveries(&filter, Some(cursor).filter(|it| !it.is_empty()))?;
            let next_status = (position + 1 < statuses.len()).then(|| format!("{}:", position + 1));
            Ok(Count { count, next: next.map(|next| format!("{position}:{next}")).or(next_status) })
        }
        Task::Replay { filter, raw: false, .. } => search.count_events(filter, cursor),
        Task::Replay { filter, raw: true, .. } => {
            let mut found = search.events(filter, span_after(cursor)?, usize::MAX)?;
            found.items.retain(|event| is_backfilled(event, filter));
            Ok(found.into())
        }
        Task::Recheck { source } => {
            let sources = search.context.config().sources.keys();
            let chosen = sources.filter(|name| source.as_ref().is_none_or(|wanted| wanted == *name));
            Ok(Count { count: chosen.map(|name| refusals.of(name).kept).sum(), next: None })
        }
    }
}
