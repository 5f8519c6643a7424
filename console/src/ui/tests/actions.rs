use switchboard_shared::{
    api::ErrorCode,
    model::{Job, JobState},
};

use super::*;

fn copied(console: &Console) -> Vec<&str> {
    console
        .effects
        .iter()
        .filter_map(|effect| if let Effect::Copy(text) = effect { Some(&**text) } else { None })
        .collect()
}

#[test]
fn one_key_flips_each_mode() {
    let mut console = Console::busy();
    console.press("4gjosfhp").shows("It is done.");
    let modes = ["off", "slow", "fail-twice", "healthy"]
        .map(|mode| format!(r#"/destinations/crm/mode {{"mode":"{mode}"}}"#));
    assert_eq!(console.posts()[..4], modes);
    assert_eq!(console.posts()[4], "/destinations/crm/pause {}");
    console.press("Go").shows("Only a simulated destination has modes.");
    assert_eq!(console.posts().len(), 5);
}

#[test]
fn the_overview_starts_on_what_needs_a_person() {
    let mut console = Console::busy();
    console.press("h");
    assert_eq!(console.posts(), [r#"/destinations/warehouse/mode {"mode":"healthy"}"#]);
}

#[test]
fn marked_rows_are_resent_together() {
    let mut console = Console::connected(fixture::many(5, |_| true), SMALL);
    console.press("2 j ").shows("2 marked");
    console.press("r").shows("Resent 2 of the 2 marked.");
    let resend = |index: usize| {
        format!(r#"/deliveries/{}/resend {{"again":false}}"#, console.server.deliveries[index].id)
    };
    assert_eq!(console.posts(), [resend(2), resend(4)]);
    assert_eq!(console.state.marks(), 0);
}

#[test]
fn marked_rows_are_cancelled_only_after_a_yes() {
    let mut console = Console::connected(fixture::many(5, |_| true), SMALL);
    console.press("2 j x").shows("Cancel 2 marked deliveries?");
    assert!(console.press("n").posts().is_empty());
    console.press("xy").shows("Cancelled 2 of the 2 marked.");
}

#[test]
fn a_delivered_one_is_resent_only_after_a_yes() {
    let mut console = Console::connected(fixture::many(1, |_| false), SMALL);
    assert!(console.press("2rnr").posts().is_empty());
    assert!(console.press("y").posts()[0].ends_with(r#"{"again":true}"#));
}

#[test]
fn a_cancel_names_its_delivery_and_keeps_to_it() {
    let mut console = Console::connected(fixture::many(1, |_| true), SMALL);
    console.press("2x").shows("CRM will not get shop orders/paid");
    console.change(vec![fixture::delivery(0, "code push", "crm", "x")]);
    let cancel = format!("/deliveries/{}/cancel {{}}", console.server.deliveries[0].id);
    assert_eq!(console.press("y").posts(), [cancel]);
}

#[test]
fn an_unmarked_event_is_not_erased_in_the_place_of_the_marked() {
    let mut console = Console::busy();
    console.press("3 x").shows("Events are erased one at a time.");
    assert!(console.press("y").posts().is_empty());
    assert!(console.press("\x1bxy").posts()[0].ends_with("/erase {}"));
}

#[test]
fn a_job_shows_its_count_then_its_progress_and_its_end() {
    let mut console = Console::connected(fixture::many(2500, |age| age % 2 == 0), SMALL);
    console.press("2").slow = true;
    console.press("Ry").shows("Still counting.");
    assert!(console.posts().is_empty());
    console.slow = false;
    console.answer_all();
    console.shows("Resend 1,250 deliveries?");
    assert!(console.press("y").posts()[0].contains(r#""expected":1250"#));

    let running = Job { seen: 500, changed: 500, ..console.server.job.clone().unwrap() };
    console.answer_poll(|changes| changes.overview.jobs = vec![running.clone()]);
    console.shows("500 of 1,250 deliveries seen, 500 resent  S stop");
    assert!(console.press("S").posts()[1].ends_with("/stop {}"));
    console.answer_poll(|changes| changes.overview.jobs = vec![running.clone()]);
    console.server.job = Some(Job { state: JobState::Done, seen: 1250, changed: 1249, ..running });
    console.answer_poll(|_| {});
    console.shows("Done: 1,250 deliveries seen, 1,249 resent.");
}

#[test]
fn cancelling_all_counts_the_waiting_and_the_failed_that_match() {
    Console::busy().press("2/to:warehouse\nX").shows("Cancel 3 deliveries?");
    Console::busy().press("2/to:crm\nX").shows("Nothing matches");
}

#[test]
fn a_replay_goes_where_it_is_told() {
    let mut console = Console::busy();
    assert!(console.press("3rjj\n").posts()[0].ends_with(r#"/replay {"to":"crm"}"#));
    console.press("R\n").shows("Replay 7 events?");
}

#[test]
fn a_read_only_token_gets_a_sentence() {
    let mut console = Console::busy();
    console.server.objection = Some(ErrorCode::Forbidden.because("No."));
    console.press("4o").shows("This token can only read. Open the console with the admin token");
    console.shows("read-only");
}

#[test]
fn a_secret_shows_only_when_asked_for_and_only_while_selected() {
    let mut console = Console::busy();
    assert!(!console.press("5Y").screen().contains(fixture::SECRET));
    console.press("v").shows(fixture::SECRET);
    assert!(!console.press("jk").screen().contains(fixture::SECRET));
    assert_eq!(copied(console.press("y")), [fixture::SECRET, "https://hooks.example.com/hooks/code"]);
}

#[test]
fn a_new_secret_is_shown_only_if_the_server_made_it() {
    let mut console = Console::busy();
    console.press("5K\n").shows(fixture::SECRET);
    console.press("Kthe-tools-own\n").shows("The new secret is set.");
    assert_eq!(console.posts()[1], r#"/sources/code/rotate {"secret":"the-tools-own"}"#);
    assert!(!console.screen().contains(fixture::SECRET));
}

#[test]
fn a_refused_address_stays_in_its_prompt() {
    let mut console = Console::busy();
    console.server.objection = Some(ErrorCode::InvalidConfig.because("Use https."));
    console.press("4acrm\n").shows("There is a destination named crm already.");
    console.press("2\n\n").shows("Name at least one source");
    console.press("shop,cod\n").shows("There is no source named cod. Did you mean `code`?");
    console.press("e\nhttp://erp.example.com\n").shows("Use https.");
    console.shows("› http://erp.example.com");
    console.server.objection = None;
    console.press("\n").shows("It is done.");
    assert_eq!(
        console.posts()[1],
        r#"/destinations/crm2/address {"create":true,"sources":["shop","code"],"url":"http://erp.example.com"}"#
    );
}

#[test]
fn a_sample_waits_for_a_yes_only_if_it_reaches_a_real_address() {
    let mut console = Console::busy();
    console.press("5t").shows("Your endpoint: https://erp.example.com/");
    assert!(console.effects.is_empty());
    assert!(matches!(console.press("y").effects[..], [Effect::Send(..)]));
    assert!(matches!(Console::connected(fixture::new(), SMALL).press("5t").effects[..], [Effect::Send(..)]));
}

#[test]
fn pasted_text_is_never_taken_for_keys() {
    let mut console = Console::busy();
    console.press("4").send(Message::Paste("oops q\n".to_owned()));
    assert!(console.posts().is_empty() && console.effects.is_empty());
}

#[test]
fn demo_keys_do_nothing_outside_the_demo() {
    assert!(Console::connected(fixture::new(), SMALL).press("DFOB").effects.is_empty());
}
