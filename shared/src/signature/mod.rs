//! The signature schemes. All are HMAC-SHA256 over the body's bytes as received.

mod claim;
mod key;
mod sign;

pub use claim::{Claim, Flaw};
pub use key::{Key, SecretError, standard_secret};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a sender signs, by the name used in the config file.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Scheme {
    Shopify,
    Stripe,
    Github,
    /// Standard Webhooks, also under Svix's header names.
    Standard,
    /// A signature over the body alone, in a header of the tool's choosing.
    Hmac,
}

impl Scheme {
    /// Whether its types can end in an action, as `issues.opened` and `Product.delete` do.
    pub fn has_actions(self) -> bool {
        matches!(self, Self::Github | Self::Shopify)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
}

/// A scheme with all that is needed to sign and verify in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Signing {
    Shopify,
    Stripe,
    Github,
    Standard,
    /// `header` is in lower case.
    Hmac {
        header: String,
        prefix: String,
        encoding: Encoding,
    },
}

/// The names of the headers that the schemes read and write.
pub mod header {
    pub const SHOPIFY_SIGNATURE: &str = "x-shopify-hmac-sha256";
    /// Shopify's newer Events headers have no `x-`.
    pub const SHOPIFY_EVENTS_SIGNATURE: &str = "shopify-hmac-sha256";
    pub const STRIPE_SIGNATURE: &str = "stripe-signature";
    pub const GITHUB_SIGNATURE: &str = "x-hub-signature-256";
    pub const STANDARD: StandardNames =
        StandardNames { id: "webhook-id", timestamp: "webhook-timestamp", signature: "webhook-signature" };
    pub const SVIX: StandardNames =
        StandardNames { id: "svix-id", timestamp: "svix-timestamp", signature: "svix-signature" };

    pub struct StandardNames {
        pub id: &'static str,
        pub timestamp: &'static str,
        pub signature: &'static str,
    }

    impl StandardNames {
        /// All three headers come from one family, so the id that is stored is the id that was verified.
        pub fn of(headers: &crate::Headers) -> Self {
            let svix = headers.get(STANDARD.signature).is_none() && headers.get(SVIX.signature).is_some();
            if svix { SVIX } else { STANDARD }
        }
    }
}

impl Signing {
    /// The schemes that need no settings.
    pub const FIXED: [Self; 4] = [Self::Shopify, Self::Stripe, Self::Github, Self::Standard];

    pub fn scheme(&self) -> Scheme {
        match self {
            Self::Shopify => Scheme::Shopify,
            Self::Stripe => Scheme::Stripe,
            Self::Github => Scheme::Github,
            Self::Standard => Scheme::Standard,
            Self::Hmac { .. } => Scheme::Hmac,
        }
    }

    /// The header that holds this request's signature, or would.
    pub fn signature_header(&self, headers: &crate::Headers) -> &str {
        match self {
            Self::Shopify if headers.get(header::SHOPIFY_EVENTS_SIGNATURE).is_some() => {
                header::SHOPIFY_EVENTS_SIGNATURE
            }
            Self::Shopify => header::SHOPIFY_SIGNATURE,
            Self::Stripe => header::STRIPE_SIGNATURE,
            Self::Github => header::GITHUB_SIGNATURE,
            Self::Standard => header::StandardNames::of(headers).signature,
            Self::Hmac { header, .. } => header,
        }
    }

    pub fn encoding(&self) -> Encoding {
        match self {
            Self::Stripe | Self::Github => Encoding::Hex,
            Self::Shopify | Self::Standard => Encoding::Base64,
            Self::Hmac { encoding, .. } => *encoding,
        }
    }

    /// What stands before each encoded digest in the signature header.
    fn label(&self) -> &str {
        match self {
            Self::Shopify => "",
            Self::Stripe => "v1=",
            Self::Github => "sha256=",
            Self::Standard => "v1,",
            Self::Hmac { prefix, .. } => prefix,
        }
    }
}
