//! Events with one key arrive in the order received, while other keys flow.

use serde_json::json;
use switchboard_shared::{
    api::CancelDelivery,
    model::{DeliveryStatus, Wait},
};
use switchboard_tests::*;

use crate::support::*;

on_every_host!(order_holds_through_retries, a_failed_delivery_holds_its_key_until_a_person_acts);

async fn order_holds_through_retries(host: Host) {
    let (server, erp) = with_erp(host, json!({ "ordered": true, "retry": ["100ms"] })).await;
    erp.script(|request| {
        let stumbles =
            request.header("switchboard-try") == "1" && request.key().ends_with(['0', '1', '2', '3']);
        Reply::status(if stumbles { 500 } else { 200 }).after(ms(5))
    });
    send_orders(&server.sender("shop").await, 12, 0..12).await;
    server.idle().await;
    assert_complete_and_in_order(&erp.accepted(), 12, 12);
    // No update was even tried before the one ahead of it had arrived.
    assert!(erp.count() > 144 && steps_by_order(&erp.received()).values().all(|steps| steps.is_sorted()));
}

async fn a_failed_delivery_holds_its_key_until_a_person_acts(host: Host) {
    let (mut server, erp) = with_erp(host, json!({ "ordered": true, "retry": ["100ms"] })).await;
    erp.script(|request| Reply::status(if request.json()["poison"] == true { 422 } else { 200 }));
    let shop = server.sender("shop").await;
    let mut heads = Vec::new();
    for order in 0..2 {
        let event = order_update(&shop, order, 0).with(json!({ "poison": true })).accept().await;
        heads.push(server.ended(event, "erp").await.delivery.id);
    }
    order_update(&shop, 2, 0).accept().await;
    send_orders(&shop, 3, 1..4).await;
    // An event without a key waits for nothing.
    let keyless = shop.event("keyless", "shop/update").body("{}").accept().await;
    assert_eq!(statuses(&server.ended(keyless, "erp").await), [200]);
    until("the third order is through", async || server.overview().await.deliveries.delivered == 5).await;

    server.restart().await;
    let deliveries = server.deliveries_to("erp").await;
    for (order, &head) in heads.iter().enumerate() {
        let of =
            |step| deliveries.iter().find(|one| one.sender_id == format!("order-{order}-{step}")).unwrap();
        assert_eq!(
            (of(0).status, of(0).holds_key.clone()),
            (DeliveryStatus::Failed, Some(order.to_string()))
        );
        assert_eq!(of(1).wait, Some(Wait::Behind { delivery: head, failed: true }));
        assert!(matches!(of(3).wait, Some(Wait::Behind { .. })) && of(3).tries == 0, "{:?}", of(3));
    }

    let before = erp.count();
    erp.answer(Reply::ok());
    server.resend(heads[0]).await;
    server.call(CancelDelivery { id: heads[1] }).await;
    server.idle().await;
    assert_eq!(steps_by_order(&erp.received()[before..]), [(0, vec![0, 1, 2, 3]), (1, vec![1, 2, 3])].into());
}
