//! Lists of sources, as they are offered and typed.

use switchboard_shared::{ParseError, config::RouteSource, model::SourceStatus};

/// The senders' sources: `code, forms, shop`.
pub fn source_names(sources: &[SourceStatus]) -> String {
    let names = sources.iter().map(|source| &source.name).filter(|name| !name.is_built_in_source());
    names.map(|name| &**name).collect::<Vec<_>>().join(", ")
}

/// One or more names or `*`, between commas or spaces.
pub fn parse_sources(typed: &str) -> Result<Vec<RouteSource>, String> {
    let names = typed.split([',', ' ', '\t']).filter(|name| !name.is_empty());
    let sources: Vec<_> =
        names.map(str::parse).collect::<Result<_, ParseError>>().map_err(|error| error.to_string())?;
    if sources.is_empty() { Err("Name at least one source, or * for all.".to_owned()) } else { Ok(sources) }
}
