//! A delivery's history. Its latest try is in its own row, and the others are in `earlier_tries`.

use switchboard_shared::model::Try;

use super::{
    DeliveryWriter, Store,
    column::{Columns, Json},
    texts::{INLINE_BYTES, SHORT_ANSWER_BYTES},
};
use crate::base::{Delivery, Result};

/// Reads a try, and then its answer if that is in `texts`. A damaged record reads as none, so that it stops nothing.
pub(super) fn read_try(row: &mut Columns) -> Result<Option<Try>> {
    let (ended, long_answer) = (row.next_if_readable::<Json<Try>>()?, row.next_if_readable::<String>()?);
    Ok(ended.map(|Json(ended)| Try { answer: long_answer.unwrap_or(ended.answer), ..ended }))
}

pub(super) fn without_answer(ended: &Try) -> Try {
    Try { answer: String::new(), ..*ended }
}

impl DeliveryWriter<'_> {
    /// Makes `ended` the delivery's latest try, and moves the one before to the history. The caller then updates the
    /// delivery's row.
    pub fn push_try(&self, delivery: &mut Delivery, ended: Try) -> Result<()> {
        delivery.marks.push(&ended);
        let same_answer = delivery.last_try.as_ref().is_some_and(|earlier| earlier.answer == ended.answer);
        let mut earlier_answer = None;
        if !same_answer {
            let room =
                INLINE_BYTES.saturating_sub(delivery.overflow.inline_body_bytes).max(SHORT_ANSWER_BYTES);
            let as_json = ended.answer.len() + ended.answer.matches(['"', '\\', '\n', '\r', '\t']).count();
            let answer = (as_json > room).then(|| self.0.insert_text(&ended.answer)).transpose()?;
            earlier_answer = std::mem::replace(&mut delivery.overflow.answer, answer);
        }
        let Some(mut earlier) = delivery.last_try.replace(ended) else { return Ok(()) };
        if same_answer || earlier_answer.is_some() {
            earlier.answer.clear();
        }
        let (id, json) = (delivery.id, Json(&earlier));
        let parameters = params![id.event, id.number, earlier.number, json, same_answer, earlier_answer];
        self.0.execute("INSERT OR REPLACE INTO earlier_tries VALUES (?, ?, ?, ?, ?, ?)", parameters).map(drop)
    }
}

impl Store {
    /// The latest `limit` tries that have ended, oldest first.
    pub fn tries_of(&self, delivery: &Delivery, limit: usize) -> Result<Vec<Try>> {
        let mut tries = Vec::from_iter(delivery.last_try.clone());
        if tries.iter().any(|last| last.number > 1) {
            let statement = "SELECT try, (SELECT text FROM texts WHERE id = answer_text), same_answer
                FROM earlier_tries WHERE event = ? AND delivery = ? ORDER BY number DESC LIMIT +?";
            let most = limit.saturating_sub(1);
            let parameters = params![delivery.id.event, delivery.id.number, most];
            for (earlier, same_answer) in
                self.all(statement, parameters, |row| Ok((read_try(row)?, row.next_or(false)?)))?
            {
                let Some(mut earlier) = earlier else { continue };
                if let Some(next) = tries.last().filter(|_| same_answer) {
                    earlier.answer.clone_from(&next.answer);
                }
                tries.push(earlier);
            }
        }
        tries.reverse();
        Ok(tries)
    }
}
