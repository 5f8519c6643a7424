//! The expression language's settings, and the checks that filters, keys and templates share.

use std::{collections::HashSet, sync::LazyLock};

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value,
    machinery::{Span, Token, tokenize},
};
use switchboard_shared::limits;

use super::{operands, rewrite::Rewritten, subject::VARIABLES};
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
    operands::add_to(&mut language);
    // An error needs only its place, not a copy of the variables.
    language.set_debug(false);
    language
});

/// What people paste or bring from other languages, and what to write.
const HABITS: [(&str, &str); 9] = [
    ("\u{a0}", "replace the non-breaking space"),
    ("“", "replace the curly quotes"),
    ("‘", "replace the curly quotes"),
    ("&&", "write and for &&"),
    ("||", "write or for ||"),
    ("===", "write == for ==="),
    (" = ", "write == to compare"),
    (" contains ", "write \"x\" in body.name for contains"),
    ("!body", "write not for !"),
];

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
        .map_err(|error| describe(&error, &Rewritten::of(text, &[])))
}

/// Finds the mistyped names that the language itself would only meet when an event comes.
pub fn check_names(tokens: &[(Token, Span)], variables: HashSet<String>) -> Result<(), String> {
    let known =
        |name: &str| VARIABLES.contains(&name) || LANGUAGE.globals().any(|(global, _)| global == name);
    if let Some(unknown) = variables.iter().filter(|name| !known(name)).min() {
        let follows_minus = |pair: &[(Token, Span)]| match pair {
            [(Token::Minus, _), (Token::Ident(name), _)] => name == unknown,
            _ => false,
        };
        let hint = match &**unknown {
            "null" | "nil" => "; write none".to_owned(),
            "float" | "int" | "len" | "str" => "; write a filter, as in body.total | float".to_owned(),
            _ if tokens.windows(2).any(follows_minus) => {
                r#"; write a name with - as headers["x-name"]"#.to_owned()
            }
            _ => suggestion(unknown, VARIABLES),
        };
        return Err(format!("there is no variable {unknown}{}", hint.trim_end_matches('.')));
    }
    for window in tokens.windows(4) {
        if let [(owner, _), (Token::Dot, _), (Token::Ident(name), _), (Token::ParenOpen, _)] = window
            && !matches!(owner, Token::Ident("loop"))
        {
            return Err(format!(
                r#"values have no methods such as {name}(); write a filter or test, as in type is startingwith("x")"#
            ));
        }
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

pub fn describe(error: &Error, compiled: &Rewritten) -> String {
    let start_of = |text: &str, letters| text.chars().take(letters).collect::<String>();
    let place = error.range().and_then(|range| compiled.as_written(range));
    let place = place
        .filter(|place| !place.trim().is_empty())
        .map(|place| format!(" at `{}`", start_of(place.trim(), 80)));
    let place = place.unwrap_or_default();
    let cause = error.detail().map_or_else(|| error.kind().to_string(), |detail| start_of(detail, 300));
    match error.kind() {
        ErrorKind::OutOfFuel => format!("it takes more than {FUEL} steps"),
        ErrorKind::UndefinedError => {
            format!("a field is absent{place}; correct its name, or add | default(none) to allow that")
        }
        ErrorKind::SyntaxError => {
            let text = &compiled.text;
            let habit = HABITS.iter().find(|(habit, _)| text.contains(habit) && !text.contains("set "));
            let is_foreign = cause == "unexpected character" && !text.is_ascii();
            let foreign = is_foreign.then_some(r#"put letters outside ASCII in quotes, as in body["größe"]"#);
            let advice = habit.map(|(_, advice)| *advice).or(foreign);
            advice.map_or_else(|| format!("{cause}{place}"), |advice| format!("{cause}; {advice}"))
        }
        _ => format!("{cause}{place}"),
    }
}
