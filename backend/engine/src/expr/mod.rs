//! The one language of `id`, `type`, `key`, `when` and `template`.
//!
//! MiniJinja parses the text (`syntax`), `lower` turns its tree into ours (`tree`), and `eval` walks that.
//! What values mean is in `value` and `operators`, and every step is paid from the event's `budget`.

mod budget;
mod constants;
mod eval;
mod failure;
mod index;
mod library;
mod lower;
mod members;
mod number;
mod operators;
mod secrets;
mod subject;
mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod text;
mod time;
mod tree;
mod value;
mod write;

pub use secrets::{Secrets, missing_secret, with_placeholders, with_secrets};
pub use subject::Subject;
use switchboard_shared::{config::Field, limits::TEMPLATE_OUTPUT_BYTES};
pub use terms::TermCounter;

use self::{
    eval::Evaluator,
    failure::{Outcome, Stop},
    tree::{Block, Node},
    value::Value,
};

/// What an expression is for, which decides what it can see.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Type,
    Id,
    Key,
    /// A route's `when` or `template`.
    Route,
}

/// What compiling has to know of the config.
#[derive(Clone, Copy)]
pub struct Context<'c> {
    pub purpose: Purpose,
    pub secrets: &'c Secrets,
    /// Whether a header is dropped before the expression could see it. Names are in lower case.
    pub withholds_header: &'c dyn Fn(&str) -> bool,
    pub withholds_parameter: fn(&str) -> bool,
}

/// Every error of this module is a cause, often with its fix, that has no full stop and quotes no value.
pub struct Expression {
    node: Node,
    purpose: Purpose,
    source: Box<str>,
}

impl Expression {
    pub fn compile(text: &str, context: Context) -> Result<Self, String> {
        Ok(Self { node: lower::expression(text, context)?, purpose: context.purpose, source: text.into() })
    }

    pub fn of_field(field: &Field) -> Self {
        Self { node: lower::field(field), purpose: Purpose::Id, source: Box::default() }
    }

    fn evaluate<'a, T>(
        &'a self,
        on: &'a Subject,
        read: impl FnOnce(Value<'a>) -> Outcome<T>,
    ) -> Result<T, String> {
        let result = Evaluator::new(on).value(&self.node).and_then(read);
        result.map_err(|stop| stop.at(self.node.place).describe(&self.source))
    }

    /// What is absent or unknown is no match.
    pub fn matches(&self, on: &Subject) -> Result<bool, String> {
        self.evaluate(on, |value| value.is_true(on.budget()))
    }

    /// An id or a type: a text that is not empty, or a number with all its digits. `read` gets it uncopied.
    pub fn name<T>(&self, on: &Subject, read: impl FnOnce(&str) -> T) -> Result<Option<T>, String> {
        self.evaluate(on, |value| match value {
            Value::Text(_) | Value::Number(_) | Value::Time(_) => {
                Ok(Some(value.text(on)?).filter(|text| !text.is_empty()).map(|text| read(&text)))
            }
            _ => Ok(None),
        })
    }

    /// An ordering key: the text of any value but null. `1.10` and `1.1` are one key.
    pub fn key<T>(&self, on: &Subject, read: impl FnOnce(&str) -> T) -> Result<Option<T>, String> {
        self.evaluate(on, |value| {
            let text = match &value {
                Value::Absent(_) | Value::Unknown(_) | Value::Null => return Ok(None),
                Value::Sent(container) => {
                    return Ok(Some(read(&String::from_utf8_lossy(bounded(container, on)?))));
                }
                Value::Number(digits) if digits.contains('.') => {
                    number::digits_of(value.number()?.decimal(on.budget())?, on.budget())?
                }
                _ => match value.text(on) {
                    Err(Stop::Absent(_)) => return Ok(None),
                    text => text?,
                },
            };
            Ok(Some(read(&text)))
        })
    }
}

/// Checks that the budget has room for these bytes as text.
fn bounded<'a>(bytes: &'a [u8], on: &Subject) -> Outcome<&'a [u8]> {
    on.budget().reserve(bytes.len() * char::REPLACEMENT_CHARACTER.len_utf8()).map(|_| bytes)
}

/// Makes the JSON that a destination wants.
pub struct Template {
    block: Block,
    source: Box<str>,
}

impl Template {
    pub fn compile(text: &str, context: Context) -> Result<Self, String> {
        Ok(Self { block: lower::template(text, context)?, source: text.into() })
    }

    /// The output has a mark in place of each secret: see [`with_secrets`].
    pub fn render(&self, on: &Subject, secrets: &Secrets) -> Result<String, String> {
        let is_of_body = |path: &str| !path.starts_with("headers") && !path.starts_with("query");
        let describe = |stop: Stop| match (&stop, on.unreadable()) {
            (Stop::Absent(place), Some(cause)) if is_of_body(place.text_in(&self.source)) => {
                format!("the body cannot be looked into: {cause}")
            }
            _ => stop.describe(&self.source),
        };
        let output = Evaluator::new(on).render(&self.block).map_err(describe)?;
        if output.len() > TEMPLATE_OUTPUT_BYTES {
            return Err(format!("it makes more than {} KiB", TEMPLATE_OUTPUT_BYTES / 1024));
        }
        secrets::check_output(&output, secrets).map(|()| output.to_string())
    }
}
