//! The expression language's settings, and the checks that filters, keys and templates share.

use std::{collections::HashSet, sync::LazyLock};

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value,
    machinery::{Span, Token, tokenize},
};
use switchboard_shared::limits;

use super::subject::VARIABLES;
use crate::error::suggestion;

/// How many steps one filter or template may take for one event.
const FUEL: u64 = 100_000;

pub static LANGUAGE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut language = Environment::new();
    language.set_fuel(Some(FUEL));
    language.set_recursion_limit(50);
    // Absent fields raise an error, where the default would let `absent | float < 100` be true.
    language.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    language.set_auto_escape_callback(|_| AutoEscape::None);
    language.set_formatter(|out, _, value| super::template::write_json(out, value));
    // Every value is written as JSON anyway, but people bring this habit with them.
    language.add_filter("tojson", |value: Value| value);
    language
});

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Expression,
    Template,
}

pub fn tokens(text: &str, form: Form) -> Result<Vec<(Token<'_>, Span)>, String> {
    if text.len() > limits::EXPRESSION_BYTES {
        return Err(format!("it is longer than {} bytes; shorten it", limits::EXPRESSION_BYTES));
    }
    tokenize(text, form == Form::Expression, Default::default())
        .collect::<Result<_, _>>()
        .map_err(|error| describe(&error))
}

/// Finds the mistyped names that the language itself would only meet when an event comes.
pub fn check_names(tokens: &[(Token, Span)], variables: HashSet<String>) -> Result<(), String> {
    let known =
        |name: &str| VARIABLES.contains(&name) || LANGUAGE.globals().any(|(global, _)| global == name);
    if let Some(unknown) = variables.iter().filter(|name| !known(name)).min() {
        return Err(format!(
            "there is no variable {unknown}{}",
            suggestion(unknown, VARIABLES).trim_end_matches('.')
        ));
    }
    for window in tokens.windows(2) {
        let [(first, _), (Token::Ident(name), _)] = window else { continue };
        let (probe, what) = match first {
            Token::Pipe => (format!("x | {name}"), "filter"),
            Token::Ident("is") if *name != "not" => (format!("x is {name}"), "test"),
            _ => continue,
        };
        let tried = LANGUAGE.compile_expression_owned(probe).and_then(|probe| probe.eval(()));
        if tried.is_err_and(|error| matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest))
        {
            return Err(format!("there is no {what} named {name}; docs/config.md lists the common ones"));
        }
    }
    Ok(())
}

pub fn describe(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => format!("it takes more than {FUEL} steps"),
        (ErrorKind::UndefinedError, _) => {
            "a field that it uses is absent; add | default(none) to allow that".into()
        }
        (_, Some(detail)) => detail.chars().take(300).collect(),
        (kind, None) => kind.to_string(),
    }
}
