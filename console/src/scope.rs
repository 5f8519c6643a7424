//! What a bulk task would go through, so that it can be counted before anyone says yes.

use switchboard_shared::{
    Name,
    model::{DeliveryFilter, DeliveryStatus, SourceStatus, Task},
};

/// What the task goes through, in the singular.
pub fn noun(task: &Task) -> &'static str {
    match task {
        Task::Resend { .. } | Task::Cancel { .. } => "delivery",
        Task::Replay { .. } => "event",
        Task::Recheck { .. } => "refusal",
    }
}

/// A filter for each status of delivery that the task takes. Their counts add up to the task's.
pub fn delivery_filters(task: &Task) -> Vec<DeliveryFilter> {
    let (filter, by_default): (_, &[_]) = match task {
        Task::Resend { filter } => (filter, &[DeliveryStatus::Failed]),
        Task::Cancel { filter } => (filter, &[DeliveryStatus::Failed, DeliveryStatus::Waiting]),
        Task::Replay { .. } | Task::Recheck { .. } => return Vec::new(),
    };
    let statuses = filter.status.as_ref().map_or(by_default, std::slice::from_ref);
    statuses.iter().map(|&status| DeliveryFilter { status: Some(status), ..filter.clone() }).collect()
}

/// How many refusals a re-check takes, of one source or of all.
pub fn recheckable(sources: &[SourceStatus], only: Option<&Name>) -> u64 {
    let chosen = sources.iter().filter(|source| only.is_none_or(|name| *name == source.name));
    chosen.map(|source| source.recheckable).sum()
}
