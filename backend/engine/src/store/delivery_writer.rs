//! Every statement that changes a delivery. Only `queue` may use them.
//!
//! Cloudflare bills each index entry that is rewritten, so there are three updates, each for the fewest columns.

use std::time::Duration;

use switchboard_shared::{EventId, Name, Timestamp};

use super::{
    Store,
    column::Json,
    deliveries::BLOCKED,
    texts::{INLINE_BYTES, SHORT_ANSWER_BYTES},
    tries::without_answer,
};
use crate::base::{Delivery, Progress, Result, State};

pub struct DeliveryWriter<'a>(pub(super) &'a Store);

impl Store {
    pub fn delivery_writer(&self) -> DeliveryWriter<'_> {
        DeliveryWriter(self)
    }
}

fn due_column(state: State) -> Option<Timestamp> {
    if state == State::Blocked { Some(BLOCKED) } else { state.due() }
}

impl DeliveryWriter<'_> {
    /// Stores a delivery that has no ended try, with the body that a template made for it.
    pub fn insert(&self, delivery: &mut Delivery, templated: Option<&str>) -> Result<()> {
        let (body, body_text) = self.place_body(delivery, templated)?;
        let Delivery { id, destination, idempotency_key, ordering_key, is_replay, .. } = &*delivery;
        let Progress { state, tries, counted_tries, resends, is_misrouted, note, .. } = delivery.progress();
        let (status, due, started) = (state.status(), due_column(*state), state.try_started());
        let statement =
            "INSERT INTO deliveries (event, number, destination, idempotency_key, ordering_key, replay,
                status, due, started, tries, counted_tries, resends, misrouted, note, body, body_text)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let parameters = params![
            id.event,
            id.number,
            destination,
            idempotency_key,
            ordering_key,
            is_replay,
            status,
            due,
            started,
            tries,
            counted_tries,
            resends,
            is_misrouted,
            note,
            body,
            body_text
        ];
        self.0.execute(statement, parameters).map(drop)
    }

    /// Gives the values of the columns `body` and `body_text`.
    fn place_body<'b>(
        &self,
        delivery: &mut Delivery,
        body: Option<&'b str>,
    ) -> Result<(Option<&'b str>, Option<i64>)> {
        let inline = body.filter(|body| body.len() + SHORT_ANSWER_BYTES <= INLINE_BYTES);
        delivery.is_templated = body.is_some();
        delivery.overflow.inline_body_bytes = inline.map_or(0, str::len);
        Ok((inline, body.filter(|_| inline.is_none()).map(|body| self.0.insert_text(body)).transpose()?))
    }

    /// Writes all that can change. A damaged row is whole afterwards.
    pub fn update(&self, delivery: &mut Delivery) -> Result<()> {
        let id = delivery.id;
        if std::mem::take(&mut delivery.is_damaged) {
            let Delivery { idempotency_key, ordering_key, is_replay, .. } = &*delivery;
            let statement = "UPDATE deliveries SET idempotency_key = ?, ordering_key = ?, replay = ?
                WHERE event = ? AND number = ?";
            self.0
                .execute(statement, params![idempotency_key, ordering_key, is_replay, id.event, id.number])?;
        }
        let Progress { state, tries, counted_tries, interruptions, resends, is_misrouted, note } =
            delivery.progress();
        let (status, due, started) = (state.status(), due_column(*state), state.try_started());
        let answer_text = delivery.overflow.answer;
        let shortened = delivery.last_try.as_ref().filter(|_| answer_text.is_some()).map(without_answer);
        let last_try = shortened.as_ref().or(delivery.last_try.as_ref()).map(Json);
        let statement = "UPDATE deliveries SET status = ?, due = ?, lease_ends = NULL, started = ?, tries = ?, counted_tries = ?,
                interruptions = ?, resends = ?, misrouted = ?, marks = ?, note = ?, last_try = ?, answer_text = ?
            WHERE event = ? AND number = ?";
        let parameters = params![
            status,
            due,
            started,
            tries,
            counted_tries,
            interruptions,
            resends,
            is_misrouted,
            delivery.marks.0,
            note,
            last_try,
            answer_text,
            id.event,
            id.number
        ];
        self.0.execute(statement, parameters).map(drop)
    }

    /// For a change between waiting states. It leaves `status` alone, and so the entry in the `lines` index.
    pub fn update_schedule(&self, delivery: &Delivery) -> Result<()> {
        let statement = "UPDATE deliveries SET due = ?, lease_ends = NULL, started = ?, tries = ?
            WHERE event = ? AND number = ?";
        self.write_schedule(statement, delivery)
    }

    /// Records a lease without moving the row's entry in the `queue` index. The row still heads its queue, so
    /// [`Store::due_deliveries`] returns it before its lease expires.
    pub fn lease_in_place(&self, delivery: &Delivery) -> Result<()> {
        let statement =
            "UPDATE deliveries SET lease_ends = ?, started = ?, tries = ? WHERE event = ? AND number = ?";
        self.write_schedule(statement, delivery)
    }

    fn write_schedule(&self, statement: &'static str, delivery: &Delivery) -> Result<()> {
        let (id, Progress { state, tries, .. }) = (delivery.id, delivery.progress());
        let (due, started) = (due_column(*state), state.try_started());
        self.0.execute(statement, params![due, started, tries, id.event, id.number]).map(drop)
    }

    pub fn set_body(&self, delivery: &mut Delivery, templated: Option<&str>) -> Result<()> {
        let id = delivery.id;
        let statement =
            "DELETE FROM texts WHERE id = (SELECT body_text FROM deliveries WHERE event = ? AND number = ?)";
        self.0.execute(statement, params![id.event, id.number])?;
        let (body, body_text) = self.place_body(delivery, templated)?;
        let statement = "UPDATE deliveries SET body = ?, body_text = ? WHERE event = ? AND number = ?";
        self.0.execute(statement, params![body, body_text, id.event, id.number]).map(drop)
    }

    /// Gives an event's misrouted deliveries the ordering key that could not be read when the event came.
    pub fn set_ordering_key_of_misrouted(&self, event: EventId, ordering_key: Option<&str>) -> Result<()> {
        let statement = "UPDATE deliveries SET ordering_key = ? WHERE event = ? AND misrouted";
        self.0.execute(statement, params![ordering_key, event]).map(drop)
    }

    /// Schedules all of a destination's blocked deliveries for `now`. False if there were none.
    pub fn unblock_all(&self, destination: &Name, now: Timestamp) -> Result<bool> {
        self.0.execute(
            "UPDATE deliveries SET due = ? WHERE destination = ? AND due = ?",
            params![now, destination, BLOCKED],
        )
    }

    /// Makes the rows whose `due` is no time due at once. They would otherwise never be looked at.
    pub fn mend_due_times(&self, destination: &Name) -> Result<()> {
        let statement = "UPDATE deliveries SET due = 0 WHERE destination = ? AND due > ?";
        self.0.execute(statement, params![destination, BLOCKED]).map(drop)
    }

    /// Makes whatever is due after `now` due earlier by `by`, but not before `now`.
    pub fn bring_forward(&self, destination: &Name, by: Duration, now: Timestamp) -> Result<()> {
        let statement =
            "UPDATE deliveries SET due = min(due, max(due - ?1, ?2)), lease_ends = max(lease_ends - ?1, ?2),
                started = iif(started > ?2, started - ?1, started)
            WHERE destination = ?3 AND due < ?4 AND coalesce(lease_ends, due) > ?2";
        self.0.execute(statement, params![by.as_millis() as u64, now, destination, BLOCKED]).map(drop)
    }

    /// Drops whatever an event's deliveries could hold of its body: templated bodies, answers and routing errors.
    pub fn strip(&self, event: EventId) -> Result<()> {
        let statements = [
            "DELETE FROM texts WHERE id IN (SELECT body_text FROM deliveries WHERE event = ?1
                UNION ALL SELECT answer_text FROM deliveries WHERE event = ?1
                UNION ALL SELECT answer_text FROM earlier_tries WHERE event = ?1)",
            "UPDATE deliveries SET body = NULL, body_text = NULL, answer_text = NULL, note = iif(misrouted, NULL, note),
                last_try = iif(json_valid(last_try), json_set(last_try, '$.answer', ''), NULL) WHERE event = ?",
            "UPDATE earlier_tries SET try = iif(json_valid(try), json_set(try, '$.answer', ''), ''), answer_text = NULL
                WHERE event = ?",
        ];
        statements.into_iter().try_for_each(|statement| self.0.execute(statement, params![event]).map(drop))
    }

    /// Removes a delivery with its tries, its texts and its line in a ledger.
    pub fn delete(&self, delivery: &Delivery) -> Result<()> {
        let Delivery { id, destination, idempotency_key, is_templated, overflow, .. } = delivery;
        let has_earlier_tries = delivery.progress().tries > 1;
        if has_earlier_tries || *is_templated || overflow.answer.is_some() {
            let statement = "DELETE FROM texts WHERE id IN (
                SELECT body_text FROM deliveries WHERE event = ?1 AND number = ?2 UNION ALL SELECT ?3
                UNION ALL SELECT answer_text FROM earlier_tries WHERE event = ?1 AND delivery = ?2)";
            self.0.execute(statement, params![id.event, id.number, overflow.answer])?;
        }
        if has_earlier_tries {
            self.0.execute(
                "DELETE FROM earlier_tries WHERE event = ? AND delivery = ?",
                params![id.event, id.number],
            )?;
        }
        let statement = "DELETE FROM ledger WHERE destination = ? AND event = ? AND key = ?";
        self.0.execute(statement, params![destination, id.event, idempotency_key])?;
        self.0
            .execute("DELETE FROM deliveries WHERE event = ? AND number = ?", params![id.event, id.number])
            .map(drop)
    }
}
