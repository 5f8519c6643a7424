//! What operators make of a sender's values.
//!
//! Shopify sends prices as text. Left alone, the language would hold such a price to be greater than any
//! number, repeat it when it is multiplied, and join a null into a message as "None".

use std::cmp::Ordering;

use minijinja::{
    Environment, Error, ErrorKind, Value,
    value::{Rest, ValueKind},
};

// The functions that `rewrite` puts calls of into an expression.
pub const IN_ORDER: &str = "_in_order";
pub const FACTOR: &str = "_factor";
pub const TEXT: &str = "_text";

/// Each comparison, with the names that it has as a test.
const COMPARISONS: [(&str, &[&str]); 4] = [
    (">", &[">", "gt", "greaterthan"]),
    (">=", &[">=", "ge"]),
    ("<", &["<", "lt", "lessthan"]),
    ("<=", &["<=", "le"]),
];

pub fn add_to(language: &mut Environment) {
    language.add_function(IN_ORDER, |chain: Rest<Value>| in_order(&chain));
    language.add_function(FACTOR, |value: Value| number_in(&value).unwrap_or(value));
    language.add_function(TEXT, |value: Value| match value.kind() {
        ValueKind::None => "".into(),
        ValueKind::Bool => value.is_true().to_string().into(),
        _ => value,
    });
    for (sign, names) in COMPARISONS {
        for name in names {
            language.add_test(*name, move |left: Value, right: Value| holds(&left, sign, &right));
        }
    }
}

/// The number that a value is, or spells.
fn number_in(value: &Value) -> Option<Value> {
    let Some(text) = value.as_str().map(str::trim) else { return value.is_number().then(|| value.clone()) };
    let fraction = || text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from);
    text.parse::<i128>().ok().map(Value::from).or_else(fraction)
}

/// `chain` has values with a sign between each two.
fn in_order(chain: &[Value]) -> Result<bool, Error> {
    for link in chain.windows(3).step_by(2) {
        if let [left, sign, right] = link
            && !holds(left, sign.as_str().unwrap_or_default(), right)?
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn holds(left: &Value, sign: &str, right: &Value) -> Result<bool, Error> {
    let either_is = |kind| left.kind() == kind || right.kind() == kind;
    let order = match number_in(left).zip(number_in(right)) {
        Some((left, right)) => left.cmp(&right),
        None if either_is(ValueKind::Undefined) => return Err(ErrorKind::UndefinedError.into()),
        None if either_is(ValueKind::None) => return Ok(false),
        None if either_is(ValueKind::Number) && either_is(ValueKind::String) => {
            return Err(Error::new(
                ErrorKind::InvalidOperation,
                "text that is no number is compared with one",
            ));
        }
        None => left.cmp(right),
    };
    Ok(match order {
        Ordering::Less => sign.starts_with('<'),
        Ordering::Equal => sign.ends_with('='),
        Ordering::Greater => sign.starts_with('>'),
    })
}
