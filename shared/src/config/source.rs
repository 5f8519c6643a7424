use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Period, Secret,
    signature::{Encoding, Scheme, Signing},
};

/// A tool that posts to `/hooks/<name>`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceConfig {
    pub scheme: Scheme,
    /// If left out, the stored one is kept, or one is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
    /// A second secret that also passes, during a rotation. If left out, the stored one is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_secret: Option<Secret>,
    /// An expression. Events with the same value reach `ordered` destinations in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// An alert goes out when no event has come for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect_every: Option<Period>,
    /// For `hmac`: the header that holds the signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// For `hmac`: what stands before the signature, such as `sha256=`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// For `hmac`: `hex` if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<Encoding>,
    /// For `hmac`: an expression that gives the event's id. Without it, every request is a new event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// For `hmac`: an expression that gives the event's type.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
}

impl SourceConfig {
    pub fn new(scheme: Scheme) -> Self {
        Self {
            scheme,
            secret: None,
            previous_secret: None,
            key: None,
            expect_every: None,
            header: None,
            prefix: None,
            encoding: None,
            id: None,
            event_type: None,
        }
    }

    pub fn signing(&self) -> Signing {
        match self.scheme {
            Scheme::Shopify => Signing::Shopify,
            Scheme::Stripe => Signing::Stripe,
            Scheme::Github => Signing::Github,
            Scheme::Standard => Signing::Standard,
            Scheme::Hmac => Signing::Hmac {
                header: self.header.as_deref().unwrap_or_default().trim().to_ascii_lowercase(),
                prefix: self.prefix.clone().unwrap_or_default(),
                encoding: self.encoding.unwrap_or_default(),
            },
        }
    }
}

/// A place in a request: `headers.x-request-id` or `body.data.id`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Field {
    /// The name, in lower case.
    Header(String),
    Body(Vec<String>),
}

impl Field {
    /// The place that `text` names, if it has only dots between its names. Here a `-` is part of a name.
    pub fn plain(text: &str) -> Option<Self> {
        let is_plain = text.trim().chars().all(|it| it.is_alphanumeric() || "._-@$#:".contains(it));
        Self::split(text).filter(|_| is_plain)
    }

    /// Takes whatever stands between dots, brackets and quotes for a name.
    pub fn split(text: &str) -> Option<Self> {
        let steps: Vec<_> =
            text.trim().split(['.', '[', ']', '"', '\'']).filter(|step| !step.is_empty()).collect();
        match steps.split_first()? {
            (&"headers", [name]) => Some(Self::Header(name.to_ascii_lowercase())),
            (&"body", path @ [_, ..]) if path.len() <= Self::LONGEST_PATH => {
                Some(Self::Body(path.iter().map(|&step| step.to_owned()).collect()))
            }
            _ => None,
        }
    }

    /// The places that an expression mentions, as far as a glance can tell.
    pub fn all_in(expression: &str) -> impl Iterator<Item = Self> {
        expression.split(|it: char| it.is_whitespace() || "|~+(),".contains(it)).filter_map(Self::split)
    }

    const LONGEST_PATH: usize = 32;
}
