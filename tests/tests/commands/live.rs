use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use serde_json::{Value, json};
use switchboard_shared::model::Mode;
use switchboard_tests::*;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{assert_has, cli, until_printed, words};

on_every_host!(tail_prints_each_event_and_try_once, listen_misses_nothing);

async fn start(server: &Server, line: &str, log: &str) -> Process {
    let mut process = Process::spawn(server.command(&words(line)), &server.home.path().join(log));
    until_printed(&mut process, "Ctrl-C stops").await;
    process
}

async fn tail_prints_each_event_and_try_once(host: Host) {
    let policy = json!({ "retry": ["10ms", "10ms"] });
    let server = Server::with(host, &Setup::default().simulated("crm", policy).everything_to(&["crm"])).await;
    let (shop, code) = (server.sender("shop").await, server.sender("code").await);
    server.ended(shop.event("earlier", "orders/paid").accept().await, "crm").await;
    server.set_mode("crm", Mode::FailTwice).await;

    let mut tail = start(&server, "tail --json --type orders/*", "tail.log").await;
    code.event("other", "push").accept().await;
    shop.event("later", "orders/paid").accept().await;
    let printed = until_printed(&mut tail, r#""number":3"#).await;
    let lines: Vec<Value> = printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let seen: Vec<_> =
        lines.iter().map(|line| json!([line["kind"], line["sender_id"], line["status"]])).collect();
    assert_eq!(
        json!(seen),
        json!([["event", "later", null], ["try", null, 500], ["try", null, 500], ["try", null, 200]])
    );
}

async fn listen_misses_nothing(host: Host) {
    let (mut server, receiver) = (Server::start(host).await, Receiver::start().await);
    let forms = server.sender("forms").await;
    let line = format!("listen --to {} --source forms", receiver.url);
    let mut listen = start(&server, &line, "first.log").await;

    server.sender("shop").await.event("other", "orders/paid").accept().await;
    let first = forms.event("first", "form.submitted").body(&b"\xff not JSON"[..]);
    let id = first.accept().await;
    let received = receiver.wait_for(1).await.remove(0);
    assert!(received.body == first.body && received.is_signed_with(&forms.secret));
    assert_eq!(received.header("switchboard-event-id"), "first");

    let replay = format!("events replay {id} --to accounting --raw");
    crate::assert_fails(cli(&server, &replay).await, 2, "1 raw body");
    cli(&server, &format!("{replay} --yes")).await.success();
    receiver.wait_for(2).await;

    server.kill();
    until_printed(&mut listen, "Disconnected").await;
    server.restart().await;
    let id = forms.event("after-a-restart", "form.submitted").accept().await;
    assert_has(&until_printed(&mut listen, &id.to_string()).await, "Connected again");

    listen.terminate().await;
    forms.event("while-stopped", "form.submitted").accept().await;
    let _listen = start(&server, &line, "second.log").await;
    let ids: Vec<_> = receiver.wait_for(4).await.iter().map(|received| received.key().to_owned()).collect();
    assert_eq!(ids, ["first", "first", "after-a-restart", "while-stopped"]);
}

#[test]
fn listen_holds_events_until_the_program_is_up() {
    run(async {
        let (server, port) = (Server::start(Host::Local).await, Port::reserve());
        let mut listen = start(&server, &format!("listen --to {}", port.address()), "listen.log").await;
        let id = server.sender("code").await.event("push-1", "push").accept().await;
        until_printed(&mut listen, "Events wait for it").await;

        // Any HTTP server will do, and this one answers 404.
        let program = server.home.switchboard(&["serve", "--listen", &port.address().to_string()]);
        let _program = Process::spawn(program, &server.home.path().join("program.log"));
        assert_has(&until_printed(&mut listen, &id.to_string()).await, "404");
    });
}

#[test]
fn listen_with_the_read_only_token_forwards_unsigned() {
    run(async {
        let (server, receiver) = (Server::start(Host::Local).await, Receiver::start().await);
        server.sender("code").await.event("push-1", "push").accept().await;
        let mut command = server.command(&["listen", "--since", "1h", "--to", &receiver.url]);
        command.env("SWITCHBOARD_TOKEN", READ_TOKEN);
        let listen = Process::spawn(command, &server.home.path().join("listen.log"));
        let received = receiver.wait_for(1).await.remove(0);
        assert_eq!(received.header("x-github-delivery"), "push-1");
        assert!(!received.headers.contains_key("x-hub-signature-256"));
        assert_has(&listen.output(), "without a signature");
    });
}

#[test]
fn listen_holds_events_while_a_proxy_has_nothing_behind_it() {
    run(async {
        let (server, receiver) = (Server::start(Host::Local).await, Receiver::start().await);
        let is_up = Arc::new(AtomicBool::new(false));
        let (seen_up, program) = (is_up.clone(), receiver.listener.address);
        let proxy = Listener::start(move |mut client| {
            let is_up = seen_up.load(SeqCst);
            async move {
                if is_up {
                    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(program).await?)
                        .await?;
                }
                std::io::Result::Ok(())
            }
        })
        .await;
        let line = format!("listen --to http://dev:hunter2@{}/hook?key=hunter2", proxy.address);
        let mut listen = start(&server, &line, "listen.log").await;
        let id = server.sender("code").await.event("push-1", "push").accept().await;
        // More than an event that is to blame would get.
        until("it has tried five times", async || proxy.connections() >= 9).await;
        is_up.store(true, SeqCst);

        let printed = until_printed(&mut listen, "200 OK").await;
        assert!(printed.contains(&id.to_string()) && !printed.contains("hunter2"), "{printed}");
        let received = receiver.received().pop().unwrap();
        assert_eq!(received.header("x-github-delivery"), "push-1");
        assert_eq!(received.header("authorization"), "Basic ZGV2Omh1bnRlcjI=");
    });
}

#[test]
fn listen_gets_past_an_event_that_crashes_the_program() {
    run(async {
        let server = Server::start(Host::Local).await;
        let program = Listener::start(|mut client| async move {
            let mut request = vec![0; 64 * 1024];
            let length = client.read(&mut request).await?;
            let is_poison = String::from_utf8_lossy(&request[..length]).contains("poison");
            if !is_poison {
                client.write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").await?;
                client.read_to_end(&mut request).await?;
            }
            std::io::Result::Ok(())
        })
        .await;
        let mut listen = start(&server, &format!("listen --to {}", program.address), "listen.log").await;
        let code = server.sender("code").await;
        let poison = code.event("poison", "push").accept().await;
        code.event("sound", "push").accept().await;
        assert_has(&until_printed(&mut listen, "204 No Content").await, &format!("Gave up on {poison}"));
    });
}
