//! The `format` filter: printf's `%s`, `%d`, `%f` and `%x`, on exact decimals.

use std::iter::repeat_n;

use bigdecimal::RoundingMode;

use super::Call;
use crate::expr::{
    failure::{Outcome, Stop, fail},
    number::rounded,
    text::{Text, TextBuilder},
    value::Value,
};

/// `%-08.2f`
struct Specifier<'t> {
    flags: &'t str,
    width: usize,
    precision: Option<u8>,
    conversion: char,
}

impl<'t> Specifier<'t> {
    /// `text` follows a `%`. Also gives what follows the specifier.
    fn take(text: &'t str) -> Option<(Self, &'t str)> {
        let (flags, rest) = text.split_at(text.find(|it| !"-+0".contains(it))?);
        let (size, rest) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit() && it != '.')?);
        let (width, precision) = size.split_once('.').map_or((size, None), |(width, it)| (width, Some(it)));
        let mut rest = rest.chars();
        let specifier = Self {
            flags,
            width: if width.is_empty() { 0 } else { width.parse().ok()? },
            precision: precision.map(str::parse).transpose().ok()?,
            conversion: rest.next()?,
        };
        Some((specifier, rest.as_str()))
    }

    fn convert<'a>(&self, value: &Value<'a>, call: &Call<'a>) -> Outcome<Text<'a>> {
        let budget = call.budget();
        let decimal =
            |places, mode| Ok(rounded(&value.number()?.decimal(budget)?, places, mode)?.to_plain_string());
        let digits = match self.conversion {
            _ if value.is_null() => return value.text(call.on),
            's' => {
                let text = Value::Text(value.text(call.on)?);
                return text.slice([None, self.precision.map(i64::from), None], call.on)?.text(call.on);
            }
            'd' | 'i' => decimal(0, RoundingMode::Down)?,
            'f' => decimal(self.precision.unwrap_or(6).into(), RoundingMode::HalfUp)?,
            'x' => format!("{:x}", value.integer(budget)?),
            'X' => format!("{:X}", value.integer(budget)?),
            _ => return Err(unknown_specifier()),
        };
        let sign = if self.flags.contains('+') && !digits.starts_with('-') { "+" } else { "" };
        Text::copy_of(&format!("{sign}{digits}"), budget)
    }

    fn pad(&self, text: &str, out: &mut TextBuilder) -> Outcome<()> {
        let missing = self.width.saturating_sub(text.chars().count());
        if self.flags.contains('-') {
            out.push(text)?;
            return out.extend(repeat_n(' ', missing));
        }
        let with_zeros = self.flags.contains('0') && self.conversion != 's' && !text.is_empty();
        let (sign, digits) = text.split_at(usize::from(with_zeros && text.starts_with(['-', '+'])));
        out.push(sign)?;
        out.extend(repeat_n(if with_zeros { '0' } else { ' ' }, missing))?;
        out.push(digits)
    }
}

fn unknown_specifier() -> Stop {
    Stop::because("the format has an unknown specifier; write %s, %d, %f, %x or %%")
}

pub fn format<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let (format, mut values) = (call.text()?, call.rest());
    call.make_text(|out| {
        let mut rest = &*format;
        while let Some((plain, after)) = rest.split_once('%') {
            out.push(plain)?;
            let (specifier, after) = Specifier::take(after).ok_or_else(unknown_specifier)?;
            rest = after;
            if specifier.conversion == '%' {
                out.push("%")?;
                continue;
            }
            let Some(value) = values.next() else {
                return fail("the format has more specifiers than values");
            };
            specifier.pad(&specifier.convert(value, call)?, out)?;
        }
        out.push(rest)
    })
}
