//! `${NAME}` in a config's values.
//!
//! It is replaced after parsing, so a comment never needs a variable and a value can never add TOML.

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::Environment;

/// A variable with one of these between its underscores holds a secret.
const SECRET_WORDS: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];

/// Fills in every text value. Returns the offset and the cause for each that cannot be.
pub fn fill_in(table: &mut DeTable, environment: Environment) -> Vec<(usize, String)> {
    fill_table(table, &[], environment)
}

fn fill_table(table: &mut DeTable, keys: &[&str], environment: Environment) -> Vec<(usize, String)> {
    table
        .iter_mut()
        .flat_map(|(key, value)| fill_value(value, &[keys, &[key.get_ref().as_ref()]].concat(), environment))
        .collect()
}

/// `keys` lead down to the value, without the positions in lists.
fn fill_value(value: &mut Spanned<DeValue>, keys: &[&str], environment: Environment) -> Vec<(usize, String)> {
    let offset = value.span().start;
    match value.get_mut() {
        DeValue::Table(table) => fill_table(table, keys, environment),
        DeValue::Array(items) => {
            items.iter_mut().flat_map(|item| fill_value(item, keys, environment)).collect()
        }
        DeValue::String(text) => match fill_text(text, keys, environment) {
            Ok(expanded) => {
                *text = expanded.into();
                Vec::new()
            }
            Err(cause) => vec![(offset, cause)],
        },
        _ => Vec::new(),
    }
}

fn fill_text(text: &str, keys: &[&str], environment: Environment) -> Result<String, String> {
    match keys {
        // Taken as it stands, "$SHOP_SECRET" would be a secret that anyone can guess.
        ["sources" | "destinations", _, "secret" | "previous_secret" | "url"]
        | ["destinations", _, "headers", _]
        | ["secrets", _]
            if lacks_braces(text, environment) =>
        {
            Err("a variable needs braces. Write ${NAME}, not $NAME. If this is the value itself, put it in a variable.".to_owned())
        }
        ["routes", "template" | "when"] => expand(text, |name| {
            require_no_secret(name)?;
            value_of(name, environment)
        }),
        _ => expand(text, |name| value_of(name, environment)),
    }
}

/// Whether a `$` starts what was meant as a variable, unlike those in `pa$$word` and `?$filter=`.
fn lacks_braces(text: &str, environment: Environment) -> bool {
    text.split_whitespace().any(|word| {
        word.match_indices('$').any(|(at, _)| {
            let name = word[at + 1..].split(|c| !is_in_names(c)).next().unwrap_or_default();
            let (is_upper, is_lower) =
                (!name.contains(char::is_lowercase), !name.contains(char::is_uppercase));
            let is_the_word = word.len() == 1 + name.len() && (is_upper || is_lower);
            let is_a_part = word[..at].ends_with(['/', '=', ':', '.', '_', '-'])
                && (is_upper || is_lower && name.contains('_'));
            // One or two characters after a dollar sign are common in a random secret.
            is_name(name) && (is_the_word || name.len() > 2 && (is_a_part || environment(name).is_some()))
        })
    })
}

fn require_no_secret(name: &str) -> Result<(), String> {
    if !name.to_ascii_uppercase().split('_').any(|part| SECRET_WORDS.contains(&part)) {
        return Ok(());
    }
    let entry = name.to_ascii_lowercase();
    Err(format!(
        "{name} seems to be a secret, and routes are shown to read-only users. Put it in the [secrets] table as \
         {entry} = \"${{{name}}}\", and write {{{{ secrets.{entry} }}}} in the template."
    ))
}

/// Whether what follows `${` makes it a dollar sign before a template's tag, as in `${{ body.total }}`.
fn is_template_tag(after: &str) -> bool {
    after.starts_with(['{', '%', '#'])
}

fn is_in_names(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_in_names)
}

fn expand(text: &str, look_up: impl Fn(&str) -> Result<String, String>) -> Result<String, String> {
    let mut pieces = text.split("${");
    let first = pieces.next().unwrap_or_default();
    let (mut expanded, mut escaped) = (first.to_owned(), first.ends_with('$'));
    for piece in pieces {
        if is_template_tag(piece) {
            expanded.extend(["${", piece]);
        } else if escaped {
            expanded.extend(["{", piece]);
        } else {
            let (name, rest) = piece.split_once('}').filter(|(name, _)| is_name(name.trim())).ok_or(
                "`${` must be followed by a variable's name and `}`. For the two characters themselves, write `$${`.",
            )?;
            expanded.extend([look_up(name.trim())?.trim(), rest]);
        }
        escaped = piece.ends_with('$');
    }
    Ok(expanded)
}

fn value_of(name: &str, environment: Environment) -> Result<String, String> {
    match environment(name) {
        Some(value) if !value.trim().is_empty() => Ok(value),
        Some(_) => Err(format!("the environment variable {name} is empty. Give it a value.")),
        None => Err(format!("the environment variable {name} is not set. Run `export {name}=...` first.")),
    }
}

/// The text that [`fill_in`] turns back into `text`.
pub fn escape(text: &str) -> String {
    let mut pieces = text.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |escaped, piece| escaped + if is_template_tag(piece) { "${" } else { "$${" } + piece)
}
