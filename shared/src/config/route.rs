use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildcard::WildcardBuilder;

use crate::{Name, ParseError, text_form::text_form};

/// Which events go to which destinations.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteConfig {
    pub source: RouteSource,
    /// Patterns in which `*` stands for any text. Every type if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub types: Option<Vec<String>>,
    /// An expression over `source`, `type`, `id`, `headers`, `query`, `body` and `received_at`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The JSON to deliver in place of the event's body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    pub to: Vec<Name>,
}

/// Whether `text` fits a pattern in which `*` stands for anything.
pub fn fits(pattern: &str, text: &str) -> bool {
    let pattern =
        WildcardBuilder::new(pattern.trim().as_bytes()).without_one_metasymbol().without_escape().build();
    pattern.is_ok_and(|pattern| pattern.is_match(text.as_bytes()))
}

/// Whether an event's type fits a pattern. If its source ends types with an action, as in `issues.opened`, the
/// part before the action also counts.
pub fn fits_type(pattern: &str, event_type: &str, has_actions: impl FnOnce() -> bool) -> bool {
    fits(pattern, event_type)
        || event_type.split_once('.').is_some_and(|(name, _)| fits(pattern, name) && has_actions())
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RouteSource {
    /// `*`: every source but the built-in one.
    Every,
    Named(Name),
}

impl RouteSource {
    pub fn includes(&self, source: &Name) -> bool {
        match self {
            Self::Every => !source.is_built_in_source(),
            Self::Named(name) => name == source,
        }
    }
}

impl FromStr for RouteSource {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.trim() == "*" { Ok(Self::Every) } else { text.parse().map(Self::Named) }
    }
}

impl fmt::Display for RouteSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Every => f.pad("*"),
            Self::Named(name) => name.fmt(f),
        }
    }
}

text_form!(RouteSource, "shop");
