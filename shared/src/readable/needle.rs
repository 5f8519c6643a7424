//! Finding a text as a person would type it: in any case, however the sender escaped it.

use memchr::memmem::Finder;

use super::json;

/// A body is folded a window at a time, so that a search holds no second copy of it.
const WINDOW_BYTES: usize = 64 << 10;

pub struct Needle(Finder<'static>);

/// What ends the folding early.
struct Found;

fn fold(text: &str, out: &mut Vec<u8>) {
    if text.is_ascii() {
        return out.extend(text.bytes().map(|byte| byte.to_ascii_lowercase()));
    }
    for letter in text.chars().flat_map(char::to_lowercase) {
        // Greek has a second lower-case sigma, for the end of a word.
        out.extend(if letter == 'ς' { 'σ' } else { letter }.encode_utf8(&mut [0; 4]).bytes());
    }
}

impl Needle {
    pub fn new(text: &str) -> Self {
        let mut folded = Vec::new();
        fold(text, &mut folded);
        Self(Finder::new(&folded).into_owned())
    }

    /// In bytes as they stand.
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.is_in_pieces(|each| bytes.utf8_chunks().try_for_each(|chunk| each(chunk.valid())))
    }

    /// In what JSON's escapes stand for. A needle that has a backslash may be copied from the JSON itself.
    pub fn is_in_json(&self, json: &[u8]) -> bool {
        self.is_in_pieces(|each| json::unescape(json, each))
            || self.0.needle().contains(&b'\\') && self.is_in(json)
    }

    fn is_in_pieces(
        &self,
        pieces: impl FnOnce(&mut dyn FnMut(&str) -> Result<(), Found>) -> Result<(), Found>,
    ) -> bool {
        let (mut window, overlap) = (Vec::new(), self.0.needle().len());
        let mut take = |mut piece: &str| {
            while !piece.is_empty() {
                let part;
                (part, piece) = piece.split_at(piece.floor_char_boundary(WINDOW_BYTES));
                fold(part, &mut window);
                if window.len() >= WINDOW_BYTES + overlap {
                    self.0.find(&window).map_or(Ok(()), |_| Err(Found))?;
                    window.drain(..window.len() - overlap);
                }
            }
            Ok(())
        };
        pieces(&mut take).is_err() || self.0.find(&window).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_escapes_do_not_hide_a_text() {
        let json = br#"{"a":"\u00d6lz","b":"gid:\/\/x\/9","c":"say \"hi\"","d":"\ud83d\ude00 \u039f\u03a3"}"#;
        for text in ["Ölz", "ölz", "ÖLZ", "gid://x/9", r"gid:\/\/x", r#"say "hi""#, "😀", "ος", r#""a":"ö"#]
        {
            assert!(Needle::new(text).is_in_json(json), "{text}");
        }
        assert!(!Needle::new("olz").is_in_json(json));
    }

    #[test]
    fn a_text_is_found_across_windows() {
        for before in WINDOW_BYTES - 8..WINDOW_BYTES + 8 {
            let body = format!("{}Grüße{}", "x".repeat(before), "x".repeat(WINDOW_BYTES));
            assert!(Needle::new("GRÜßE").is_in_json(body.as_bytes()), "{before}");
        }
    }
}
