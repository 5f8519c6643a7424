use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Text that must stay out of logs: it has no `Display`, and its `Debug` shows nothing.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String")]
pub struct Secret(String);

impl Secret {
    /// Stands for a secret in a printed config. Applying it keeps the stored value.
    pub const PLACEHOLDER: &str = "<stored>";

    pub fn placeholder() -> Self {
        Self::from(Self::PLACEHOLDER)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// Whether a character comes along unseen with a paste: a zero-width space, a byte order mark, a soft hyphen
/// or a mark of direction. The joiners that emoji and some scripts need are not among them.
pub fn is_invisible(character: char) -> bool {
    matches!(character, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// Trims the text, since a pasted secret often brings a newline or a byte order mark with it.
impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(
            text.trim_matches(|it: char| {
                it.is_whitespace() || is_invisible(it) || matches!(it, '\u{200c}' | '\u{200d}')
            })
            .to_owned(),
        )
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self::from(text.as_str())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
