//! A try on its way out, and what a host says became of it.

use std::{borrow::Cow, ops::Index, sync::Arc, time::Duration};

use bytes::Bytes;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use switchboard_shared::{
    DeliveryId, Headers, IdempotencyKey, Name, Secret, Timestamp,
    model::Outcome,
    signature::{Key, Signing},
};
use url::{Position, Url};

use crate::expr::Secrets;

const HIDDEN: &str = "<hidden>";
/// Anything shorter would be found in any answer.
pub(crate) const SHORTEST_SECRET: usize = HIDDEN.len();

/// Names one try. Every ticket that a host is given must come back in exactly one [`Report`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket {
    pub delivery: DeliveryId,
    pub number: u32,
}

/// A real destination, ready to be sent to.
pub(crate) struct Address {
    pub url: Url,
    pub has_secret_host: bool,
    pub key: Key,
    pub previous_key: Option<(Key, Timestamp)>,
    pub headers: Headers,
}

impl Address {
    /// Hides this address's secrets in an answer that echoes them, as error pages do.
    pub fn redact(&self, answer: String, secrets: &Secrets) -> String {
        if answer.len() < SHORTEST_SECRET {
            return answer;
        }
        let as_json = |secret: &Secret| serde_json::Value::from(secret.expose()).to_string();
        let as_sent: Vec<_> = secrets.values().map(as_json).collect();
        let in_body = as_sent.iter().filter_map(|quoted| quoted.get(1..quoted.len() - 1));
        let target = self.url.index(Position::BeforePath..Position::AfterQuery);
        let whole = self
            .headers
            .iter()
            .map(|(_, value)| value)
            .chain([target])
            .chain(self.url.host_str().filter(|_| self.has_secret_host));
        let pieces = whole.clone().flat_map(|secret| secret.split([' ', '/', '?', '&', '=']));
        let hide = |answer: String, secret: &str| {
            let answer = answer.replace(secret, HIDDEN);
            // The answer may have been cut off within a secret.
            let lengths = (SHORTEST_SECRET..secret.len().min(answer.len() + 1)).rev();
            let before = lengths.filter_map(|length| answer.strip_suffix(secret.get(..length)?)).next();
            before.map(|before| before.to_owned() + HIDDEN).unwrap_or(answer)
        };
        let all = in_body.chain(secrets.values().map(Secret::expose)).chain(whole).chain(pieces);
        all.filter(|secret| secret.len() >= SHORTEST_SECRET).fold(answer, hide)
    }
}

/// A recorded try for the host to POST. It follows no redirect, and reads at most
/// [`switchboard_shared::limits::ANSWER_BYTES`] of the answer, within the timeout.
pub struct Dispatch {
    pub ticket: Ticket,
    pub destination: Name,
    pub body: Bytes,
    pub timeout: Duration,
    /// A try that has not begun by then could outlast its claim, and must come back as [`Ending::NotStarted`].
    pub start_by: Timestamp,
    pub outlook: Outlook,
    pub(crate) address: Arc<Address>,
    pub(crate) key: IdempotencyKey,
    pub(crate) headers: Headers,
}

/// How a try will probably go.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    /// So quickly that this many tries may take turns at one connection.
    Quick { turns: u32 },
    #[default]
    Usual,
    /// It will take its whole timeout, so there is no hurry to start it.
    Hanging,
}

impl Dispatch {
    pub fn url(&self) -> &Url {
        &self.address.url
    }

    /// Every header of the request, signed at `now`.
    pub fn headers(&self, now: Timestamp) -> Headers {
        let Address { key, previous_key, headers: extra, .. } = &*self.address;
        let mut headers = Headers::from_text(String::with_capacity(768));
        headers.extend(extra.iter());
        let ours =
            self.headers.iter().chain([("user-agent", concat!("Switchboard/", env!("CARGO_PKG_VERSION")))]);
        for (name, value) in ours.filter(|(name, _)| extra.get(name).is_none()) {
            // Servers and runtimes disagree on what other bytes in a header mean.
            headers.push(name, &Cow::from(utf8_percent_encode(value, CONTROLS)));
        }
        let id = self.key.to_string();
        headers.push("idempotency-key", &id);
        let mut keys = vec![key.clone()];
        keys.extend(previous_key.iter().filter(|(_, until)| now < *until).map(|(key, _)| key.clone()));
        Signing::Standard.sign(&mut headers, &keys, &id, now, &self.body);
        headers
    }
}

#[derive(Debug, Clone)]
pub struct Report {
    pub ticket: Ticket,
    pub took: Duration,
    pub ending: Ending,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Ending {
    Answered {
        status: u16,
        retry_after: Option<String>,
        body: Vec<u8>,
    },
    /// `detail` must not hold the URL.
    Failed {
        cause: Outcome,
        detail: String,
    },
    /// It was certainly not sent.
    NotStarted,
    /// Nobody knows. It may still be in flight, until its claim runs out.
    Lost,
}

impl Ending {
    pub fn timeout() -> Self {
        Self::Failed { cause: Outcome::Timeout, detail: "no answer within the timeout".into() }
    }
}

/// How many more tries a destination may start, with `own` of its tries among `all` in flight.
///
/// Half of the host's `most` goes to whoever asks first. The other half is kept in equal shares, so that hanging
/// destinations cannot take every try from a healthy one.
pub(crate) fn free_tries(most: usize, all: usize, own: u32, destinations: usize) -> u32 {
    let share = (most / 2 / destinations.max(1)).max(1);
    let free = (most / 2).saturating_sub(all).max(share.saturating_sub(own as usize));
    free.min(most.saturating_sub(all)).try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::free_tries;

    #[test]
    fn hanging_destinations_leave_a_share_of_the_tries_for_a_healthy_one() {
        let all = (0..40).fold(0, |all, _| all + free_tries(256, all, 0, 41).min(32) as usize);
        assert_eq!([0, 3].map(|own| free_tries(256, all, own, 41)), [3, 0]);
        assert_eq!(free_tries(256, 256, 0, 500), 0);
    }
}
