use std::fs;

use serde_json::json;
use switchboard_tests::*;

use crate::{assert_fails, assert_has, cli, objects, until_printed, words};

const HOSTILE: &str = "a\x1b[2J\x1b]52;c;aGk=\x07\u{9b}31m\u{202e}\rz";

#[track_caller]
fn assert_harmless(printed: &str) {
    assert!(!printed.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}', '\r']), "{printed:?}");
}

#[test]
fn no_command_passes_on_a_control_sequence() {
    run(async {
        let receiver = Receiver::answering(Reply::status(500).body(HOSTILE)).await;
        let setup = Setup::default()
            .receiver("erp", &receiver, json!({ "retry": ["10ms"] }))
            .simulated("crm", json!({}));
        let server = Server::with(Host::Local, &setup.everything_to(&["erp", "crm"])).await;
        let mut tail = Process::spawn(server.command(&["tail"]), &server.home.path().join("tail.log"));
        until_printed(&mut tail, "Following").await;

        let payments = server.sender("payments").await;
        let webhook = payments.event(HOSTILE, HOSTILE).header("x-note", "\u{9b}31m");
        let event = webhook.accept().await;
        payments.event("refused", "refused").body(HOSTILE).forged().send().await.refused(401);
        let delivery = server.ended(event, "erp").await.delivery.id;
        let refusal = eventually("it is listed", async || server.refusals("payments").await.pop()).await.id;
        server.idle().await;

        for line in [
            "events list".to_owned(),
            "deliveries list".to_owned(),
            "destinations ledger crm".to_owned(),
            format!("events show {event}"),
            format!("deliveries show {delivery}"),
            format!("refusals show {refusal}"),
        ] {
            for line in [format!("{line} --json"), line] {
                let printed = cli(&server, &line).await.success();
                assert_has(&printed, r"\u202e");
                assert_harmless(&printed);
            }
        }
        assert_harmless(&cli(&server, "destinations test erp").await.stdout);
        assert_harmless(&until_printed(&mut tail, "try 2").await);
        assert_eq!(objects(&server, "events list --source payments").await[0]["sender_id"], HOSTILE);

        assert_fails(cli(&server, &format!("events body {event}")).await, 2, "--raw");
        assert_eq!(cli(&server, &format!("events body {event} --raw")).await.success(), webhook.body);
        let file = server.home.path().join("body");
        Process::spawn(server.command(&["events", "body", &event.to_string()]), &file).ended().await;
        assert_eq!(fs::read(file).unwrap(), webhook.body);
    });
}

#[test]
fn a_pipe_gets_every_row_and_may_close_early() {
    run(async {
        let server = Server::start(Host::Local).await;
        cli(&server, "send shop --type orders/paid --count 260").await.success();
        assert_eq!(objects(&server, "deliveries list").await.len(), 520);
        assert_eq!(cli(&server, "deliveries list --limit 510").await.success().lines().count(), 511);

        cli(&server, "init").await.success();
        for line in ["deliveries list", "completions bash", "apply --yes"] {
            let mut command = server.command(&words(line));
            let (_, unread) = std::io::pipe().unwrap();
            let output = command.stdout(unread).output().unwrap();
            assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
        }
        cli(&server, "plan --check").await.success();
    });
}

#[test]
fn the_manual_covers_nested_commands() {
    run(async {
        let home = Home::default();
        assert_has(&Ran::to_end(home.switchboard(&words("completions zsh"))).await.success(), "fail-twice");
        Ran::to_end(home.switchboard(&words("man --out man"))).await.success();
        assert_has(
            &fs::read_to_string(home.path().join("man/switchboard-deliveries-resend.1")).unwrap(),
            "Examples",
        );
    });
}

#[test]
fn no_mistake_repeats_a_secret() {
    run(async {
        let server = Server::start(Host::Local).await;
        let address = "http://admin:hunter2@localhost:1";
        for (arguments, cause) in [
            (&["status", "--url", address][..], "the server's address alone"),
            (&["status", "--url=localhost:1?token=hunter2"], "the server's address alone"),
            (&["status", "--server", address], "this is not a name"),
            (&[address], "unrecognized subcommand"),
            (&["login", address], "the server's address alone"),
            (&["login", server.url(), "hunter2"], "unexpected argument"),
            (&["send", "shop", "-H", "Authorization Bearer hunter2"], "name:value"),
            (&["listen", "--to", "ftp://dev:hunter2@localhost:1"], "must start with"),
            (&["destinations", "add", address, "erp"], "this is not a name"),
            (&["destinations", "add", "erp", address, "--source", "shop"], "Authorization header"),
            (&["destinations", "address", "your-endpoint", address], "Authorization header"),
            (&["status", "--chek"], "'--chek'"),
        ] {
            let ran = server.cli(arguments).await;
            assert!(ran.code != Some(0) && !format!("{ran:?}").contains("hunter2"), "{ran:?}");
            assert_has(&ran.stderr, cause);
        }
    });
}

#[test]
fn each_key_is_called_by_its_kind() {
    run(async {
        let setup = Setup::default().source("shop", json!({ "scheme": "shopify", "key": "body.id" }));
        let server =
            Server::with(Host::Local, &setup.simulated("crm", json!({})).everything_to(&["crm"])).await;
        let event = server.sender("shop").await.event("order-1", "orders/paid").accept().await;
        let delivery = server.delivery_id(event, "crm").await;
        assert_has(&cli(&server, &format!("deliveries show {delivery}")).await.success(), "Idempotency key");
        assert_has(&cli(&server, &format!("events show {event}")).await.success(), "Order key");
        assert_has(&cli(&server, "sources show shop").await.success(), "Order key");
    });
}
