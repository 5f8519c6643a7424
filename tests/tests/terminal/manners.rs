//! How the console treats the terminal and the person, whichever host it talks to.

use rustix::process::{Signal, kill_process};
use switchboard_tests::*;

use crate::{Console, assert_restored, in_a_shell, noted_pid};

#[test]
fn every_way_out_restores_the_terminal() {
    run(async {
        let server = Server::start(Host::Local).await;
        // The shell prints the settings before and after, and the console's process id.
        let script = r#"stty -g; sh -c 'echo $$ >pid; exec "$CONSOLE"'; echo "ended with $?"; stty -g"#;
        for way in [Ok("q"), Ok("2/\x03"), Err(Signal::TERM), Err(Signal::INT), Err(Signal::HUP)] {
            let mut console = Console::connected(&in_a_shell(&server, &["-c", script]));
            assert!(console.0.screen().alternate_screen());
            match way {
                Ok(keys) => console.0.press(keys).unwrap(),
                Err(signal) => kill_process(noted_pid(&server), signal).unwrap(),
            }
            console.0.ended().unwrap();
            assert_restored(&console);
            let text = console.0.screen().contents();
            let (before, after) = text.split_once("\nended with 0\n").expect(&text);
            assert_eq!(before, after);
        }
    });
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    run(async {
        let server = Server::start(Host::Local).await;
        let mut console = Console::open(&in_a_shell(&server, &["-i"]));
        console.press("sh -c '\"$CONSOLE\"; true'\r").sees(&["Switchboard", "live"]);
        console.press("3\x1a").sees(&["Stopped"]);
        assert_restored(&console);
        server.sender("shop").await.event("1", "while/stopped").accept().await;
        console.press("fg\r").sees(&["shop while/stopped"]);
        console.press("5").sees(&["/hooks/code"]);
    });
}

#[test]
fn a_resize_lays_the_screen_out_again() {
    run(async {
        let server = Server::start(Host::Local).await;
        let console = Console::connected(&server.command(&[]));
        console.0.resize(160, 48).unwrap();
        assert_eq!(console.sees(&["Latest deliveries", "─┤"]).chars().count(), 160);
        console.0.resize(50, 10).unwrap();
        console.sees(&["at least 60x16"]);
    });
}

#[test]
fn no_color_and_ascii_hold_for_every_byte() {
    run(async {
        let server = Server::start(Host::Local).await;
        server.sender("shop").await.event("1", "orders/paid").accept().await;
        let mut console = Console::connected(server.command(&["--ascii"]).env("NO_COLOR", "1"));
        console.press("2").sees(&["orders/paid", "Warehouse", "+", "delivered"]);
        console.press("q");
        console.0.ended().unwrap();
        let written = console.written();
        assert!(written.is_ascii() && !written.contains("38;5;") && !written.contains("48;5;"));
    });
}

#[test]
fn the_demo_takes_ascii_before_or_after_its_name() {
    for args in [["--ascii", "demo"], ["demo", "--ascii"]] {
        let home = Home::default();
        assert!(Console::connected(&home.switchboard(&args)).written().is_ascii());
    }
}

#[test]
fn a_wrong_token_gets_a_sentence_at_the_shell() {
    run(async {
        let server = Server::start(Host::Local).await;
        let mut console = Console::open(server.command(&[]).env("SWITCHBOARD_TOKEN", "not-the-token"));
        assert_ne!(console.0.ended().unwrap(), 0);
        assert_restored(&console);
        console.sees(&["token"]);
    });
}

#[test]
fn a_read_only_token_can_look_but_not_act() {
    run(async {
        let server = Server::start(Host::Local).await;
        let mut console = Console::connected(server.command(&[]).env("SWITCHBOARD_TOKEN", READ_TOKEN));
        console.press("4o").sees(&["This token can only read."]);
        console.sees(&["Accounting", "● healthy"]);
    });
}

#[test]
fn the_demo_has_traffic_and_keys_for_the_senders_mistakes() {
    let home = Home::default();
    let mut console = Console::connected(&home.switchboard(&["demo"]));
    console.sees(&["Demo", "switch Accounting off"]);
    console.press("2").sees(&["✓", "200", "delivered"]);
    console.press("D").sees(&["200 both times, stored once"]);
    console.press("6F").sees(&["wrong signature"]);
    console.press("O").sees(&["old signature", "Forms"]);
    console.press("B").sees(&["Sent a burst of 200 events"]);
    console.press("q");
    assert_eq!(console.0.ended().unwrap(), 0);
    assert_restored(&console);
}
