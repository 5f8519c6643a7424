use base64::{Engine, engine::general_purpose::STANDARD};

use super::{Encoding, Key, Signing, header};
use crate::{Headers, Timestamp};

impl Signing {
    /// Adds the headers that sign `body`. Only Standard Webhooks signs `id`.
    ///
    /// Stripe and Standard Webhooks carry a signature for each key; the others use the first.
    pub fn sign(&self, headers: &mut Headers, keys: &[Key], id: &str, now: Timestamp, body: &[u8]) {
        let seconds = now.seconds();
        let signatures = |preamble: &str, most: usize| -> Vec<String> {
            let encode = |digest| match self.encoding() {
                Encoding::Hex => hex::encode(digest),
                Encoding::Base64 => STANDARD.encode(digest),
            };
            keys.iter()
                .take(most)
                .map(|key| self.label().to_owned() + &encode(key.digest(preamble, body)))
                .collect()
        };
        let value = match self {
            Self::Stripe => {
                format!("t={seconds},{}", signatures(&format!("{seconds}."), keys.len()).join(","))
            }
            Self::Standard => {
                headers.push(header::STANDARD.id, id);
                headers.push(header::STANDARD.timestamp, &seconds.to_string());
                signatures(&format!("{id}.{seconds}."), keys.len()).join(" ")
            }
            _ => signatures("", 1).concat(),
        };
        headers.push(self.signature_header(&Headers::default()), &value);
    }
}
