//! The one reader of a webhook's body. Ids, types, expressions, search and the viewer all see what it gives.
//! Destinations do not: they get the bytes as sent.

mod form;
pub mod json;

use std::io::Read;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
pub use form::fields_as_json;

use crate::{Headers, limits};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const FORM: &str = "application/x-www-form-urlencoded";

/// Why a body has no fields. Each message completes "The body could not be looked into: ".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is XML or HTML, and only JSON and URL-encoded forms have fields")]
    Xml,
    #[error("it is neither JSON nor a URL-encoded form")]
    OtherFormat,
    #[error("it starts as JSON, but is cut off or malformed")]
    MalformedJson,
    #[error("its Content-Encoding is neither gzip nor deflate")]
    OtherEncoding,
    #[error("its compressed data is damaged")]
    DamagedCompression,
    #[error("it unpacks to more than {} MiB", limits::UNPACKED_BYTES >> 20)]
    UnpacksTooLarge,
    #[error("it is a form of more than {} MiB or {} fields", limits::FORM_BYTES >> 20, limits::FORM_FIELDS)]
    FormTooLarge,
}

impl Unreadable {
    /// Whether the body has fields, and only a limit of ours hides them.
    pub fn is_past_limit(self) -> bool {
        matches!(self, Self::UnpacksTooLarge | Self::FormTooLarge)
    }
}

/// A body after unpacking, without a byte order mark, and with a form turned into JSON.
pub struct Readable {
    bytes: Bytes,
    /// What stopped the reading. `bytes` is then the body as far as it got.
    stopped_by: Option<Unreadable>,
}

impl Readable {
    pub fn of(headers: &Headers, body: &Bytes) -> Self {
        Self::within(limits::UNPACKED_BYTES, headers, body)
    }

    /// Like [`Readable::of`], but unpacks no more than `most` bytes.
    pub fn within(most: usize, headers: &Headers, body: &Bytes) -> Self {
        let stopped = |bytes: &Bytes, cause| Self { bytes: bytes.clone(), stopped_by: Some(cause) };
        let unpacked = match unpack(headers.get("content-encoding").unwrap_or_default(), body, most) {
            Ok(unpacked) => unpacked,
            Err(cause) => return stopped(body, cause),
        };
        let bytes = unpacked.slice_ref(unpacked.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&unpacked));
        if !is_form(headers, &bytes) {
            return Self { bytes, stopped_by: None };
        }
        match form::json_in_payload(&bytes).map_or_else(|| fields_as_json(&bytes), Ok) {
            Ok(json) => Self { bytes: json.into(), stopped_by: None },
            Err(cause) => stopped(&bytes, cause),
        }
    }

    /// What a person reads or searches. It need not be JSON, or text.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The JSON value that the body is. This passes over all of it once.
    pub fn json(&self) -> Result<&[u8], Unreadable> {
        if let Some(cause) = self.stopped_by {
            return Err(cause);
        }
        let value = self.bytes.trim_ascii();
        match value.first() {
            _ if json::is_one_value(value) => Ok(value),
            Some(b'{' | b'[') => Err(Unreadable::MalformedJson),
            Some(b'<') => Err(Unreadable::Xml),
            _ => Err(Unreadable::OtherFormat),
        }
    }
}

fn unpack(encoding: &str, body: &Bytes, most: usize) -> Result<Bytes, Unreadable> {
    let is = |name: &str| encoding.eq_ignore_ascii_case(name);
    // A proxy may unpack a body and leave its header, and some senders put a charset there.
    let is_plain = || matches!(body.trim_ascii_start().first(), None | Some(b'{' | b'['));
    let decoder: Box<dyn Read> = match () {
        () if is("") || is("identity") || is("utf-8") || is_plain() => return Ok(body.clone()),
        () if is("gzip") || is("x-gzip") => Box::new(MultiGzDecoder::new(&**body)),
        () if is("deflate") => Box::new(ZlibDecoder::new(&**body)),
        () => return Err(Unreadable::OtherEncoding),
    };
    let (mut within_limit, mut unpacked) = (decoder.take(most as u64), Vec::new());
    within_limit.read_to_end(&mut unpacked).map_err(|_| Unreadable::DamagedCompression)?;
    match within_limit.into_inner().read(&mut [0]) {
        Ok(0) => Ok(unpacked.into()),
        Ok(_) => Err(Unreadable::UnpacksTooLarge),
        Err(_) => Err(Unreadable::DamagedCompression),
    }
}

fn is_form(headers: &Headers, body: &[u8]) -> bool {
    let media_type = headers.get("content-type").and_then(|value| value.split(';').next());
    // curl sends any body under the form's content type unless it is told otherwise.
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(FORM))
        && !matches!(body.trim_ascii_start().first(), Some(b'{' | b'[' | b'<'))
        && body.contains(&b'=')
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn read(headers: &[(&str, &str)], body: impl Into<Bytes>) -> Result<String, Unreadable> {
        let readable = Readable::of(&headers.iter().copied().collect(), &body.into());
        readable.json().map(|json| String::from_utf8_lossy(json).into_owned())
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn json_is_found_in_what_senders_send() {
        for (content_type, body, json) in [
            ("", "\u{feff} {\"a\":1}\r\n", r#"{"a":1}"#),
            (FORM, "payload=%7B%22a%22%3A%22b+c%22%7D", r#"{"a":"b c"}"#),
            ("Application/X-WWW-Form-Urlencoded; charset=utf-8", "x=1&payload=%7B%7D", "{}"),
            (FORM, r#"{"link":"?a&payload=1"}"#, r#"{"link":"?a&payload=1"}"#),
            (FORM, "id=4711&name=Ren%C3%A9+B&payload=x\n", r#"{"id":"4711","name":"René B","payload":"x"}"#),
            (FORM, "t=a&t=b&t=c&u[]=1", r#"{"t":["a","b","c"],"u":["1"]}"#),
            (FORM, "d%5Ba%5D=1&d[b][c]=2&e[=3", r#"{"d":{"a":"1","b":{"c":"2"}},"e[":"3"}"#),
            (FORM, "a=1&a[b]=2", r#"{"a":"1","a[b]":"2"}"#),
        ] {
            assert_eq!(read(&[("content-type", content_type)], body).as_deref(), Ok(json), "{body}");
        }
        let packed_form = [("content-type", FORM), ("content-encoding", "GZIP")];
        assert_eq!(read(&packed_form, gzip(b"a=1")).as_deref(), Ok(r#"{"a":"1"}"#));
    }

    #[test]
    fn a_body_without_fields_says_why() {
        let (form, packed) = ([("content-type", FORM)], [("content-encoding", "gzip")]);
        assert_eq!(read(&form, "<a b=\"1\"/>"), Err(Unreadable::Xml));
        assert_eq!(read(&[], "payload=%7B%7D"), Err(Unreadable::OtherFormat));
        assert_eq!(read(&[], ""), Err(Unreadable::OtherFormat));
        assert_eq!(read(&[], r#"{"a":1"#), Err(Unreadable::MalformedJson));
        assert_eq!(read(&[], "{}\n{}"), Err(Unreadable::MalformedJson));
        assert_eq!(read(&[("content-encoding", "br")], "x"), Err(Unreadable::OtherEncoding));
        assert_eq!(read(&packed, gzip(b"{}")[..12].to_vec()), Err(Unreadable::DamagedCompression));
        assert_eq!(read(&form, "a=1&".repeat(limits::FORM_FIELDS + 1)), Err(Unreadable::FormTooLarge));
    }

    #[test]
    fn unpacking_stops_at_its_limit() {
        let headers = Headers::from_iter([("content-encoding", "gzip")]);
        let body = Bytes::from(gzip(b"[1,2,3]"));
        assert!(Readable::within(7, &headers, &body).json().is_ok());
        assert_eq!(Readable::within(6, &headers, &body).json(), Err(Unreadable::UnpacksTooLarge));
    }
}
