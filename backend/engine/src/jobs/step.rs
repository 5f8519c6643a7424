//! One step of one job.

use std::collections::BTreeMap;

use switchboard_shared::{
    Name,
    model::{Job, JobState, Task},
};

use super::{
    ITEMS_PER_STEP,
    crash_guard::{self, NextStep},
    scope::{self, Item},
};
use crate::{
    base::{Error, Result},
    intake::Refusals,
    queue::Queue,
    redelivery::{Recipients, Resent, replay, resend},
    search::{Found, Search},
    stats::Counters,
    store::{JobRow, Span},
    tx::{Context, Tx},
};

const ITEMS_WHILE_BUSY: usize = 6;
/// A step that has read this many bytes of bodies ends early.
const BYTES_PER_STEP: usize = 2 << 20;

/// The parts of the hub that a job works with.
pub struct Step<'a, 'tx> {
    pub tx: &'a mut Tx<'tx>,
    pub queue: &'a mut Queue,
    pub refusals: &'a mut Refusals,
    pub counters: &'a Counters,
}

/// What a job did with one item.
#[derive(Default)]
struct Done {
    changed: bool,
    /// The destinations that got a due delivery.
    scheduled_for: Vec<Name>,
    bytes_read: usize,
}

impl Step<'_, '_> {
    /// Gives the destinations that the step scheduled deliveries for.
    pub(super) fn run(&mut self, row: &mut JobRow) -> Result<Vec<Name>> {
        let next_step = crash_guard::begin_step(row);
        let Found { items, next } = self.find(row, next_step)?;
        let (task, mut scheduled, mut bytes_read) = (row.job.task.clone(), BTreeMap::new(), 0);
        for item in items {
            (row.cursor, row.job.seen) = (Some(item.cursor()), row.job.seen + 1);
            let done = match self.work(&task, &item) {
                Err(damage @ Error::Damaged(_)) => {
                    skip(&mut row.job, &item, &damage.to_string());
                    continue;
                }
                done => done?,
            };
            row.job.changed += u64::from(done.changed);
            bytes_read += done.bytes_read;
            let mut is_enough = bytes_read >= BYTES_PER_STEP;
            for name in done.scheduled_for {
                let batch_size = batch_size(self.tx, self.queue, &name);
                let count: &mut u32 = scheduled.entry(name).or_default();
                *count += 1;
                is_enough |= *count >= batch_size;
            }
            if is_enough {
                return Ok(scheduled.into_keys().collect());
            }
        }
        row.cursor = next.or(row.cursor);
        if next.is_none() && !super::awaits_handovers(&task, self.refusals) {
            row.job.state = JobState::Done;
        }
        Ok(scheduled.into_keys().collect())
    }

    fn find(&self, row: &mut JobRow, next_step: NextStep) -> Result<Found<Item>> {
        let (search, task) = (Search { context: self.tx, counters: self.counters }, &row.job.task);
        let span = Span::all(scope::order(task)).up_to(row.end).past(row.cursor);
        if next_step == NextStep::Usual {
            return scope::find(
                search,
                task,
                span,
                if self.tx.is_taking_webhooks() { ITEMS_WHILE_BUSY } else { ITEMS_PER_STEP },
            );
        }
        let Found { mut items, next } = scope::find_candidate(search, task, span)?;
        let Some(candidate) = items.pop() else { return Ok(Found { items, next }) };
        match &candidate {
            _ if next_step == NextStep::Skip => {
                skip(&mut row.job, &candidate, "the server stopped each time that it came to it")
            }
            Item::Event(event) => {
                items = scope::find(search, task, span.starting_at(event.id.0).up_to(event.id.0), 1)?.items
            }
            Item::Delivery(_) | Item::Refusal(_) => {
                return Ok(Found { next: Some(candidate.cursor()), items: vec![candidate] });
            }
        }
        Ok(Found { items, next: Some(candidate.cursor()) })
    }

    fn work(&mut self, task: &Task, item: &Item) -> Result<Done> {
        let Self { tx, queue, refusals, .. } = self;
        Ok(match (task, item) {
            (Task::Resend { .. }, Item::Delivery(found)) => {
                let Some(delivery) = tx.store.delivery(found.id)? else { return Ok(Done::default()) };
                let bytes_read = if delivery.progress().is_misrouted { found.event.size } else { 0 };
                let resent = resend(tx, queue, delivery, &found.event)?;
                let is_due = matches!(resent, Resent::Afresh | Resent::Sooner);
                let scheduled_for = Vec::from_iter(is_due.then(|| found.destination.clone()));
                Done {
                    changed: is_due || matches!(resent, Resent::NoLongerRouted),
                    scheduled_for,
                    bytes_read,
                }
            }
            (Task::Cancel { .. }, Item::Delivery(found)) => {
                let Some(delivery) = tx.store.delivery(found.id)? else { return Ok(Done::default()) };
                Done {
                    changed: queue.cancel(tx, delivery, "Cancelled by an operator, in bulk.")?,
                    ..Done::default()
                }
            }
            (Task::Replay { filter, to, raw }, Item::Event(event)) => {
                let is_meant = to.is_none() || scope::is_backfilled(event, filter);
                let recipients = Recipients::new(to.as_ref(), *raw)?;
                let scheduled_for = if is_meant { replay(tx, queue, event, recipients)? } else { Vec::new() };
                Done { changed: !scheduled_for.is_empty(), scheduled_for, bytes_read: event.size }
            }
            (Task::Recheck { .. }, Item::Refusal(refusal)) => Done {
                changed: refusals.recheck(tx, queue, refusal)?,
                bytes_read: refusal.size as usize,
                ..Done::default()
            },
            _ => Done::default(),
        })
    }
}

fn skip(job: &mut Job, item: &Item, cause: &str) {
    job.skipped += 1;
    job.note = Some(format!("Skipped {}, because {cause}.", item.id()));
}

/// About how many tries a destination can start in one go.
fn batch_size(context: &Context, queue: &Queue, name: &Name) -> u32 {
    let Some(destination) =
        context.settings.destination(name).filter(|_| queue.pause(context, name).is_none())
    else {
        return u32::MAX;
    };
    let per_second =
        destination.rate(context.host).map(|rate| rate.count / rate.per.0.as_secs().max(1) as u32);
    destination.concurrency(context.host).min(per_second.map_or(u32::MAX, |rate| rate / 4)).max(1)
}
