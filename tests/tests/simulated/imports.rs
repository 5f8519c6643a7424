//! What an import does to a server that is in use.

use switchboard_shared::{api, config::ByteSize, model::DeliveryStatus};

use crate::host::*;

fn import(into: &mut Sim, from: &mut Sim) {
    let frames = from.raw(&api::Export::default(), None).body;
    assert_eq!(into.raw(&api::Import {}, Some(frames)).status, 200);
}

#[test]
fn the_second_import_of_a_move_undoes_nothing() {
    let (mut old, mut new) = (Sim::new(ONE_ROUTE), Sim::seeded(1, ""));
    import(&mut new, &mut old);
    let secret = new.call(&api::RotateSourceSecret { name: name("in"), secret: None }).secret;
    new.call(&api::SetAddress { name: name("out"), url: "https://moved.example/".into(), create: false });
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
            Sim::seeded(1, &format!("storage_limit = '10GB'\n{}", ONE_ROUTE.replace(r#""in""#, source)));
        import(&mut sim, &mut other);
        let config = sim.call(&api::GetConfig {}).config;
        assert_eq!((config.storage_limit, config.retention), (Some(ByteSize::gb(10)), None));
        let id = sim.post("{}");
        assert_eq!(&*sim.delivery(id).destination, "out");
    }
}

#[test]
fn a_cancel_comes_along_but_undoes_no_resend() {
    let (mut old, mut new) = (Sim::new(ONE_ROUTE), Sim::seeded(1, ""));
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
    let (mut old, mut new) = (Sim::new(&config), Sim::seeded(1, ""));
    old.call(&api::PauseDestination { name: name("out") });
    let id = old.post(r#"{"shown":1,"card":"4242"}"#);
    import(&mut new, &mut old);
    old.call(&api::CancelDelivery { id });
    old.call(&api::EraseEvent { id: id.event });
    import(&mut new, &mut old);
    assert_eq!(new.detail(id).body.as_deref(), Some("[1]"));
}
