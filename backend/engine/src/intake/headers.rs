//! Which of a sender's headers are secret, which are stored, and which are passed on.

use switchboard_shared::{
    Headers,
    signature::{Scheme, Signing},
};

/// They describe the hop, not the event.
const TRANSPORT: [&str; 8] = [
    "host",
    "connection",
    "keep-alive",
    "content-length",
    "transfer-encoding",
    "accept",
    "accept-encoding",
    "expect",
];

pub fn is_signature(name: &str, signing: Option<&Signing>) -> bool {
    matches!(signing, Some(Signing::Hmac { header, .. }) if header == name)
        || name.contains("signature")
        || name.contains("hmac")
        || name.ends_with("-sig")
}

/// With a stored body, a GitHub or Shopify signature is enough to forge a new event.
fn is_secret(name: &str, signing: Option<&Signing>) -> bool {
    const WORDS: [&str; 9] =
        ["auth", "cookie", "token", "secret", "password", "api-key", "apikey", "jwt", "credential"];
    is_signature(name, signing) || WORDS.iter().any(|word| name.contains(word))
}

/// Secrets are dropped before an event is stored, so nothing downstream can leak them.
pub fn storable_headers(headers: &Headers, signing: &Signing) -> Headers {
    headers.filtered(|name| !TRANSPORT.contains(&name) && !is_secret(name, Some(signing)))
}

/// A refused request's headers, for the operator.
pub fn masked_headers(headers: &Headers, signing: Option<&Signing>) -> Vec<(String, String)> {
    // A tool can put its signature under any name, and a misconfigured source does not know which.
    let looks_like_digest = |value: &str| {
        value
            .split(['=', ',', ' '])
            .any(|word| matches!(word.len(), 43 | 64) && !word.contains(['.', '-', '(']))
    };
    let mask = |(name, value): (&str, &str)| {
        let hidden = is_secret(name, signing) || looks_like_digest(value);
        (name.to_owned(), if hidden { "<hidden>" } else { value }.to_owned())
    };
    headers.iter().map(mask).collect()
}

/// The stored headers that a destination needs to understand the original body.
pub fn descriptive_headers(headers: &Headers, scheme: Option<Scheme>) -> Headers {
    const SHOPIFY: [&str; 12] = [
        "topic",
        "sub-topic",
        "shop-domain",
        "api-version",
        "webhook-id",
        "event-id",
        "triggered-at",
        "name",
        "test",
        "action",
        "handle",
        "resource-id",
    ];
    const GITHUB: [&str; 5] =
        ["event", "delivery", "hook-id", "hook-installation-target-id", "hook-installation-target-type"];
    let among = |name: Option<&str>, list: &[&str]| name.is_some_and(|name| list.contains(&name));
    headers.filtered(|name| match scheme {
        _ if matches!(name, "content-type" | "content-encoding") => true,
        Some(Scheme::Shopify) => among(name.trim_start_matches("x-").strip_prefix("shopify-"), &SHOPIFY),
        Some(Scheme::Github) => among(name.strip_prefix("x-github-"), &GITHUB),
        _ => false,
    })
}

pub fn content_type(headers: &Headers) -> &str {
    headers.get("content-type").unwrap_or("application/octet-stream")
}
