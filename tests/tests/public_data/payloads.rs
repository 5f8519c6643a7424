use std::fs;

use serde_json::{Value, json};
use switchboard_tests::*;

on_every_host!(
    #[ignore = "needs SWITCHBOARD_PUBLIC_DATA"]
    every_body_keeps_its_id_type_and_bytes
);

async fn every_body_keeps_its_id_type_and_bytes(host: Host) {
    let erp = Receiver::start().await;
    let server = Server::with(host, &Setup::erp(&erp, json!({}))).await;
    let secret = server.signing_secret("erp").await;
    for (tool, source) in [("shopify", "shop"), ("stripe", "payments"), ("github", "code"), ("form", "forms")]
    {
        let (sender, before) = (server.sender(source).await, erp.count());
        for file in crate::folder().join("payloads").join(tool).read_dir().unwrap() {
            let path = file.unwrap().path();
            let body = fs::read(&path).unwrap();

            // A file is named after its event's type. A second example of a type ends in `--2`.
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let named = stem.split("--").next().unwrap();
            let event_type = if tool == "shopify" { named.replace('.', "/") } else { named.to_owned() };
            let in_header = event_type.split('.').next().unwrap();
            let in_body = serde_json::from_slice::<Value>(&body).unwrap()["id"].take();
            let sender_id = if tool == "stripe" { in_body.as_str().unwrap() } else { stem };

            let id = sender.event(sender_id, in_header).body(body.clone()).accept().await;
            let event = server.event(id).await.event;
            assert_eq!((&*event.sender_id, &event.event_type), (sender_id, &event_type), "{path:?}");
            assert_eq!(server.body(id).await, body, "{path:?}");
            server.ended(id, "erp").await;
            let request = erp.received().pop().unwrap();
            assert_eq!(request.body, body, "{path:?}");
            assert_eq!(request.header("switchboard-event-type"), event_type);
            assert!(request.is_signed_with(&secret), "{path:?}");
        }
        assert!(erp.count() > before, "there is no {tool} body");
    }
}
