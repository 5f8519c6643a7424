//! The `switchboard` program's commands, run as a user runs them.

mod archive;
mod config;
mod connecting;
mod demo;
mod hangups;
mod live;
mod operating;
mod output;

use serde_json::Value;
use switchboard_tests::{Process, Ran, Server, eventually};

/// Runs a command line whose arguments have no spaces.
async fn cli(server: &Server, line: &str) -> Ran {
    server.cli(&words(line)).await
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// What a command prints with `--json`.
async fn objects(server: &Server, line: &str) -> Vec<Value> {
    let printed = cli(server, &format!("{line} --json")).await.success();
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
fn assert_fails(ran: Ran, code: i32, part: &str) {
    assert_eq!(ran.code, Some(code), "{ran:?}");
    assert_has(&ran.stderr, part);
}

async fn until_printed(process: &mut Process, part: &str) -> String {
    eventually(&format!("it prints {part:?}"), async || {
        let (ended, printed) = (process.exit_status(), process.output());
        assert!(ended.is_none() || printed.contains(part), "it ended without printing {part:?}:\n{printed}");
        printed.contains(part).then_some(printed)
    })
    .await
}
