//! The signature schemes, written from the senders' own descriptions.
//!
//! They share no code and no HMAC library with the product, so one mistake cannot pass on both sides.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::hmac;

pub fn unix_seconds() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64
}

pub(crate) fn hmac_sha256(key: &[u8], preamble: &str, body: &[u8]) -> hmac::Tag {
    let mut context = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    context.update(preamble.as_bytes());
    context.update(body);
    context.sign()
}

/// One entry of a Standard Webhooks signature header.
pub(crate) fn standard_signature(secret: &str, id: &str, timestamp: &str, body: &[u8]) -> String {
    let key = STANDARD.decode(secret.strip_prefix("whsec_").expect("a whsec_ secret")).unwrap();
    format!("v1,{}", STANDARD.encode(hmac_sha256(&key, &format!("{id}.{timestamp}."), body)))
}
