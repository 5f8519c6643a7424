//! How far events' ids are ahead of their times of receipt, which says where a search by time has to look.
//!
//! An id has the time at which its event was stored. That is mostly moments after the receipt, but a refusal that a
//! re-check admits can be weeks old. Such late events are kept as ranges of ids, so that they widen no search by more
//! than themselves.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchboard_shared::{Serial, Timestamp, model::Order};

use crate::store::Span;

/// An event that was stored later than this after its receipt is late.
const LONGEST_USUAL_LEAD_MS: u64 = 10_000;
/// Late events that were stored further apart than this get a range each.
const LONGEST_GAP: Duration = Duration::from_secs(10);
const MOST_RANGES: usize = 24;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct IdLead {
    /// The longest lead of an event that was not late.
    usual_ms: u64,
    /// In order, and with no overlap.
    late: Vec<LateRange>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct LateRange {
    first: Serial,
    last: Serial,
    /// The longest lead in it.
    lead_ms: u64,
}

/// The highest id that an event received before `until` can have, with this lead.
fn highest_id(until: Timestamp, lead_ms: u64) -> Serial {
    Serial::first_at(until + Duration::from_millis(lead_ms + 1))
}

impl IdLead {
    pub fn note(&mut self, id: Serial, received_at: Timestamp) {
        let lead_ms = id.time().since(received_at).as_millis() as u64;
        if lead_ms <= LONGEST_USUAL_LEAD_MS {
            self.usual_ms = self.usual_ms.max(lead_ms);
            return;
        }
        let position = self.late.partition_point(|range| range.first <= id);
        self.late.insert(position, LateRange { first: id, last: id, lead_ms });
        let gap = |earlier: &LateRange, later: &LateRange| later.first.time().since(earlier.last.time());
        let smallest_gap =
            self.late.iter().zip(self.late.iter().skip(1)).map(|(earlier, later)| gap(earlier, later)).min();
        let joined =
            smallest_gap.filter(|_| self.late.len() > MOST_RANGES).unwrap_or_default().max(LONGEST_GAP);
        self.late.dedup_by(|later, earlier| {
            let joins = gap(earlier, later) <= joined;
            if joins {
                (earlier.last, earlier.lead_ms) =
                    (earlier.last.max(later.last), earlier.lead_ms.max(later.lead_ms));
            }
            joins
        });
        debug_assert!(self.late.len() <= MOST_RANGES && self.late.is_sorted_by(|a, b| a.last < b.first));
    }

    pub fn spans_received_before(&self, span: Span, until: Timestamp) -> Vec<Span> {
        let usual_end = highest_id(until, self.usual_ms);
        let late = self.late.iter().filter_map(|range| {
            let end = range.last.min(highest_id(until, range.lead_ms));
            (end > usual_end && end >= range.first)
                .then(|| span.above(usual_end).starting_at(range.first).up_to(end))
        });
        let mut spans: Vec<_> = [span.up_to(usual_end)].into_iter().chain(late).collect();
        if span.order == Order::Newest {
            spans.reverse();
        }
        spans
    }
}

#[cfg(test)]
mod tests {
    use switchboard_shared::Cursor;

    use super::*;

    #[test]
    fn late_events_are_found_and_widen_a_search_only_by_themselves() {
        let day = |day: i64| Timestamp::from_seconds(1_800_000_000 + day * 86_400);
        let mut lead = IdLead::default();
        (1..=40).for_each(|stored| lead.note(Serial::first_at(day(stored * stored)), day(0)));
        let spans = lead.spans_received_before(Span::all(Order::Oldest), day(0) + Duration::from_secs(1));
        let is_read = |stored: i64| {
            let cursor = Cursor { serial: Serial::first_at(day(stored)), number: 0 };
            spans.iter().any(|span| span.after < cursor && cursor < span.before)
        };
        assert!((0..=40).all(|stored| is_read(stored * stored)));
        assert!(!is_read(1599) && !is_read(1601));
    }
}
