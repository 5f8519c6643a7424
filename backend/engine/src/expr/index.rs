//! Where the members of one of the sender's lists or objects lie, so that a loop reads it only once.

use std::ops::Range;

use switchboard_shared::readable::json;

use super::{
    budget::{Budget, Reservation},
    failure::Outcome,
    text::{ALLOCATION_BYTES, ALLOCATION_STEPS, Text, TextBuilder},
    value::malformed,
};

pub struct Index {
    /// Within the container. An object's are in the sender's order, like a list's.
    values: Vec<Range<u32>>,
    /// An object's names, unescaped, one after another.
    names: Text<'static>,
    /// Each name's place in `names` and its value's position, sorted by name.
    fields: Vec<(Range<u32>, u32)>,
    _reservation: Reservation,
}

fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Index {
    pub fn of(container: &[u8], budget: &Budget) -> Outcome<Self> {
        budget.spend(ALLOCATION_STEPS)?;
        budget.spend_on_bytes(container.len())?;
        let mut reservation = budget.reserve(2 * ALLOCATION_BYTES)?;
        let (mut values, mut fields, mut names) = (Vec::new(), Vec::new(), TextBuilder::new(budget)?);
        for member in json::members(container) {
            let json::Member { name, value } = member.map_err(|_| malformed())?;
            budget.spend(1)?;
            if container.starts_with(b"{") {
                let start = names.as_str().len() as u32;
                match json::plain_text(name) {
                    Some(name) => names.push(name)?,
                    None => json::unescape(name, |piece| names.push(piece))?,
                }
                reservation.push(&mut fields, (start..names.as_str().len() as u32, values.len() as u32))?;
            }
            let start = (value.as_ptr().addr() - container.as_ptr().addr()) as u32;
            reservation.push(&mut values, start..start + value.len() as u32)?;
        }
        let names = names.finish();
        let rounds = fields.len().checked_ilog2().unwrap_or(0) as usize;
        budget.spend((fields.len() + names.len() / 64) * rounds)?;
        let name_of = |(place, _): &(Range<u32>, u32)| names.as_bytes().get(widen(place));
        // Of two fields with one name the later stands, as it does for receivers.
        fields.sort_unstable_by(|a, b| name_of(a).cmp(&name_of(b)).then(b.1.cmp(&a.1)));
        fields.dedup_by(|a, b| name_of(a) == name_of(b));
        Ok(Self { values, names, fields, _reservation: reservation })
    }

    pub fn item_count(&self) -> usize {
        self.values.len()
    }

    pub fn item<'a>(&self, container: &'a [u8], position: usize) -> Option<&'a [u8]> {
        container.get(widen(self.values.get(position)?))
    }

    pub fn name_count(&self) -> usize {
        self.fields.len()
    }

    /// Names are counted in alphabetical order.
    pub fn name(&self, position: usize) -> Option<&str> {
        self.names.get(widen(&self.fields.get(position)?.0))
    }

    pub fn field<'a>(&self, container: &'a [u8], name: &str) -> Option<&'a [u8]> {
        let found = self.fields.binary_search_by_key(&Some(name), |(place, _)| self.names.get(widen(place)));
        self.item(container, self.fields.get(found.ok()?)?.1 as usize)
    }
}
