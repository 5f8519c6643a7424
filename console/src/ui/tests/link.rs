use switchboard_shared::{HubNumber, api::ErrorCode};

use super::*;

fn next_poll(console: &Console) -> (Duration, &str) {
    let poll = console.poll.as_ref().unwrap();
    (poll.delay, &poll.encoded.as_ref().unwrap().target)
}

#[test]
fn an_idle_console_asks_for_nothing_but_its_held_poll() {
    for screen in ["1", "2", "3", "4", "5", "6"] {
        let mut console = Console::connected(fixture::many(20, |_| false), LARGE);
        console.press(screen).asked.clear();
        console.wait(25);
        console.answer_poll(|_| {});
        assert_eq!(console.asked, [""; 0]);
        assert_eq!(next_poll(&console).1, "/api/v1/changes?cursor=1&only_changed=true");
        assert_eq!(view::next_frame(&console.state), Duration::from_secs(1));
    }
}

#[test]
fn countdowns_run_on_the_servers_clock() {
    let mut console = Console::busy();
    console.press("2").shows(" 6.4 s");
    assert!(view::next_frame(&console.state) <= Duration::from_millis(200));
    console.wait(2);
    console.shows(" 4.4 s");
    // An answer that was slow on the way does not set the clock back.
    console.answer_poll(|changes| changes.overview.now = fixture::NOW + Duration::from_millis(1500));
    console.shows(" 4.4 s");
    console.wait(20);
    console.shows("overdue 15s");
}

#[test]
fn a_lost_link_backs_off_then_catches_up() {
    let mut console = Console::busy();
    console.press("2");
    let delays = [(); 6].map(|()| {
        console.drop_link();
        next_poll(&console).0.as_millis()
    });
    assert_eq!(delays, [500, 1000, 2000, 4000, 8000, 8000]);
    assert_eq!(next_poll(&console).1, "/api/v1/changes?cursor=1&only_changed=true&wait_seconds=0");
    console.wait(90);
    console.shows("What you see is 1m old.");
    console.server.store(&[fixture::delivery(0, "code while.away", "crm", "+")]);
    console.answer_poll(|changes| changes.gap = true);
    console.shows("while.away");
    console.shows("● live");
}

#[test]
fn after_a_silent_loss_the_data_is_as_old_as_the_last_answer() {
    for (silence, age) in [(20, "is 0s old"), (40, "is 40s old")] {
        let mut console = Console::busy();
        console.wait(silence);
        console.drop_link();
        console.shows(age);
    }
    let mut console = Console::busy();
    console.wait(12);
    let (url, cause) = (console.state.url.clone(), "Connection timed out".to_owned());
    console.fail_poll(ClientError::Unreachable { url, cause, timed_out: true });
    console.shows("is 12s old");
}

#[test]
fn a_wrong_token_ends_the_console_but_a_server_that_is_not_up_yet_does_not() {
    let mut console = Console::start(fixture::new(), SMALL);
    console.drop_link();
    console.shows("Connection refused");
    assert!(console.effects.is_empty());
    console.fail_poll(ClientError::Refused(ErrorCode::Unauthorized.because("The token is wrong.")));
    assert!(
        matches!(&console.effects[..], [Effect::Fail(error)] if error.to_string() == "The token is wrong.")
    );
}

#[test]
fn the_poll_from_before_a_suspension_is_ignored() {
    let mut console = Console::busy();
    let old = console.poll.take();
    console.send(Message::Woke);
    console.poll = old;
    console.drop_link();
    console.shows("● live");
}

#[test]
fn a_partial_view_says_so_and_is_completed_later() {
    let mut console = Console::busy();
    console.press("2").answer_poll(|changes| {
        (changes.overview.server.hubs, changes.overview.server.unreachable_hubs) = (4, vec![HubNumber(2)]);
    });
    console.shows("Partial view: no answer from hub 2 of 4.");
    console.server.store(&[fixture::delivery(0, "code from.hub.two", "crm", "+")]);
    console.answer_poll(|_| {});
    console.shows("from.hub.two");
}

#[test]
fn keys_work_while_nothing_is_answered() {
    let mut console = Console::busy();
    console.press("2").slow = true;
    console.press("jjjjjjjjr").shows("Resending…");
    assert_eq!(console.state.deliveries.list.index(), 8);
    assert_eq!(console.unanswered.len(), 2, "one request for details, and the resend");
}

#[test]
fn a_rate_limit_in_front_of_the_server_is_waited_out() {
    let mut console = Console::start(fixture::new(), SMALL);
    console.fail_poll(ClientError::NotSwitchboard { url: console.state.url.clone(), status: 429 });
    console.shows("The console keeps trying.");
    assert!(console.effects.is_empty());
}
