//! Exact decimal numbers. A number is kept as its digits, so a sender's `1.10` stays `1.10`.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};

use super::{
    budget::Budget,
    failure::{Outcome, Stop, fail},
    text::Text,
    tree::Arithmetic,
};

const LONGEST: usize = 256;
const EXPONENT_DIGITS: usize = 3;
/// The significant digits that a result keeps. A 256-bit integer has 78.
const PRECISION: u64 = 100;
/// The significant digits of a quotient that does not come out even.
const QUOTIENT_PRECISION: u64 = 28;
/// What reading or computing a decimal costs, beside a step for each digit.
const STEPS: usize = 40;
const DIVISION_STEPS: usize = 2000;

/// The digits of a number that can be computed with.
#[derive(Clone, Copy)]
pub struct Number<'t>(&'t str);

impl<'t> Number<'t> {
    /// Reads `-12`, `+0.50`, `.5` or `1e3`, with any spaces around it.
    pub fn spelled_by(text: &'t str) -> Option<Self> {
        let text = Some(text).filter(|text| text.len() <= LONGEST)?.trim();
        let unsigned = |text: &'t str| text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned(text).split_once(['e', 'E']).unwrap_or((unsigned(text), "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let is_number = whole.len() + fraction.len() > 0
            && (1..=EXPONENT_DIGITS).contains(&unsigned(exponent).len())
            && [whole, fraction, unsigned(exponent)]
                .iter()
                .all(|part| part.bytes().all(|it| it.is_ascii_digit()));
        is_number.then_some(Self(text))
    }

    fn small(self) -> Option<i64> {
        self.0.parse().ok()
    }

    pub fn decimal(self, budget: &Budget) -> Outcome<BigDecimal> {
        let decimal: BigDecimal = self.0.parse().map_err(|_| out_of_range())?;
        budget.spend(STEPS + self.0.len() + decimal.fractional_digit_count().unsigned_abs() as usize)?;
        Ok(decimal)
    }

    /// `None` if it has a fraction, or is too large for an index or a count.
    pub fn integer(self, budget: &Budget) -> Outcome<Option<i64>> {
        match self.small() {
            None => Ok(Some(self.decimal(budget)?).filter(BigDecimal::is_integer).and_then(|it| it.to_i64())),
            small => Ok(small),
        }
    }

    pub fn is_zero(self) -> bool {
        self.0
            .bytes()
            .take_while(|byte| !matches!(byte, b'e' | b'E'))
            .all(|byte| !matches!(byte, b'1'..=b'9'))
    }

    pub fn compare(self, other: Self, budget: &Budget) -> Outcome<Ordering> {
        match (self.small(), other.small()) {
            (Some(left), Some(right)) => Ok(left.cmp(&right)),
            _ => Ok(self.decimal(budget)?.cmp(&other.decimal(budget)?)),
        }
    }

    pub fn compute<'a>(self, operator: Arithmetic, other: Self, budget: &Budget) -> Outcome<Text<'a>> {
        let exact = self.small().zip(other.small()).and_then(|(left, right)| match operator {
            Arithmetic::Add => left.checked_add(right),
            Arithmetic::Subtract => left.checked_sub(right),
            Arithmetic::Multiply => left.checked_mul(right),
            Arithmetic::Remainder if right > 0 => left.checked_rem_euclid(right),
            _ => None,
        });
        if let Some(exact) = exact {
            return Text::copy_of(&exact.to_string(), budget);
        }
        let (left, right) = (self.decimal(budget)?, other.decimal(budget)?);
        let result = match operator {
            Arithmetic::Add => left + right,
            Arithmetic::Subtract => left - right,
            Arithmetic::Multiply => left * right,
            Arithmetic::Divide => divide(&left, &right, budget)?,
            Arithmetic::FloorDivide => divide(&(&left - remainder(&left, &right, budget)?), &right, budget)?,
            Arithmetic::Remainder => remainder(&left, &right, budget)?,
            Arithmetic::Power => power(&left, &right, budget)?,
        };
        digits_of(result, budget)
    }
}

fn out_of_range() -> Stop {
    Stop::because("a number is out of range")
}

fn pay_for_division(divisor: &BigDecimal, budget: &Budget) -> Outcome<()> {
    if divisor.is_zero() { fail("a number is divided by zero") } else { budget.spend(DIVISION_STEPS) }
}

fn divide(left: &BigDecimal, right: &BigDecimal, budget: &Budget) -> Outcome<BigDecimal> {
    pay_for_division(right, budget)?;
    let quotient = left / right;
    Ok(if &quotient * right == *left { quotient } else { quotient.with_prec(QUOTIENT_PRECISION) })
}

/// It has the divisor's sign, as in Jinja.
fn remainder(left: &BigDecimal, right: &BigDecimal, budget: &Budget) -> Outcome<BigDecimal> {
    pay_for_division(right, budget)?;
    let rest = left % right;
    Ok(if rest.is_zero() || rest.is_negative() == right.is_negative() { rest } else { rest + right })
}

fn power(base: &BigDecimal, exponent: &BigDecimal, budget: &Budget) -> Outcome<BigDecimal> {
    let whole = exponent.to_i8().filter(|_| exponent.is_integer());
    let Some(whole) = whole else {
        let inexact = base.to_f64().zip(exponent.to_f64()).map(|(base, exponent)| base.powf(exponent));
        return inexact.and_then(|result| format!("{result:e}").parse().ok()).ok_or_else(out_of_range);
    };
    let mut result = BigDecimal::from(1);
    for _ in 0..whole.unsigned_abs() {
        budget.spend(STEPS * 4)?;
        result = within_range(result * base)?;
    }
    if whole < 0 { divide(&1.into(), &result, budget) } else { Ok(result) }
}

fn within_range(number: BigDecimal) -> Outcome<BigDecimal> {
    let number = if number.digits() > PRECISION { number.with_prec(PRECISION) } else { number };
    if number.fractional_digit_count().abs() < 800 { Ok(number) } else { Err(out_of_range()) }
}

/// Without needless zeros: `10`, not `10.00`.
pub fn digits_of<'a>(number: BigDecimal, budget: &Budget) -> Outcome<Text<'a>> {
    let number = within_range(number)?.normalized();
    let is_short = number.fractional_digit_count().unsigned_abs() <= PRECISION;
    let digits = if is_short { number.to_plain_string() } else { number.to_scientific_notation() };
    budget.spend(STEPS + digits.len())?;
    Text::copy_of(&digits, budget)
}

pub fn rounded(number: &BigDecimal, places: i64, mode: RoundingMode) -> Outcome<BigDecimal> {
    if places.unsigned_abs() > PRECISION {
        return fail(format!("a number cannot be rounded to more than {PRECISION} places"));
    }
    Ok(number.with_scale_round(places, mode))
}
