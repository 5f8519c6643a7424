//! What is allowed in a config, but may not be meant.

use switchboard_shared::{
    Name, Secret,
    config::{Config, DestinationConfig, Problem, Retry, RouteConfig, RouteSource, fits_type},
    signature::Scheme,
};

use super::{Settings, problem};
use crate::base::Fingerprint;

const MOST_OVERLAPS: usize = 20;

/// `given` is the config as the operator wrote it, before secrets were filled in.
pub fn warnings(given: &Config, stored: &Settings) -> Vec<Problem> {
    let mut found = Vec::new();
    let undoes_rotation = |secret: &Option<Secret>, current: Option<&Secret>| {
        secret.as_ref().is_some_and(|secret| {
            current.is_some_and(|current| current != secret)
                && stored.switches.rotated_out.contains(&Fingerprint::of(secret))
        })
    };
    let undone =
        "this secret was rotated out, and applying it undoes that rotation; use the new one, or leave it out";
    for (name, source) in &given.sources {
        let before = stored.config().sources.get(name);
        if undoes_rotation(&source.secret, before.and_then(|before| before.secret.as_ref())) {
            found.push(problem(&["sources", name, "secret"], undone));
        }
        if undoes_rotation(
            &source.previous_secret,
            before.and_then(|it| it.previous_secret.as_ref().or(it.secret.as_ref())),
        ) {
            found.push(problem(&["sources", name, "previous_secret"], undone));
        }
        if source.scheme == Scheme::Hmac && source.id.is_none() {
            let message = format!(
                "source {name} has no id, so every request is a new event and a repeat is delivered again"
            );
            found.push(problem(&["sources", name], message));
        }
        if before.is_none()
            && source.secret.is_none()
            && matches!(source.scheme, Scheme::Shopify | Scheme::Stripe)
        {
            let message = format!(
                "source {name} gets a random secret, but this sender issues its own; set secret to that"
            );
            found.push(problem(&["sources", name], message));
        }
    }
    for (name, destination) in &given.destinations {
        let before = stored.config().destinations.get(name);
        if undoes_rotation(&destination.secret, before.and_then(|before| before.secret.as_ref())) {
            found.push(problem(&["destinations", name, "secret"], undone));
        }
        if !destination.receives() && before.is_none_or(|before| before.receives()) {
            found.push(problem(
                &["destinations", name],
                format!("destination {name} has no url, so it gets no deliveries"),
            ));
        }
        found.extend(weak_retries(name, destination));
        if destination.ordered && !is_fed_keys(given, name) {
            let message = format!(
                "no source routed to {name} has a key, so nothing is kept in order; give the source a key"
            );
            found.push(problem(&["destinations", name, "ordered"], message));
        }
    }
    found.extend(overlaps(&given.routes).take(MOST_OVERLAPS));
    found
}

/// What a real address goes without, where its config does not say that this is meant.
fn weak_retries(name: &Name, destination: &DestinationConfig) -> Option<Problem> {
    destination.url.as_ref()?;
    let Some(retry) = &destination.retry else {
        let message = format!(
            "destination {name} has no retry, so its deliveries fail after about a minute; \
             set retry = \"patient\" for three days, or \"quick\" to keep that"
        );
        return Some(problem(&["destinations", name], message));
    };
    let protections = [
        (destination.breaker, "breaker", "has no circuit breaker"),
        (destination.retry_after, "retry_after", "ignores Retry-After"),
        (destination.pause_on_gone, "pause_on_gone", "does not pause on 410"),
    ];
    let (keys, losses): (Vec<_>, Vec<_>) = protections
        .into_iter()
        .filter(|(given, ..)| given.is_none())
        .map(|(_, key, loss)| (key, loss))
        .unzip();
    if keys.is_empty() || !matches!(retry, Retry::Pauses(_)) {
        return None;
    }
    let message = format!(
        "with its own pauses, destination {name} {}, and its timeout is {}; set {} to true, or to false to keep that",
        losses.join(", "),
        destination.policy().timeout,
        keys.join(", ")
    );
    Some(problem(&["destinations", name, "retry"], message))
}

fn is_fed_keys(config: &Config, destination: &Name) -> bool {
    let keyed = || config.sources.iter().filter(|(_, source)| source.key.is_some());
    let mut feeding = config.routes.iter().filter(|route| route.to.contains(destination));
    feeding.any(|route| keyed().any(|(name, _)| route.source.includes(name)))
}

fn overlaps(routes: &[RouteConfig]) -> impl Iterator<Item = Problem> {
    routes.iter().enumerate().filter_map(|(position, route)| {
        let (earlier, destination) = routes.iter().take(position).zip(1..).find_map(|(earlier, number)| {
            let shared = route.to.iter().find(|name| earlier.to.contains(name))?;
            can_both_match(earlier, route).then_some((number, shared))
        })?;
        let message = format!(
            "routes {earlier} and {} overlap: an event that matches both reaches {destination} once, with the body of route {earlier}",
            position + 1
        );
        Some(problem(&["routes", &position.to_string()], message))
    })
}

fn can_both_match(first: &RouteConfig, second: &RouteConfig) -> bool {
    let sources = match (&first.source, &second.source) {
        (RouteSource::Named(name), other) | (other, RouteSource::Named(name)) => other.includes(name),
        _ => true,
    };
    let types = match (&first.types, &second.types) {
        (Some(first), Some(second)) => first.iter().any(|a| second.iter().any(|b| patterns_meet(a, b))),
        _ => true,
    };
    sources && types
}

/// Whether some type fits both. Two patterns with stars do, unless their beginnings or ends differ.
fn patterns_meet(a: &str, b: &str) -> bool {
    let ends = |pattern| Some((str::split_once(pattern, '*')?.0, str::rsplit_once(pattern, '*')?.1));
    match (ends(a), ends(b)) {
        (Some((a_start, a_end)), Some((b_start, b_end))) => {
            (a_start.starts_with(b_start) || b_start.starts_with(a_start))
                && (a_end.ends_with(b_end) || b_end.ends_with(a_end))
        }
        _ => fits_type(a, b, || true) || fits_type(b, a, || true),
    }
}
