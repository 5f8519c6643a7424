//! Text to read, in sections that fold. JSON is laid out token by token, so numbers keep every digit.

use std::ops::Range;

/// Longer lines go on in another row, so that drawing one is always quick.
const ROW_BYTES: usize = 512;
/// Room for the largest body of ordinary JSON. One of tiny lines would take many times its size.
const MOST_ROWS: usize = 1_000_000;
pub const DEEPEST_INDENT: u16 = 16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Heading,
    /// `name: value`
    Field,
    Json,
    /// The rest of a long JSON string.
    JsonRest,
    Plain,
}

#[derive(Debug, Clone, Copy)]
pub struct Row {
    start: u32,
    /// The row at the other end of its fold. Other rows have themselves.
    partner: u32,
    pub depth: u16,
    pub kind: Kind,
}

#[derive(Debug, Default)]
pub struct Document {
    text: String,
    rows: Vec<Row>,
    open: Vec<usize>,
    cut: bool,
}

impl Document {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether some of the text was left out.
    pub fn is_cut(&self) -> bool {
        self.cut
    }

    pub fn row(&self, index: usize) -> Row {
        self.rows[index]
    }

    pub fn text(&self, index: usize) -> &str {
        self.text[self.start(index)..self.start(index + 1)].trim_end_matches('\n')
    }

    fn start(&self, index: usize) -> usize {
        self.rows.get(index).map_or(self.text.len(), |row| row.start as usize)
    }

    pub fn partner(&self, index: usize) -> usize {
        self.rows.get(index).map_or(index, |row| row.partner as usize)
    }

    /// The row that opens the innermost fold at or around a row.
    pub fn fold_around(&self, index: usize) -> Option<usize> {
        (0..=index).rev().find(|&row| self.partner(row) > row && self.partner(row) >= index)
    }

    /// A row's whole line, or its fold, or what is under its heading, with indentation.
    pub fn excerpt(&self, index: usize) -> String {
        let (mut first, mut last) = (index.min(self.partner(index)), index.max(self.partner(index)));
        if self.rows[first].kind == Kind::Heading {
            (first, last) = (first + 1, last - 1);
        }
        let continues =
            |row: usize| row > 0 && row < self.len() && !self.text[..self.start(row)].ends_with('\n');
        while continues(first) {
            first -= 1;
        }
        while continues(last + 1) {
            last += 1;
        }
        let mut excerpt = String::new();
        for row in first..=last {
            let depth =
                if continues(row) { 0 } else { self.rows[row].depth.saturating_sub(self.rows[first].depth) };
            excerpt.push_str(&"  ".repeat(depth.min(DEEPEST_INDENT).into()));
            excerpt.push_str(&self.text[self.start(row)..self.start(row + 1)]);
        }
        excerpt.trim_end().trim_end_matches(',').to_owned()
    }

    /// The first row after `from` that holds `needle`, going round the end. Case does not matter for ASCII.
    pub fn find(&self, needle: &str, from: usize, forward: bool) -> Option<usize> {
        let (text, needle) = (self.text.to_ascii_lowercase(), needle.to_ascii_lowercase());
        let split = self.start(from + usize::from(forward));
        let offset = if forward {
            text[split..].find(&needle).map(|at| split + at).or_else(|| text.find(&needle))
        } else {
            text[..split].rfind(&needle).or_else(|| text.rfind(&needle))
        }?;
        self.rows.partition_point(|row| row.start as usize <= offset).checked_sub(1)
    }

    pub fn section(&mut self, heading: &str, fill: impl FnOnce(&mut Self)) {
        self.open_fold(Kind::Heading, heading);
        fill(self);
        self.close_fold(Kind::Plain, "");
    }

    pub fn field(&mut self, name: &str, value: impl std::fmt::Display) {
        self.push(Kind::Field, &format!("{name}: {value}"));
    }

    pub fn plain(&mut self, text: &str) {
        for line in text.lines() {
            if self.len() >= MOST_ROWS {
                return self.cut_short();
            }
            self.push(Kind::Plain, line);
        }
    }

    /// Lays out `json`, which must be valid.
    pub fn json(&mut self, json: &str) {
        let mut line = String::new();
        let mut closes = false;
        let depth = self.open.len();
        let mut tokens = tokens(json).map(|range| &json[range]).peekable();
        while let Some(token) = tokens.next() {
            if self.len() >= MOST_ROWS {
                self.open.truncate(depth);
                return self.cut_short();
            }
            match token {
                ":" => line.push_str(": "),
                // Escapes such as \u00e9 become the letters that people search for.
                _ if token.contains('\\') => match serde_json::from_str::<serde_json::Value>(token) {
                    Ok(string) => line.push_str(&string.to_string()),
                    Err(_) => line.push_str(token),
                },
                _ => line.push_str(token),
            }
            let opens = matches!(token, "{" | "[");
            let before_close = tokens.peek().is_none_or(|next| matches!(*next, "}" | "]"));
            if opens && before_close {
                continue;
            } else if opens {
                self.open_fold(Kind::Json, &line);
            } else if token != "," && !before_close {
                continue;
            } else if std::mem::replace(&mut closes, before_close) {
                self.close_fold(Kind::Json, &line);
            } else {
                self.push(Kind::Json, &line);
            }
            line.clear();
        }
    }

    fn cut_short(&mut self) {
        self.cut = true;
        self.push(Kind::Plain, "… The rest is left out.");
    }

    fn open_fold(&mut self, kind: Kind, text: &str) {
        self.push(kind, text);
        self.open.push(self.rows.len() - 1);
    }

    fn close_fold(&mut self, kind: Kind, text: &str) {
        let (opener, closer) = (self.open.pop(), self.rows.len());
        self.push(kind, text);
        if let Some(opener) = opener {
            self.rows[opener].partner = closer as u32;
            self.rows[closer].partner = opener as u32;
        }
    }

    fn push(&mut self, mut kind: Kind, text: &str) {
        let start = self.text.len();
        let depth = u16::try_from(self.open.len()).unwrap_or(u16::MAX);
        let mut offset = 0;
        loop {
            self.rows.push(Row {
                start: (start + offset) as u32,
                partner: self.rows.len() as u32,
                depth,
                kind,
            });
            let end = text.floor_char_boundary(offset + ROW_BYTES);
            if end == text.len() {
                break;
            }
            offset = end;
            kind = if matches!(kind, Kind::Json | Kind::JsonRest) { Kind::JsonRest } else { Kind::Plain };
        }
        self.text.push_str(text);
        self.text.push('\n');
    }
}

/// Where the strings, numbers, words and punctuation of JSON are. A string that is cut short runs to the end.
pub fn tokens(json: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = json.as_bytes();
    let is_punctuation = |byte: &u8| b"{}[],:".contains(byte);
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        let mut rest = bytes[start + 1..].iter();
        let mut escaped = false;
        let length = match &bytes[start] {
            b'"' => rest
                .position(|&byte| {
                    let closes = byte == b'"' && !escaped;
                    escaped = byte == b'\\' && !escaped;
                    closes
                })
                .map(|quote| quote + 1),
            byte if is_punctuation(byte) => Some(0),
            _ => rest.position(|byte| is_punctuation(byte) || byte.is_ascii_whitespace()),
        };
        end = length.map_or(bytes.len(), |length| start + 1 + length);
        Some(start..end)
    })
}
