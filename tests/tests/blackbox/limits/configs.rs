//! The largest configs: each is applied or refused, whole, and a smaller one can always follow.

use switchboard_shared::{
    api::{ErrorCode, GetConfig, PlanConfig, PollChanges},
    limits::EXPRESSION_BYTES,
};

use super::*;

on_every_host_and_the_most_hubs!(the_largest_config_works, a_config_past_a_limit_is_refused_whole);

async fn the_largest_config_works(host: Host) {
    let (mut server, tools) = (Server::start(host).await, Receiver::start().await);
    let config = largest(Setup::default(), &tools, "first");
    assert!(!server.call(PlanConfig { config: config.clone() }).await.changes.is_empty());
    assert_eq!(server.apply_config(config).await.lagging_hubs, []);
    use_every_route(&server, "first").await;
    assert_fits(&server, "applied").await;

    let first = server.call(PollChanges::default()).await;
    assert_eq!((first.overview.destinations.len(), first.overview.routes.len()), (DESTINATIONS, ROUTES));
    let poll = PollChanges { cursor: Some(first.cursor), ..Default::default() };
    let (changes, arrived) = tokio::join!(server.call(poll), through_a_route(&server, &tools, "1"));
    assert_eq!((changes.overview.sources.len(), &arrived["edition"]), (SOURCES + 1, &json!("first")));
    assert!(server.metrics().await.contains(&tool(DESTINATIONS - 1)));
    assert_fits(&server, "watched").await;

    // Each pause is a commit on every hub, so with the most hubs a tenth of them has to do.
    let paused = if host == Host::MOST_HUBS { DESTINATIONS / 10 } else { DESTINATIONS };
    if paused == DESTINATIONS {
        server.cli(&["destinations", "pause", "--all"]).await.success();
    } else {
        for number in 0..paused {
            server.pause(&tool(number)).await;
        }
    }
    assert_fits(&server, "paused").await;
    server.restart().await;
    assert_eq!(server.overview().await.destinations.iter().filter(|it| it.paused.is_some()).count(), paused);
    server.resume(&tool(7)).await;
    assert_eq!(through_a_route(&server, &tools, "2").await["edition"], "first");

    server.apply_config(largest(Setup::default(), &tools, "second")).await;
    assert_eq!(through_a_route(&server, &tools, "3").await["edition"], "second");
    server.apply(&Setup::erp(&tools, json!({}))).await;
    let event = server.sender("code").await.event("4", "push").accept().await;
    assert_eq!(statuses(&server.ended(event, "erp").await), [200]);
    assert_fits(&server, "replaced").await;
}

async fn a_config_past_a_limit_is_refused_whole(host: Host) {
    let tools = Receiver::start().await;
    let base = Setup::erp(&tools, json!({}));
    let server = Server::with(host, &base).await;
    // With events, every hub compiles a planned config to try it on them.
    let code = server.sender("code").await;
    accept_all(&code.events("push", "push", 4 * usize::from(host.hubs()))).await;
    server.idle().await;
    let before = server.call(GetConfig {}).await;

    let full = filled_up(base.clone(), &tools, |_| ("body.a".into(), "1".into()));
    let with_filters = |count, when: &str| {
        let route = json!({ "source": "code", "when": when, "to": ["erp"] });
        (0..count).fold(base.clone(), |setup, _| setup.route(route.clone()))
    };
    let longest_list =
        |item: &str| format!("id in [{}]", vec![item; (EXPRESSION_BYTES - 7) / (item.len() + 1)].join(","));
    // Each use of a variable is compiled to a copy of its value.
    let variable = json!({ "secrets": { "env-A": format!("[{}1]", "1,".repeat(2000)) } });
    let secrets = |names: std::ops::Range<usize>, value: &str| json!({ "secrets": Value::from_iter(names.map(|n| (format!("key_{n}"), value))) });
    for (setup, words) in [
        (full.clone().source("more", json!({ "scheme": "github" })), "at most 500 sources"),
        (full.clone().simulated("more", json!({})), "at most 500 destinations"),
        (full.clone().everything_to(&["erp"]), "at most 2000 routes"),
        (with_filters(1, &format!("{:1$}", "body.a", EXPRESSION_BYTES + 1)), "longer than 16384 bytes"),
        (with_filters(63, &longest_list("1")), "at most 150000"),
        (with_filters(1, &longest_list("${A}")).with(variable.clone()), "at most 150000"),
        (with_filters(60, &longest_list("'${A}'")).with(variable), "at most 150000"),
        (heaviest(base.clone(), &tools, HEAVIEST_STEPS + 1, "past"), "at most 150000"),
    ] {
        let planned = server.refuses(PlanConfig { config: setup.config() }, ErrorCode::InvalidConfig).await;
        assert_mentions(&planned.message, &[words]);
        server.refuses(apply_call(setup.config()), ErrorCode::InvalidConfig).await;
    }
    server.refuses(apply_call(padded_to(API_BODY_BYTES + 1, &full)), ErrorCode::TooLarge).await;
    assert_eq!(server.call(GetConfig {}).await, before);
    assert_fits(&server, "refused").await;

    // A call need not carry the secrets that are stored, so calls add up.
    let key = "k".repeat(4096);
    server.apply(&base.clone().with(secrets(0..240, &key))).await;
    let with_more = |count: usize| {
        let mut config = base.clone().with(secrets(240..count, &key)).config();
        config.secrets.extend(base.clone().with(secrets(0..240, "<stored>")).config().secrets);
        config
    };
    let refusal = server.refuses(apply_call(with_more(463)), ErrorCode::InvalidConfig).await;
    assert_mentions(&refusal.message, &["1.9 MB"]);
    server.apply_config(with_more(461)).await;

    // Patterns are compiled when they are used, so they hold no memory.
    let patterns =
        format!("{:1$}", [r#"id is matching("^[a-z]{1,99}$")"#; 450].join(" or "), EXPRESSION_BYTES);
    server.apply(&with_filters(8, &patterns)).await;
    server.apply_config(padded_to(API_BODY_BYTES, &full)).await;
    assert_fits(&server, "applied").await;
}
