//! Which of a sender's headers are stored, shown and passed on.

use switchboard_shared::{Headers, OWN_HEADER_PREFIX, signature::Signing};

use crate::base::withheld::{is_secret_header, is_secret_parameter, is_withheld_header};

/// Headers that are stored but not passed on. A receiver would take them to tell of our request, or obey them.
const NOT_FORWARDED: [&str; 17] = [
    "cdn-loop",
    "date",
    "forwarded",
    "host",
    "idempotency-key",
    "origin",
    "range",
    "referer",
    "remote-user",
    "true-client-ip",
    "user-agent",
    "via",
    "x-client-ip",
    "x-method-override",
    "x-real-ip",
    "x-rewrite-url",
    "x-scheme",
];
const NOT_FORWARDED_PREFIXES: [&str; 16] = [
    "accept",
    "cf-",
    "fly-",
    "if-",
    "mf-",
    "proxy-",
    "sec-",
    "svix-",
    OWN_HEADER_PREFIX,
    "webhook-",
    "x-amzn-",
    "x-envoy-",
    "x-forwarded-",
    "x-http-method",
    "x-middleware-",
    "x-original-",
];

/// Secrets are dropped before an event is stored, so nothing downstream can leak them.
pub fn storable_headers(headers: &Headers, signing: &Signing) -> Headers {
    let mut storable = headers.filtered(|name| !is_withheld_header(name, Some(signing)));
    let is_harmless = |parameter: &&str| {
        url::form_urlencoded::parse(parameter.as_bytes())
            .all(|(name, _)| !is_secret_parameter(&name.to_lowercase()))
    };
    if !headers.query().is_empty() {
        storable.push_query(&headers.query().split('&').filter(is_harmless).collect::<Vec<_>>().join("&"));
    }
    storable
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
        let hidden = is_secret_header(name, signing) || looks_like_digest(value);
        (name.to_owned(), if hidden { "<hidden>" } else { value }.to_owned())
    };
    headers.iter().map(mask).collect()
}

/// The stored headers that describe the event, which a destination gets with the original body.
pub fn descriptive_headers(stored: &Headers) -> Headers {
    stored.filtered(|name| {
        matches!(name, "content-type" | "content-encoding")
            || !NOT_FORWARDED.contains(&name)
                && !NOT_FORWARDED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                // An event that an earlier release stored can have more.
                && !is_withheld_header(name, None)
    })
}

pub fn content_type(headers: &Headers) -> &str {
    headers.get("content-type").unwrap_or("application/octet-stream")
}
