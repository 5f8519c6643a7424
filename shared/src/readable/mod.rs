//! The one reader of a webhook's body. Ids, types, expressions, search and the viewer all see what it gives.
//! Destinations do not: they get the bytes as sent.

mod form;
pub mod json;
mod needle;

use std::io::{self, Read, Write};

use bytes::Bytes;
use encoding_rs::{CoderResult, Encoding, UTF_8};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
pub use form::fields_as_json;
pub use needle::Needle;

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
    #[error("it is more than {} MiB once its charset is turned into UTF-8", limits::UNPACKED_BYTES >> 20)]
    DecodesTooLarge,
    #[error("it is a form of more than {} MiB or {} fields", limits::FORM_BYTES >> 20, limits::FORM_FIELDS)]
    FormTooLarge,
}

impl Unreadable {
    /// Whether the body has fields, and only a limit of ours hides them.
    pub fn is_past_limit(self) -> bool {
        matches!(self, Self::UnpacksTooLarge | Self::DecodesTooLarge | Self::FormTooLarge)
    }
}

/// A body after unpacking, in UTF-8 if it declares another charset, without a byte order mark, and with a form turned into JSON.
pub struct Readable {
    bytes: Bytes,
    /// What stopped the reading. `bytes` is then the body as far as it got.
    stopped_by: Option<Unreadable>,
}

impl Readable {
    pub fn of(headers: &Headers, body: &Bytes) -> Self {
        Self::within(limits::UNPACKED_BYTES, headers, body)
    }

    /// Like [`Readable::of`], but unpacks or decodes no more than `most` bytes.
    pub fn within(most: usize, headers: &Headers, body: &Bytes) -> Self {
        let stopped = |bytes: &Bytes, cause| Self { bytes: bytes.clone(), stopped_by: Some(cause) };
        let unpacked = match unpack(headers.get("content-encoding").unwrap_or_default(), body, most) {
            Ok(unpacked) => unpacked,
            Err(cause) => return stopped(body, cause),
        };
        let bytes = unpacked.slice_ref(unpacked.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&unpacked));
        let charset = declared_charset(headers);
        let text = match is_form(headers, &bytes).then(|| form::json_in_payload(&bytes)) {
            None => in_utf_8(bytes.clone(), charset, most),
            Some(Some(payload)) => in_utf_8(payload.into(), charset, most),
            Some(None) => form::fields_in_charset(&bytes, charset).map(Bytes::from),
        };
        text.map_or_else(|cause| stopped(&bytes, cause), |bytes| Self { bytes, stopped_by: None })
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
    let decoder: fn(&[u8]) -> Box<dyn Read + '_> = match () {
        () if is("") || is("identity") || is("utf-8") || is_plain() => return Ok(body.clone()),
        () if is("gzip") || is("x-gzip") => |packed| Box::new(MultiGzDecoder::new(packed)),
        () if is("deflate") => |packed| Box::new(ZlibDecoder::new(packed)),
        () => return Err(Unreadable::OtherEncoding),
    };
    let unpacked = in_one_allocation(most, |out| {
        // Given a `Vec`, `io::copy` would grow it. Behind `dyn Write` it copies through a small buffer.
        io::copy(&mut decoder(body).take(most as u64 + 1), out)
    });
    unpacked.map_err(|_| Unreadable::DamagedCompression)?.ok_or(Unreadable::UnpacksTooLarge)
}

/// What `write` writes, or `None` if it counts more than `most` bytes. It runs twice, first only to count:
/// WebAssembly's memory never shrinks, so a buffer that grows by doubling can end the edge's isolate.
fn in_one_allocation(
    most: usize,
    write: impl Fn(&mut dyn Write) -> io::Result<u64>,
) -> io::Result<Option<Bytes>> {
    let length = write(&mut io::sink())?;
    if length > most as u64 {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(length as usize);
    write(&mut bytes).map(|_| Some(bytes.into()))
}

fn declared_charset(headers: &Headers) -> &'static Encoding {
    let mut parameters = headers.get("content-type").unwrap_or_default().split(';');
    let declared = parameters.find_map(|parameter| {
        let (_, label) =
            parameter.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
        Encoding::for_label_no_replacement(label.trim().trim_matches('"').as_bytes())
    });
    declared.unwrap_or(UTF_8)
}

/// Valid UTF-8 stays as it is, since some HTTP clients declare Latin-1 whatever they send. UTF-16 can pass for
/// UTF-8, but has zero bytes.
fn needs_decoding(bytes: &[u8], charset: &'static Encoding) -> bool {
    charset != UTF_8 && (str::from_utf8(bytes).is_err() || bytes.contains(&0))
}

fn in_utf_8(bytes: Bytes, charset: &'static Encoding, most: usize) -> Result<Bytes, Unreadable> {
    if !needs_decoding(&bytes, charset) {
        return Ok(bytes);
    }
    let decoded = in_one_allocation(most, |out| {
        let (mut decoder, mut rest, mut piece, mut length) = (charset.new_decoder(), &*bytes, [0; 4096], 0);
        loop {
            let (result, read, written, _) = decoder.decode_to_utf8(rest, &mut piece, true);
            out.write_all(piece.get(..written).unwrap_or_default())?;
            (rest, length) = (rest.get(read..).unwrap_or_default(), length + written);
            if result == CoderResult::InputEmpty || length > most {
                return Ok(length as u64);
            }
        }
    });
    decoded.ok().flatten().ok_or(Unreadable::DecodesTooLarge)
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
    use flate2::{
        Compression,
        write::{GzEncoder, ZlibEncoder},
    };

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
            (FORM, "o[0][s]=a&o[1][s]=b&l[1]=b&l[0]=a", r#"{"l":["a","b"],"o":[{"s":"a"},{"s":"b"}]}"#),
            (FORM, "0=a&by[7]=b&m[0][0]=c&z[00]=d", r#"{"0":"a","by":{"7":"b"},"m":[["c"]],"z":{"00":"d"}}"#),
            (FORM, "a&&b=c=d&e=%2B", r#"{"a":"","b":"c=d","e":"+"}"#),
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
    fn a_list_in_a_form_is_in_the_order_of_its_numbers() {
        let form: String = (0..12).map(|position| format!("l[{position}]={position}&")).collect();
        let list = Vec::from_iter((0..12).map(|position| position.to_string()));
        assert_eq!(read(&[("content-type", FORM)], form), Ok(serde_json::json!({ "l": list }).to_string()));
    }

    #[test]
    fn a_declared_charset_is_decoded() {
        let utf_16: Vec<_> = r#"{"n":"Ölz"}"#.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (media_type, charset, body, name) in [
            (FORM, "charset=iso-8859-1", &b"n=%D6lz"[..], "Ölz"),
            (FORM, "charset=latin1", b"payload=%7B%22n%22:%22%D6lz%22%7D", "Ölz"),
            (FORM, "charset=Shift_JIS", b"n=%83%5C", "ソ"),
            ("application/json", "Charset=\"Windows-1252\"", b"{\"n\":\"\x80 \xd6\"}", "€ Ö"),
            ("application/json", "charset=iso-8859-1", r#"{"n":"Ölz"}"#.as_bytes(), "Ölz"),
            ("application/json", "charset=utf-16le", &utf_16, "Ölz"),
        ] {
            let read = read(&[("content-type", &format!("{media_type}; {charset}"))], body.to_vec());
            assert_eq!(read, Ok(format!(r#"{{"n":"{name}"}}"#)), "{charset}");
        }
        let headers = Headers::from_iter([("content-type", "text/plain; charset=latin1")]);
        let body = Bytes::from([&b"\""[..], &[0xd6; 5000], b"\""].concat());
        assert_eq!(Readable::within(10_002, &headers, &body).json().map(<[u8]>::len), Ok(10_002));
        assert_eq!(Readable::within(10_001, &headers, &body).json(), Err(Unreadable::DecodesTooLarge));
    }

    #[test]
    fn unpacking_allocates_no_more_than_it_gives() {
        let plain = vec![b'a'; 100_003];
        let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
        deflated.write_all(&plain).unwrap();
        for (encoding, packed) in [("gzip", gzip(&plain)), ("deflate", deflated.finish().unwrap())] {
            let packed = Bytes::from(packed);
            let unpacked = Vec::from(unpack(encoding, &packed, plain.len()).unwrap());
            assert!(unpacked == plain && unpacked.capacity() == plain.len(), "{encoding}");
            assert_eq!(unpack(encoding, &packed, plain.len() - 1), Err(Unreadable::UnpacksTooLarge));
        }
        assert_eq!(unpack("gzip, gzip", &gzip(&gzip(&plain)).into(), 1), Err(Unreadable::OtherEncoding));
    }

    #[test]
    fn unpacking_stops_at_its_limit() {
        let headers = Headers::from_iter([("content-encoding", "gzip")]);
        let body = Bytes::from(gzip(b"[1,2,3]"));
        assert!(Readable::within(7, &headers, &body).json().is_ok());
        assert_eq!(Readable::within(6, &headers, &body).json(), Err(Unreadable::UnpacksTooLarge));
    }
}
