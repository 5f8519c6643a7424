//! Long templated bodies and answers.
//!
//! SQLite gives a row of `deliveries` or `earlier_tries` about 1,000 bytes in its page, and a whole 4 kB page for
//! any more. The rows of `texts` have no such step, so a text that would not fit goes there.

use super::Store;
use crate::base::{Error, Result};

/// What a delivery's other columns leave for its templated body and its latest answer together.
pub(super) const INLINE_BYTES: usize = 600;
/// An answer such as `{"received":true}` always stays in the row.
pub(super) const SHORT_ANSWER_BYTES: usize = 48;

impl Store {
    pub(super) fn insert_text(&self, text: &str) -> Result<i64> {
        let id =
            self.one("INSERT INTO texts (text) VALUES (?) RETURNING id", params![text], |row| row.next())?;
        id.ok_or_else(|| Error::Storage("a text was not stored".into()))
    }
}
