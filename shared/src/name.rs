use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use crate::{ParseError, text_form::text_form};

/// The name of a source or destination. It is safe in a URL, a header and a terminal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

impl Name {
    const BUILT_IN_SOURCE: &str = "switchboard";
    const VARIABLE_PREFIX: &str = "env-";

    /// The source of the server's own alerts and test events.
    pub fn built_in_source() -> Self {
        Self(Self::BUILT_IN_SOURCE.into())
    }

    /// Stands in for a stored name that cannot be read.
    pub fn unreadable() -> Self {
        Self("unreadable-name-in-a-damaged-row".into())
    }

    pub fn is_built_in_source(&self) -> bool {
        &*self.0 == Self::BUILT_IN_SOURCE
    }

    /// The name of the secret that holds the value of a route's `${variable}`.
    pub fn for_variable(variable: &str) -> Option<Self> {
        let is_fit = variable.len() < 64 && variable.trim() == variable;
        is_fit.then(|| format!("{}{variable}", Self::VARIABLE_PREFIX))?.parse().ok()
    }

    /// The variable whose value the secret of this name holds.
    pub fn variable(&self) -> Option<&str> {
        self.strip_prefix(Self::VARIABLE_PREFIX)
    }
}

impl FromStr for Name {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = text.trim();
        let valid = name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
        if !valid {
            return Err(ParseError::expected(text, "a name: use up to 64 letters, digits, - and _"));
        }
        Ok(Self(name.into()))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

text_form!(Name, "team-chat");
