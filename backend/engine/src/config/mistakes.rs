//! What could be stored and would never work: a badly pasted secret, a type that cannot come, a broken filter.
//!
//! `plan` and `apply` refuse these. A server or an export that already has one still opens.

use std::collections::BTreeMap;

use switchboard_shared::{
    Name, Secret,
    config::{Config, Problem, RouteSource},
    is_invisible,
    signature::Scheme,
};

use super::{problem, type_patterns};
use crate::{routing::Compiled, senders::Identity};

const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];
/// The non-breaking space and the joiners, which have a use in words but none in a secret.
const BLANKS: [char; 3] = ['\u{a0}', '\u{200c}', '\u{200d}'];

/// `stored` is the config in use. Its secrets may stay on as previous ones, or no rotation could mend them.
pub fn mistakes(config: &Config, stored: &Config) -> Vec<Problem> {
    let mut found = Vec::new();
    let mut note = |path: &[&str], result: Result<(), String>| {
        found.extend(result.err().map(|message| problem(path, message)));
    };
    for (name, secret) in &config.secrets {
        let value = secret.expose();
        note(
            &["secrets", name],
            name.variable().map_or_else(|| check_pasted(value), |it| check_variable(it, value)),
        );
    }
    for (name, source) in &config.sources {
        let is_new = |secret: &&Secret| {
            let known = stored.sources.get(name).into_iter().flat_map(|it| [&it.secret, &it.previous_secret]);
            known.flatten().all(|known| known != *secret)
        };
        for (key, secret) in [
            ("secret", source.secret.as_ref()),
            ("previous_secret", source.previous_secret.as_ref().filter(is_new)),
        ] {
            note(
                &["sources", name, key],
                secret.map_or(Ok(()), |it| check_secret(source.scheme, it.expose())),
            );
        }
        note(&["sources", name, "prefix"], source.prefix.as_deref().map_or(Ok(()), check_pasted));
        let Identity { id, event_type, key, .. } = Identity::of(source);
        for (key, compiled) in [("id", id), ("type", event_type), ("key", key)] {
            let checked = compiled.map(|compiled| compiled?.check_constants());
            note(&["sources", name, key], check_compiled(key, checked));
        }
    }
    for (name, destination) in &config.destinations {
        note(
            &["destinations", name, "url"],
            destination.url.as_ref().map_or(Ok(()), |url| check_url(url.expose())),
        );
        for (header, value) in &destination.headers {
            note(&["destinations", name, "headers", header], check_header(header, value.expose()));
        }
    }
    let schemes: BTreeMap<&Name, _> =
        config.sources.iter().map(|(name, source)| (name, source.scheme)).collect();
    let mut every_scheme = Vec::from_iter(schemes.values().copied());
    every_scheme.sort_by_key(|scheme| *scheme as u8);
    every_scheme.dedup();
    for (position, route) in config.routes.iter().enumerate() {
        let (position, Compiled { filter, template }) = (position.to_string(), Compiled::of(route, config));
        let senders = match &route.source {
            RouteSource::Every => &every_scheme[..],
            RouteSource::Named(name) => schemes.get(name).map(std::slice::from_ref).unwrap_or_default(),
        };
        let filter = filter.map(|filter| {
            let filter = filter?;
            filter.check_constants()?;
            filter.compared_types().into_iter().try_for_each(|it| type_patterns::check_whole(it, senders))
        });
        note(&["routes", &position, "when"], check_compiled("filter", filter));
        note(&["routes", &position, "template"], check_compiled("template", template));
        let check_pattern = |pattern: &String| match &route.source {
            RouteSource::Named(name) if name.is_built_in_source() => type_patterns::check_alert(pattern),
            _ => type_patterns::check(pattern, senders),
        };
        note(&["routes", &position, "types"], route.types.iter().flatten().try_for_each(check_pattern));
    }
    found
}

fn check_compiled<T>(what: &str, compiled: Option<Result<T, String>>) -> Result<(), String> {
    compiled.transpose().map(drop).map_err(|cause| format!("this {what} cannot be used: {cause}"))
}

/// A route's `${NAME}` can be a quoted expression, or words whose spaces and joiners are meant.
fn check_variable(variable: &str, value: &str) -> Result<(), String> {
    let is_like_a_key = value.chars().all(|it| it.is_ascii_graphic() || BLANKS.contains(&it));
    if value.contains(is_invisible) || is_like_a_key && value.contains(BLANKS) {
        return Err(format!(
            "the value of ${{{variable}}} holds an invisible character, such as a zero-width space; set it again \
             as plain text"
        ));
    }
    Ok(())
}

/// No message repeats the text.
pub(super) fn check_pasted(text: &str) -> Result<(), String> {
    if text.contains(is_invisible) || text.contains(BLANKS) {
        return Err(
            "it holds an invisible character, such as a zero-width space; paste it again as plain text"
                .into(),
        );
    }
    if text.starts_with(QUOTES) && text.len() > 1 && text.ends_with(QUOTES) {
        return Err("it has quotes around it, which would count as part of it; remove them".into());
    }
    Ok(())
}

fn check_secret(scheme: Scheme, secret: &str) -> Result<(), String> {
    check_pasted(secret)?;
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| secret.starts_with(prefix));
    let stripe_fix = "use the endpoint's signing secret, which starts with whsec_";
    let mistake = match scheme {
        _ if secret.contains(['\n', '\r']) => "it has a line break in it; paste it again".to_owned(),
        _ if secret.contains(['•', '…']) || secret.contains("****") || secret.ends_with("...") => {
            "it is masked or shortened; reveal it in the sending tool, and paste all of it".to_owned()
        }
        Scheme::Stripe if starts(&["sk_", "rk_", "pk_"]) => format!("this is an API key, which Stripe does not sign with; {stripe_fix}"),
        Scheme::Stripe if starts(&["we_", "ed_", "acct_"]) => format!("this is an id, not a secret; {stripe_fix}"),
        Scheme::Stripe if secret.contains("whsec_") && (!starts(&["whsec_"]) || secret.contains(QUOTES) || secret.contains(' ')) => {
            "there is other text around the secret; paste only whsec_ and the letters after it".to_owned()
        }
        Scheme::Shopify if starts(&["shpat_", "shpca_", "shppa_", "shpua_"]) => {
            "this is an access token, which Shopify does not sign with; use the app's client secret, or the key \
             that the admin shows beside its webhooks"
                .to_owned()
        }
        _ => return Ok(()),
    };
    Err(mistake)
}

fn check_not_templated(text: &str) -> Result<(), String> {
    if text.contains("{{") || text.contains("{%") {
        return Err(
            "{{ }} works only in a route's template, and would be sent here as those letters; put the \
                    value into the template"
                .into(),
        );
    }
    let is_placeholder = |after: &str| {
        let name =
            after.split_once('}').and_then(|(inside, _)| inside.trim().split(['.', '[', ' ', '|']).next());
        matches!(name, Some("body" | "headers" | "query" | "source" | "type" | "id" | "received_at"))
    };
    if text.split('{').skip(1).any(is_placeholder) {
        return Err(
            "nothing is filled in between { and }, so it would be sent as those letters; put the value into \
                    a route's template"
                .into(),
        );
    }
    Ok(())
}

fn check_url(url: &str) -> Result<(), String> {
    check_pasted(url)?;
    check_not_templated(url)?;
    if url.contains(char::is_whitespace) || url.contains(['"', '“', '”', '`']) || url.ends_with(QUOTES) {
        return Err("it holds a space or a quote; remove that, or write it as %20 or %22".into());
    }
    Ok(())
}

fn check_header(name: &str, value: &str) -> Result<(), String> {
    check_not_templated(value)?;
    let name = name.to_ascii_lowercase();
    match value.split_once(' ') {
        // An entity tag has quotes of its own.
        _ if name.starts_with("if-") => Ok(()),
        Some(("Bearer" | "Basic", credential)) => check_pasted(credential),
        _ => check_pasted(value),
    }
}
