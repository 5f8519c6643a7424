//! Regular expressions. They run without backtracking, in time that the budget can know beforehand.

use regex_lite::{Captures, Regex, RegexBuilder};

use super::{Call, Function};
use crate::expr::{
    failure::{Outcome, Stop},
    text::TextBuilder,
    value::Value,
};

/// The sizes that a compiled pattern is tried at. The first that fits says what each byte of text costs.
const SIZES: [usize; 4] = [512, 2048, 8192, 32_768];
const SIZE_PER_STEP: usize = 256;
const LONGEST: usize = 1000;
/// Matching keeps every group's place for every state of the pattern.
const MOST_GROUPS: usize = 20;

pub const FILTERS: &[Function] = &[
    Function {
        names: "regex_replace",
        parameters: "pattern replacement",
        example: (r#""refs/heads/main" | regex_replace("^refs/([a-z]+)/", "$1: ")"#, r#""heads: main""#),
        run: replace,
    },
    Function {
        names: "regex_search",
        parameters: "pattern",
        example: (
            r#"["Fix AB-12" | regex_search("AB-([0-9]+)"), "Fix" | regex_search("[0-9]+")]"#,
            r#"["12",null]"#,
        ),
        run: |call| {
            let (pattern, text) = (Pattern::of(call)?, call.text()?);
            let groups = pattern.search(call, &text, 0)?.filter(|_| !call.input.is_null());
            let found = groups.and_then(|groups| groups.get(groups.len().min(2) - 1));
            found.map_or(Ok(Value::Null), |found| Value::of_text(found.as_str(), call.budget()))
        },
    },
];

struct Pattern {
    regex: Regex,
    steps_per_byte: usize,
}

impl Pattern {
    /// Compiled for each use, so that a config of many patterns holds no memory for them.
    fn of(call: &Call) -> Outcome<Self> {
        let text = call.required("pattern").text(call.on)?;
        let mut cause = "it is too large".to_owned();
        for size in SIZES.into_iter().filter(|_| text.len() <= LONGEST) {
            call.budget().spend(100 + 10 * text.len() + size / 16)?;
            match RegexBuilder::new(&with_escapes_restored(&text)).size_limit(size).nest_limit(20).build() {
                Ok(regex) if regex.captures_len() <= MOST_GROUPS => {
                    return Ok(Self { regex, steps_per_byte: 1 + size / SIZE_PER_STEP });
                }
                Ok(_) => cause = "it has too many groups".to_owned(),
                Err(error) => cause = error.to_string(),
            }
        }
        Err(Stop::because(format!("the pattern cannot be used: {cause}")))
    }

    /// The first search pays for one pass over all of the text. A later one mostly ends at the next match,
    /// but can go on to the text's end, so it pays a part of that again.
    fn search<'t>(&self, call: &Call, text: &'t str, from: usize) -> Outcome<Option<Captures<'t>>> {
        let bytes = if from == 0 { text.len() } else { (text.len() - from) / 16 };
        call.budget().spend((bytes + 8).saturating_mul(self.steps_per_byte))?;
        Ok(self.regex.captures_at(text, from))
    }
}

/// The quotes around a pattern have made control characters of `\b` and of `\1` to `\7`. They are meant as such
/// only in a class, as in `[\x00-\x08]`.
fn with_escapes_restored(pattern: &str) -> String {
    let (mut restored, mut is_in_class, mut is_escaped) = (String::new(), false, false);
    for character in pattern.chars() {
        match character {
            _ if is_escaped => restored.push(character),
            '\u{8}' if !is_in_class => restored.push_str(r"\b"),
            '\u{1}'..='\u{7}' if !is_in_class => restored.extend(['\\', char::from(b'0' + character as u8)]),
            '[' | ']' => {
                is_in_class = character == '[';
                restored.push(character);
            }
            _ => restored.push(character),
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    restored
}

pub fn is_matching<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let (pattern, text) = (Pattern::of(call)?, call.text()?);
    Ok(Value::Bool(!call.input.is_null() && pattern.search(call, &text, 0)?.is_some()))
}

fn replace<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let (pattern, text) = (Pattern::of(call)?, call.text()?);
    let replacement = call.required("replacement").text(call.on)?;
    call.make_text(|out| {
        let (mut copied, mut from) = (0, (!call.input.is_null()).then_some(0));
        while let Some(groups) = from.map(|from| pattern.search(call, &text, from)).transpose()?.flatten() {
            let found = groups.get(0).map(|whole| whole.range()).unwrap_or_default();
            out.push(text.get(copied..found.start).unwrap_or_default())?;
            // As elsewhere, an empty match right after another one does not count.
            if !found.is_empty() || found.start == 0 || found.start > copied {
                expand(&replacement, &groups, out)?;
            }
            copied = found.end;
            let next_character = || text.get(found.end..)?.chars().next().map(|it| found.end + it.len_utf8());
            from = if found.is_empty() { next_character() } else { Some(found.end) };
        }
        out.push(text.get(copied..).unwrap_or_default())
    })
}

/// `$1` or `\1` stands for a group, and `$$` for a dollar sign. Quotes make a control character of `\1`.
fn expand(mut replacement: &str, groups: &Captures, out: &mut TextBuilder) -> Outcome<()> {
    let group = |number: u8| groups.get(number.into()).map_or("", |it| it.as_str());
    while let Some(at) = replacement.find(|it| matches!(it, '$' | '\\' | '\u{1}'..='\u{7}')) {
        let (plain, rest) = replacement.split_at(at);
        out.push(plain)?;
        let (piece, length) = match rest.as_bytes() {
            [number @ 1..=7, ..] => (group(*number), 1),
            [_, digit @ b'0'..=b'9', ..] => (group(digit - b'0'), 2),
            [b'$', b'$', ..] => ("$", 2),
            _ => (rest.get(..1).unwrap_or_default(), 1),
        };
        out.push(piece)?;
        replacement = rest.get(length..).unwrap_or_default();
    }
    out.push(replacement)
}
