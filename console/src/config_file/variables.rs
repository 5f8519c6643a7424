//! `${NAME}` in a config's values.
//!
//! It is replaced after parsing, so a comment never needs a variable and a value can never add TOML.

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::Environment;

/// Fills in every text value. Returns the offset and the cause for each that cannot be.
pub fn fill_in(table: &mut DeTable, environment: Environment) -> Vec<(usize, String)> {
    table.iter_mut().flat_map(|(_, value)| fill_value(value, environment)).collect()
}

fn fill_value(value: &mut Spanned<DeValue>, environment: Environment) -> Vec<(usize, String)> {
    let offset = value.span().start;
    match value.get_mut() {
        DeValue::Table(table) => fill_in(table, environment),
        DeValue::Array(items) => items.iter_mut().flat_map(|item| fill_value(item, environment)).collect(),
        DeValue::String(text) => match expand(text, environment) {
            Ok(expanded) => {
                *text = expanded.into();
                Vec::new()
            }
            Err(cause) => vec![(offset, cause)],
        },
        _ => Vec::new(),
    }
}

/// Whether what follows `${` makes it a dollar sign before a template's tag, as in `${{ body.total }}`.
fn is_template_tag(after: &str) -> bool {
    after.starts_with(['{', '%', '#'])
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn expand(text: &str, environment: Environment) -> Result<String, String> {
    // Taken as it stands, "$SHOP_SECRET" would be a secret that anyone can guess.
    let last_word = text.split_whitespace().last().and_then(|word| word.strip_prefix('$'));
    if last_word.is_some_and(|name| is_name(name) && !name.contains(char::is_lowercase)) {
        return Err("a variable needs braces. Write ${NAME}, not $NAME.".to_owned());
    }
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
            expanded.extend([value_of(name.trim(), environment)?.trim(), rest]);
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
