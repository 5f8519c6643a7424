//! Makes text that others wrote safe to show, and fits it to a width.

use std::borrow::Cow;

use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// Whether a terminal would act on `c` instead of showing it: C0 and C1 controls, line separators, and the
/// marks that reorder text.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` as one safe line. Line breaks and tabs become spaces, and other controls are spelled out.
pub fn clean(text: &str) -> Cow<'_, str> {
    replace_unsafe(text, |c, out| match c {
        '\n' | '\r' | '\t' => out.push(' '),
        _ => spell_out(c, out),
    })
}

/// Like [`clean`], but keeps the lines.
pub fn clean_lines(text: &str) -> Cow<'_, str> {
    replace_unsafe(text, |c, out| match c {
        '\n' => out.push('\n'),
        '\r' => {}
        '\t' => out.push_str("    "),
        _ => spell_out(c, out),
    })
}

/// Compact JSON with the same meaning and nothing unsafe. serde_json itself escapes only C0 controls.
pub fn clean_json(json: &str) -> Cow<'_, str> {
    replace_unsafe(json, spell_out)
}

/// As JSON would write it, which works because every unsafe character is below U+10000.
fn spell_out(c: char, out: &mut String) {
    out.push_str(&format!("\\u{:04x}", u32::from(c)));
}

fn replace_unsafe(text: &str, replace: impl Fn(char, &mut String)) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) { replace(c, &mut out) } else { out.push(c) }
    }
    out.into()
}

/// How many terminal columns `text` takes.
pub fn width(text: &str) -> usize {
    text.width()
}

/// `text` in at most `columns` columns, ending in `ellipsis` if it was cut. It never splits a character.
pub fn truncate<'a>(text: &'a str, columns: usize, ellipsis: &str) -> Cow<'a, str> {
    if width(text) <= columns {
        return text.into();
    }
    match columns.checked_sub(width(ellipsis)) {
        Some(room) => format!("{}{ellipsis}", text.unicode_truncate(room).0).into(),
        None => text.unicode_truncate(columns).0.into(),
    }
}

/// `text` followed by spaces up to `columns` columns.
pub fn pad(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(width(text))))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const HOSTILE: &str =
        "([\\x00-\\x9f]|[\u{61c}\u{2000}-\u{206f}]|\x1b\\[2J|\x1b\\]52;c;|[語é🙂]|\\PC){0,40}";

    fn acts_on_a_terminal(c: char) -> bool {
        matches!(u32::from(c), 0..=0x1f | 0x7f..=0x9f | 0x202a..=0x202e | 0x2066..=0x2069)
    }

    #[test]
    fn controls_are_spelled_out() {
        assert_eq!(clean("a\x1b[2J\u{9b}\u{202e}\nb"), r"a\u001b[2J\u009b\u202e b");
        assert_eq!(clean_lines("a\r\n\tb\x07"), "a\n    b\\u0007");
        assert_eq!(clean("Zoë 語 👩‍🔧"), "Zoë 語 👩‍🔧");
    }

    #[test]
    fn wide_characters_count_double() {
        assert_eq!(truncate("日本語です", 6, "…"), "日本…");
        assert_eq!(truncate("abcdef", 2, "..."), "ab");
        assert_eq!(pad("語", 3), "語 ");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn nothing_reaches_the_terminal(text in HOSTILE) {
            prop_assert!(!clean(&text).contains(acts_on_a_terminal));
            prop_assert!(!clean_lines(&text).replace('\n', "").contains(acts_on_a_terminal));
        }

        #[test]
        fn json_keeps_its_meaning(text in HOSTILE) {
            let json = serde_json::to_string(&text).unwrap();
            let cleaned = clean_json(&json);
            prop_assert!(!cleaned.contains(acts_on_a_terminal));
            prop_assert_eq!(serde_json::from_str::<String>(&cleaned).unwrap(), text);
        }

        #[test]
        fn truncated_text_fits(text in HOSTILE, columns in 0..30usize) {
            prop_assert!(width(&truncate(&clean(&text), columns, "…")) <= columns);
        }
    }
}
