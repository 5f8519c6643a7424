//! Which of a sender's headers and query parameters are never stored. All names are in lower case.

use switchboard_shared::{TRANSPORT_HEADERS, signature::Signing};

/// A name with one of these anywhere in it holds a credential, as `x-authtoken` does.
const SECRET_PARTS: [&str; 11] = [
    "auth",
    "cookie",
    "token",
    "secret",
    "passw",
    "passphrase",
    "apikey",
    "jwt",
    "credential",
    "session",
    "bearer",
];
/// Words that only look as if they had one.
const HARMLESS_WORDS: [&str; 8] =
    ["author", "authors", "authored", "coauthor", "authority", "secretary", "tokenizer", "possession"];
/// Signatures whose names do not say so: those of Plaid, Sumsub and Trello.
const OTHER_SIGNATURES: [&str; 3] = ["plaid-verification", "x-payload-digest", "x-trello-webhook"];
/// These mark a credential only as whole words.
const SECRET_WORDS: [&str; 4] = ["sig", "sign", "pass", "pwd"];
/// Most keys and hashes are harmless, such as `x-event-key`. One that follows these words is a credential, as
/// Flutterwave's `verif-hash` is.
const SECRET_KEYS: [&str; 17] = [
    "api",
    "access",
    "app",
    "admin",
    "client",
    "functions",
    "license",
    "master",
    "private",
    "security",
    "shared",
    "signing",
    "subscription",
    "verif",
    "verification",
    "verify",
    "webhook",
];

pub fn is_signature(name: &str, signing: Option<&Signing>) -> bool {
    matches!(signing, Some(Signing::Hmac { header, .. }) if header == name)
        || name.contains("signature")
        || name.contains("hmac")
        || name.ends_with("-sig")
        || name.ends_with("-mac")
        || OTHER_SIGNATURES.contains(&name)
}

/// With a stored body, a GitHub or Shopify signature is enough to forge a new event.
pub fn is_secret_header(name: &str, signing: Option<&Signing>) -> bool {
    let mut before = "";
    let mut is_secret = |word| {
        let before = std::mem::replace(&mut before, word);
        SECRET_WORDS.contains(&word)
            || matches!(word, "key" | "hash") && SECRET_KEYS.contains(&before)
            || word.len() > 2
                && SECRET_PARTS.iter().any(|part| word.contains(part))
                && !HARMLESS_WORDS.contains(&word)
    };
    is_signature(name, signing) || name.split(['-', '_', '.']).any(&mut is_secret)
}

pub fn is_withheld_header(name: &str, signing: Option<&Signing>) -> bool {
    TRANSPORT_HEADERS.contains(&name)
        || matches!(name, "accept" | "accept-encoding")
        || is_secret_header(name, signing)
}

/// People put `?key=` or `?code=` into an address as a password.
pub fn is_secret_parameter(name: &str) -> bool {
    matches!(name, "key" | "code")
        || name.ends_with("key") && !name.contains(['-', '_'])
        || is_secret_header(name, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_their_words() {
        let secret = "authorization proxy-authorization x-auth x-authtoken x-oauth-user x-author-token x-api-key
            x_api_key x-functions-key x-hub-signature-256 x-sign cookie x-gitlab-token x-session-id x-password
            verif-hash x-verification-key plaid-verification x-payload-digest x-trello-webhook x-airtable-content-mac";
        for name in secret.split_whitespace() {
            assert!(is_withheld_header(name, None), "{name}");
        }
        let plain =
            "x-author x-author-name x-authority x-event-key idempotency-key x-design x-signal x-passenger
            linear-event x-wc-webhook-topic traceparent x-commit-hash x-verification-status x-payload-digest-alg";
        for name in plain.split_whitespace() {
            assert!(!is_withheld_header(name, None), "{name}");
        }
        assert!(["key", "code", "access_token", "accesskey", "sig"].into_iter().all(is_secret_parameter));
        assert!(!["shop", "author", "country_code", "event_key"].into_iter().any(is_secret_parameter));
    }
}
