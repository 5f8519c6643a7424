//! Walking through a sender's JSON where it lies, one level at a time.
//!
//! `serde_json` does not fit: it wants all of the text in UTF-8, refuses half a surrogate pair, and takes
//! memory for each level of nesting. Here such a flaw spoils only its own character, nothing is allocated,
//! and what a walk passes over is checked only as far as finding its end needs.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

const REPLACEMENT: &str = "\u{fffd}";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed;

/// One value, as its sender wrote it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    /// What stands between the quotes, for [`text`] or [`unescape`].
    Text(&'a [u8]),
    /// An object or a list with its brackets, for [`members`].
    Container(&'a [u8]),
}

impl<'a> Token<'a> {
    pub fn of(value: &'a [u8]) -> Result<Self, Malformed> {
        Ok(match value {
            [b'"', text @ .., b'"'] => Self::Text(text),
            [b'{' | b'[', ..] => Self::Container(value),
            b"true" => Self::Bool(true),
            b"false" => Self::Bool(false),
            // Python's `json` writes the last three.
            b"null" | b"NaN" | b"Infinity" | b"-Infinity" => Self::Null,
            [b'-' | b'0'..=b'9', ..] if value.iter().all(|byte| b"0123456789.-+eE".contains(byte)) => {
                Self::Number(str::from_utf8(value).map_err(|_| Malformed)?)
            }
            _ => return Err(Malformed),
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Member<'a> {
    /// What stands between the name's quotes. Empty in a list.
    pub name: &'a [u8],
    pub value: &'a [u8],
}

/// The members of an object or a list, in the sender's order. It ends after the first error.
pub struct Members<'a> {
    /// What follows the opening bracket or the latest comma. `None` once the walk is over.
    rest: Option<&'a [u8]>,
    closing: u8,
    is_first: bool,
}

pub fn members(container: &[u8]) -> Members<'_> {
    let (rest, closing) = match container.trim_ascii() {
        [b'{', rest @ ..] => (Some(rest), b'}'),
        [b'[', rest @ ..] => (Some(rest), b']'),
        _ => (None, 0),
    };
    Members { rest, closing, is_first: true }
}

impl<'a> Members<'a> {
    fn read(&mut self, mut rest: &'a [u8]) -> Option<Member<'a>> {
        let mut name: &[u8] = &[];
        if self.closing == b'}' {
            let quoted = rest.strip_prefix(b"\"")?;
            let (inside, after) = quoted.split_at_checked(closing_quote(quoted)?)?;
            (name, rest) =
                (inside, after.get(1..)?.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start());
        }
        let (value, after) = rest.split_at_checked(value_length(rest)?)?;
        match after.trim_ascii_start() {
            [b',', more @ ..] => self.rest = Some(more),
            end if end == [self.closing] => {}
            _ => return None,
        }
        Some(Member { name, value })
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Result<Member<'a>, Malformed>;

    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.rest.take()?.trim_ascii_start();
        if std::mem::take(&mut self.is_first) && rest == [self.closing] {
            return None;
        }
        Some(self.read(rest).ok_or(Malformed))
    }
}

/// Whether `bytes` are one value and nothing more, judged by its outermost level.
pub fn is_one_value(bytes: &[u8]) -> bool {
    match Token::of(bytes) {
        Ok(Token::Container(container)) => members(container).all(|member| member.is_ok()),
        Ok(_) => value_length(bytes) == Some(bytes.len()),
        Err(Malformed) => false,
    }
}

/// The position of the quote that ends a text. `inside` starts after the opening one.
fn closing_quote(inside: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', inside.get(at..)?)?;
        if inside.get(at) == Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The length of the value that `bytes` start with.
fn value_length(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [b'"', inside @ ..] => Some(closing_quote(inside)? + 2),
        [b'{' | b'[', ..] => container_length(bytes),
        _ => {
            let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+');
            Some(bytes.iter().take_while(is_in_word).count()).filter(|length| *length > 0)
        }
    }
}

fn container_length(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match bytes.get(at)? {
            b'"' => at += closing_quote(bytes.get(at + 1..)?)? + 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

/// The text that `escaped` stands for, if that needs no copy.
pub fn plain_text(escaped: &[u8]) -> Option<&str> {
    if memchr(b'\\', escaped).is_none() { str::from_utf8(escaped).ok() } else { None }
}

/// The text that `escaped` stands for. It can be three times as long.
pub fn text(escaped: &[u8]) -> Cow<'_, str> {
    plain_text(escaped).map(Cow::Borrowed).unwrap_or_else(|| {
        let mut text = String::new();
        let Ok(()) = unescape::<std::convert::Infallible>(escaped, |piece| {
            text.push_str(piece);
            Ok(())
        });
        text.into()
    })
}

/// Gives `each` the text in pieces, with U+FFFD for a stray byte or half a surrogate pair.
pub fn unescape<E>(mut escaped: &[u8], mut each: impl FnMut(&str) -> Result<(), E>) -> Result<(), E> {
    loop {
        let (plain, rest) = escaped.split_at(memchr(b'\\', escaped).unwrap_or(escaped.len()));
        for chunk in plain.utf8_chunks() {
            each(chunk.valid())?;
            if !chunk.invalid().is_empty() {
                each(REPLACEMENT)?;
            }
        }
        let Some((character, after)) = take_escape(rest) else { return Ok(()) };
        each(character.encode_utf8(&mut [0; 4]))?;
        escaped = after;
    }
}

/// The character of the escape that `bytes` start with, and what follows. An unknown escape stays as it is.
fn take_escape(bytes: &[u8]) -> Option<(char, &[u8])> {
    if let Some((first, after)) = take_code_unit(bytes) {
        let second = take_code_unit(after);
        let units = [Some(first), second.map(|(unit, _)| unit)].into_iter().flatten();
        let character = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
        return Some((
            character,
            second.filter(|_| character.len_utf16() == 2).map_or(after, |(_, rest)| rest),
        ));
    }
    Some(match bytes.get(1..)? {
        [b'n', after @ ..] => ('\n', after),
        [b'r', after @ ..] => ('\r', after),
        [b't', after @ ..] => ('\t', after),
        [b'b', after @ ..] => ('\u{8}', after),
        [b'f', after @ ..] => ('\u{c}', after),
        [same @ (b'"' | b'\\' | b'/'), after @ ..] => (char::from(*same), after),
        after => ('\\', after),
    })
}

fn take_code_unit(bytes: &[u8]) -> Option<(u16, &[u8])> {
    let (digits, after) = bytes.strip_prefix(b"\\u")?.split_first_chunk::<4>()?;
    Some((u16::from_be_bytes(hex::FromHex::from_hex(digits).ok()?), after))
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };
    use serde_json::Value;

    use super::*;

    fn rebuild(value: &[u8]) -> Value {
        match Token::of(value).unwrap() {
            Token::Null => Value::Null,
            Token::Bool(flag) => flag.into(),
            Token::Number(digits) => digits.parse().unwrap(),
            Token::Text(escaped) => text(escaped).into(),
            Token::Container([b'[', ..]) => members(value).map(|it| rebuild(it.unwrap().value)).collect(),
            Token::Container(_) => {
                members(value).map(Result::unwrap).map(|it| (text(it.name), rebuild(it.value))).collect()
            }
        }
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let text = || r#"[a-c"\\/\]\[{},:\n\x01é😀 ]{0,6}"#;
        let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map_into(), text().prop_map_into()];
        leaf.prop_recursive(4, 32, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map_into(),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_reads_what_serde_json_writes(value in any_json()) {
            for written in [format!("{value}"), format!("{value:#}")] {
                prop_assert!(is_one_value(written.as_bytes()));
                prop_assert_eq!(&rebuild(written.as_bytes()), &value);
                let cut = &written.as_bytes()[..written.len() - 1];
                prop_assert!(value.is_number() || !is_one_value(cut));
            }
        }
    }

    #[test]
    fn a_flaw_in_a_text_spoils_only_itself() {
        assert_eq!(text(br"a\ud83d\ude00b\/"), "a😀b/");
        assert_eq!(text(br"a\ud83db\ud83d\u0041\ude00"), "a\u{fffd}b\u{fffd}A\u{fffd}");
        assert_eq!(text(b"Ren\xe9 \\x\\"), "Ren\u{fffd} \\x\\");
    }
}
