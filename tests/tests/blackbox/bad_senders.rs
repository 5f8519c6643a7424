//! Each bad request gets a clear answer, and real events keep flowing.

use futures_util::future::join_all;
use serde_json::json;
use switchboard_shared::{
    limits::{BODY_BYTES, EVENT_TYPE_BYTES, HEADER_BYTES, SENDER_ID_BYTES},
    model::RefusalReason,
};
use switchboard_tests::*;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::support::*;

on_every_host!(
    stalled_uploads_are_ended_and_hold_nobody_up,
    an_oversize_body_is_refused_before_its_end,
    odd_ids_headers_and_json_are_safe,
    a_flood_of_forgeries_is_kept_within_bounds,
);

/// Sends the head of a webhook. `framing` is the header that says how long its body is.
pub async fn begin_upload(server: &Server, webhook: &Webhook, framing: &str) -> TcpStream {
    let mut head = format!("POST /hooks/code HTTP/1.1\r\nhost: localhost\r\n{framing}\r\n");
    for (name, value) in &webhook.headers() {
        head += &format!("{name}: {}\r\n", value.to_str().unwrap());
    }
    let mut stream = TcpStream::connect(server.address()).await.unwrap();
    stream.write_all(format!("{head}\r\n").as_bytes()).await.unwrap();
    stream
}

pub async fn status_from(stream: impl AsyncRead + Unpin) -> u16 {
    let mut line = String::new();
    timeout(PATIENCE, BufReader::new(stream).read_line(&mut line)).await.unwrap().unwrap();
    line.split(' ').nth(1).unwrap_or_else(|| panic!("{line:?} is no answer")).parse().unwrap()
}

async fn stalled_uploads_are_ended_and_hold_nobody_up(host: Host) {
    let (server, erp) = with_erp(host, json!({})).await;
    let code = server.sender("code").await;
    let stalled = code.event("stalled", "push");
    // The Worker's memory never shrinks, so it still shows a peak afterwards. The local host reports none.
    let memory = async || server.overview().await.server.usage.map(|usage| usage.memory_bytes);
    let (mut uploads, memory_before) = (Vec::new(), memory().await);
    for length in [1000, BODY_BYTES].repeat(10) {
        let mut upload = begin_upload(&server, &stalled, &format!("content-length: {length}")).await;
        upload.write_all(&stalled.body).await.unwrap();
        uploads.push(upload);
    }
    // A signed body that is cut off is no event, even where its start would verify.
    let mut cut_off = begin_upload(&server, &stalled, "content-length: 1000").await;
    cut_off.write_all(&stalled.body).await.unwrap();
    drop(cut_off);

    let real = [code.event("small", "push"), code.event("large", "push").body(noise(3 * MIB, 1))];
    let (statuses, _) = tokio::join!(join_all(uploads.into_iter().map(status_from)), accept_all(&real));
    assert_eq!(statuses, [408; 20]);
    if host != Host::Local {
        let grown = memory().await.unwrap() - memory_before.unwrap();
        assert!(grown < BODY_BYTES as u64, "announced sizes took {grown} bytes");
    }
    stalled.accept().await;
    erp.wait_for(3).await;
}

async fn an_oversize_body_is_refused_before_its_end(host: Host) {
    let server = Server::start(host).await;
    let webhook = server.sender("code").await.event("push-1", "push");
    assert_eq!(status_from(begin_upload(&server, &webhook, "content-length: 10000000000").await).await, 413);

    let mut upload = begin_upload(&server, &webhook, "transfer-encoding: chunked").await;
    let (answer, mut body) = upload.split();
    let chunk = [format!("{MIB:x}\r\n").as_bytes(), &vec![b'a'; MIB], b"\r\n"].concat();
    let send_just_too_much = async {
        for _ in 0..=BODY_BYTES / MIB {
            // The server may hang up as soon as it has answered.
            body.write_all(&chunk).await.ok();
        }
        std::future::pending().await
    };
    let status =
        tokio::select! { status = status_from(answer) => status, never = send_just_too_much => never };
    assert_eq!(status, 413);
    let reasons: Vec<_> = server.refusals("code").await.iter().map(|refusal| refusal.reason).collect();
    assert_eq!(reasons, [RefusalReason::TooLarge; 2]);

    // A body without a length is fine below the limit.
    let mut upload = begin_upload(&server, &webhook, "transfer-encoding: chunked").await;
    let length = format!("{:x}\r\n", webhook.body.len());
    upload.write_all(&[length.as_bytes(), &webhook.body, b"\r\n0\r\n\r\n"].concat()).await.unwrap();
    assert_eq!(status_from(upload).await, 200);
}

async fn odd_ids_headers_and_json_are_safe(host: Host) {
    let erp = Receiver::start().await;
    let setup = Setup::erp(&erp, json!({}))
        .simulated("crm", json!({}))
        .route(json!({ "source": "*", "when": "body.a.a == 1", "to": ["crm"] }));
    let server = Server::with(host, &setup).await;
    let (shop, payments) = (server.sender("shop").await, server.sender("payments").await);

    shop.event(&"i".repeat(SENDER_ID_BYTES + 1), "orders/paid").send().await.refused(400);
    let padded = |bytes| shop.event("padded", "orders/paid").header("x-padding", "p".repeat(bytes));
    padded(HEADER_BYTES).send().await.refused(431);

    let long_type = server.event(payments.event("evt_long", &"é".repeat(5000)).accept().await).await.event;
    assert_eq!(long_type.event_type, "é".repeat(EVENT_TYPE_BYTES / 2));
    let longest = "i".repeat(SENDER_ID_BYTES);
    let ids = [
        "'); DROP TABLE events; --",
        "007",
        "7",
        "7.0",
        "日本語",
        "nul\0one",
        "nul\0two",
        "\u{1b}[2J",
        &longest,
    ];
    for id in ids {
        assert_eq!(server.event(payments.event(id, "odd").accept().await).await.event.sender_id, id);
    }

    let deep = 200_000;
    let others = [
        padded(HEADER_BYTES / 2),
        payments.event("evt_split", "a\r\nx-injected: yes\0"),
        payments.event("evt_wide", "注文/支払い 🍮"),
        shop.event("latin", "orders/paid").header("x-shopify-shop-domain", b"caf\xE9"),
        shop.event("untyped", "orders/paid").without("content-type").without("x-shopify-topic"),
        shop.event("arrays", "orders/paid").body("[".repeat(deep) + &"]".repeat(deep)),
        shop.event("objects", "orders/paid").body(r#"{"a":"#.repeat(deep) + "0" + &"}".repeat(deep)),
        shop.event("deep-key", "orders/paid").body(format!(
            r#"{{"id":{}{}}}"#,
            "[".repeat(deep),
            "]".repeat(deep)
        )),
        shop.event("long-key", "orders/paid").with(json!({ "id": "k".repeat(3 * MIB) })),
        shop.event("number", "orders/paid").body(r#"{"id":1e999999,"a":{"a":"\ud800"}}"#),
    ];
    accept_all(&others).await;
    let count = 1 + ids.len() + others.len();
    assert_eq!(server.drained("erp").await.deliveries.delivered, count as u64);
    assert!(erp.received().iter().all(|request| !request.headers.contains_key("x-injected")));
}

async fn a_flood_of_forgeries_is_kept_within_bounds(host: Host) {
    let (server, erp) = with_erp(host, json!({})).await;
    let code = server.sender("code").await;
    // They all claim one id, and so come to one hub.
    let forgery = code.event("forged", "push").forged();
    forgery.send().await.refused(401);
    let large = forgery.clone().body(noise(11 * MIB, 1));
    for _ in 0..3 {
        large.send().await.refused(401);
    }
    let real = code.events("real", "push", 20);
    tokio::join!(refuse_all(vec![forgery.clone(); 500]), accept_all(&real));
    erp.wait_for(20).await;

    let refusals = server.refusals("code").await;
    assert!((200..=305).contains(&refusals.len()), "{} are listed", refusals.len());
    let kept_bytes: u64 = refusals.iter().filter(|refusal| refusal.kept).map(|refusal| refusal.size).sum();
    assert!(kept_bytes <= 32 * MIB as u64);
    // The large ones did not push out the small one that came first.
    assert_eq!(refusals.last().unwrap().size, forgery.body.len() as u64);
}
