//! What a person does in the console, on every host.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use switchboard_shared::model::{DeliveryStatus, Mode};
use switchboard_tests::*;

use crate::Console;

on_every_host!(
    switch_off_watch_the_countdown_switch_on_and_resend,
    resend_all_shows_the_count_first,
    the_console_catches_up_after_the_link_drops,
    a_hostile_event_sends_no_control_sequence,
    a_new_address_gets_a_signed_test_event,
    a_refusal_is_admitted_once_the_secret_is_right,
);

fn warehouse(pauses: &[&str]) -> Setup {
    Setup::default().simulated("warehouse", json!({ "retry": pauses })).everything_to(&["warehouse"])
}

async fn switch_off_watch_the_countdown_switch_on_and_resend(host: Host) {
    let server = Server::with(host, &warehouse(&["45s"])).await;
    let mut console = Console::connected(&server.command(&[]));
    console.press("4o").sees(&["Warehouse", "○ off"]);
    let event = server.sender("shop").await.event("order-1", "orders/paid").accept().await;

    console.press("2");
    let seconds_left = |screen: &xtask::pty::Screen| -> Option<f64> {
        let text = screen.contents();
        let row = text.lines().find(|line| line.contains("orders/paid") && line.contains("✗·"))?;
        row.strip_suffix(" s │")?.rsplit(' ').next()?.parse().ok()
    };
    let first = console.0.wait("a countdown", seconds_left).unwrap();
    console
        .0
        .wait("it count down", |screen| seconds_left(screen).filter(|&left| left < first - 0.5))
        .unwrap();
    console.sees(&["503", "next try at"]);

    console.press("r").sees(&["orders/paid", "✗✗", "failed"]);
    console.press("1").sees(&["Warehouse is switched off", "1 failed", "h switch on"]);
    console.press("h").sees(&["Warehouse has 1 failed delivery"]);
    console.press("2r").sees(&["orders/paid", "✗✗✓", "200", "applied once"]);
    assert_eq!(server.ended(event, "warehouse").await.delivery.status, DeliveryStatus::Delivered);
    console.press("4").sees(&["Ledger", "1 applied"]);
    console.press("q");
    assert_eq!(console.0.ended().unwrap(), 0);
}

async fn resend_all_shows_the_count_first(host: Host) {
    let server = Server::with(host, &warehouse(&["100ms"])).await;
    server.set_mode("warehouse", Mode::Off).await;
    let shop = server.sender("shop").await;
    accept_all(&[shop.events("paid", "orders/paid", 230), shop.events("new", "orders/create", 5)].concat())
        .await;
    server.drained("warehouse").await;
    server.set_mode("warehouse", Mode::Healthy).await;

    let mut console = Console::connected(&server.command(&[]));
    console.press("2/type:*/paid\rR").sees(&["Resend 230 deliveries?"]);
    console.press("y").sees(&["Done", "230 resent"]);
    console.sees(&["0 waiting", " 5 failed"]);
    assert_eq!(server.ledger("warehouse").await.len(), 230);
}

async fn the_console_catches_up_after_the_link_drops(host: Host) {
    let server = Server::with(host, &warehouse(&["1s"])).await;
    let shop = server.sender("shop").await;
    let link = Link::to(server.address(), Duration::ZERO).await;
    let mut console = Console::connected(server.command(&[]).env("SWITCHBOARD_URL", link.url()));
    shop.event("1", "before/drop").accept().await;
    console.press("2").sees(&["before/drop", "delivered"]);

    link.set_up(false);
    console.sees(&["No link to the server", "old"]);
    console.sees(&["before/drop", "delivered"]);
    shop.event("2", "during/drop").accept().await;
    console.press("?").sees(&["Keys"]);
    console.press("?");

    link.set_up(true);
    console.sees(&["during/drop", "delivered"]);
    console.sees(&["Switchboard", "live"]);
}

async fn a_hostile_event_sends_no_control_sequence(host: Host) {
    const HOSTILE: &str = "\x1b]0;owned\x07\x1b[6n\u{9b}6n\u{202e}";
    let receiver = Receiver::answering(Reply::status(500).body(HOSTILE)).await;
    let server = Server::with(host, &Setup::erp(&receiver, json!({ "retry": ["1h"] }))).await;
    let body = json!({ "id": format!("evt{HOSTILE}"), "type": HOSTILE, HOSTILE: [HOSTILE] }).to_string();
    let webhook = server.sender("payments").await.event("evt", "any").body(body);
    webhook.header("x-note", "\u{9b}6n\u{202e}").accept().await;

    let mut console = Console::connected(&server.command(&[]));
    console.press("2").sees(&["500", r"\u001b]0;owned"]);
    console.press("\r").sees(&["Try 1: 500"]);
    console.press("e").sees(&[r#""type": "\u001b]0;owned\u0007\u001b[6n\u009b6n\u202e""#]);
    console.press("/x-note\r").sees(&["x-note: "]);
    console.press("3").sees(&["SENDER'S ID"]);
    console.press("q");
    console.0.ended().unwrap();
    let written = console.written();
    for sequence in ["\x1b]", "\x07", "\x1b[6n", "\u{9b}", "\u{202e}"] {
        assert!(!written.contains(sequence), "{sequence:?} reached the terminal");
    }
}

async fn a_new_address_gets_a_signed_test_event(host: Host) {
    let (server, receiver) = (Server::start(host).await, Receiver::start().await);
    let mut console = Console::connected(&server.command(&[]));
    console.press(&format!("4Ge\x1b[200~{}\n\x1b[201~", receiver.url)).sees(&["› http://127.0.0.1"]);
    console.press("\r").sees(&["Your endpoint", "● healthy"]);
    console.sees(&["? help"]);
    let secret = server.signing_secret("your-endpoint").await;
    assert!(!console.written().contains(&secret[6..]));
    console.press("Y").sees(&["Copied the secret."]);
    assert!(console.written().contains(&format!("\x1b]52;c;{}", BASE64_STANDARD.encode(&secret))));
    console.press("t").sees(&["Try 1: 200"]);
    assert!(receiver.wait_for(1).await[0].is_signed_with(&secret));
}

async fn a_refusal_is_admitted_once_the_secret_is_right(host: Host) {
    let server = Server::start(host).await;
    let webhook = server.sender("code").await.event("push-1", "push").signed_with("the-secret-in-the-tool");
    webhook.send().await.refused(401);

    let mut console = Console::connected(&server.command(&[]));
    console.sees(&["Code had 1 request refused"]);
    console.press("6").sees(&["Code", "wrong signature", "kept for a re-check"]);
    console.press("5gKthe-secret-in-the-tool\r").sees(&["The new secret is set."]);
    console.press("6c").sees(&["Re-check 1 refusal?"]);
    console.press("y").sees(&["wrong signature", "admitted as ev_"]);
    console.press("3/push-1\r").sees(&["code push", "1 delivered"]);
}
