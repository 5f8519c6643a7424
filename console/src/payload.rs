//! An event's body, as people want to read it.

use bytes::Bytes;

/// The JSON in an event's body, given the event's headers. Any other body comes back as it is.
pub fn readable(headers: &[(String, String)], body: &Bytes) -> Bytes {
    let content_type = headers.iter().find(|(name, _)| name == "content-type");
    switchboard_shared::json_in(content_type.map(|(_, value)| value.as_str()), body)
}
