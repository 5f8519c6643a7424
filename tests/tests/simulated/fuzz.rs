//! Seeded mutation of everything that the backend parses itself. Nothing may panic, be taken for a
//! storage fault, or pass as signed. `SWITCHBOARD_FUZZ_ROUNDS` makes the run longer.

use bytes::Bytes;
use http::Method;
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use switchboard_engine::{Upload, Webhook};
use switchboard_shared::{
    Headers,
    api::{self, Call},
    limits::SENDER_ID_BYTES,
    signature::{Key, Signing},
};

use crate::host::*;

const SECRET: &str = "whsec_c2ltdWxhdGVk";
const EVERY_SCHEME: &str = r#"
    routes = [
        { source = "*", types = ["a*", "*"], when = "body.n | float > 1 or 'x' in headers.a", template = '{"a": {{ body.o }}, "b": {{ type ~ id }}}', to = ["out"] },
    ]
    destinations.out = { simulated = true, ordered = true, retry = ["1s"], rate = "900/s", timeout = "1s" }
    destinations.far = { url = "https://far.example/a", headers = { A = "b" } }
    [sources]
    shopify = { scheme = "shopify", secret = "whsec_c2ltdWxhdGVk", key = "body.o.k[0]" }
    stripe = { scheme = "stripe", secret = "whsec_c2ltdWxhdGVk", key = "body.o" }
    github = { scheme = "github", secret = "whsec_c2ltdWxhdGVk", expect_every = "1h" }
    standard = { scheme = "standard", secret = "whsec_c2ltdWxhdGVk" }
    hmac = { scheme = "hmac", secret = "whsec_c2ltdWxhdGVk", header = "x-sig", id = "body.o.k.0", type = "headers.a" }
"#;
const BODY: &str =
    r#"{"id":"evt_1","type":"a.b","action":"c","n":"2.5","o":{"k":[820982911946154508,"é\u00e9"]}}"#;

fn rounds() -> usize {
    std::env::var("SWITCHBOARD_FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap())
}

fn mutate(input: &[u8], random: &mut StdRng) -> Vec<u8> {
    const AWKWARD: [&str; 24] = [
        "\"",
        "\\",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "=",
        " ",
        "\0",
        "\u{1b}",
        "é",
        "💥",
        "%",
        "&",
        "-",
        "0",
        "null",
        "*",
        "4294967295",
        "9223372036854775807",
        "99999999999999999999999",
        "1e999",
    ];
    let mut bytes = input.to_vec();
    for _ in 0..random.random_range(1..4) {
        let start = random.random_range(0..=bytes.len());
        let end = (start + random.random_range(0..3) * random.random_range(0..6)).min(bytes.len());
        let replacement = match random.random_range(0..5) {
            0 => Vec::new(),
            1 => vec![random.random()],
            2 => bytes[start..end].repeat(*[2, 200].choose(random).unwrap()),
            _ => AWKWARD.choose(random).unwrap().as_bytes().to_vec(),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

fn mutate_text(input: &str, random: &mut StdRng) -> String {
    String::from_utf8_lossy(&mutate(input.as_bytes(), random)).into_owned()
}

fn signed(sim: &mut Sim, body: Vec<u8>) -> Webhook {
    let hmac = Signing::Hmac { header: "x-sig".into(), prefix: String::new(), encoding: Default::default() };
    let signing = [Signing::FIXED.as_slice(), &[hmac]].concat().choose(&mut sim.random).unwrap().clone();
    let id = mutate_text("id-1", &mut sim.random).replace(|c: char| c.is_control() || c.is_whitespace(), "");
    let names = ["x-github-delivery", "x-github-event", "x-shopify-webhook-id", "x-shopify-topic", "a"];
    let mut headers: Headers = names.into_iter().map(|name| (name, &id)).collect();
    signing.sign(&mut headers, &[Key::new(signing.scheme(), SECRET).unwrap()], &id, sim.now, &body);
    Webhook {
        source: name(&signing.scheme().to_string()),
        headers,
        upload: Upload::Body(body.into()),
        received_at: sim.now,
        nonce: None,
    }
}

fn status_of(sim: &mut Sim, webhook: Webhook) -> u16 {
    let arrival = sim.hub().settings().inspect(webhook);
    sim.commit(vec![arrival], true)[0].status.as_u16()
}

/// A server with some of everything in it.
fn busy_server() -> Sim {
    let mut sim = Sim::new(EVERY_SCHEME);
    for _ in 0..8 {
        let webhook = signed(&mut sim, BODY.into());
        status_of(&mut sim, webhook);
    }
    sim.run_for(SECOND);
    sim
}

#[test]
fn any_signed_body_is_stored_whole_unless_it_has_no_id() {
    let mut sim = Sim::new(EVERY_SCHEME);
    let mut compared = 0;
    for _ in 0..rounds() {
        let body = mutate(BODY.as_bytes(), &mut sim.random);
        let webhook = signed(&mut sim, body.clone());
        let id_is_in_body = matches!(&*webhook.source, "stripe" | "hmac");
        let id_bytes = webhook.headers.get("x-github-delivery").map_or(0, str::len);
        let arrival = sim.hub().settings().inspect(webhook);
        let answer = sim.commit(vec![arrival], true).remove(0);
        let Some(id) = stored_as(&answer) else {
            assert_eq!(answer.status, 400, "{answer:?}");
            assert!(id_is_in_body || !(1..=SENDER_ID_BYTES).contains(&id_bytes), "{answer:?}");
            continue;
        };
        if serde_json::from_slice::<serde_json::Value>(&answer.body).unwrap()["repeat"] == false {
            assert_eq!(sim.raw(&api::GetEventBody { id }, None).body, body);
            compared += 1;
        }
    }
    assert!(compared > rounds() / 10, "only {compared} bodies were stored");
}

#[test]
fn no_change_to_the_headers_makes_a_forged_body_pass() {
    let mut sim = Sim::new(EVERY_SCHEME);
    for _ in 0..rounds() {
        let genuine = signed(&mut sim, BODY.into());
        let headers = genuine.headers.iter().map(|(name, value)| (name, mutate_text(value, &mut sim.random)));
        let forged = Webhook {
            headers: headers.collect(),
            upload: Upload::Body(format!("{BODY} ").into()),
            ..genuine.clone()
        };
        assert_eq!(status_of(&mut sim, forged), 401);
        sim.now = sim.now + 30 * SECOND;
    }
}

#[test]
fn no_call_to_the_api_breaks_the_server() {
    let mut sim = busy_server();
    let delivery = sim.deliveries(None)[0].id;
    let config =
        serde_json::json!({ "config": toml::from_str::<toml::Table>(EVERY_SCHEME).unwrap() }).to_string();
    let cursor = switchboard_shared::Cursor::from(delivery);
    let calls = [
        (format!("/deliveries?status=delivered&type=a*&cursor={cursor}&limit=5&order=oldest&text=a"), ""),
        (
            "/events?since=2027-01-15T07:00:00Z&until=2027-01-16T00:00:00.5%2B01:00&text=8209&sender_id=1"
                .into(),
            "",
        ),
        (format!("/events/count?type=*&cursor={cursor}"), ""),
        (format!("/events/feed?cursor={cursor}"), ""),
        (format!("/export?cursor={cursor}"), ""),
        ("/changes?cursor=ab.3&wait_seconds=1".into(), ""),
        (format!("/deliveries/{delivery}/resend"), r#"{"again":true}"#),
        (
            "/jobs".into(),
            r#"{"task":{"action":"resend","filter":{"since":"2027-01-15T07:00:00Z","type":"a*"}},"expected":1}"#,
        ),
        ("/destinations/far/address".into(), r#"{"url":"https://far.example:8443/a?b=c"}"#),
        ("/destinations/far/rotate".into(), r#"{"secret":"whsec_YWJj","overlap":"15d"}"#),
        ("/config/plan".into(), &config),
        ("/config/apply".into(), &config),
    ];
    let mut accepted = 0;
    for _ in 0..rounds() {
        let (target, body) = calls.choose(&mut sim.random).unwrap();
        let (method, target, body) = match *body {
            "" => (Method::GET, mutate_text(target, &mut sim.random), Vec::new()),
            body => (Method::POST, target.clone(), mutate(body.as_bytes(), &mut sim.random)),
        };
        let Ok(call) = Call::parse(&method, &format!("{}{target}", api::PREFIX), &body) else { continue };
        let response = sim.nodes[0].hub.admin(sim.now, call, Bytes::new());
        assert!(
            !response.status.is_server_error(),
            "{target} {}: {response:?}",
            String::from_utf8_lossy(&body)
        );
        accepted += usize::from(response.status.is_success());
        sim.run_for(SECOND);
    }
    assert!(accepted > rounds() / 50, "only {accepted} mutants got past the parsers");
}

#[test]
fn no_damaged_export_breaks_an_import() {
    let frames = busy_server().raw(&api::Export::default(), None).body;
    let (mut accepted, mut sim) = (0, Sim::new(EVERY_SCHEME));
    for _ in 0..rounds() / 3 {
        let damaged = mutate(&frames, &mut sim.random);
        let response = sim.raw(&api::Import {}, Some(damaged.clone().into()));
        assert!(!response.status.is_server_error(), "{response:?} for {}", String::from_utf8_lossy(&damaged));
        if response.status.is_success() {
            accepted += 1;
            sim.call(&api::ResumeDestination { name: name("out") });
            sim.run_for(MINUTE);
            assert_eq!(sim.deliveries(None).len() as u64, sim.overview().deliveries.total());
            sim = Sim::seeded(sim.random.random(), 1, EVERY_SCHEME);
        }
    }
    assert!(accepted > 0);
}
