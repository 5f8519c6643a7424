//! The signature doctor: why a request was refused, for the operator alone.

use std::time::Duration;

use switchboard_shared::{
    Name, Readable, Secret, limits,
    signature::{Encoding, Flaw, Key, Scheme, Signing},
};

use super::{Fault, Sources, Upload, Webhook, source::Source};
use crate::base::withheld::is_signature;

/// How much may be hashed for one diagnosis, so that a forgery stays cheap.
const HASHING_BYTES: usize = 8 << 20;

pub fn diagnose(sources: &Sources, webhook: &Webhook, fault: &Fault) -> String {
    let Some(source) = sources.by_name.get(&webhook.source) else { return String::new() };
    let body = match &webhook.upload {
        Upload::Body(body) => body.as_ref(),
        Upload::TooLarge(_) => &[],
    };
    let case = Case { sources, source, webhook, body };
    match fault {
        Fault::TooLarge | Fault::LongId => fault.answer().message,
        Fault::NoId => {
            format!(
                "The signature is right, but there is no id in {}.{}",
                place_of_id(source),
                why_unread(webhook)
            )
        }
        Fault::IdFailed(cause) => format!("The signature is right, but the source's id failed: {cause}."),
        Fault::NoType(cause) => format!("The signature is right, but the source's type failed: {cause}."),
        Fault::Signature(Flaw::Missing { header }) => case.missing(header),
        Fault::Signature(Flaw::Malformed { header }) => case.malformed(header),
        Fault::Signature(Flaw::Mismatch) => case.mismatch(),
        Fault::Signature(Flaw::Stale { seconds }) => format!(
            "The signature is right, but its time is {} s {} this server's clock, and only {} s pass. {}",
            seconds.unsigned_abs(),
            if *seconds > 0 { "behind" } else { "ahead of" },
            Duration::as_secs(&limits::SIGNATURE_TOLERANCE),
            if *seconds > 0 { "A clock is off, or this is a replay." } else { "A clock is off." },
        ),
    }
}

fn place_of_id(source: &Source) -> String {
    match source.config.scheme {
        Scheme::Shopify => "the X-Shopify-Webhook-Id header".into(),
        Scheme::Stripe => "the body's id field".into(),
        Scheme::Github => "the X-GitHub-Delivery header".into(),
        Scheme::Standard => "the webhook-id header".into(),
        Scheme::Hmac => source.config.id.clone().unwrap_or_default(),
    }
}

/// A sentence to add, if the body has no fields.
fn why_unread(webhook: &Webhook) -> String {
    let Upload::Body(body) = &webhook.upload else { return String::new() };
    let cause = Readable::of(&webhook.headers, body).json().err();
    cause.map(|cause| format!(" Its body could not be looked into: {cause}.")).unwrap_or_default()
}

struct Case<'a> {
    sources: &'a Sources,
    source: &'a Source,
    webhook: &'a Webhook,
    body: &'a [u8],
}

impl Case<'_> {
    fn missing(&self, header: &str) -> String {
        let (headers, ours) = (&self.webhook.headers, self.source.config.scheme);
        let others = Signing::FIXED.into_iter().filter(|signing| signing.scheme() != ours);
        if let Some(theirs) =
            others.into_iter().find(|signing| headers.get(signing.signature_header(headers)).is_some())
        {
            let fix = match self.signer_in(&theirs) {
                Some(name) if *name != self.webhook.source => format!("Point the sender at /hooks/{name}."),
                _ => format!("Set scheme = \"{}\", or point the sender at another source.", theirs.scheme()),
            };
            return format!(
                "It has the {} scheme's headers, but this source's scheme is {ours}. {fix}",
                theirs.scheme()
            );
        }
        let expected = self.source.signing.signature_header(headers);
        match headers.iter().find(|(name, _)| *name != expected && is_signature(name, None)) {
            Some((other, _)) if header == expected => {
                format!(
                    "The {header} header is missing, but there is a {other}. The hmac scheme can read that one."
                )
            }
            _ => format!("The {header} header is missing. Check that the sending tool has a secret set."),
        }
    }

    fn malformed(&self, header: &str) -> String {
        let signing = &self.source.signing;
        let wanted = signing.encoding();
        let other = if wanted == Encoding::Hex { Encoding::Base64 } else { Encoding::Hex };
        let Ok(claim) = signing.claim_encoded_as(&self.webhook.headers, other) else {
            return format!(
                "The {header} header is not in the form that the {} scheme uses.",
                signing.scheme()
            );
        };
        let secret = if self.source.signing_keys.iter().any(|key| claim.matches(key, self.body)) {
            "right"
        } else {
            "wrong too"
        };
        format!("The signature is {other} where {wanted} belongs. The secret is {secret}.")
    }

    fn mismatch(&self) -> String {
        if let Some(name) = self.signer_in(&self.source.signing) {
            return format!(
                "It is signed with the secret of source {name}. Point the sender at /hooks/{name}, or swap the secrets."
            );
        }
        // Stripe uses a whsec_ secret as text, and Standard Webhooks decodes it. Senders mix the two up.
        let decodes = self.source.config.scheme == Scheme::Standard;
        let (misread, how) =
            if decodes { (Scheme::Stripe, "as text") } else { (Scheme::Standard, "base64-decoded") };
        if self.signed_with(&self.source.signing, misread, self.source.config.secret.as_ref()) {
            return format!("The secret is right, but the sender uses it {how}, which this scheme does not.");
        }
        let hint = match self.source.config.scheme {
            Scheme::Shopify => {
                " Hooks made in the shop's admin use the key shown there; an app's use its client secret."
            }
            Scheme::Stripe => {
                " Stripe has one secret for each endpoint, and others for test mode and its CLI."
            }
            _ => "",
        };
        format!(
            "The signature matches no secret: the secret is wrong, the body was changed, or it is forged.{hint}"
        )
    }

    fn signed_with(&self, signing: &Signing, read_as: Scheme, secret: Option<&Secret>) -> bool {
        let key = secret.and_then(|secret| Key::new(read_as, secret.expose()).ok());
        key.zip(signing.claim(&self.webhook.headers).ok())
            .is_some_and(|(key, claim)| claim.matches(&key, self.body))
    }

    /// The source whose secret signed this request in the given scheme.
    fn signer_in(&self, signing: &Signing) -> Option<&Name> {
        let mut affordable = self.sources.by_name.iter().take(HASHING_BYTES / self.body.len().max(1));
        let signed =
            |source: &Source| self.signed_with(signing, signing.scheme(), source.config.secret.as_ref());
        affordable.find(|(_, source)| signed(source)).map(|(name, _)| name)
    }
}
