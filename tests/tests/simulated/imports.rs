//! What an import does to a server that is in use.

use bytes::Bytes;
use switchboard_engine::{
    sql::{Sql, Value},
    transport::TryResult,
};
use switchboard_shared::{api, archive::Record, config::ByteSize, model::DeliveryStatus};

use crate::host::*;

fn export(from: &mut Sim) -> Vec<Bytes> {
    let (mut pages, mut cursor) = (Vec::new(), None);
    loop {
        let mut frames = from.raw(&api::Export { cursor: cursor.take() }, None).body;
        pages.push(frames.clone());
        while let Some((record, _)) = Record::take(&mut frames).unwrap() {
            if let Record::More { cursor: next } = record {
                cursor = Some(next);
            }
        }
        if cursor.is_none() {
            return pages;
        }
    }
}

fn import(into: &mut Sim, from: &mut Sim) {
    for page in export(from) {
        assert_eq!(into.raw(&api::Import {}, Some(page)).status, 200);
    }
}

#[test]
fn the_second_import_of_a_move_undoes_nothing() {
    let (mut old, mut new) = (Sim::new(ONE_ROUTE), Sim::seeded(1, 1, ""));
    import(&mut new, &mut old);
    let secret = new.call(&api::RotateSourceSecret { name: name("in"), secret: None }).secret;
    new.call(&api::SetAddress::new(name("out"), "https://moved.example/".into()));
    import(&mut new, &mut old);
    assert_eq!(
        new.call(&api::RevealDestination { name: name("out") }).url,
        Some("https://moved.example/".into())
    );

    old.apply(&format!("{ONE_ROUTE}concurrency = 5")).unwrap();
    import(&mut new, &mut old);
    assert_eq!(new.destination("out").policy.concurrency, 5);
    assert_eq!(new.call(&api::RevealSource { name: name("in") }).secret, secret);
}

#[test]
fn a_server_keeps_its_limits_and_its_own_sources_routes() {
    let mut other = Sim::new(&format!(
        "retention = '1d'\n{}",
        ONE_ROUTE.replace(r#""in""#, r#""far""#).replace("s.in", "s.far")
    ));
    for source in [r#""in""#, r#""*""#] {
        let mut sim =
            Sim::seeded(1, 1, &format!("storage_limit = '10GB'\n{}", ONE_ROUTE.replace(r#""in""#, source)));
        import(&mut sim, &mut other);
        let config = sim.call(&api::GetConfig {}).config;
        assert_eq!((config.storage_limit, config.retention), (Some(ByteSize::gb(10)), None));
        let id = sim.post("{}");
        assert_eq!(&*sim.delivery(id).destination, "out");
    }
}

#[test]
fn a_cancel_comes_along_but_undoes_no_resend() {
    let (mut old, mut new) = (Sim::new(ONE_ROUTE), Sim::seeded(1, 1, ""));
    old.call(&api::PauseDestination { name: name("out") });
    let [resent, cancelled_later] = ["{}"; 2].map(|body| old.post(body));
    old.call(&api::CancelDelivery { id: resent });
    import(&mut new, &mut old);
    new.call(&api::ResendDelivery { id: resent, again: false });
    old.call(&api::CancelDelivery { id: cancelled_later });
    import(&mut new, &mut old);
    let statuses = [resent, cancelled_later].map(|id| new.delivery(id).status);
    assert_eq!(statuses, [DeliveryStatus::Waiting, DeliveryStatus::Cancelled]);
}

#[test]
fn an_erased_copy_does_not_take_a_templates_output_away() {
    let config = ONE_ROUTE.replace(r#"to = ["out"]"#, r#"to = ["out"], template = "[{{ body.shown }}]""#);
    let (mut old, mut new) = (Sim::new(&config), Sim::seeded(1, 1, ""));
    old.call(&api::PauseDestination { name: name("out") });
    let id = old.post(r#"{"shown":1,"card":"4242"}"#);
    import(&mut new, &mut old);
    old.call(&api::CancelDelivery { id });
    old.call(&api::EraseEvent { id: id.event });
    import(&mut new, &mut old);
    assert_eq!(new.detail(id).body.as_deref(), Some("[1]"));
}

#[test]
fn an_old_event_with_500_long_histories_survives_an_import_that_is_interrupted() {
    let names: Vec<_> = (0..500).map(|number| format!("d{number}")).collect();
    let mut config = format!("routes = [{{ source = 'in', to = {names:?} }}]\n");
    config += "sources.in = { scheme = 'github', secret = 'simulated' }\n";
    for name in &names {
        config += &format!("destinations.{name}.url = 'https://{name}.example/'\n");
    }
    let (mut old, mut new) = (Sim::new(&config), Sim::seeded(1, 1, ""));
    old.answer(|seen| {
        let status = if seen.try_id.number == 4 && seen.destination != "d499" { 200 } else { 500 };
        (SECOND, TryResult::Answered { status, retry_after: None, body: vec![1; 1024] })
    });
    let id = old.post("{}").event;
    old.run_for(100 * DAY);
    new.run_for(100 * DAY);

    let pages = export(&mut old);
    assert!(pages.len() > 20 && pages.iter().all(|page| page.len() < 1 << 20));
    // Retention has time to look at the event while only its first deliveries are there.
    assert_eq!(new.raw(&api::Import {}, Some(pages[0].clone())).status, 200);
    new.run_for(DAY);
    import(&mut new, &mut old);
    let histories = |sim: &mut Sim| {
        let deliveries = sim.call(&api::GetEvent { id }).deliveries;
        Vec::from_iter(deliveries.iter().map(|it| (it.id, it.key, it.status, sim.detail(it.id).tries)))
    };
    assert!(histories(&mut new) == histories(&mut old));
}

#[test]
fn a_config_that_is_too_heavy_to_apply_still_opens_and_imports() {
    let mut old = Sim::new(ONE_ROUTE);
    let mut config = old.call(&api::GetConfig {}).config;
    config.sources.values_mut().for_each(|source| source.secret = Some("simulated".into()));
    let signing_secret = old.call(&api::RevealDestination { name: name("out") }).secret;
    config.destinations.values_mut().for_each(|out| {
        (out.url, out.secret) = (Some("https://out.example/".into()), Some(signing_secret.clone()));
    });
    config.routes[0].when = Some(format!("body.k in [{}1]", "0,".repeat(2000)));
    config.routes = vec![config.routes[0].clone(); 40];
    let refusal = old.try_call(&api::PlanConfig { config: config.clone() }).unwrap_err();
    assert!(refusal.message.contains("at most 150000"), "{}", refusal.message);

    // Release 0.1 had no such limit.
    let json = [Value::Text(serde_json::to_string(&config).unwrap().into())];
    assert!(old.disk().sqlite.execute("UPDATE meta SET value = ? WHERE name = 'config'", &json).unwrap());
    old.restart();
    let mut new = Sim::seeded(1, 1, "");
    import(&mut new, &mut old);
    for sim in [&mut old, &mut new] {
        assert_eq!(sim.call(&api::GetConfig {}).config.routes, config.routes);
        let id = sim.post(r#"{"k":1}"#);
        assert_eq!(&*sim.delivery(id).destination, "out");
    }
}
