//! What filters and templates make of a sender's values and formats, and that none of them can end a server.

use std::io::Write;

use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};
use serde_json::{Value, json};
use switchboard_shared::{
    api::*,
    model::{DeliveryStatus, EventFilter},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    null_numbers_and_times_mean_what_they_say,
    forms_and_gzip_are_looked_into_and_passed_on_as_sent,
    search_sees_through_escapes_and_case,
    no_route_and_no_body_ends_the_server,
    a_new_server_survives_bodies_that_unpack_too_far,
    a_form_has_its_lists_and_charset_and_no_credential,
    what_can_never_match_is_refused,
);

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

async fn found(server: &Server, text: &str) -> Vec<String> {
    let events = server.events(EventFilter { text: Some(text.into()), ..Default::default() }).await;
    events.into_iter().map(|event| event.sender_id).collect()
}

async fn null_numbers_and_times_mean_what_they_say(host: Host) {
    let cases = [
        (r#""[x]" in body.note or "[x]" in body.title"#, json!(true)),
        (r#"[body.note is startingwith("No"), body.note | length > 10]"#, json!([false, false])),
        (r#"[body.title, body.note | trim] | join(" ")"#, json!("[x] Fix ")),
        (r#"body.note.author.name | default("nobody")"#, json!("nobody")),
        (r#"[body.free == 0, body.id == "820982911946154508"]"#, json!([true, true])),
        (r#"[body.tax + body.tax, "19.99" + body.tax]"#, json!([10, 24.99])),
        (r#"body.at >= "2027-01-01T00:00:00Z""#, json!(true)),
        (r#"body.at | format_time("%d.%m. %H:%M", "Europe/Berlin")"#, json!("01.01. 03:00")),
        (r#"body.half | regex_replace("[a-z]+", "-") | urlencode"#, json!("-%EF%BF%BD")),
        (r#"[query.shop, headers["x-author"], headers["x-tag"]]"#, json!(["north 1", "kim", "a, b"])),
        (r#"received_at > "2026-01-01""#, json!(true)),
    ];
    let values: Vec<_> = cases.iter().map(|(expression, _)| format!("{{{{ {expression} }}}}")).collect();
    let erp = Receiver::start().await;
    let route = json!({ "source": "code", "template": format!("[{}]", values.join(",")), "to": ["erp"] });
    let server = Server::with(host, &Setup::default().receiver("erp", &erp, json!({})).route(route)).await;

    let body = r#"{"note":null,"title":"[x] Fix","free":"0.00","id":820982911946154508,"tax":"5.00",
        "at":"2026-12-31T21:00:00-05:00","half":"ab\ud83d"}"#;
    let webhook = server.sender("code").await.event("1", "push").body(body).header("X-Author", "kim");
    let request = server.request(http::Method::POST, "/hooks/code?shop=north+1&token=hush").body(body);
    let request = request.headers(webhook.headers()).header("X-Tag", "a").header("X-Tag", "b");
    let event = Answer::to(request).await.unwrap().event();

    let detail = server.ended(event, "erp").await;
    assert_eq!(detail.delivery.note, None);
    assert_eq!(erp.received()[0].json(), Value::from_iter(cases.map(|(_, value)| value)));
    assert_eq!(server.event(event).await.query, "shop=north+1");
}

async fn forms_and_gzip_are_looked_into_and_passed_on_as_sent(host: Host) {
    let erp = Receiver::start().await;
    let source = json!({ "scheme": "hmac", "header": "x-signature", "id": "body.id", "type": "body.event" });
    let route = json!({ "source": "tool", "types": ["signup"], "when": "body.id > 4000", "to": ["erp"] });
    let setup = Setup::default().source("tool", source).receiver("erp", &erp, json!({})).route(route);
    let by_field = json!({ "source": "code", "when": "body.id == 1", "to": ["erp"] });
    let server = Server::with(host, &setup.route(by_field)).await;
    let tool = server.sender("tool").await.event("", "");

    let form = tool.clone().body("id=4711&event=signup&name=Ren%C3%A9");
    let form = form.header("content-type", "application/x-www-form-urlencoded");
    let packed =
        tool.body(gzip(br#"{"id":4712,"event":"signup","name":"Zoe"}"#)).header("content-encoding", "gzip");
    for (webhook, id, name) in [(form, "4711", "rené"), (packed, "4712", "zoe")] {
        let event = webhook.accept().await;
        assert_eq!(statuses(&server.ended(event, "erp").await), [200]);
        let request = erp.received().pop().unwrap();
        assert_eq!((request.header("switchboard-event-id"), &request.body), (id, &webhook.body));
        assert_eq!(request.headers.get("content-encoding"), webhook.headers().get("content-encoding"));
        assert_eq!(found(&server, name).await, [id]);
        assert_eq!(server.event(event).await.unreadable, None);
    }
    assert_eq!(found(&server, "event=signup").await, ["4711"]);

    let code = server.sender("code").await;
    let xml = server.event(code.event("xml", "push").body("<id>1</id>").accept().await).await;
    assert!(xml.event.unrouted);
    assert_mentions(&xml.unreadable.unwrap(), &["could not be looked into", "XML"]);

    let bomb =
        code.event("bomb", "push").body(gzip(&vec![b' '; 64 * MIB])).header("content-encoding", "gzip");
    assert_mentions(
        &server.ended(bomb.accept().await, "erp").await.delivery.note.unwrap(),
        &["unpacks to more"],
    );
}

async fn search_sees_through_escapes_and_case(host: Host) {
    let server = Server::start(host).await;
    let code = server.sender("code").await;
    code.event("one", "push").body(r#"{"name":"\u00d6lz","id":"gid:\/\/x\/9"}"#).accept().await;
    code.event("other", "push").body(r#"{"name":"Olz"}"#).accept().await;
    for text in ["Ölz", "ölz", "gid://x/9"] {
        assert_eq!(found(&server, text).await, ["one"], "{text}");
    }
}

async fn no_route_and_no_body_ends_the_server(host: Host) {
    let objects = |space: &str| format!("[{}{{}}]", format!(r#"{{"a":{space}1}},"#).repeat(75_000));
    let numbers = |count: usize| json!(Vec::from_iter(0..count));
    let keys = Value::from_iter((0..21_000).map(|key| (format!("k{key}"), 1)));
    let with_text = |byte| [&br#"{"a":1,"b":""#[..], &vec![byte; 24 * MIB], b"\"}"].concat();
    let nesting =
        "{% set n = namespace(v=1) %}{% for i in range(9999) %}{% set n.v = [n.v] %}{% endfor %}{{ n.v }}";
    let looping = "{% for i in body.items %}{% if body.meta %}{% endif %}{% endfor %}1";
    let cases = [
        ("when", "body.a == body.b", format!(r#"{{"a":{0},"b":{0}}}"#, objects("")).into_bytes(), true),
        (
            "when",
            "body.a != body.b",
            format!(r#"{{"a":{},"b":{}}}"#, objects(""), objects(" ")).into(),
            false,
        ),
        ("when", "100000 in body and body[:3] == [0, 1, 2]", numbers(100_001).to_string().into(), true),
        ("when", "body.a == 1", with_text(0xe9), true),
        ("when", "body.b is startingwith('x') and body.b | length > 1", with_text(b'x'), true),
        ("when", "body.b | upper", with_text(b'x'), false),
        ("when", "body[0]", [b"[".to_vec(), b"0,".repeat(12 * MIB), b"0]".to_vec()].concat(), false),
        ("template", nesting, b"{}".to_vec(), false),
        ("template", looping, json!({ "items": numbers(10_000), "meta": keys }).to_string().into(), true),
    ];
    let setup = cases.iter().enumerate().fold(
        Setup::default().simulated("crm", json!({})),
        |setup, (n, (key, text, ..))| {
            setup.route(json!({ "source": "code", "types": [format!("case{n}")], *key: text, "to": ["crm"] }))
        },
    );
    let server = Server::with(host, &setup).await;
    let code = server.sender("code").await;
    for (number, (_, text, body, is_delivered)) in cases.into_iter().enumerate() {
        let event = code.event(&number.to_string(), &format!("case{number}")).body(body).accept().await;
        let delivery = server.ended(event, "crm").await.delivery;
        let expected = if is_delivered { DeliveryStatus::Delivered } else { DeliveryStatus::Failed };
        assert_eq!(delivery.status, expected, "{text}: {:?}", delivery.note);
    }

    let cycle = r#"{% set n = namespace() %}{% set n.n = n %}{"a": {{ n }}}"#;
    for template in [cycle.to_owned(), format!("{{{{ {}1 }}}}", "-".repeat(16_000))] {
        let config =
            setup.clone().route(json!({ "source": "code", "template": template, "to": ["crm"] })).config();
        server.refuses(PlanConfig { config }, ErrorCode::InvalidConfig).await;
    }
}

/// The server is new and the largest body comes first, because memory that was freed before would hide growth.
async fn a_new_server_survives_bodies_that_unpack_too_far(host: Host) {
    let route = json!({ "source": "code", "when": "body.a == 1", "to": ["crm"] });
    let server = Server::with(host, &Setup::default().simulated("crm", json!({})).route(route)).await;
    let code = server.sender("code").await;
    let json = |byte, size| [&br#"{"a":1,"b":""#[..], &vec![byte; size], b"\"}"].concat();
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(&json(b'x', 17 * MIB)).unwrap();
    let (packed, latin_1) =
        (("content-encoding", "gzip"), ("content-type", "application/json; charset=iso-8859-1"));
    let cases = [
        (packed, gzip(&json(b'x', 17 * MIB)), Some("unpacks to more")),
        (("content-encoding", "deflate"), deflated.finish().unwrap(), Some("unpacks to more")),
        (packed, gzip(&json(b'x', 16 * MIB - 100)), None),
        (latin_1, json(0xe9, 7 * MIB), None),
        (latin_1, json(0xe9, 24 * MIB), Some("charset")),
    ];
    for (number, ((name, value), body, cause)) in cases.into_iter().enumerate() {
        let event = code.event(&number.to_string(), "push").body(body).header(name, value).accept().await;
        let delivery = server.ended(event, "crm").await.delivery;
        match cause {
            Some(cause) => assert_mentions(&delivery.note.unwrap(), &[cause]),
            None => assert_eq!(delivery.status, DeliveryStatus::Delivered),
        }
        assert_eq!(server.event(event).await.unreadable.is_some(), cause.is_some());
        assert!(found(&server, "nowhere").await.is_empty());
    }
}

async fn a_form_has_its_lists_and_charset_and_no_credential(host: Host) {
    let erp = Receiver::start().await;
    let template =
        r#"[{{ body.n }},{{ body.o | sum(attribute="n") }},{{ "b" in body.l }},{{ body.line-1 }}]"#;
    let route = json!({ "source": "code", "template": template, "to": ["erp"] });
    let server = Server::with(host, &Setup::default().receiver("erp", &erp, json!({})).route(route)).await;
    let form = server.sender("code").await.event("1", "push").header("verif-hash", "hush");
    let form = form.body("n=%D6lz&o[0][n]=1&o[1][n]=2&o[2][s]=c&l[0]=a&l[1]=b&line-1=x");
    let event =
        form.header("content-type", "application/x-www-form-urlencoded; charset=iso-8859-1").accept().await;

    server.ended(event, "erp").await;
    assert_eq!(erp.received()[0].json(), json!(["Ölz", 3, true, "x"]));
    assert!(!erp.received()[0].headers.contains_key("verif-hash"));
    assert!(server.event(event).await.headers.iter().all(|(_, value)| value != "hush"));
}

async fn what_can_never_match_is_refused(host: Host) {
    let base = Setup::default().simulated("crm", json!({}));
    let server = Server::with(host, &base).await;
    let route = |key: &str, value| base.clone().route(json!({ "source": "code", key: value, "to": ["crm"] }));
    let source = |key: &str, text| {
        base.clone().source("tool", json!({ "scheme": "hmac", "header": "x-sig", key: text }))
    };
    let mut with_variable = route("template", json!(r#"{"k":"${K}"}"#)).config();
    with_variable.secrets.insert("env-K".parse().unwrap(), "hush\u{200b}hush".into());
    for (config, fix) in [
        (route("when", json!(r#""body.a == 2""#)).config(), "remove the quotes"),
        (source("id", r#""body.id""#).config(), "remove the quotes"),
        (source("key", r#""body.id""#).config(), "remove the quotes"),
        (route("when", json!(r#"type == "pull_request""#)).config(), r#"startingwith("pull_request.")"#),
        (route("when", json!(r#"query | attr("token") or "token" in query"#)).config(), "withheld"),
        (route("types", json!(["issue.opened"])).config(), "GitHub sends no type like issue.opened"),
        (
            base.clone()
                .destination("erp", json!({ "url": "https://erp.example.com/hush/{body.id}" }))
                .config(),
            "template",
        ),
        (with_variable, "${K} holds an invisible"),
    ] {
        let refusal = server.refuses(PlanConfig { config }, ErrorCode::InvalidConfig).await;
        assert!(refusal.message.contains(fix) && !refusal.message.contains("hush"), "{fix}: {refusal}");
    }
    server.apply(&source("type", r#""signup""#)).await;
}
