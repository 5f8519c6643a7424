//! The config's secrets in a route: `{{ secrets.name }}`, and `${NAME}` for a value from the environment.
//!
//! A template's output is stored with a mark for each, and they are put in only to send it. So no API shows
//! them, and a retry has the present ones.

use std::{borrow::Cow, collections::BTreeMap};

use serde::de::IgnoredAny;
use switchboard_shared::{Name, Secret};

pub type Secrets = BTreeMap<Name, Secret>;

/// Stands on both sides of a secret's name. JSON cannot hold it, so no sender's value can forge a mark.
const MARK: char = '\u{1}';
/// Before a name: the value is put in as it is.
const BARE: char = '=';
/// Before a name: the value is put into a JSON string that is open.
const WITHIN_QUOTES: char = '~';
/// Bounds how much an output grows when it is sent.
const MOST_USES: usize = 64;

/// A part of a route's text.
pub enum Piece<'t> {
    Plain(&'t str),
    /// `${NAME}`, with the name and value of the secret that it stands for.
    Variable {
        written: &'t str,
        name: &'t Name,
        value: &'t Secret,
    },
}

/// A `${NAME}` with no secret behind it is plain text.
pub fn pieces<'t>(text: &'t str, secrets: &'t Secrets) -> Vec<Piece<'t>> {
    let (mut pieces, mut copied) = (Vec::new(), 0);
    for (start, _) in text.match_indices("${") {
        let variable = || {
            let (variable, _) = text.get(start + 2..)?.split_once('}')?;
            let (name, value) = secrets.get_key_value(&Name::for_variable(variable)?)?;
            Some((text.get(start..start + variable.len() + 3)?, name, value))
        };
        if let Some((written, name, value)) = variable() {
            pieces.extend([
                Piece::Plain(text.get(copied..start).unwrap_or_default()),
                Piece::Variable { written, name, value },
            ]);
            copied = start + written.len();
        }
    }
    pieces.push(Piece::Plain(text.get(copied..).unwrap_or_default()));
    pieces
}

/// For a secret that is sent as a JSON string.
pub fn mark(name: &str) -> String {
    format!("{MARK}{name}{MARK}")
}

pub fn mark_variable(name: &Name, is_within_quotes: bool) -> String {
    mark(&format!("{}{name}", if is_within_quotes { WITHIN_QUOTES } else { BARE }))
}

/// Whether an output will be JSON when it is sent.
pub fn check_output(output: &str, secrets: &Secrets) -> Result<(), String> {
    if output.matches(MARK).count() > 2 * MOST_USES {
        return Err(format!("it uses secrets more than {MOST_USES} times"));
    }
    serde_json::from_str::<IgnoredAny>(&with_secrets(output, secrets))
        .map(drop)
        .map_err(|error| format!("it does not make valid JSON: {error}"))
}

fn fill<'a, 's>(output: &'a str, value_of: impl Fn(&str) -> &'s str) -> Cow<'a, str> {
    if !output.contains(MARK) {
        return output.into();
    }
    let quoted = |name| serde_json::Value::from(value_of(name)).to_string();
    let value = |mark: &'a str| match (mark.strip_prefix(BARE), mark.strip_prefix(WITHIN_QUOTES).map(quoted))
    {
        (Some(name), _) => value_of(name).to_owned(),
        (_, Some(quoted)) => quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned(),
        _ => quoted(mark),
    };
    let pieces = output.splitn(2 * MOST_USES + 1, MARK).zip([false, true].into_iter().cycle());
    pieces.map(|(piece, is_mark)| if is_mark { value(piece) } else { piece.to_owned() }).collect()
}

/// A secret that was removed after this output was made.
pub fn missing_secret<'a>(output: &'a str, secrets: &Secrets) -> Option<&'a str> {
    let marks = output.split(MARK).skip(1).step_by(2);
    marks.map(|mark| mark.trim_start_matches([BARE, WITHIN_QUOTES])).find(|name| !secrets.contains_key(*name))
}

/// A template's output as it is sent.
pub fn with_secrets<'a>(output: &'a str, secrets: &Secrets) -> Cow<'a, str> {
    fill(output, |name| secrets.get(name).map_or("", Secret::expose))
}

/// A template's output as it is shown.
pub fn with_placeholders(output: &str) -> Cow<'_, str> {
    fill(output, |_| Secret::PLACEHOLDER)
}
