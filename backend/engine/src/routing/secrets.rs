//! The config's secrets in a template's output. It is stored with a mark for each, and they are put in only
//! to send it, so no API shows them, and a retry has the present ones.

use std::{borrow::Cow, collections::BTreeMap};

use minijinja::machinery::{Span, Token};
use switchboard_shared::{Name, Secret};

use crate::error::suggestion;

pub type Secrets = BTreeMap<Name, Secret>;

const VARIABLE: &str = "secrets";
/// Stands on both sides of a secret's name. JSON cannot hold it, so no sender's value can forge a mark.
const MARK: &str = "\u{1}";
/// Bounds how much an output grows when it is sent.
const MOST_USES: usize = 64;

/// The template with a mark for each `{{ secrets.name }}`.
pub fn mark(text: &str, tokens: &[(Token, Span)], secrets: &Secrets) -> Result<String, String> {
    let (mut marked, mut copied, mut rest) = (String::new(), 0, tokens);
    loop {
        rest = match rest {
            [
                (Token::VariableStart, start),
                (Token::Ident(VARIABLE), _),
                (Token::Dot, _),
                (Token::Ident(name), _),
                (Token::VariableEnd, end),
                rest @ ..,
            ] => {
                if !secrets.contains_key(*name) {
                    let hint = suggestion(name, secrets.keys().map(|name| &**name));
                    return Err(format!("[secrets] has no {name}{}", hint.trim_end_matches('.')));
                }
                marked.extend([
                    text.get(copied..start.start_offset as usize).unwrap_or_default(),
                    MARK,
                    name,
                    MARK,
                ]);
                copied = end.end_offset as usize;
                rest
            }
            [(Token::Dot, _), _, rest @ ..] => rest,
            [(Token::Ident(VARIABLE), _), ..] => {
                return Err(
                    "a secret must stand alone, as {{ secrets.name }}; put all of the text in [secrets]"
                        .into(),
                );
            }
            [(Token::Ident("endset" | "endfilter"), _), ..] if copied > 0 => {
                return Err("a secret must come after every set or filter block".into());
            }
            [_, rest @ ..] => rest,
            [] => return Ok(marked + text.get(copied..).unwrap_or_default()),
        };
    }
}

pub fn check_uses(output: &str) -> Result<(), String> {
    if output.matches(MARK).count() > 2 * MOST_USES {
        return Err(format!("it uses secrets more than {MOST_USES} times"));
    }
    Ok(())
}

fn fill<'a>(output: &'a str, value_of: impl Fn(&str) -> serde_json::Value) -> Cow<'a, str> {
    if !output.contains(MARK) {
        return output.into();
    }
    let pieces = output.splitn(2 * MOST_USES + 1, MARK).zip([false, true].into_iter().cycle());
    pieces
        .map(|(piece, is_name)| if is_name { value_of(piece).to_string() } else { piece.to_owned() })
        .collect()
}

/// A secret that was removed after this output was made.
pub fn missing_secret<'a>(output: &'a str, secrets: &Secrets) -> Option<&'a str> {
    output.split(MARK).skip(1).step_by(2).find(|name| !secrets.contains_key(*name))
}

/// A template's output as it is sent.
pub fn with_secrets<'a>(output: &'a str, secrets: &Secrets) -> Cow<'a, str> {
    fill(output, |name| secrets.get(name).map(Secret::expose).into())
}

/// A template's output as it is shown.
pub fn with_placeholders(output: &str) -> Cow<'_, str> {
    fill(output, |_| Secret::PLACEHOLDER.into())
}
