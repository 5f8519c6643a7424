//! What makes a config impossible to store. `mistakes` has what could be stored, and would not work.

use std::{ops::RangeInclusive, time::Duration};

use http::HeaderName;
use switchboard_shared::{
    Name, OWN_HEADER_PREFIX, Period, Secret, TRANSPORT_HEADERS,
    config::{
        ByteSize, Config, DestinationConfig, Problem, Rate, Retry, RouteConfig, RouteSource, SourceConfig,
    },
    limits,
    signature::{Key, Scheme},
};

use super::problem;
use crate::{
    base::{Host, suggestion},
    expr::TermCounter,
    transport::{SHORTEST_SECRET, address},
};

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);
const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(50)..=Duration::from_secs(120);
const PAUSES: RangeInclusive<Duration> = Duration::from_millis(10)..=DAY.saturating_mul(30);
const LONG_TIMES: RangeInclusive<Duration> = SECOND..=DAY.saturating_mul(36_500);
const MOST_PAUSES: usize = 100;
const MOST_CONCURRENCY: u32 = 512;
const TEMPLATE_SECRET_BYTES: usize = 4096;
/// A row on Cloudflare holds 2 MB. Stored secrets, edits and imports can take a config past what one call carries.
const MOST_STORED_BYTES: usize = 1_900_000;
const LEAST_STORAGE: ByteSize = ByteSize::mb(1);
const NOTHING_STORED: &str =
    "<stored> stands for a stored value, but there is none for it here; write the real one";

/// `config` must have its secrets filled in.
pub fn problems(config: &Config, host: Host) -> Vec<Problem> {
    let mut found = Vec::new();
    let mut note = |place: &[&str], checks: Checks| {
        let failed = checks.into_iter().filter_map(|(key, result)| Some((key, result.err()?)));
        for (key, message) in failed {
            found.push(problem(&[place, key.as_slice()].concat(), message));
        }
    };
    let sizes = [
        ("sources", config.sources.len(), limits::SOURCES),
        ("destinations", config.destinations.len(), limits::DESTINATIONS),
        ("routes", config.routes.len(), limits::ROUTES),
    ];
    if let Some((key, _, most)) = sizes.into_iter().find(|(_, count, most)| count > most) {
        return vec![problem(&[key], format!("a server takes at most {most} {key}; use fewer"))];
    }
    if serde_json::to_vec(config).is_ok_and(|json| json.len() > MOST_STORED_BYTES) {
        return vec![problem(
            &[],
            "with its secrets, this config is larger than 1.9 MB; use fewer or shorter routes",
        )];
    }
    let enough_room = config.storage_limit.is_none_or(|limit| limit >= LEAST_STORAGE);
    note(
        &[],
        vec![
            (Some("retention"), within(config.retention, LONG_TIMES)),
            (Some("storage_limit"), require(enough_room, "it must be 1 MB or more; write it as \"10GB\"")),
        ],
    );
    for (name, secret) in &config.secrets {
        note(&["secrets"], vec![(Some(name), check_template_secret(name, secret))]);
    }
    for (name, source) in &config.sources {
        note(&["sources", name], check_source(name, source));
    }
    for (name, destination) in &config.destinations {
        note(&["destinations", name], check_destination(destination, host.allow_private));
        note(&["destinations", name], check_shares(destination, host.hubs));
        for (header, value) in &destination.headers {
            note(&["destinations", name, "headers"], vec![(Some(header), check_header(header, value))]);
        }
    }
    for (position, route) in config.routes.iter().enumerate() {
        note(&["routes", &position.to_string()], check_route(route, config));
    }
    found
}

/// Whether a config would take too much memory once compiled. One that is stored may stay as heavy as it is, so that
/// its secrets and addresses can still be changed.
pub fn too_heavy(config: &Config, stored: &Config) -> Option<Problem> {
    let count =
        Some(terms(config)).filter(|count| *count > limits::CONFIG_TERMS && *count > terms(stored))?;
    let message = format!(
        "the expressions and templates of this config have {count} names, values and signs, and a server takes at \
         most {}; use fewer or shorter ones",
        limits::CONFIG_TERMS
    );
    Some(problem(&[], message))
}

fn terms(config: &Config) -> usize {
    let counter = TermCounter::new(&config.secrets);
    let of_sources = config.sources.values().flat_map(|it| [&it.id, &it.event_type, &it.key]);
    let expressions = of_sources.chain(config.routes.iter().map(|route| &route.when)).flatten();
    let templates = config.routes.iter().filter_map(|route| route.template.as_ref());
    let counts = expressions.map(|text| counter.in_expression(text));
    counts.chain(templates.map(|text| counter.in_template(text))).fold(0, usize::saturating_add)
}

/// The addresses that this host cannot send to. They can be stored, so that another host's export opens here.
pub fn unreachable_addresses(config: &Config, host: Host) -> Vec<Problem> {
    let is_ip_address =
        |url: &Secret| address::check(url, host.allow_private).is_ok_and(|url| url.domain().is_none());
    let destinations = config.destinations.iter().filter(|_| !host.reaches_ip_addresses);
    let unreachable =
        destinations.filter(|(_, destination)| destination.url.as_ref().is_some_and(is_ip_address));
    let message = "Cloudflare cannot send to a bare IP address; give it a DNS name, and use that";
    unreachable.map(|(name, _)| problem(&["destinations", name, "url"], message)).collect()
}

/// Each key of a table, or `None` for the table itself, with what was found there.
type Checks<'a> = Vec<(Option<&'a str>, Result<(), String>)>;

fn require(holds: bool, message: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(message.into()) }
}

fn within(period: Option<Period>, range: RangeInclusive<Duration>) -> Result<(), String> {
    let message = format!("it must be from {} to {}", Period(*range.start()), Period(*range.end()));
    require(period.is_none_or(|period| range.contains(&period.0)), message)
}

fn check_secret(scheme: Scheme, secret: Option<&Secret>) -> Result<(), String> {
    let Some(secret) = secret else { return Ok(()) };
    require(*secret != Secret::placeholder(), NOTHING_STORED)?;
    Key::new(scheme, secret.expose()).map(drop).map_err(|error| error.to_string())
}

fn check_template_secret(name: &Name, secret: &Secret) -> Result<(), String> {
    let is_variable = name.variable().is_some();
    let can_be_named =
        is_variable || !name.contains('-') && !name.starts_with(|first: char| first.is_ascii_digit());
    require(can_be_named, "a template could not name this; start with a letter, and write _ for -")?;
    require(*secret != Secret::placeholder(), NOTHING_STORED)?;
    let shortest = if is_variable { 1 } else { SHORTEST_SECRET };
    require(
        (shortest..=TEMPLATE_SECRET_BYTES).contains(&secret.expose().len()),
        format!("it must have from {shortest} to {TEMPLATE_SECRET_BYTES} bytes; check what was pasted"),
    )
}

fn check_source(name: &Name, source: &SourceConfig) -> Checks<'static> {
    let mut checks = vec![
        (
            None,
            require(
                !name.is_built_in_source(),
                "this name belongs to the built-in source of alerts; pick another",
            ),
        ),
        (Some("secret"), check_secret(source.scheme, source.secret.as_ref())),
        (Some("previous_secret"), check_secret(source.scheme, source.previous_secret.as_ref())),
        (Some("expect_every"), within(source.expect_every, LONG_TIMES)),
    ];
    if source.scheme == Scheme::Hmac {
        let named =
            source.header.as_deref().is_some_and(|header| header.trim().parse::<HeaderName>().is_ok());
        let message =
            "the hmac scheme needs the name of the signature's header, such as header = \"X-Signature\"";
        checks.push((source.header.is_some().then_some("header"), require(named, message)));
        return checks;
    }
    let hmac_keys = [
        ("header", source.header.is_some()),
        ("prefix", source.prefix.is_some()),
        ("encoding", source.encoding.is_some()),
        ("id", source.id.is_some()),
        ("type", source.event_type.is_some()),
    ];
    let message =
        format!("the {} scheme fixes this itself; remove it, or use scheme = \"hmac\"", source.scheme);
    checks.extend(hmac_keys.map(|(key, given)| (Some(key), require(!given, &message))));
    checks
}

fn check_destination(destination: &DestinationConfig, allow_private: bool) -> Checks<'static> {
    let check_url = |url: &Secret| {
        require(!destination.simulated, "a simulated destination has no address; remove url or simulated")?;
        require(!url.expose().contains(Secret::PLACEHOLDER), NOTHING_STORED)?;
        address::check(url, allow_private).map(drop)
    };
    let check_pauses = || {
        let Some(Retry::Pauses(pauses)) = &destination.retry else { return Ok(()) };
        require(pauses.len() <= MOST_PAUSES, format!("give at most {MOST_PAUSES} pauses"))?;
        pauses.iter().try_for_each(|&pause| within(Some(pause), PAUSES))
    };
    let concurrency = (1..=MOST_CONCURRENCY).contains(&destination.policy().concurrency);
    vec![
        (Some("url"), destination.url.as_ref().map_or(Ok(()), check_url)),
        (Some("secret"), check_secret(Scheme::Standard, destination.secret.as_ref())),
        (Some("retry"), check_pauses()),
        (Some("timeout"), within(destination.timeout, TIMEOUTS)),
        (Some("concurrency"), require(concurrency, format!("it must be from 1 to {MOST_CONCURRENCY}"))),
    ]
}

/// Each hub gets a share of a limit, and needs at least one try at a time.
fn check_shares(destination: &DestinationConfig, hubs: u8) -> Checks<'static> {
    let (policy, hubs) = (destination.policy(), u32::from(hubs));
    let check_rate = |rate: Rate| {
        let factor = hubs.div_ceil(rate.count);
        let longer = Rate { count: rate.count * factor, per: Period(rate.per.0 * factor) };
        require(
            factor == 1,
            format!("the {hubs} hubs share it, so it must allow {hubs} tries; write \"{longer}\""),
        )
    };
    let message = format!("the {hubs} hubs share it, so it must be {hubs} or more");
    vec![
        (Some("concurrency"), require(!(1..hubs).contains(&policy.concurrency), message)),
        (Some("rate"), policy.rate.map_or(Ok(()), check_rate)),
    ]
}

fn check_header(name: &str, value: &Secret) -> Result<(), String> {
    const OURS: [&str; 3] = ["webhook-", OWN_HEADER_PREFIX, "idempotency-key"];
    let name: HeaderName =
        name.parse().map_err(|_| "this is not a header's name; use letters, digits and -")?;
    let reserved =
        OURS.iter().any(|ours| name.as_str().starts_with(ours)) || TRANSPORT_HEADERS.contains(&name.as_str());
    require(!reserved, "Switchboard sets this header itself; remove it")?;
    require(*value != Secret::placeholder(), NOTHING_STORED)?;
    let printable = value.expose().bytes().all(|byte| (b' '..=b'~').contains(&byte));
    require(printable, "the value holds a line break or a character outside ASCII; paste it again")
}

fn check_route(route: &RouteConfig, config: &Config) -> Checks<'static> {
    let mut checks =
        vec![(Some("to"), require(!route.to.is_empty(), "this route leads nowhere; name a destination"))];
    let usable =
        |types: &Vec<String>| !types.is_empty() && types.iter().all(|pattern| !pattern.trim().is_empty());
    let message = "an empty list or pattern matches nothing; leave types out to match every type";
    checks.push((Some("types"), require(route.types.as_ref().is_none_or(usable), message)));
    if let RouteSource::Named(name) = &route.source
        && !name.is_built_in_source()
        && !config.sources.contains_key(name)
    {
        let hint = suggestion(name, config.sources.keys().map(|name| &**name));
        checks.push((Some("source"), Err(format!("there is no source {name}{hint}"))));
    }
    for name in route.to.iter().filter(|name| !config.destinations.contains_key(*name)) {
        let hint = suggestion(name, config.destinations.keys().map(|name| &**name));
        checks.push((Some("to"), Err(format!("there is no destination {name}{hint}"))));
    }
    checks
}
