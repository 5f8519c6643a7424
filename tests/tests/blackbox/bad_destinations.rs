//! However a destination misbehaves, that is one recorded try at a bounded cost.

use std::{
    io::{self, Write},
    sync::{Arc, Mutex},
};

use flate2::{Compression, write::GzEncoder};
use futures_util::future::join_all;
use serde_json::json;
use switchboard_shared::{limits::ANSWER_BYTES, model::Outcome};
use switchboard_tests::*;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

on_every_host!(each_fault_is_one_try_with_a_named_cause, a_closed_kept_alive_connection_costs_no_try);

/// Reads the start of a request, writes `start`, and then `again` for as long as anyone listens.
async fn babbling(start: impl Into<Vec<u8>>, again: impl Into<Vec<u8>>, pause_ms: u64) -> Listener {
    async fn babble(mut stream: TcpStream, start: Vec<u8>, again: Vec<u8>, pause_ms: u64) -> io::Result<()> {
        stream.read_u8().await?;
        stream.write_all(&start).await?;
        loop {
            stream.write_all(&again).await?;
            tokio::time::sleep(ms(pause_ms)).await;
        }
    }
    let (start, again) = (start.into(), again.into());
    Listener::start(move |stream| babble(stream, start.clone(), again.clone(), pause_ms)).await
}

/// An answer that grows a thousandfold when it is decoded, and has no end.
async fn compressed_bomb() -> Listener {
    let head = b"HTTP/1.1 500 Boom\r\ncontent-encoding: gzip\r\n\r\n".to_vec();
    let mut encoder = GzEncoder::new(head, Compression::best());
    let [start, again] = [(); 2].map(|()| {
        encoder.write_all(&vec![b'0'; MIB]).unwrap();
        encoder.flush().unwrap();
        std::mem::take(encoder.get_mut())
    });
    babbling(start, again.repeat(64), 1).await
}

async fn each_fault_is_one_try_with_a_named_cause(host: Host) {
    let elsewhere = Receiver::start().await;
    let receivers = [
        ("silent", Receiver::answering(Reply::held()).await, Outcome::Timeout),
        (
            "found",
            Receiver::answering(Reply::status(302).header("location", &elsewhere.url)).await,
            Outcome::Rejected,
        ),
        (
            "moved",
            Receiver::answering(Reply::status(308).header("location", &elsewhere.url)).await,
            Outcome::Rejected,
        ),
        ("huge", Receiver::answering(Reply::status(500).body(noise(8 * MIB, 1))).await, Outcome::Rejected),
        ("self-signed", Receiver::with_tls(Certificate::SelfSigned).await, Outcome::Tls),
        ("expired", Receiver::with_tls(Certificate::Expired).await, Outcome::Tls),
        ("misnamed", Receiver::with_tls(Certificate::ForAnotherName).await, Outcome::Tls),
    ];
    let reset = async |mut stream: TcpStream| stream.read_u8().await.and_then(|_| stream.set_zero_linger());
    let listeners = [
        ("dripping-head", babbling("HTTP/1.1 200 OK\r\nx-slow: ", "a", 1000).await, Outcome::Timeout),
        // The status came in time, so the destination has it.
        ("dripping-body", babbling("HTTP/1.1 200 OK\r\n\r\n", "a", 1000).await, Outcome::Delivered),
        ("endless", babbling("HTTP/1.1 200 OK\r\n\r\n", [b'a'; 64 * 1024], 1).await, Outcome::Delivered),
        ("bomb", compressed_bomb().await, Outcome::Rejected),
        ("not-http", babbling("220 mail ready\r\n\r\n", "?\r\n\r\n", 100).await, Outcome::Connection),
        ("resetting", Listener::start(reset).await, Outcome::Connection),
    ];
    let closed = Port::reserve();
    let mut cases = vec![
        ("closed", format!("http://{}/", closed.address()), Outcome::Connection),
        // No query can carry a label this long, so the look-up fails without leaving the machine.
        ("nameless", format!("http://{}.invalid/", "a".repeat(70)), Outcome::Dns),
    ];
    cases.extend(receivers.iter().map(|(name, receiver, outcome)| (*name, receiver.url.clone(), *outcome)));
    cases.extend(
        listeners.iter().map(|(name, to, outcome)| (*name, format!("http://{}/", to.address), *outcome)),
    );

    let setup = cases.iter().fold(Setup::default(), |setup, (name, url, _)| {
        setup.destination(name, json!({ "url": url, "retry": [], "timeout": "5s" })).everything_to(&[name])
    });
    let server = Server::with(host, &setup).await;
    let memory_before = server.process.resident_bytes();
    let event = server.sender("code").await.event("push-1", "push").accept().await;

    for (destination, _, outcome) in &cases {
        let detail = server.ended(event, destination).await;
        assert_eq!(outcomes(&detail), [*outcome], "{detail:?}");
        let only = &detail.tries[0];
        assert!(only.answer.chars().count() <= ANSWER_BYTES, "{detail:?}");
        assert!(only.status.is_some() || !only.answer.is_empty(), "no cause is given: {detail:?}");
    }
    assert_eq!(server.ended(event, "endless").await.tries[0].answer, "a".repeat(ANSWER_BYTES));
    assert_eq!(elsewhere.listener.connections(), 0);
    for (name, receiver, outcome) in &receivers {
        assert_eq!(receiver.count(), usize::from(*outcome != Outcome::Tls), "{name}");
    }
    assert!(listeners.iter().all(|(_, listener, _)| listener.connections() == 1));
    assert!(server.process.resident_bytes() < memory_before + 100 * MIB as u64);
}

/// Reads a request whose body is a flat JSON object, and gives its idempotency key.
async fn read_key(stream: &mut TcpStream) -> io::Result<String> {
    let mut request = String::new();
    while !request.ends_with('}') {
        request.push(stream.read_u8().await?.into());
    }
    Ok(request
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("idempotency-key: "))
        .unwrap()
        .to_owned())
}

async fn a_closed_kept_alive_connection_costs_no_try(host: Host) {
    let (answered, dropped) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let keys = (answered.clone(), dropped.clone());
    // It closes each connection at the worst moment: when the second request is on its way.
    let listener = Listener::start(move |mut stream| {
        let (answered, dropped) = keys.clone();
        async move {
            let key = read_key(&mut stream).await?;
            answered.lock().unwrap().push(key);
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await?;
            let key = read_key(&mut stream).await?;
            dropped.lock().unwrap().push(key);
            io::Result::Ok(())
        }
    })
    .await;
    let erp = json!({ "url": format!("http://{}/", listener.address), "retry": [], "timeout": "60s" });
    let server = Server::with(host, &Setup::default().destination("erp", erp).everything_to(&["erp"])).await;

    for push in server.sender("code").await.events("push", "push", 8) {
        assert_eq!(outcomes(&server.ended(push.accept().await, "erp").await), [Outcome::Delivered]);
    }
    let (answered, dropped) = (answered.lock().unwrap(), dropped.lock().unwrap());
    assert!(answered.len() == 8 && !dropped.is_empty() && dropped.iter().all(|key| answered.contains(key)));
}

#[test]
fn hanging_destinations_leave_descriptors_for_senders_and_healthy_destinations() {
    run(async {
        let (hanging, erp) = (Receiver::answering(Reply::held()).await, Receiver::start().await);
        let names: Vec<_> = (0..40).map(|number| format!("hanging-{number}")).collect();
        let settings = json!({ "concurrency": 32, "timeout": "120s" });
        let setup = names.iter().fold(Setup::erp(&erp, json!({})), |setup, name| {
            setup.receiver(name, &hanging, settings.clone())
        });
        let server = Server::start(Settings { descriptor_limit: Some(1024), ..Host::Local.into() }).await;
        server.apply(&setup.route(json!({ "source": "code", "to": names }))).await;

        accept_all(&server.sender("code").await.events("push", "push", 32)).await;
        hanging.wait_for(120).await;
        // Each of these needs a connection of its own.
        join_all(server.sender("payments").await.events("paid", "paid", 200).iter().map(Webhook::accept))
            .await;
        assert_eq!(server.drained("erp").await.tries, 232);
        assert!(hanging.most_at_once() <= 256, "{}", hanging.most_at_once());

        hanging.release();
        server.idle().await;
        assert_eq!(hanging.count(), 40 * 32);
    });
}

#[test]
fn idle_connections_leave_descriptors_for_senders_and_tries() {
    run(async {
        let receivers = join_all((0..300).map(|_| Receiver::start())).await;
        let setup = receivers.iter().enumerate().fold(Setup::default(), |setup, (number, receiver)| {
            let name = format!("erp-{number}");
            setup.receiver(&name, receiver, json!({ "retry": [] })).everything_to(&[&name])
        });
        let server = Server::start(Settings { descriptor_limit: Some(256), ..Host::Local.into() }).await;
        server.apply(&setup).await;
        server.sender("code").await.event("push", "push").accept().await;
        server.idle().await;
        assert_eq!(server.overview().await.deliveries.delivered, 300);
    });
}
