use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::ui::state::Document;

fn reading(body: impl Into<bytes::Bytes>) -> Console {
    let mut console = Console::connected(Server { body: body.into(), ..fixture::busy() }, SMALL);
    console.press("3\n");
    console
}

#[test]
fn numbers_and_order_are_kept_exactly() {
    let console = reading("\u{feff}{\"z\":820982911946154508123,\r\n\"a\":1.10,\"z\":-1E+400}");
    let screen = console.screen();
    let places = [r#""z": 820982911946154508123,"#, r#""a": 1.10,"#, r#""z": -1E+400"#]
        .map(|line| screen.find(line).unwrap());
    assert!(places.is_sorted());
}

#[test]
fn a_search_opens_the_fold_that_hides_its_match() {
    let mut console = reading(fixture::new().body);
    console.press("z").shows(r#""customer": { … 2 lines },"#);
    console.press("/ZOë\n").shows(r#""first_name": "Zoë""#);
    console.shows(r#""line_items": [ … 4 lines ]"#);
    console.press("/nowhere\n").shows("No match.");
}

#[test]
fn moving_skips_what_is_folded() {
    let mut console = reading(r#"{"a":[1,2],"b":3}"#);
    console.press("jjj jyky");
    assert!(
        matches!(&console.effects[..], [Effect::Copy(b), Effect::Copy(a)] if b == r#""b": 3"# && a == "\"a\": [\n  1,\n  2\n]")
    );
}

#[test]
fn a_page_that_is_still_loading_leaves_the_clipboard_alone() {
    let mut console = Console::busy();
    console.press("3").slow = true;
    console.press("\ny").shows("There is nothing to copy yet.");
    assert!(console.effects.is_empty());
}

#[test]
fn bodies_that_are_not_json_are_shown_as_they_are() {
    reading("<order id=\"1\"/>").shows("<order id=\"1\"/>");
    reading("{\"cut\": ").shows("{\"cut\":");
    reading(&b"caf\xe9"[..]).shows("caf\u{fffd}");
    reading("").shows("It is empty.");
}

#[test]
fn the_end_of_a_huge_line_or_a_deep_nest_can_be_reached() {
    reading(format!(r#"["{}needle"]"#, "語".repeat(300_000))).press("/needle\n").shows("needle\"");
    reading(format!("{}7777{}", "[".repeat(70_000), "]".repeat(70_000))).press("/7777\n").shows("  7777");
}

#[test]
fn a_body_of_too_many_lines_is_cut_and_says_where_the_rest_is() {
    for body in ["\n".repeat(1_100_000), format!("[{}0]", "0,".repeat(1_100_000))] {
        let mut console = reading(body);
        let id = console.state.selected_event().unwrap();
        console.send(Message::Resize(crate::ui::layout::SMALLEST));
        console.shows(&format!("Cut short; see switchboard events body {id}"));
        console.shows("line 1 of 1,000,006");
        console.press("G").shows("x-shopify-topic");
    }
    assert!(!reading("[0]").screen().contains("Cut short"));
}

#[test]
fn a_body_is_freed_when_it_leaves_the_screen() {
    for keys in ["\x1b", "1"] {
        let mut console = reading("[0]");
        let id = console.state.selected_event().unwrap();
        assert!(console.state.details.body.get(id).is_some());
        console.drop_link();
        assert!(console.press(keys).state.details.body.get(id).is_none());
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = r#"[a"\\{}\[\],: é\n]{0,6}|é{300}"#;
    let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text.prop_map(Value::from)];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(text, inner, 0..4).prop_map(|fields| json!(fields)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn json_is_laid_out_as_serde_would(value in any_json()) {
        let mut document = Document::default();
        document.section("Body", |document| document.json(&value.to_string()));
        prop_assert_eq!(document.excerpt(0), format!("{value:#}"));
    }
}
