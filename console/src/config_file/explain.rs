//! The parser's messages, in plain words, with a fix and without the value that they quote.

use crate::text;

/// For text that is not TOML. The parser's message is its own words only.
pub fn syntax(message: &str, file: &str, offset: usize) -> String {
    let start = file.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |newline| newline + 1);
    let line = file.get(start..).and_then(|rest| rest.lines().next()).unwrap_or_default();
    let fix = if line.contains(['“', '”', '‘', '’']) {
        "Replace the curly quotes with straight ones."
    } else if line
        .contains(|c: char| c.is_whitespace() && !c.is_ascii() || matches!(c, '\u{200b}' | '\u{feff}'))
    {
        "The line has a non-breaking or invisible space. Type it again."
    } else if line.contains(['\0', '\r']) {
        "Save the file as UTF-8, with Unix or Windows line ends."
    } else if line.starts_with("```") {
        "Remove the Markdown fence that was copied along."
    } else if message.contains("duplicate key") {
        "Keep one of the two, or give this one another name. Each route starts with [[routes]]."
    } else if message.contains("escape") {
        "Put text with backslashes in 'single quotes'."
    } else if line.trim_start().starts_with('[') {
        "Tables start like [sources.shop], [destinations.erp] and [[routes]]."
    } else {
        "Write key = \"text\", key = 32, key = true or key = [\"a\", \"b\"], and start comments with #."
    };
    format!("{message}. {fix}")
}

/// For TOML that is not a config.
pub fn meaning(message: &str) -> String {
    if ["retention", "storage_limit"].iter().any(|key| message.starts_with(&format!("unknown field `{key}`")))
    {
        return "this key belongs to no table. Move it above the first one.".to_owned();
    }
    unknown(message, "unknown field `", "there is no such key", "The keys here are")
        .or_else(|| unknown(message, "unknown variant `", "there is no such choice", "The choices are"))
        .or_else(|| wrong_kind(message))
        .or_else(|| missing(message))
        .or_else(|| unparsed(message))
        .unwrap_or_else(|| "this value cannot be used here. `switchboard init` writes an example.".to_owned())
}

fn unknown(message: &str, lead: &str, cause: &str, list: &str) -> Option<String> {
    let (typed, expected) = message.strip_prefix(lead)?.rsplit_once("`, expected ")?;
    let choices: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    Some(format!(
        "{cause}.{} {list} {}.",
        text::suggestion(typed, choices.iter().copied()),
        choices.join(", ")
    ))
}

fn wrong_kind(message: &str) -> Option<String> {
    let rest = message.strip_prefix("invalid type: ").or_else(|| message.strip_prefix("invalid value: "))?;
    let wanted = match rest.rsplit_once(", expected ")?.1 {
        "a string" => "text in quotes",
        "a boolean" => "true or false, without quotes",
        "u32" => "a whole number such as 32, without quotes",
        "a sequence" if rest.starts_with("map") => {
            "a list. Start each route with [[routes]], in double brackets"
        }
        "a sequence" => "a list such as [\"a\", \"b\"]",
        wanted if wanted == "a map" || wanted.starts_with("struct ") => {
            "a table, such as [sources.shop] with its keys below, or { key = \"value\" }"
        }
        wanted => wanted,
    };
    Some(format!("this must be {wanted}."))
}

fn missing(message: &str) -> Option<String> {
    let key = message.strip_prefix("missing field `")?.strip_suffix('`')?;
    let example = match key {
        "scheme" => "\"shopify\", \"stripe\", \"github\", \"standard\" or \"hmac\"",
        "to" => "[\"a-destination\"]",
        _ => "\"...\"",
    };
    Some(format!("`{key}` is missing. Add {key} = {example}."))
}

/// Names, periods, rates and places report `"text" is not ...`.
fn unparsed(message: &str) -> Option<String> {
    let wanted = message.rsplit_once("\" is not ").map(|(_, wanted)| wanted);
    Some(format!("this is not {}.", wanted?))
}
