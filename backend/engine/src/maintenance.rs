//! The work that comes due by itself: retention, alerts and jobs. Each step gets a transaction of its own, so that one
//! that keeps failing holds up nothing else.

use switchboard_shared::{Timestamp, model::Pause};

use crate::{
    alerts::announcement,
    base::Result,
    intake::emit,
    jobs::Step,
    parts::Parts,
    tx::{Context, Fact, Topic, Tx},
};

pub struct Task {
    pub next_at: fn(&Parts, &Context) -> Option<Timestamp>,
    pub step: fn(&mut Parts, &mut Tx) -> Result<()>,
}

pub const TASKS: [Task; 5] = [
    Task {
        next_at: |parts, context| parts.retention.next_step_at(context),
        step: |parts, tx| parts.retention.step(tx, &mut parts.queue),
    },
    Task {
        next_at: |parts, context| parts.refusals.next_expiry(context),
        step: |parts, tx| parts.refusals.expire(tx),
    },
    Task {
        next_at: |parts, context| {
            parts.alerts.unannounced_silences(context).map(|(.., deadline)| deadline).min()
        },
        step: notice_silences,
    },
    Task {
        next_at: |parts, _| parts.alerts.next_due().filter(|_| parts.replication.can_forward_alerts()),
        step: send_alerts,
    },
    Task {
        next_at: |parts, context| parts.jobs.next_step_at(context, &parts.queue, &parts.refusals),
        step: |Parts { jobs, queue, refusals, counters, .. }, tx| {
            jobs.step(Step { tx, queue, refusals, counters })
        },
    },
];

fn notice_silences(parts: &mut Parts, tx: &mut Tx) -> Result<()> {
    let overdue = parts.alerts.unannounced_silences(tx).filter(|(.., deadline)| *deadline <= tx.now);
    let facts: Vec<_> = overdue
        .map(|(name, expected_every, _)| Fact::SourceFellSilent { source: name.clone(), expected_every })
        .collect();
    facts.into_iter().for_each(|fact| tx.record(fact));
    Ok(())
}

fn send_alerts(parts: &mut Parts, tx: &mut Tx) -> Result<()> {
    let due = parts.alerts.take_due(tx);
    if !tx.host.is_leader() {
        parts.replication.forward_alerts(due, tx.now);
        return Ok(());
    }
    for alert in &due {
        // One hub's 410 becomes a pause for all of them.
        if alert.topic == Topic::Gone {
            tx.change_settings(None, |switches| {
                _ = switches.pauses.entry(alert.subject.clone()).or_insert(Pause::Gone)
            })?;
        }
        emit(tx, &mut parts.queue, announcement(alert), None)?;
    }
    Ok(())
}
