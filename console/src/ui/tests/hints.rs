use std::{fs, path::Path};

use switchboard_shared::api::ErrorCode;

use super::*;
use crate::ui::keys::BINDINGS;

/// What stands in backticks in the code under `folder`, outside comments and tests.
fn in_backticks(folder: &Path) -> Vec<String> {
    let in_file = |path: &Path| -> Vec<String> {
        let code = fs::read_to_string(path).unwrap().replace("'`'", "");
        let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
        lines.flat_map(|line| line.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
    };
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| !path.ends_with("tests"));
    paths.flat_map(|path| if path.is_dir() { in_backticks(&path) } else { in_file(&path) }).collect()
}

#[test]
fn every_key_that_a_hint_names_is_bound() {
    let mut named = in_backticks(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/ui"));
    named.retain(|key| !key.starts_with('{'));
    assert!(named.iter().any(|key| key == "esc"), "the hints were not found");
    named
        .retain(|key| !BINDINGS.iter().flat_map(|binding| binding.keys.split(' ')).any(|bound| bound == key));
    assert_eq!(named, [""; 0]);
}

#[test]
fn backticks_in_others_text_are_not_taken_for_keys() {
    const ERROR: &str = "Run `switchboard login`.";
    let refused = || ClientError::Refused(ErrorCode::InvalidConfig.because(ERROR));
    let mut console = Console::busy();
    console.press("2/a`b`\nX").shows(r#"matching "a`b`""#);
    console.send(Message::Done(Err(refused())));
    console.shows(ERROR);

    let mut console = Console::busy();
    console.slow = true;
    for keys in ["2", "6\n"] {
        console.press(keys);
        let request = console.unanswered.pop_front().unwrap();
        console.send((request.reply)(Err(refused())));
        console.shows(ERROR);
        console.slow = false;
        console.press("6").slow = true;
    }

    let mut console = Console::start(fixture::new(), SMALL);
    console.fail_poll(ClientError::Unreachable {
        url: String::new(),
        cause: ERROR.to_owned(),
        timed_out: false,
    });
    console.shows("`switchboard");
    console.shows("q quits.");
}

#[test]
fn the_servers_sentence_is_not_rewritten() {
    let mut server = fixture::new();
    server.overview.destinations[0].name = "is".parse().unwrap();
    Console::connected(server, SMALL).press("4p").shows("It is done.");
}
