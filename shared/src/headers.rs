use serde::{Deserialize, Serialize};

/// The headers that tell of one connection, and never of the event.
pub const TRANSPORT_HEADERS: [&str; 9] = [
    "host",
    "connection",
    "keep-alive",
    "content-length",
    "transfer-encoding",
    "upgrade",
    "te",
    "trailer",
    "expect",
];

/// How the names of Switchboard's own headers begin. A sender's or a config's header may not.
pub const OWN_HEADER_PREFIX: &str = "switchboard-";
const SOURCE: &str = "switchboard-source";
const EVENT_TYPE: &str = "switchboard-event-type";
const EVENT_ID: &str = "switchboard-event-id";
const TRY: &str = "switchboard-try";
/// Those that every delivery carries.
pub const OWN_HEADERS: [&str; 4] = [SOURCE, EVENT_TYPE, EVENT_ID, TRY];

/// Names of the lines that are no headers. HTTP allows neither character in a name.
const QUERY: &str = "?";
const CONTENT_DIGEST: &str = "=";

/// HTTP headers as one text, a `name:value` line each, with names in lower case.
///
/// One text is one allocation, one column and one copy across the wasm boundary. A request's query travels and
/// is stored in it too, as a line that is not listed among the headers.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Headers(String);

impl Headers {
    /// Adds the headers that tell a receiver which event a request carries.
    pub fn push_event(&mut self, source: &str, event_type: &str, sender_id: &str) {
        self.extend([(SOURCE, source), (EVENT_TYPE, event_type), (EVENT_ID, sender_id)]);
    }

    pub fn push_try_number(&mut self, number: u32) {
        self.push(TRY, &number.to_string());
    }

    /// Takes the text that [`Headers::as_text`] gave.
    pub fn from_text(text: String) -> Self {
        Self(text)
    }

    pub fn as_text(&self) -> &str {
        &self.0
    }

    pub fn into_text(self) -> String {
        self.0
    }

    /// Control characters become spaces, so that a value can never start another header.
    pub fn push(&mut self, name: &str, value: &str) {
        let start = self.0.len();
        self.push_clean(name);
        if let Some(name) = self.0.get_mut(start..) {
            name.make_ascii_lowercase();
        }
        self.0.push(':');
        self.push_clean(value.trim());
        self.0.push('\n');
    }

    fn push_clean(&mut self, text: &str) {
        // Without an early exit the compiler looks at many bytes at once.
        if text.bytes().fold(false, |found, byte| found | byte.is_ascii_control()) {
            self.0.extend(text.chars().map(|c| if c.is_ascii_control() { ' ' } else { c }));
        } else {
            self.0.push_str(text);
        }
    }

    /// The first value under `name`, which must be in lower case.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.split_terminator('\n').find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }

    /// Keeps a request's query, without its `?`.
    pub fn push_query(&mut self, query: &str) {
        if !query.is_empty() {
            self.push(QUERY, query);
        }
    }

    pub fn query(&self) -> &str {
        self.get(QUERY).unwrap_or_default()
    }

    /// What stands in for the headers of an event whose content is erased, so that a repeat can be compared to it.
    pub fn of_content_digest(digest: &str) -> Self {
        Self::from_iter([(CONTENT_DIGEST, digest)])
    }

    pub fn content_digest(&self) -> Option<&str> {
        self.get(CONTENT_DIGEST)
    }

    /// The headers whose names `keep` accepts.
    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        let mut kept = String::with_capacity(self.0.len() + 160);
        self.iter()
            .filter(|(name, _)| keep(name))
            .for_each(|(name, value)| kept.extend([name, ":", value, "\n"]));
        Self(kept)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        Self::pairs_in(&self.0)
    }

    pub fn pairs_in(text: &str) -> impl Iterator<Item = (&str, &str)> + Clone {
        text.split_terminator('\n')
            .filter_map(|line| line.split_once(':'))
            .filter(|(name, _)| !matches!(*name, QUERY | CONTENT_DIGEST))
    }
}

impl<N: AsRef<str>, V: AsRef<str>> Extend<(N, V)> for Headers {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, pairs: I) {
        for (name, value) in pairs {
            self.push(name.as_ref(), value.as_ref());
        }
    }
}

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut headers = Self(String::with_capacity(384));
        headers.extend(pairs);
        headers
    }
}

/// Shows names only, because values include signatures and tokens.
impl std::fmt::Debug for Headers {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_list().entries(self.iter().map(|(name, _)| name)).finish()
    }
}
