//! Paths and tokens. What fails here costs no storage and wakes no hub.

use http::Method;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use switchboard_shared::{
    Headers, Name, Secret,
    api::{self, Access, ApiError, ErrorCode, Route},
    limits,
};

use crate::intake::unknown_source;

/// The server's tokens.
#[derive(Clone)]
pub struct Auth {
    /// Digests, so that a comparison takes the same time for every length.
    tokens: Vec<([u8; 32], Access)>,
}

/// What a request that may go on is for.
pub enum Entry {
    /// `/healthz`: answer with [`super::healthy`], unless [`crate::Hub::health`] fails.
    Health,
    /// A webhook for the source of this name.
    Webhook(Name),
    /// An API call whose token allows it. Read its body, and then parse the call.
    Api {
        /// The call's path, with its query.
        target: String,
        /// The most bytes of body to read.
        body_limit: usize,
    },
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

impl Auth {
    /// An empty token counts as none.
    pub fn new(token: Option<&Secret>, read_token: Option<&Secret>) -> Self {
        let tokens =
            [(token, Access::Admin), (read_token, Access::Read)].into_iter().filter_map(|(token, access)| {
                Some((digest(token.map(Secret::expose).filter(|token| !token.is_empty())?), access))
            });
        Self { tokens: tokens.collect() }
    }

    /// `target` is the path with its query. `credentials` gives the tokens and the Authorization header, and
    /// is called only for the API, so that a webhook pays for neither.
    pub fn enter(
        method: &Method,
        target: &str,
        credentials: impl FnOnce() -> (Self, Option<String>),
    ) -> Result<Entry, ApiError> {
        let path = target.split('?').next().unwrap_or_default();
        if let Some(source) = path.strip_prefix("/hooks/") {
            if method != Method::POST {
                return Err(ErrorCode::MethodNotAllowed.because("This address takes webhooks, by POST."));
            }
            return source.trim_end_matches('/').parse().map(Entry::Webhook).map_err(|_| unknown_source());
        }
        let target = match path {
            "/healthz" => return Ok(Entry::Health),
            "/metrics" => format!("{}{path}", api::PREFIX),
            _ if path.starts_with("/api/") => target.to_owned(),
            _ => return Err(ErrorCode::NotFound.because("Nothing is here. Webhooks go to /hooks/<source>.")),
        };
        let (auth, authorization) = credentials();
        let access = auth.access(authorization.as_deref())?;
        let route = Route::find(method, &target)?;
        if route.access > access {
            return Err(
                ErrorCode::Forbidden.because("This token is read-only. Use the admin token for this.")
            );
        }
        Ok(Entry::Api {
            target,
            body_limit: if route.takes_frames() { limits::IMPORT_BYTES } else { limits::API_BODY_BYTES },
        })
    }

    fn access(&self, authorization: Option<&str>) -> Result<Access, ApiError> {
        if !self.tokens.iter().any(|(_, access)| *access == Access::Admin) {
            return Err(ErrorCode::Unauthorized.because(
                "This server has no admin token yet. Set one with: npx wrangler secret put SWITCHBOARD_TOKEN",
            ));
        }
        let bearer = authorization
            .and_then(|value| value.split_once(' '))
            .filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer"));
        let Some((_, token)) = bearer else {
            return Err(ErrorCode::Unauthorized
                .because("A token is needed. Send it as: Authorization: Bearer <token>"));
        };
        let given = digest(token.trim());
        let granted = self
            .tokens
            .iter()
            .filter(|(known, _)| bool::from(known.ct_eq(&given)))
            .map(|(_, access)| *access);
        granted.max().ok_or_else(|| {
            ErrorCode::Unauthorized.because("The token is wrong. Use the server's SWITCHBOARD_TOKEN.")
        })
    }

    /// Refuses a webhook whose headers are past their limit.
    pub fn check_headers(headers: &Headers) -> Result<(), ApiError> {
        if headers.as_text().len() <= limits::HEADER_BYTES {
            return Ok(());
        }
        Err(ErrorCode::HeadersTooLarge
            .because(format!("The headers are larger than {} KiB.", limits::HEADER_BYTES >> 10)))
    }
}
