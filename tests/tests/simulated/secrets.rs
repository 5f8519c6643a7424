//! Secrets that templates send.

use switchboard_engine::transport::TryResult;
use switchboard_shared::{api, model::DeliveryStatus};

use crate::host::*;

fn sending(name: &str, value: &str) -> String {
    let template = format!("to = [\"out\"], template = '[{{{{ secrets.{name} }}}}]'");
    format!("secrets.{name} = '{value}'\n{}", ONE_ROUTE.replace("to = [\"out\"]", &template))
}

#[test]
fn a_delivery_whose_secret_is_gone_fails_and_is_routed_again() {
    let mut sim = Sim::new(&sending("pager", "pager-key"));
    sim.call(&api::PauseDestination { name: name("out") });
    let id = sim.post("{}");
    sim.apply(&sending("renamed", "pager-key")).unwrap();
    sim.call(&api::ResumeDestination { name: name("out") });
    sim.run_for(SECOND);
    assert_eq!((sim.delivery(id).status, sim.seen.len()), (DeliveryStatus::Failed, 0));
    sim.call(&api::ResendDelivery { id, again: false });
    sim.run_for(SECOND);
    assert_eq!(sim.seen[0].body, r#"["pager-key"]"#);
}

#[test]
fn an_answer_that_echoes_a_secret_is_stored_without_it() {
    for (secret, echoed_bytes) in [(r#"pass"word\1"#, 99), ("a-long-key-that-is-cut-off", 20)] {
        let mut sim = Sim::new(&sending("pager", secret));
        sim.answer(move |seen| {
            let body = seen.body.iter().copied().take(echoed_bytes).collect();
            (SECOND, TryResult::Answered { status: 200, retry_after: None, body })
        });
        let id = sim.post("{}");
        sim.run_for(MINUTE);
        assert_eq!(sim.detail(id).tries[0].answer.trim_end_matches("\"]"), "[\"<hidden>");
    }
}

#[test]
fn an_import_does_not_give_its_secret_to_a_route_of_this_server() {
    let mut theirs =
        Sim::new(&sending("key", "their-key").replace("\"out\"", "\"pager\"").replace("s.out", "s.pager"));
    let mut ours = Sim::seeded(1, 1, &sending("key", "our-own-key"));
    let frames = theirs.raw(&api::Export::default(), None).body;
    assert_eq!(ours.raw(&api::Import {}, Some(frames)).status, 409);
}
