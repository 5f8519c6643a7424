//! Answers the console's requests from lists in memory.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use switchboard_shared::{
    Cursor, JobId, Serial,
    api::{ApiError, Call},
    model::*,
};

use super::fixture::{self, NOW};
use crate::{client::ClientError, ui::state::query};

/// As on a real server, a call reads only so many rows, whether they match or not.
const ROWS_READ: usize = 1000;

pub struct Server {
    pub overview: Overview,
    /// Oldest first, like the other lists.
    pub deliveries: Vec<Delivery>,
    pub events: Vec<Event>,
    pub body: Bytes,
    pub refusals: Vec<Refusal>,
    pub actions: Vec<Action>,
    pub job: Option<Job>,
    /// What it answers to anything that needs the admin token, if not yes.
    pub objection: Option<ApiError>,
}

impl Server {
    pub fn store(&mut self, changed: &[Delivery]) {
        self.deliveries.retain(|old| changed.iter().all(|new| new.id != old.id));
        self.deliveries.extend_from_slice(changed);
        self.deliveries.sort_by_key(|delivery| delivery.id);
    }

    pub fn no_changes(&self, uptime: Duration) -> Changes {
        let overview = Overview { now: NOW + uptime, ..self.overview.clone() };
        Changes {
            cursor: "1".to_owned(),
            gap: false,
            overview,
            partial: false,
            events: vec![],
            deliveries: vec![],
            sent_again: vec![],
        }
    }

    fn count(&self, task: &Task, start: usize) -> Count {
        let (filter, by_default): (_, &[_]) = match task {
            Task::Resend { filter } => (filter, &[DeliveryStatus::Failed]),
            Task::Cancel { filter } => (filter, &[DeliveryStatus::Failed, DeliveryStatus::Waiting]),
            Task::Replay { .. } => return Count { count: self.events.len() as u64, next: None },
            Task::Recheck { .. } => {
                return Count {
                    count: self.overview.sources.iter().map(|it| it.recheckable).sum(),
                    next: None,
                };
            }
        };
        let is_taken = |each: &&Delivery| {
            query::matches(filter, each) == Some(true)
                && (filter.status.is_some() || by_default.contains(&each.status))
        };
        let next = (start + ROWS_READ < self.deliveries.len()).then(|| (start + ROWS_READ).to_string());
        Count {
            count: self.deliveries.iter().skip(start).take(ROWS_READ).filter(is_taken).count() as u64,
            next,
        }
    }

    pub fn answer(&mut self, call: Call) -> Result<Bytes, ClientError> {
        Ok(match call {
            Call::ListDeliveries(list) => json(page(&self.deliveries, list.order, list.cursor, |each| {
                query::matches(&list.filter, each) == Some(true)
            })),
            Call::ListEvents(list) => json(page(&self.events, list.order, list.cursor, |event| {
                list.filter.source.as_ref().is_none_or(|source| *source == event.source)
            })),
            Call::ListRefusals(list) => json(page(&self.refusals, None, list.cursor, |_| true)),
            Call::ListActions(list) => json(page(&self.actions, None, list.cursor, |_| true)),
            Call::ListLedger(list) => {
                let applied = self.deliveries.iter().filter(|each| each.destination == list.name);
                let entries: Vec<_> = applied.filter_map(fixture::ledger_entry).collect();
                json(page(&entries, None, list.cursor, |_| true))
            }
            Call::CountTask(count) => {
                json(self.count(&count.task, count.cursor.map_or(0, |cursor| cursor.parse().unwrap())))
            }
            Call::GetDelivery(get) => {
                let delivery = self.deliveries.iter().find(|delivery| delivery.id == get.id).unwrap().clone();
                json(DeliveryDetail { tries: fixture::tries(&delivery), delivery, body: None })
            }
            Call::GetEvent(get) => json(EventDetail {
                query: String::new(),
                unreadable: None,
                event: self.events.iter().find(|event| event.id == get.id).unwrap().clone(),
                headers: fixture::headers(),
                deliveries: self.deliveries.iter().filter(|each| each.event == get.id).cloned().collect(),
            }),
            Call::GetEventBody(_) => self.body.clone(),
            Call::GetRefusal(get) => json(RefusalDetail {
                refusal: self.refusals.iter().find(|refusal| refusal.id == get.id).unwrap().clone(),
                headers: fixture::headers(),
                body: r#"{"id":1}"#.to_owned(),
            }),
            Call::GetJob(_) => json(&self.job),
            _ if self.objection.is_some() => {
                return Err(ClientError::Refused(self.objection.clone().unwrap()));
            }
            Call::StartJob(start) => json(self.job.insert(Job {
                id: JobId(Serial::first_at(NOW)),
                task: start.task,
                state: JobState::Running,
                started_at: NOW,
                expected: start.expected,
                seen: 0,
                changed: 0,
                skipped: 0,
                note: None,
            })),
            Call::StopJob(_) => json(Job { state: JobState::Stopped, ..self.job.clone().unwrap() }),
            Call::RevealSource(_)
            | Call::RevealDestination(_)
            | Call::RotateSourceSecret(_)
            | Call::RotateDestinationSecret(_) => json(Revealed {
                lagging_hubs: vec![],
                secret: fixture::SECRET.into(),
                previous_secret: None,
                previous_until: None,
                url: None,
            }),
            _ => json(Done::changed("It is done.".to_owned())),
        })
    }
}

fn json(reply: impl Serialize) -> Bytes {
    serde_json::to_vec(&reply).unwrap().into()
}

fn page<T: Listed + Clone>(
    rows: &[T],
    order: Option<Order>,
    past: Option<Cursor>,
    wanted: impl Fn(&T) -> bool,
) -> Page<T> {
    let rest: Vec<&T> = match order.unwrap_or_default() {
        Order::Newest => {
            rows.iter().rev().filter(|row| past.is_none_or(|past| row.cursor() < past)).collect()
        }
        Order::Oldest => rows.iter().filter(|row| past.is_none_or(|past| row.cursor() > past)).collect(),
    };
    let mut items = Vec::new();
    for (read, &row) in rest.iter().enumerate() {
        if read == ROWS_READ || items.len() == crate::ui::state::PAGE {
            return Page::new(items, Some(rest[read - 1].cursor()));
        }
        items.extend(wanted(row).then(|| row.clone()));
    }
    Page::new(items, None)
}
