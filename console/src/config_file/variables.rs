//! `${NAME}` in a config's values.
//!
//! It is replaced after parsing, so a comment never needs a variable and a value can never add TOML.

use std::collections::{BTreeMap, BTreeSet};

use switchboard_shared::{Name, Secret, config::Config};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::Environment;

/// Fills in a file's values, and keeps whatever comes from the environment away from read-only users.
pub struct Variables<'e> {
    environment: Environment<'e>,
    /// The secrets that the file itself names. A printed config has those of its routes' variables.
    in_file: BTreeSet<String>,
    /// The values of the variables in routes. The server fills those in, and keeps them as secrets.
    in_routes: BTreeMap<Name, Secret>,
    /// By destination, the values of the variables in its address.
    in_addresses: Vec<(String, String)>,
}

impl<'e> Variables<'e> {
    /// Fails with the offset and the cause for each value that cannot be filled in.
    pub fn fill_in(table: &mut DeTable, environment: Environment<'e>) -> Result<Self, Vec<(usize, String)>> {
        let secrets = table.get("secrets").and_then(|secrets| secrets.get_ref().as_table());
        let in_file =
            secrets.into_iter().flat_map(|it| it.keys()).map(|name| name.get_ref().to_string()).collect();
        let mut variables =
            Self { environment, in_file, in_routes: BTreeMap::new(), in_addresses: Vec::new() };
        let mut unfilled = variables.fill_table(table, &[]);
        unfilled.sort();
        if unfilled.is_empty() { Ok(variables) } else { Err(unfilled) }
    }

    /// Tells the server what it has to hide.
    pub fn protect(self, config: &mut Config) {
        config.secrets.extend(self.in_routes);
        for (name, value) in self.in_addresses {
            let Some(destination) = config.destinations.get_mut(name.trim()) else { continue };
            let url = destination.url.as_ref().map_or("", Secret::expose);
            let origin = url.match_indices('/').nth(2).map_or(url, |(path, _)| &url[..path]);
            destination.secret_host |= origin.contains(value.trim().trim_end_matches('/'));
        }
    }

    fn fill_table(&mut self, table: &mut DeTable, keys: &[&str]) -> Vec<(usize, String)> {
        table
            .iter_mut()
            .flat_map(|(key, value)| self.fill_value(value, &[keys, &[key.get_ref().as_ref()]].concat()))
            .collect()
    }

    /// `keys` lead down to the value, without the positions in lists.
    fn fill_value(&mut self, value: &mut Spanned<DeValue>, keys: &[&str]) -> Vec<(usize, String)> {
        let offset = value.span().start;
        match value.get_mut() {
            DeValue::Table(table) => self.fill_table(table, keys),
            DeValue::Array(items) => items.iter_mut().flat_map(|item| self.fill_value(item, keys)).collect(),
            DeValue::String(text) => match self.fill_text(text, keys) {
                Ok(expanded) => {
                    *text = expanded.into();
                    Vec::new()
                }
                Err(cause) => vec![(offset, cause)],
            },
            _ => Vec::new(),
        }
    }

    fn fill_text(&mut self, text: &str, keys: &[&str]) -> Result<String, String> {
        let environment = self.environment;
        match keys {
            // Taken as it stands, "$SHOP_SECRET" would be a secret that anyone can guess.
            ["sources" | "destinations", _, "secret" | "previous_secret" | "url"]
            | ["destinations", _, "headers", _]
            | ["secrets", _]
                if lacks_braces(text, environment) =>
            {
                Err("a variable needs braces. Write ${NAME}, not $NAME. If this is the value itself, put it in a variable.".to_owned())
            }
            ["routes", "template" | "when"] => expand(text, |name| self.leave_to_server(name)),
            ["routes", "types"] | ["sources", _, "key" | "id" | "type" | "header" | "prefix"] => expand(text, |name| {
                Err(format!("this text is shown to read-only users, so it cannot come from {name}. Write it into the file."))
            }),
            ["destinations", destination, "url"] => expand(text, |name| {
                value_of(name, environment).inspect(|value| self.in_addresses.push((destination.to_string(), value.clone())))
            }),
            _ => expand(text, |name| value_of(name, environment)),
        }
    }

    fn leave_to_server(&mut self, variable: &str) -> Result<String, String> {
        let name = Name::for_variable(variable)
            .ok_or("this variable's name is too long for a route. Shorten it.")?;
        if !self.in_file.contains(&*name) {
            self.in_routes.insert(name, value_of(variable, self.environment)?.into());
        }
        Ok(format!("${{{variable}}}"))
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

fn expand(text: &str, mut look_up: impl FnMut(&str) -> Result<String, String>) -> Result<String, String> {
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

/// The text that [`Variables::fill_in`] turns back into `text`, in the file of `config`.
pub fn escape(text: &str, config: &Config) -> String {
    let is_kept = |piece: &str| {
        let name = piece.split_once('}').and_then(|(variable, _)| Name::for_variable(variable));
        is_template_tag(piece) || name.is_some_and(|name| config.secrets.contains_key(&name))
    };
    let mut pieces = text.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |escaped, piece| escaped + if is_kept(piece) { "${" } else { "$${" } + piece)
}
