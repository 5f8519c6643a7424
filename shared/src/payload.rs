//! Where the JSON is in a webhook's body.

use bytes::Bytes;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const FORM: &str = "application/x-www-form-urlencoded";

/// The part of `body` to read as JSON: without a byte order mark, and out of GitHub's `payload=` form field.
///
/// Any other body comes back as it is, and may not be JSON at all.
pub fn json_in(content_type: Option<&str>, body: &Bytes) -> Bytes {
    let body = body.slice_ref(body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body));
    let media_type = content_type.and_then(|value| value.split(';').next());
    let is_form = media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(FORM));
    // curl sends JSON under the form content type unless it is told otherwise.
    if !is_form || matches!(body.trim_ascii_start().first(), Some(b'{' | b'[')) {
        return body;
    }
    let payload = form_urlencoded::parse(&body).find(|(name, _)| name == "payload");
    payload.map_or_else(|| body.clone(), |(_, json)| json.into_owned().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_json() {
        for (content_type, body, json) in [
            (None, "\u{feff}{\"a\":1}", r#"{"a":1}"#),
            (Some(FORM), "payload=%7B%22a%22%3A%22b+c%22%7D", r#"{"a":"b c"}"#),
            (Some("Application/X-WWW-Form-Urlencoded; charset=utf-8"), "x=1&payload=%7B%7D", "{}"),
            (Some(FORM), r#"{"link":"?a&payload=1"}"#, r#"{"link":"?a&payload=1"}"#),
            (Some(FORM), "name=Ada", "name=Ada"),
            (Some("text/plain"), "payload=%7B%7D", "payload=%7B%7D"),
            (None, "", ""),
        ] {
            assert_eq!(json_in(content_type, &Bytes::from(body)), json);
        }
    }
}
