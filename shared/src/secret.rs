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

/// Trims the text, since a pasted secret often brings a newline with it.
impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.trim().to_owned())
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
