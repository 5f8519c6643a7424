//! The limits of docs/guarantees.md hold at their stated values, also two at once: in one isolate of 128 MB, which
//! workerd ends if it grows past that, and in 256 MB on the local host.

mod configs;
mod together;

use serde_json::{Value, json};
use switchboard_shared::{
    api::{ApplyConfig, Endpoint, GetOverview},
    config::Config,
    limits::{API_BODY_BYTES, DESTINATIONS, ROUTES, SOURCES},
    signature::Scheme,
};
use switchboard_tests::*;

use crate::support::*;

const SOURCE_SECRET: &str = "of every source";

/// Fails if the server has passed its memory at any time since it started. `step` names what it last did.
async fn assert_fits(server: &Server, step: &str) {
    assert!(!server.log().contains("memory"), "{step}: {}", server.log());
    if server.settings.host == Host::Local {
        let peak = server.process.most_resident_bytes();
        println!("{step}: at most {} MB resident", peak / 1_000_000);
        assert!(peak <= 256_000_000, "{step}: {peak} bytes");
    } else {
        let only = Some("code".to_owned());
        let overview = server.call(GetOverview { only, saved: false }).await;
        println!("{step}: {} MiB of wasm memory", overview.server.usage.unwrap().memory_bytes >> 20);
    }
}

fn tool(number: usize) -> String {
    format!("tool-{number}")
}

/// Adds sources, destinations and routes to `base` until it has the most of each. Route N goes from `source-N` to
/// `tool-N`, both counted round, with the filter and template that `expressions` gives for N.
fn filled_up(base: Setup, tools: &Receiver, expressions: impl Fn(usize) -> (String, String)) -> Setup {
    let taken = base.config();
    let (sources, destinations) = (SOURCES - taken.sources.len(), DESTINATIONS - taken.destinations.len());
    let source = json!({ "scheme": "github", "secret": SOURCE_SECRET, "key": "body.order" });
    let setup = (0..sources).fold(base, |setup, n| setup.source(&format!("source-{n}"), source.clone()));
    let setup = (0..destinations).fold(setup, |setup, n| setup.receiver(&tool(n), tools, json!({})));
    (0..ROUTES - taken.routes.len()).fold(setup, |setup, n| {
        let ((when, template), source) = (expressions(n), format!("source-{}", n % sources));
        setup.route(
            json!({ "source": source, "when": when, "template": template, "to": [tool(n % destinations)] }),
        )
    })
}

fn apply_call(config: Config) -> ApplyConfig {
    ApplyConfig { config, version: None, discard_waiting: false }
}

/// Lengthens the templates with spaces until the call that applies the config has exactly this size.
fn padded_to(bytes: usize, setup: &Setup) -> Config {
    let mut config = setup.config();
    let mut missing = bytes - apply_call(config.clone()).encode().unwrap().body.len();
    for template in config.routes.iter_mut().rev().filter_map(|route| route.template.as_mut()) {
        let spaces = missing.min(1000);
        template.insert_str(0, &" ".repeat(spaces));
        missing -= spaces;
    }
    assert_eq!(missing, 0);
    config
}

/// The most of everything, with expressions as people write them. It leaves room for a version in the call.
fn largest(base: Setup, tools: &Receiver, edition: &str) -> Config {
    let expressions = |n| {
        let when = format!(r#"body.route == {n} and body.customer.email is matching("@[a-z]+[.]example$")"#);
        let fields = (0..6).map(|field| format!(r#""field_{field}": {{{{ body.customer.email }}}}, "#));
        (when, format!(r#"{{{}"edition": "{edition}", "route": {n}}}"#, String::from_iter(fields)))
    };
    padded_to(API_BODY_BYTES - 20, &filled_up(base, tools, expressions))
}

/// With one more in each filter, [`heaviest`] has more terms than a config may.
const HEAVIEST_STEPS: usize = 30;

/// The most of everything, with what takes the most memory once compiled: this many steps of paths in each filter.
fn heaviest(base: Setup, tools: &Receiver, steps: usize, edition: &str) -> Setup {
    let paths = [steps / 2, steps - steps / 2].map(|steps| format!("body{}", ".a".repeat(steps))).join(",");
    let template = json!({ "edition": edition }).to_string();
    filled_up(base, tools, |n| (format!("body.route == {n} or id in [{paths}]"), template.clone()))
}

/// Sends an event along route 7 of [`filled_up`], and gives what arrives.
async fn through_a_route(server: &Server, tools: &Receiver, id: &str) -> Value {
    let fields = json!({ "route": 7, "order": 1, "customer": { "email": "kim@shop.example" } });
    let event = server.sender("source-7").await.event(id, "push").with(fields).accept().await;
    assert_eq!(statuses(&server.ended(event, &tool(7)).await), [200]);
    tools.received().pop().unwrap().json()
}

/// A route is compiled at its first use, so only after this does a config of [`filled_up`] hold all its memory.
async fn use_every_route(server: &Server, id: &str) {
    let sources = server.overview().await.sources.into_iter().filter(|it| it.name.starts_with("source-"));
    let sender = |name: &str| server.sender_with(name, Scheme::Github, SOURCE_SECRET);
    accept_all(&Vec::from_iter(sources.map(|it| sender(&it.name).event(id, "push")))).await;
}
