//! Between a request's type and its path, query and body.

use http::Method;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::{Map, Value};

use super::{Access, ApiError, Call, Endpoint, ErrorCode, Import, PREFIX, ROUTES};

/// A request, ready for HTTP.
#[derive(Debug, Clone)]
pub struct Encoded {
    pub method: Method,
    /// The path from the server's root, with its query.
    pub target: String,
    pub body: Vec<u8>,
}

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    pub(super) decode: fn(&str, &[u8]) -> Result<Call, ApiError>,
}

impl Route {
    pub fn find(method: &Method, target: &str) -> Result<&'static Self, ApiError> {
        let mut at_path = ROUTES.iter().filter(|route| path_fields(route.path, target).is_some()).peekable();
        let Some(allowed) = at_path.peek().map(|route| &route.method) else {
            return Err(
                ErrorCode::NotFound.because(format!("No such endpoint. {PREFIX}/openapi.json lists them."))
            );
        };
        at_path
            .find(|route| route.method == method)
            .ok_or_else(|| ErrorCode::MethodNotAllowed.because(format!("Use {allowed} for this endpoint.")))
    }

    /// Whether its body is frames of an export instead of JSON.
    pub fn takes_frames(&self) -> bool {
        self.path == Import::PATH
    }
}

pub(super) fn field_name(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

/// The values that `target` has for the `{fields}` of `pattern`, if it fits.
fn path_fields<'a>(pattern: &'a str, target: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
    let mut given = target.split('?').next()?.strip_prefix(PREFIX)?.split('/');
    let mut fields = Vec::new();
    for segment in pattern.split('/') {
        let value = given.next()?;
        match field_name(segment) {
            Some(name) => fields.push((name, value)),
            None if segment == value => {}
            None => return None,
        }
    }
    given.next().is_none().then_some(fields)
}

pub(super) fn encode<E: Endpoint>(request: &E) -> Result<Encoded, serde_json::Error> {
    let mut fields: Map<String, Value> = serde_json::from_value(serde_json::to_value(request)?)?;
    fields.retain(|_, value| !value.is_null());
    let mut target = PREFIX.to_owned();
    for segment in E::PATH.split('/').skip(1) {
        let value = field_name(segment).and_then(|name| fields.remove(name));
        target.push('/');
        target.push_str(value.as_ref().and_then(Value::as_str).unwrap_or(segment));
    }
    if E::METHOD != Method::GET {
        return Ok(Encoded { method: E::METHOD, target, body: serde_json::to_vec(&fields)? });
    }
    if !fields.is_empty() {
        target.push('?');
        target.push_str(&serde_urlencoded::to_string(&fields).map_err(serde_json::Error::custom)?);
    }
    Ok(Encoded { method: E::METHOD, target, body: Vec::new() })
}

pub(super) fn decode<E: Endpoint>(target: &str, body: &[u8]) -> Result<E, ApiError> {
    let bad = |error: &dyn std::fmt::Display| ErrorCode::BadRequest.because(format!("Bad request: {error}."));
    let in_path = path_fields(E::PATH, target).unwrap_or_default();
    let query = target.split_once('?').map_or("", |(_, query)| query);
    if E::METHOD == Method::GET {
        let in_path = serde_urlencoded::to_string(in_path).map_err(|error| bad(&error))?;
        return serde_urlencoded::from_str(&format!("{in_path}&{query}")).map_err(|error| bad(&error));
    }
    if !query.is_empty() {
        return Err(bad(&"a POST takes its fields in a JSON body, not in the query"));
    }
    let mut fields = Map::new();
    if E::PATH != Import::PATH && !body.trim_ascii().is_empty() {
        fields = serde_json::from_slice(body).map_err(|error| bad(&error))?;
    }
    fields.extend(in_path.into_iter().map(|(name, value)| (name.to_owned(), value.into())));
    serde_json::from_value(fields.into()).map_err(|error| bad(&error))
}

/// Reads a filter and refuses unknown keys, since a mistyped one would widen a bulk action to everything.
///
/// The filters cannot refuse them by themselves, because lists flatten them into their queries.
pub(crate) fn strictly<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict<T> {
        #[serde(flatten)]
        filter: T,
    }
    Strict::deserialize(input).map(|strict| strict.filter)
}
