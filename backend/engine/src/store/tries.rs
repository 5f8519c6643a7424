//! A delivery's history. Its latest try is in its own row, and the others are in `earlier_tries`.

use switchboard_shared::model::{Mark, Outcome, Try};

use super::{DeliveryRow, Store, column::Json};
use crate::error::Result;

/// How the latest tries ended, a letter each, so that a list needs no other table.
#[derive(Debug, Clone, Default)]
pub struct Marks(pub(super) String);

impl Marks {
    /// One fewer than the API shows, which adds the try in flight.
    const KEPT: usize = 23;

    pub fn push(&mut self, ended: &Try) {
        if self.0.len() >= Self::KEPT {
            self.0.remove(0);
        }
        self.0.push(match (ended.outcome, ended.counted) {
            (Outcome::Delivered, _) => 'd',
            (_, true) => 'f',
            (_, false) => 'u',
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = Mark> {
        self.0.bytes().map(|letter| match letter {
            b'd' => Mark::Delivered,
            b'f' => Mark::Failed,
            _ => Mark::Uncounted,
        })
    }
}

impl Store {
    /// Makes `ended` the delivery's latest try, and moves the one before to the history.
    pub fn push_try(&self, delivery: &mut DeliveryRow, ended: Try) -> Result<()> {
        delivery.marks.push(&ended);
        let same_answer = delivery.last_try.as_ref().is_some_and(|earlier| earlier.answer == ended.answer);
        let Some(mut earlier) = delivery.last_try.replace(ended) else { return Ok(()) };
        if same_answer {
            earlier.answer.clear();
        }
        self.execute(
            "INSERT OR REPLACE INTO earlier_tries VALUES (?, ?, ?, ?, ?)",
            params![delivery.id.event, delivery.id.number, earlier.number, Json(&earlier), same_answer],
        )
        .map(drop)
    }

    /// The latest `limit` tries that have ended, oldest first.
    pub fn tries_of(&self, delivery: &DeliveryRow, limit: usize) -> Result<Vec<Try>> {
        let mut tries = Vec::from_iter(delivery.last_try.clone());
        if tries.iter().any(|last| last.number > 1) {
            let statement = "SELECT try, same_answer FROM earlier_tries
                WHERE event = ? AND delivery = ? ORDER BY number DESC LIMIT +?";
            let most = limit.saturating_sub(1);
            let parameters = params![delivery.id.event, delivery.id.number, most];
            for (Json(mut earlier), same_answer) in
                self.all(statement, parameters, |row| Ok((row.next::<Json<Try>>()?, row.next()?)))?
            {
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
