use switchboard_shared::model::DeliveryStatus;

use super::*;

fn listing(server: Server) -> Console {
    let mut console = Console::connected(server, SMALL);
    console.press("2");
    console
}

fn age(delivery: &Delivery) -> u64 {
    fixture::NOW.since(delivery.received_at).as_secs()
}

fn selected(console: &Console) -> u64 {
    age(console.state.deliveries.list.selected().unwrap())
}

fn ages(console: &Console) -> Vec<u64> {
    console.state.deliveries.list.rows().iter().map(age).collect()
}

fn aged(age: u64, marks: &str) -> Vec<Delivery> {
    vec![fixture::delivery(age, "shop orders/paid", "crm", marks)]
}

#[test]
fn a_list_follows_until_the_person_moves() {
    let mut server = fixture::many(30, |_| false);
    server.deliveries.truncate(20);
    let mut console = listing(server);
    console.change(aged(10, "+"));
    assert_eq!(selected(&console), 10);
    let line_of_selection = |console: &Console| console.screen().lines().position(|line| line.contains('›'));
    let before = line_of_selection(console.press("jj"));
    console.change(aged(9, "+"));
    assert_eq!((selected(&console), line_of_selection(&console)), (12, before));
    console.shows("↑ 1 more");
    assert_eq!(selected(console.press("g")), 9);
    console.change(aged(8, "+"));
    assert_eq!(selected(&console), 8);
}

#[test]
fn paging_goes_both_ways_in_a_bounded_window() {
    let mut console = listing(fixture::many(3000, |_| false));
    let height = crate::ui::layout::page_height(&console.state) as u64;
    for page in 1..=200 {
        assert_eq!(selected(console.press("⇟")), 1 + page * height);
    }
    assert_eq!(selected(console.press("G")), 3000);
    for page in 1..=200 {
        assert_eq!(selected(console.press("⇞")), 3000 - page * height);
    }
    let held = ages(&console);
    assert!(held.len() <= 1000 && held.windows(2).all(|pair| pair[1] == pair[0] + 1));
    assert_eq!(selected(console.press("g")), 1);
}

#[test]
fn the_end_of_a_long_list_takes_one_request() {
    let mut console = listing(fixture::many(3000, |_| false));
    console.asked.clear();
    console.press("G");
    assert_eq!(console.asked, ["GET /deliveries?limit=200&order=oldest"]);
}

#[test]
fn a_filter_searches_past_empty_pages() {
    let mut console = listing(fixture::many(3500, |age| age == 3400));
    assert_eq!(ages(console.press("f")), [3400]);
    assert_eq!(ages(console.press("\x1b"))[..2], [1, 2]);
}

#[test]
fn a_search_ends_and_keeps_its_rows_while_gaps_keep_coming() {
    let mut console = listing(fixture::many(3500, |age| age % 1700 == 0));
    console.slow = true;
    console.press("f");
    let mut seen = Vec::new();
    for _ in 0..12 {
        console.answer_poll(|changes| changes.gap = true);
        console.answer_one();
        seen.push(ages(&console).len());
    }
    assert!(seen.is_sorted(), "{seen:?}");
    assert_eq!(ages(&console), [1700, 3400]);
}

#[test]
fn a_glance_at_a_quiet_destination_does_not_search_the_whole_list() {
    let mut console = Console::connected(fixture::many(3500, |_| false), LARGE);
    console.press("4").shows("None lately.");
    assert_eq!(console.asked.iter().filter(|asked| asked.contains("destination=accounting")).count(), 1);
    console.change(vec![fixture::delivery(0, "shop just/now", "accounting", "+")]);
    console.shows("just/now");
}

#[test]
fn rows_enter_and_leave_a_filter_but_the_selected_one_stays() {
    let mut console = listing(fixture::many(9, |age| age % 3 == 0));
    console.press("fr");
    console.change([aged(3, "+"), aged(5, "xxxxxx"), aged(6, "+")].concat());
    assert_eq!(ages(&console), [3, 5, 9]);
    console.shows("delivered");
}

#[test]
fn a_change_is_not_undone_by_the_page_it_overtook() {
    let mut console = Console::connected(fixture::many(5, |_| true), SMALL);
    console.slow = true;
    console.press("2");
    console.answer_poll(|changes| changes.deliveries = [aged(0, "~"), aged(2, "+")].concat());
    console.answer_all();
    assert_eq!(ages(&console), [0, 1, 2, 3, 4, 5]);
    assert_eq!(console.state.deliveries.list.rows()[2].status, DeliveryStatus::Delivered);
}

#[test]
fn the_answer_to_an_earlier_filter_is_dropped() {
    let mut console = listing(fixture::busy());
    console.slow = true;
    console.press("/to:crm\n");
    console.unanswered.make_contiguous().reverse();
    console.answer_all();
    assert_eq!(ages(&console), [75]);
}

#[test]
fn a_gap_reloads_around_the_selection() {
    let mut console = listing(fixture::many(2000, |_| false));
    let place = selected(console.press(&"⇟".repeat(100)));
    console.server.store(&aged(place, "xxxxxx"));
    console.answer_poll(|changes| changes.gap = true);
    assert_eq!(selected(&console), place);
    console.shows("✗✗✗✗✗✗");
    assert_eq!(selected(console.press(&"⇞".repeat(100))), 1);
}

#[test]
fn the_server_decides_which_new_events_match() {
    let mut console = Console::busy();
    console.press("3/from:forms\n");
    let mut new = ["forms form.submitted", "code push"]
        .map(|what| fixture::event(&[fixture::delivery(0, what, "crm", "+")]));
    new[1].id.0 = new[0].id.0.next(fixture::NOW, Default::default());
    console.server.events.extend(new.clone());
    console.answer_poll(|changes| changes.events = new.into());
    let sources: Vec<_> = console.state.events.list.rows().iter().map(|event| &*event.source).collect();
    assert_eq!(sources, ["forms", "forms"]);
}

#[test]
fn a_bad_term_is_explained_and_escape_restores_the_filter() {
    let mut console = listing(fixture::busy());
    console.press("/to:crm\n/status:lost\n").shows("`lost` is not waiting, delivered, failed or cancelled");
    assert_eq!(console.press("\x1b").state.filter_text(), "to:crm");
}

#[test]
fn a_pasted_id_opens_its_page() {
    let mut console = listing(fixture::busy());
    let id = console.server.deliveries[1].id;
    console.press("/").send(Message::Paste(format!(" {id}\r\n")));
    console.press("\n").shows("Try 1: 503");
    assert_eq!(console.state.filter_text(), "");
}

#[test]
fn marks_do_not_outlive_their_filter() {
    for keys in ["2  f", "2  /to:crm\n", "3  /from:shop\n", "2  4\n"] {
        assert_eq!(Console::busy().press(keys).state.marks(), 0, "{keys}");
    }
    assert_eq!(Console::busy().press("2  /\n").state.marks(), 2);
}

#[test]
fn rows_left_from_the_last_filter_cannot_be_marked() {
    let mut console = listing(fixture::busy());
    console.slow = true;
    assert_eq!(console.press("f ").state.marks(), 0);
}

#[test]
fn names_in_a_filter_are_found_in_any_case() {
    assert_eq!(ages(Console::busy().press("2/to:Warehouse from:SHOP\n")), [2, 9, 130]);
    assert_eq!(Console::busy().press("3/from:Forms\n").state.events.list.rows().len(), 1);

    let mut server = fixture::busy();
    server.overview.destinations[0].name = "CRM".parse().unwrap();
    assert_eq!(ages(listing(server).press("/to:crm\n")), [75], "the exact name wins");
}

#[test]
fn an_unknown_name_gets_a_suggestion_and_is_still_looked_for() {
    Console::busy()
        .press("2/to:warehose\n")
        .shows("no destination named warehose. Did you mean `warehouse`?");
    Console::busy().press("3/from:shopp\n").shows("no source named shopp. Did you mean `shop`?");

    let mut server = fixture::busy();
    server.overview.destinations.retain(|destination| &*destination.name != "crm");
    assert_eq!(ages(listing(server).press("/to:crm\n")), [75]);
}

#[test]
fn a_list_that_only_goes_downwards_is_bounded_too() {
    let mut console = Console::connected(fixture::many(2500, |_| false), LARGE);
    let height = crate::ui::layout::page_height(&console.press("4j→").state) as u64;
    let place = |console: &Console| {
        let ledger = &console.state.ledger.list;
        assert!(ledger.rows().len() <= 1000);
        fixture::NOW.since(ledger.selected().unwrap().applied_at.unwrap()).as_secs()
    };
    let pages = 2400 / height;
    for page in 1..=pages {
        assert_eq!(place(console.press("⇟")), 1 + page * height);
    }
    for page in (0..pages).rev() {
        console.answer_poll(|changes| changes.gap = true);
        assert_eq!(place(console.press("⇞")), 1 + page * height);
    }
    assert_eq!(place(console.press(&"⇟".repeat(pages as usize)).press("g")), 1);
}
