//! The other limits, each beside the config that takes the most memory, and on one server: an isolate's wasm memory
//! never shrinks, so each step also meets what the earlier ones left.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::join_all;
use switchboard_shared::{
    Cursor, EventId, HubNumber, Serial,
    api::{ErrorCode, Export, ListDeliveries, PlanConfig, StartJob, StopJob},
    archive::{Imported, Record},
    limits::{
        ANSWER_BYTES, BODY_BYTES, EVENT_TYPE_BYTES, IMPORT_BYTES, PAGE_ITEMS, RENDERED_BYTES_PER_EVENT,
        SENDER_ID_BYTES, TEMPLATE_OUTPUT_BYTES, TEMPLATED_BYTES_PER_EVENT,
    },
    model::{DeliveryFilter, DeliveryStatus, EventFilter, Task, Try},
};

use super::*;

on_every_host_and_the_most_hubs!(limits_hold_beside_the_heaviest_config);

/// How many outputs of the largest size one event may have: for its destinations, and from its routes.
const MOST_OUTPUTS: usize = TEMPLATED_BYTES_PER_EVENT / TEMPLATE_OUTPUT_BYTES;
const MOST_RENDERED: usize = RENDERED_BYTES_PER_EVENT / TEMPLATE_OUTPUT_BYTES;

struct Scene {
    server: Server,
    /// Every `tool-N`.
    tools: Receiver,
    /// The destination `slow`, which does not answer until it is released.
    slow: Receiver,
    shop: Sender,
    /// A body of the largest size.
    body: Bytes,
}

/// Routes of the source `shop`, by the event's type.
fn config(host: Host, tools: &Receiver, slow: &Receiver, edition: &str) -> Config {
    let route = |kind: &str, to: Value| json!({ "source": "shop", "types": [kind], "to": to });
    let with = |mut route: Value, key: &str, text: &str| {
        route[key] = text.into();
        route
    };
    let everyone = Vec::from_iter((0..DESTINATIONS - 1).map(tool).chain(["slow".to_owned()]));
    let routes = [
        route("it/plain", json!([tool(0)])),
        route("it/slow", json!(["slow"])),
        route("it/everyone*", json!(everyone)),
        with(route("it/greedy", json!([tool(0)])), "when", "(body.text | upper | lower) == id"),
        with(route("it/greedy", json!([tool(1)])), "when", "body.list | sort | length > 0"),
        with(route("it/greedy", json!([tool(2)])), "when", "body.text is matching('x+y')"),
        route("it/greedy", json!([tool(3)])),
    ];
    // The last destination of these routes is one too many, and so is the route after them.
    let tools_of = |n| match n {
        0 => Vec::from_iter((0..=MOST_OUTPUTS - MOST_RENDERED).map(tool)),
        _ if n == MOST_RENDERED - 1 => vec![tool(200 + n), tool(300)],
        _ => vec![tool(200 + n)],
    };
    let outputs = (0..=MOST_RENDERED)
        .map(|n| with(route("it/outputs", json!(tools_of(n))), "template", "{{ body.text }}"));
    let base = Setup::default().receiver("slow", slow, json!({ "timeout": "120s" }));
    let base = routes.into_iter().chain(outputs).fold(base, Setup::route);
    if host == Host::MOST_HUBS {
        // The hubs' own state takes the room that the longest expressions would need: see docs/guarantees.md.
        return heaviest(base, tools, 0, edition).config();
    }
    padded_to(API_BODY_BYTES - 20, &heaviest(base, tools, HEAVIEST_STEPS, edition))
}

/// JSON of the largest size that starts with these fields, and hardly compresses.
fn largest_body(mut fields: Value) -> Bytes {
    fields["id"] = 1.into();
    let mut body = fields.to_string().into_bytes();
    body.pop();
    body.extend(br#","padding":""#);
    body.extend(noise(100_003, 1).iter().map(|byte| b'a' + byte % 26).collect::<Vec<_>>().repeat(263));
    body.truncate(BODY_BYTES - 2);
    body.extend(br#""}"#);
    body.into()
}

async fn limits_hold_beside_the_heaviest_config(host: Host) {
    let (tools, slow) = (Receiver::start().await, Receiver::answering(Reply::held()).await);
    let server = Server::start(host).await;
    server.apply_config(config(host, &tools, &slow, "first")).await;
    use_every_route(&server, "first").await;
    let (shop, body) = (server.sender("shop").await, largest_body(json!({})));
    let mut scene = Scene { server, tools, slow, shop, body };
    assert_fits(&scene.server, "the config").await;

    scene.a_forged_body_is_not_decoded().await;
    let event = scene.the_largest_body_is_delivered().await;
    scene.the_largest_import_call_is_merged(event).await;
    scene.filters_use_up_the_budget_on_the_largest_body().await;
    scene.templates_make_the_most_output().await;
    scene.large_uploads_arrive_while_large_tries_hang().await;
    scene.another_heavy_config_replaces_the_first().await;
    scene.a_large_event_goes_to_every_destination().await;
    let keys = scene.a_key_for_each_hub().await;
    scene.the_most_jobs_run(keys[&HubNumber::LEADER]).await;
    if host == Host::MOST_HUBS {
        // What 32 hubs keep about 500 busy destinations leaves no room for a large body: see docs/guarantees.md.
        scene.server.idle().await;
        scene.server.restart().await;
    }
    scene.every_hub_gives_a_full_page(keys.into_values()).await;
}

impl Scene {
    async fn a_forged_body_is_not_decoded(&self) {
        // As text, each of these bytes would take three.
        let body = [br#"{"id":""#.as_slice(), &vec![0xff; 5 * MIB], br#""}"#].concat();
        let forged = self.shop.event("forged", "it/plain").body(body).forged();
        forged.send().await.refused(401);
        forged.without("x-shopify-hmac-sha256").send().await.refused(401);
        assert_fits(&self.server, "a forged body").await;
    }

    async fn the_largest_body_is_delivered(&self) -> EventId {
        let event = self.shop.event("largest", "it/plain").body(self.body.clone()).accept().await;
        assert_eq!(statuses(&self.server.ended(event, &tool(0)).await), [200]);
        assert!(self.tools.received()[0].body == self.body);
        assert_fits(&self.server, "the largest body").await;
        event
    }

    /// Imports a copy of `event` whose delivery has the most tries, with answers that JSON has to escape.
    async fn the_largest_import_call_is_merged(&self, event: EventId) {
        let earlier = self.server.events(EventFilter::default()).await.into_iter().map(|it| it.id);
        let before = earlier.filter(|id| id.0.hub() == event.0.hub() && *id < event).max();
        let cursor =
            Some(Cursor { serial: before.map_or(Serial::MIN.on(event.0.hub()), |id| id.0), number: 0 });
        let mut frames = self.server.client.bytes(&Export { cursor }).await.unwrap();
        let Some((Record::Event(mut copy), body)) = Record::take(&mut frames).unwrap() else {
            panic!("the export does not start with an event");
        };
        assert!(body == self.body);
        copy.sender_id = "imported".into();
        let tries = &mut copy.deliveries[0].tries;
        let answer = "\u{1}".repeat(ANSWER_BYTES);
        *tries = Vec::from_iter((1..=1000).map(|number| Try {
            number,
            answer: answer.clone(),
            ..tries[0].clone()
        }));
        let line = serde_json::to_vec(&Record::Event(copy)).unwrap();
        let call = |bytes: usize| {
            let spaces = vec![b' '; bytes - line.len() - body.len() - 2];
            [line.as_slice(), &spaces, b"\n", &body, b"\n"].concat()
        };
        let refusal = self.server.client.import(call(IMPORT_BYTES + 1)).await.unwrap_err();
        assert_eq!(refusal.code(), Some(ErrorCode::TooLarge), "{refusal}");
        let imported = self.server.client.import(call(IMPORT_BYTES)).await.unwrap();
        assert_eq!(imported, Imported { added: 1, merged: 0 });
        assert_fits(&self.server, "the largest import call").await;

        let events = self.server.events_from("shop").await;
        let copy = events.iter().find(|event| event.sender_id == "imported").unwrap().id;
        assert_eq!(self.server.ended(copy, &tool(0)).await.tries.len(), 500);
        let mut frames = self.server.client.bytes(&Export { cursor: Some(event.into()) }).await.unwrap();
        let Some((Record::Event(exported), _)) = Record::take(&mut frames).unwrap() else {
            panic!("the export does not go on with an event");
        };
        assert_eq!(exported.deliveries[0].tries.len(), 1000);
        assert_fits(&self.server, "its export").await;
    }

    async fn filters_use_up_the_budget_on_the_largest_body(&self) {
        let body = largest_body(json!({ "text": "x".repeat(5 * MIB), "list": vec![0; 500_000] }));
        let event = self.shop.event("greedy", "it/greedy").body(body).accept().await;
        for (number, cause) in [(0, "8 MiB"), (1, "one event may take"), (2, "more time")] {
            assert_mentions(&self.server.ended(event, &tool(number)).await.delivery.note.unwrap(), &[cause]);
        }
        assert_eq!(statuses(&self.server.ended(event, &tool(3)).await), [200]);
        assert_fits(&self.server, "the whole budget").await;
    }

    async fn templates_make_the_most_output(&self) {
        let text = hex::encode(noise(TEMPLATE_OUTPUT_BYTES / 2 - 1, 2));
        let (before, body) = (self.tools.count(), largest_body(json!({ "text": text })));
        let event = self.shop.event("outputs", "it/outputs").body(body).accept().await;
        self.server.idle().await;
        let arrived = self.tools.received().split_off(before);
        let deliveries = self.server.event(event).await.deliveries;
        let notes = Vec::from_iter(deliveries.into_iter().filter_map(|delivery| delivery.note));
        assert_eq!((arrived.len(), notes.len()), (MOST_OUTPUTS, 2), "{:?}", notes.first());
        assert!(arrived.iter().all(|request| request.body.len() == TEMPLATE_OUTPUT_BYTES));
        assert_mentions(&notes[0], &["32 MiB"]);
        assert_mentions(&notes[1], &["8 MiB"]);
        assert_fits(&self.server, "the most output").await;
    }

    async fn large_uploads_arrive_while_large_tries_hang(&self) {
        // Each has its own key, so that they spread over the hubs.
        let webhook = |number: u8| {
            let body = [format!(r#"{{"id":{number}"#).as_bytes(), &self.body[7..]].concat();
            self.shop.event(&format!("slow-{number}"), "it/slow").body(body)
        };
        webhook(1).accept().await;
        self.slow.wait_for(1).await;
        join_all([2, 3, 4].map(webhook).iter().map(Webhook::accept)).await;
        assert_fits(&self.server, "uploads beside hanging tries").await;
    }

    /// The plan compiles the new config's routes for the latest events, beside all of the old one's.
    async fn another_heavy_config_replaces_the_first(&self) {
        use_every_route(&self.server, "again").await;
        let config = config(self.server.settings.host, &self.tools, &self.slow, "second");
        let plan = self.server.call(PlanConfig { config: config.clone() }).await;
        assert!(plan.events_checked > 0);
        self.server.apply_config(config).await;
        assert_eq!(through_a_route(&self.server, &self.tools, "second").await["edition"], "second");
        self.slow.release();
        let status = self.server.drained("slow").await;
        assert_eq!((status.deliveries.delivered, self.slow.count()), (4, 4));
        assert_fits(&self.server, "a second config").await;
    }

    async fn a_large_event_goes_to_every_destination(&self) {
        let before = self.tools.count();
        let webhook = self.shop.event("large", "it/everyone").with(json!({ "padding": "p".repeat(MIB / 2) }));
        webhook.accept().await;
        self.tools.wait_for(before + DESTINATIONS - 1).await;
        self.server.idle().await;
        let arrived = self.tools.received().split_off(before);
        assert!(arrived.len() == DESTINATIONS - 1 && arrived.iter().all(|it| it.body == webhook.body));
        assert_fits(&self.server, "a large event to every destination").await;
    }

    async fn a_key_for_each_hub(&self) -> BTreeMap<HubNumber, usize> {
        let mut keys = BTreeMap::new();
        for key in 0..1000 {
            let probe = self.shop.event(&format!("probe-{key}"), "it/unrouted").with(json!({ "id": key }));
            keys.insert(probe.accept().await.0.hub(), key);
            if keys.len() == usize::from(self.server.settings.host.hubs()) {
                return keys;
            }
        }
        panic!("no key leads to some hub: {keys:?}");
    }

    /// A replay waits after its first 100 events until their tries have started, which hanging ones prevent.
    async fn the_most_jobs_run(&self, key: usize) {
        let ticks =
            self.shop.events("tick", "it/tick", 120).into_iter().map(|it| it.with(json!({ "id": key })));
        accept_all(&Vec::from_iter(ticks)).await;
        self.tools.answer(Reply::held());
        let filter = EventFilter { event_type: Some("it/tick".into()), ..Default::default() };
        let task = Task::Replay { filter, to: Some(name(&tool(9))), raw: true };
        let mut jobs = Vec::new();
        for _ in 0..20 {
            jobs.push(self.server.start_job(task.clone()).await);
        }
        self.server.refuses(StartJob { task, expected: None, id: None }, ErrorCode::Conflict).await;
        assert_eq!(self.server.overview().await.jobs.len(), 20);
        for job in jobs {
            self.server.call(StopJob { id: job.id }).await;
        }
        self.server.pause(&tool(9)).await;
        let filter = DeliveryFilter { destination: Some(name(&tool(9))), ..Default::default() };
        self.server.run_job(Task::Cancel { filter }).await;
        self.tools.release();
        self.server.resume(&tool(9)).await;
        assert_fits(&self.server, "the most jobs").await;
    }

    /// One event on each hub goes to every destination, and each answers more than is kept.
    async fn every_hub_gives_a_full_page(&self, keys: impl Iterator<Item = usize>) {
        for receiver in [&self.tools, &self.slow] {
            receiver.answer(Reply::ok().body("\"".repeat(ANSWER_BYTES + 1)));
        }
        let kind = format!("{:x<EVENT_TYPE_BYTES$}", "it/everyone");
        let webhook =
            |key| self.shop.event(&format!("{key:x<SENDER_ID_BYTES$}"), &kind).with(json!({ "id": key }));
        let events = accept_all(&Vec::from_iter(keys.map(webhook))).await;
        self.server.idle().await;
        for event in events {
            let deliveries = self.server.event(event).await.deliveries;
            let delivered =
                deliveries.iter().filter(|it| it.status == DeliveryStatus::Delivered && it.tries == 1);
            assert_eq!(delivered.count(), DESTINATIONS);
        }
        let page =
            self.server.call(ListDeliveries { limit: Some(PAGE_ITEMS + 1), ..Default::default() }).await;
        assert_eq!((page.items.len(), page.next.is_some()), (PAGE_ITEMS as usize, true));
        assert_eq!(page.unreachable_hubs, []);
        assert!(page.items.into_iter().all(|it| it.last_try.unwrap().answer.len() == ANSWER_BYTES));
        assert_fits(&self.server, "a full page from every hub").await;
    }
}
