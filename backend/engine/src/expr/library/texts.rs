//! Filters for text.

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::Digest;

use super::{Call, Function, printf};
use crate::expr::{
    failure::{Outcome, fail},
    text::{Text, TextBuilder},
    value::Value,
};

/// All but RFC 3986's unreserved characters, so that a value stays one segment or one parameter.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub const FILTERS: &[Function] = &[
    Function {
        names: "lower",
        parameters: "",
        example: (r#""Ölz" | lower"#, r#""ölz""#),
        run: |call| with_case(call, |_| false),
    },
    Function {
        names: "upper",
        parameters: "",
        example: (r#""Ölz" | upper"#, r#""ÖLZ""#),
        run: |call| with_case(call, |_| true),
    },
    Function {
        names: "capitalize",
        parameters: "",
        example: (r#""new ORDER" | capitalize"#, r#""New order""#),
        run: |call| with_case(call, |before| before.is_none()),
    },
    Function {
        names: "title",
        parameters: "",
        example: (r#""new ORDER" | title"#, r#""New Order""#),
        run: |call| {
            with_case(call, |before| before.is_none_or(|it| it.is_whitespace() || "-({[<".contains(it)))
        },
    },
    Function {
        names: "trim",
        parameters: "characters?",
        example: (r#"" a b " | trim"#, r#""a b""#),
        run: trim,
    },
    Function {
        names: "truncate",
        parameters: "length? killwords? end?",
        example: (
            r#"["A long title" | truncate(11), "A long title" | truncate(9, true, "…")]"#,
            r#"["A long...","A long t…"]"#,
        ),
        run: truncate,
    },
    Function {
        names: "replace",
        parameters: "old new count?",
        example: (r#""a-b-c" | replace("-", " ")"#, r#""a b c""#),
        run: replace,
    },
    Function {
        names: "split",
        parameters: "separator? count?",
        example: (r#""a, b" | split(", ")"#, r#"["a","b"]"#),
        run: split,
    },
    Function {
        names: "lines",
        parameters: "",
        example: (r#""a\nb" | lines"#, r#"["a","b"]"#),
        run: |call| list_of(call, call.text()?.lines()),
    },
    Function {
        names: "indent",
        parameters: "width? first? blank?",
        example: (r#""a\nb" | indent(2)"#, r#""a\n  b""#),
        run: indent,
    },
    Function {
        names: "format",
        parameters: "...",
        example: (r#""%s: %.2f, %03d" | format("Due", "19.9", 7)"#, r#""Due: 19.90, 007""#),
        run: printf::format,
    },
    Function {
        names: "escape e",
        parameters: "",
        example: (r#""a < b" | escape"#, r#""a &lt; b""#),
        run: escape,
    },
    Function {
        names: "urlencode",
        parameters: "",
        example: (
            r#"["a b/c" | urlencode, {"q": "a&b", "n": 1} | urlencode]"#,
            r#"["a%20b%2Fc","q=a%26b&n=1"]"#,
        ),
        run: urlencode,
    },
    Function {
        names: "b64encode",
        parameters: "",
        example: (r#""abc" | b64encode"#, r#""YWJj""#),
        run: |call| {
            let text = call.text()?;
            call.make_text(|out| {
                text.as_bytes().chunks(3 * 64).try_for_each(|chunk| {
                    call.budget().spend(16)?;
                    out.push(&STANDARD.encode(chunk))
                })
            })
        },
    },
    Function {
        names: "hash",
        parameters: "algorithm?",
        example: (
            r#"["abc" | hash | truncate(8, true, ""), "abc" | hash("md5")]"#,
            r#"["ba7816bf","900150983cd24fb0d6963f7d28e17f72"]"#,
        ),
        run: hash,
    },
];

fn list_of<'a, 't>(call: &Call<'a>, texts: impl Iterator<Item = &'t str>) -> Outcome<Value<'a>> {
    call.make_list(texts.map(|text| Value::of_text(text, call.budget())))
}

/// `is_upper` decides each letter's case from the character before it.
fn with_case<'a>(call: &Call<'a>, is_upper: fn(Option<char>) -> bool) -> Outcome<Value<'a>> {
    let (text, mut before) = (call.text()?, None);
    call.make_text(|out| {
        text.chars().try_for_each(|letter| match is_upper(before.replace(letter)) {
            true => out.extend(letter.to_uppercase()),
            false => out.extend(letter.to_lowercase()),
        })
    })
}

fn trim<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let text = call.text()?;
    let trimmed = match call.text_argument("characters")? {
        None => text.trim(),
        Some(characters) => {
            call.budget().spend(text.len().saturating_mul(1 + characters.len() / 16))?;
            text.trim_matches(|character| characters.contains(character))
        }
    };
    Value::of_text(trimmed, call.budget())
}

/// The result is never longer than `length`, its end included. Unless `killwords` is set, it ends with a word.
fn truncate<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let length = call.count_argument("length")?.unwrap_or(255);
    let (text, end) =
        (call.input.text(call.on)?, call.text_argument("end")?.unwrap_or(Text::Borrowed("...")));
    call.budget().spend(text.len().min(length) / 2 + end.len())?;
    if text.chars().nth(length).is_none() {
        return Ok(Value::Text(text));
    }
    let (room, end) = length.checked_sub(end.chars().count()).map_or((length, ""), |room| (room, &end));
    let (mut kept, cut) = text.split_at(text.char_indices().nth(room).map_or(0, |(at, _)| at));
    if !call.flag("killwords")? && !cut.starts_with(char::is_whitespace) {
        kept = kept.rsplit_once(char::is_whitespace).map_or(kept, |(words, _)| words);
    }
    call.make_text(|out| out.push(kept).and_then(|()| out.push(end)))
}

fn replace<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let most = call.count_argument("count")?.unwrap_or(usize::MAX);
    let (text, new) = (call.text()?, call.required("new").text(call.on)?);
    let Some(old) = call.text_argument("old")?.filter(|_| !text.is_empty()) else {
        return Ok(Value::Text(text));
    };
    call.budget().spend((text.len() + old.len()) / 4)?;
    call.make_text(|out| {
        let mut parts = text.splitn(most.saturating_add(1), &*old);
        out.push(parts.next().unwrap_or_default())?;
        parts.try_for_each(|part| out.push(&new).and_then(|()| out.push(part)))
    })
}

fn split<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let splits = call.integer_argument("count")?.and_then(|count| usize::try_from(count).ok());
    let (text, parts) = (call.text()?, splits.map_or(usize::MAX, |splits| splits.saturating_add(1)));
    let separator = call.text_argument("separator")?.filter(|_| !call.input.is_null());
    call.budget().spend((text.len() + separator.as_deref().map_or(0, str::len)) / 4)?;
    let Some(separator) = separator else {
        let (mut rest, mut parts_left) = (text.trim_start(), parts);
        let words = std::iter::from_fn(|| {
            parts_left = parts_left.saturating_sub(1);
            let (word, after) =
                rest.split_once(char::is_whitespace).filter(|_| parts_left > 0).unwrap_or((rest, ""));
            rest = after.trim_start();
            Some(word).filter(|word| !word.is_empty())
        });
        return list_of(call, words);
    };
    list_of(call, text.splitn(parts, &*separator))
}

fn indent<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let (text, width) = (call.text()?, call.count_argument("width")?.unwrap_or(4));
    let (first, blank) = (call.flag("first")?, call.flag("blank")?);
    call.make_text(|out| {
        for (number, line) in text.split_inclusive('\n').enumerate() {
            if (number > 0 || first) && (blank || !line.trim().is_empty()) {
                out.extend(std::iter::repeat_n(' ', width))?;
            }
            out.push(line)?;
        }
        Ok(())
    })
}

fn escape<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let text = call.text()?;
    call.make_text(|out| {
        text.chars().try_for_each(|character| match character {
            '&' => out.push("&amp;"),
            '<' => out.push("&lt;"),
            '>' => out.push("&gt;"),
            '"' => out.push("&quot;"),
            '\'' => out.push("&#x27;"),
            other => out.extend([other]),
        })
    })
}

fn urlencode<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let encode = |text: &str, out: &mut TextBuilder| {
        call.budget().spend(text.len() / 4)?;
        utf8_percent_encode(text, RESERVED).try_for_each(|piece| out.push(piece))
    };
    if !call.input.is_object() {
        return call.make_text(|out| encode(&call.text()?, out));
    }
    call.make_text(|out| {
        for (position, field) in call.input.fields(call.on)?.enumerate() {
            let (name, value) = field?;
            out.push(if position == 0 { "" } else { "&" })?;
            encode(&name, out)?;
            out.push("=")?;
            encode(&value.text(call.on)?, out)?;
        }
        Ok(())
    })
}

/// Null stays null, so that all who lack an e-mail address do not share one hash.
fn hash<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let text = call.text()?;
    call.budget().spend(50 + text.len() / 4)?;
    let digest = match call.text_argument("algorithm")?.as_deref().unwrap_or("sha256") {
        "sha256" => hex::encode(sha2::Sha256::digest(&*text)),
        "sha1" => hex::encode(sha1::Sha1::digest(&*text)),
        "md5" => hex::encode(md5::Md5::digest(&*text)),
        _ => return fail("there is no such algorithm; write sha256, sha1 or md5"),
    };
    if call.input.is_null() { Ok(Value::Null) } else { Value::of_text(&digest, call.budget()) }
}
