//! No burst and no stranger can make a server hold more than its budget. On workerd, passing 128 MB would end the
//! isolate. The local host's memory is watched.

use std::{collections::BTreeSet, pin::pin};

use futures_util::{
    StreamExt,
    future::{join_all, select},
    stream,
};
use serde_json::json;
use switchboard_shared::limits::BODY_BYTES;
use switchboard_tests::*;
use tokio::{io::AsyncWriteExt, net::TcpStream, sync::Mutex};

use crate::{
    bad_senders::{begin_upload, status_from},
    support::*,
};

on_every_host!(
    a_burst_gets_only_200_and_503,
    honest_senders_get_through_beside_stalled_large_uploads,
    honest_senders_get_through_beside_stalled_small_uploads,
    small_webhooks_with_large_outputs_are_committed_in_parts,
);

/// These tests hold thousands of sockets each, in one process.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

async fn assert_bounded(server: &Server, work: impl Future<Output = ()>) {
    let peak = server.process.peak_resident_bytes(work).await;
    println!("the process had at most {} MiB", peak / MIB as u64);
    assert!(server.settings.host != Host::Local || peak <= 256_000_000, "{peak} bytes");
    assert!(!server.log().contains("memory"), "{}", server.log());
}

/// Sends them all at once. Exactly those that got a 200 are stored, and the others are told when to come back.
async fn send_burst(server: &Server, webhooks: &[Webhook]) {
    let answers = join_all(webhooks.iter().map(Webhook::send)).await;
    let mut accepted = BTreeSet::new();
    for answer in answers {
        if answer.status == 200 {
            accepted.insert(answer.event());
        } else {
            answer.refused(503);
            assert!(answer.headers.contains_key("retry-after"), "{answer:?}");
        }
    }
    println!("{} of {} got 200", accepted.len(), webhooks.len());
    assert!(!accepted.is_empty());
    assert_eq!(BTreeSet::from_iter(server.events_from("code").await.iter().map(|event| event.id)), accepted);
}

async fn a_burst_gets_only_200_and_503(host: Host) {
    let _turn = ONE_AT_A_TIME.lock().await;
    let (server, erp) = with_erp(host, json!({})).await;
    let (code, body) = (server.sender("code").await, noise(200_000, 1));
    let burst: Vec<_> =
        code.events("push", "push", 1000).into_iter().map(|it| it.body(body.clone())).collect();
    assert_bounded(&server, async {
        send_burst(&server, &burst).await;
        server.idle().await;
    })
    .await;
    assert!(erp.received().iter().all(|request| request.body == body));
    code.event("later", "push").body(body).accept().await;
}

async fn small_webhooks_with_large_outputs_are_committed_in_parts(host: Host) {
    let _turn = ONE_AT_A_TIME.lock().await;
    // Each webhook of 1 kB yields ten bodies of 200 kB.
    let template = r#"{"parts": [{% for _ in body.copies %}{{ body.text }},{% endfor %} 0]}"#;
    let names: Vec<_> = (0..10).map(|number| format!("erp-{number}")).collect();
    let setup = names.iter().fold(Setup::default(), |setup, name| {
        setup
            .simulated(name, json!({}))
            .route(json!({ "source": "code", "template": template, "to": [name] }))
    });
    let server = Server::with(host, &setup).await;
    let fields = json!({ "copies": vec![0; 200], "text": "t".repeat(1000) });
    let pushes = server.sender("code").await.events("push", "push", 150);
    let burst: Vec<_> = pushes.into_iter().map(|push| push.with(fields.clone())).collect();
    join_all(names.iter().map(|name| server.pause(name))).await;
    assert_bounded(&server, send_burst(&server, &burst)).await;
    assert_eq!(server.overview().await.deliveries.failed, 0);
}

async fn honest_senders_get_through_beside_stalled_large_uploads(host: Host) {
    beside_stalled_uploads(host, &[(BODY_BYTES, 300 << 10)]).await;
}

async fn honest_senders_get_through_beside_stalled_small_uploads(host: Host) {
    beside_stalled_uploads(host, &[(1000, 10), (250_000, 0), (250_000, 249_000), (MIB, 300 << 10)]).await;
}

/// Each kind of stalled upload has the size that it announces, and the size that it sends.
async fn beside_stalled_uploads(host: Host, kinds: &[(usize, usize)]) {
    let _turn = ONE_AT_A_TIME.lock().await;
    let server = Server::with(host, &Setup::default()).await;
    let (code, filler) = (server.sender("code").await, noise(300 << 10, 1));
    let forged = code.event("stalled", "push").forged();
    let honest = [100, 200_000, MIB, BODY_BYTES]
        .map(|size| code.event(&format!("honest-{size}"), "push").body(noise(size, 2)));

    let stall = async |(mut upload, sent): (TcpStream, usize)| {
        let (mut answer, mut body) = upload.split();
        let send = async {
            // The server may answer and hang up before it has read this.
            body.write_all(&filler[..sent]).await.ok();
            std::future::pending::<()>().await
        };
        let mut byte = [0];
        select(pin!(send), pin!(answer.peek(&mut byte))).await;
        let is_answered = upload.peek(&mut byte).await.is_ok_and(|length| length > 0);
        assert!(!is_answered || [408, 503].contains(&status_from(upload).await));
    };
    let flood = async {
        let (opened, mut all_opened) = tokio::sync::watch::channel(0);
        let uploads = stream::iter(kinds.iter().cycle().take(3000)).then(async |(announced, sent)| {
            let upload = begin_upload(&server, &forged, &format!("content-length: {announced}")).await;
            opened.send_modify(|count| *count += 1);
            (upload, *sent)
        });
        let send_honest = async {
            all_opened.wait_for(|count| *count == 3000).await.unwrap();
            // Connections are accepted in order, so once this one is answered, the server has met them all.
            assert_eq!(status_from(begin_upload(&server, &forged, "content-length: 0").await).await, 401);
            accept_all(&honest).await;
            server.overview().await;
        };
        select(
            pin!(send_honest),
            pin!(async {
                uploads.for_each_concurrent(None, stall).await;
                std::future::pending::<()>().await
            }),
        )
        .await;
    };
    assert_bounded(&server, flood).await;
    assert_eq!(server.events_from("code").await.len(), honest.len());
}

/// On the edge, the runtime reads the headers before the Worker runs.
#[test]
fn honest_senders_get_through_beside_connections_that_never_finish_their_headers() {
    run(async {
        let _turn = ONE_AT_A_TIME.lock().await;
        let server = Server::with(Host::Local, &Setup::default()).await;
        let push = server.sender("code").await.event("push", "push");
        let head = format!("POST /hooks/code HTTP/1.1\r\nx-padding: {}", "p".repeat(30_000));
        assert_bounded(&server, async {
            let mut connections = Vec::new();
            for _ in 0..3000 {
                let mut connection = TcpStream::connect(server.address()).await.unwrap();
                connection.write_all(head.as_bytes()).await.unwrap();
                connections.push(connection);
            }
            let mut upload =
                begin_upload(&server, &push, &format!("content-length: {}", push.body.len())).await;
            upload.write_all(&push.body).await.unwrap();
            assert_eq!(status_from(upload).await, 200);
        })
        .await;
    });
}
