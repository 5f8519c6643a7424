use ratatui::style::{Color, Modifier};
use switchboard_shared::HubNumber;

use super::*;
use crate::ui::state::Tour;

/// Each screen, page and dialog, with the keys that lead to it.
const VIEWS: [(&str, &str); 17] = [
    ("overview", "1"),
    ("deliveries", "2jjjj"),
    ("events", "3j"),
    ("destinations", "4k"),
    ("sources", "5jjj"),
    ("server", "6"),
    ("destination_address", "4Gv"),
    ("delivery_page", "2jjjj\n"),
    ("event_page", "3j\n"),
    ("refusal_page", "6\n"),
    ("help", "2?"),
    ("filter", "2/to:warehouse"),
    ("resend_all", "2R"),
    ("replay", "3rj"),
    ("address_prompt", "4Gehttps://"),
    ("real_address_warning", "5t"),
    ("overview_of_a_source", "1jjjjjj"),
];

fn viewing(server: Server, size: Size, keys: &str) -> Console {
    let mut console = Console::connected(server, size);
    console.press(keys);
    console
}

#[test]
fn every_view_in_an_incident() {
    for (name, keys) in VIEWS {
        insta::assert_snapshot!(format!("{name}_80x24"), viewing(fixture::busy(), SMALL, keys).screen());
    }
    for (name, keys) in &VIEWS[..11] {
        insta::assert_snapshot!(format!("{name}_160x48"), viewing(fixture::busy(), LARGE, keys).screen());
    }
}

#[test]
fn every_screen_of_a_new_server() {
    for (name, keys) in &VIEWS[..6] {
        insta::assert_snapshot!(format!("{name}_empty"), viewing(fixture::new(), SMALL, &keys[..1]).screen());
    }
}

#[test]
fn disconnected() {
    let mut console = viewing(fixture::busy(), SMALL, "2");
    console.drop_link();
    console.wait(42);
    insta::assert_snapshot!(console.screen());
}

#[test]
fn ascii() {
    let look = Look { ascii: true, ..FULL };
    insta::assert_snapshot!(as_text(&Console::busy().buffer(look)));
    for (name, keys) in VIEWS {
        let console = viewing(fixture::busy(), SMALL, keys);
        let (plain, full) = (as_text(&console.buffer(look)), console.screen());
        assert!(plain.is_ascii(), "{name}");
        let lost = plain
            .chars()
            .zip(full.chars())
            .find(|&(plain, full)| plain == '?' && full != '?' && !full.is_alphabetic());
        assert_eq!(lost, None, "{name} has a sign with no ASCII form");
    }
}

#[test]
fn without_colour_the_words_are_the_same_and_the_selection_shows() {
    let console = viewing(fixture::busy(), SMALL, "2j");
    let buffer = console.buffer(Look { colour: false, ..FULL });
    assert!(buffer.content.iter().all(|cell| cell.fg == Color::Reset && cell.bg == Color::Reset));
    assert_eq!(as_text(&buffer), console.screen());
    let reversed: Vec<_> =
        (2..22).filter(|&y| buffer[(40, y)].modifier.contains(Modifier::REVERSED)).collect();
    assert_eq!(reversed, [5]);
}

#[test]
fn every_view_draws_at_awkward_sizes() {
    let crowded = || {
        let mut server = fixture::busy();
        let overview = &mut server.overview;
        overview.server.unreachable_hubs.push(HubNumber(2));
        for number in 0..40 {
            let name = format!("a-rather-long-name-for-a-tool-that-sends-or-receives-{number}");
            overview.sources.push(overview.sources[2].clone());
            overview.destinations.push(overview.destinations[3].clone());
            overview.sources.last_mut().unwrap().name = name.parse().unwrap();
            overview.destinations.last_mut().unwrap().name = name.parse().unwrap();
        }
        server
    };
    for (_, keys) in VIEWS {
        let mut console = viewing(crowded(), SMALL, keys);
        console.state.tour = Some(Tour::default());
        console.drop_link();
        for size in [(0, 0), (1, 1), (59, 40), (60, 16), (61, 17), (79, 23), (139, 19), (140, 16), (250, 70)]
        {
            console.send(Message::Resize(size.into()));
            let screen = console.screen();
            assert_eq!(screen.contains("offline"), size.0 >= 60, "{screen}");
        }
    }
}

#[test]
fn others_text_cannot_reach_the_terminal() {
    const HOSTILE: &str = "\x1b]52;c;aGk=\x07\x1b[2J\u{9b}31m\u{202e}\r\n";
    let hostile = || {
        let mut server = fixture::busy();
        for delivery in &mut server.deliveries {
            (delivery.event_type, delivery.sender_id) = (HOSTILE.to_owned(), HOSTILE.to_owned());
            delivery.note = Some(HOSTILE.to_owned());
            delivery.last_try.iter_mut().for_each(|tried| tried.answer = HOSTILE.to_owned());
        }
        server.events.iter_mut().for_each(|event| event.event_type = HOSTILE.to_owned());
        (server.refusals[0].diagnosis, server.actions[0].text) = (HOSTILE.to_owned(), HOSTILE.to_owned());
        server.body = HOSTILE.into();
        server
    };
    for (name, keys) in VIEWS {
        let buffer = viewing(hostile(), LARGE, keys).buffer(FULL);
        assert!(buffer.content.iter().all(|cell| !cell.symbol().contains(text::is_unsafe)), "{name}");
    }
    viewing(hostile(), SMALL, "3\n").shows(r"\u001b]52;c;aGk=\u0007\u001b[2J\u009b31m\u202e");
}

#[test]
fn help_has_every_key_at_once_on_a_small_screen_and_scrolls_on_the_smallest() {
    for (size, scrolling) in [(SMALL, ""), (crate::ui::layout::SMALLEST, "j⇟⇟⇟")] {
        for keys in ["1", "2", "3", "4", "5", "6", "2\n", "3\n"] {
            let mut console = Console::connected(fixture::busy(), size);
            console.state.tour = Some(Tour::default());
            let active: Vec<_> = crate::ui::keys::active(&console.press(keys).state).collect();
            let mut seen = console.press("?").screen();
            seen.extend(scrolling.chars().map(|key| console.press(&key.to_string()).screen()));
            for wanted in active.iter().map(|binding| binding.help).chain(["failed, not counted"]) {
                assert!(seen.contains(wanted), "`{wanted}` is not in:\n{seen}");
            }
        }
    }
}

#[test]
fn the_smallest_server_screen_has_room_for_the_list_that_has_the_keys() {
    let mut console = Console::connected(fixture::busy(), crate::ui::layout::SMALLEST);
    console.state.tour = Some(Tour::default());
    console.press("6").shows("wrong signature");
    console.press("→").shows("Set warehouse to off.");
}

#[test]
fn the_two_keys_have_their_full_names() {
    let mut server = fixture::busy();
    server.overview.sources[0].key = Some("body.id".to_owned());
    viewing(server, LARGE, "5").shows("Order key body.id");
    viewing(fixture::busy(), LARGE, "2").shows("Idempotency key msg_");
}

#[test]
fn the_demo_suggests_the_next_step_of_the_story() {
    use switchboard_shared::model::{Mode, Target};
    let mut console = Console::connected(fixture::new(), SMALL);
    console.state.tour = Some(Tour::default());
    let set = |console: &mut Console, mode, failed| {
        let accounting = &mut console.server.overview.destinations[0];
        (accounting.target, accounting.deliveries.failed) =
            (Target::Simulated { mode, applied: 0, repeats: 0 }, failed);
        console.answer_poll(|_| {});
    };
    console.shows("Press o to switch Accounting off.");
    set(&mut console, Mode::Off, 0);
    console.shows("Press 2 to watch the retries count down.");
    set(&mut console, Mode::Off, 1);
    console.shows("h switches Accounting on.");
    set(&mut console, Mode::Healthy, 1);
    console.shows("Press R to resend what failed.");
    set(&mut console, Mode::Healthy, 0);
    console.shows("Press s to slow Accounting down.");
    console.press("D").shows("Press F to send an event with a forged signature.");
    assert!(matches!(&console.effects[..], [Effect::Send(_, sources)] if sources.len() == 1));
}
