//! Filters for times.

use chrono::format::{Fixed, Item, StrftimeItems};

use super::{Call, Function};
use crate::expr::{
    failure::{Outcome, Stop, fail},
    time::{self, Time},
    value::Value,
};

const LONGEST_FORMAT: usize = 200;

pub const FILTERS: &[Function] = &[
    Function {
        names: "time",
        parameters: "zone?",
        example: (
            r#"[1798761600 | time, "2027-07-01 12:00:00Z" | time("Europe/Berlin")]"#,
            r#"["2027-01-01T00:00:00Z","2027-07-01T14:00:00+02:00"]"#,
        ),
        run: |call| {
            let (time, _) = time_in_zone(call)?;
            Ok(if call.input.is_null() { Value::Null } else { Value::Time(time) })
        },
    },
    Function {
        names: "format_time",
        parameters: "format? zone?",
        example: (
            r#""2026-12-31T21:00:00-05:00" | format_time("%d %b %Y, %H:%M", "UTC")"#,
            r#""01 Jan 2027, 02:00""#,
        ),
        run: format_time,
    },
];

/// For null it gives the epoch, so that the other arguments are still checked.
fn time_in_zone(call: &Call) -> Outcome<(Time, Option<String>)> {
    let time = if call.input.is_null() { Time::default() } else { call.input.time(call.budget())? };
    call.text_argument("zone")?.map_or(Ok((time, None)), |zone| time::in_zone(time, &zone, call.budget()))
}

fn format_time<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let ((time, abbreviation), format) = (time_in_zone(call)?, call.text_argument("format")?);
    let format = format.as_deref().unwrap_or("%Y-%m-%d %H:%M");
    if format.len() > LONGEST_FORMAT || !format.contains('%') {
        return fail("the format is not strftime's; write one such as %Y-%m-%d %H:%M");
    }
    call.budget().spend(time::STEPS + 4 * format.len())?;
    let mut text = String::new();
    // chrono has only the offset, and would write that for %Z.
    let abbreviation = abbreviation.as_deref().or((time.offset().local_minus_utc() == 0).then_some("UTC"));
    let items = StrftimeItems::new(format).map(|item| match (item, abbreviation) {
        (Item::Fixed(Fixed::TimezoneName), Some(abbreviation)) => Item::Literal(abbreviation),
        (item, _) => item,
    });
    time.format_with_items(items)
        .write_to(&mut text)
        .map_err(|_| Stop::because("the format has an unknown specifier"))?;
    Value::of_text(if call.input.is_null() { "" } else { &text }, call.budget())
}
