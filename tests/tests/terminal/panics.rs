//! The program has no way to make it panic, so the test starts itself again as a program that has.

use std::{env, fs};

use rustix::process::{Signal, kill_process};
use switchboard::{client::Client, ui};
use switchboard_tests::*;
use tokio::signal::unix::{SignalKind, signal};
use xtask::pty::Pty;

use crate::{Console, assert_restored, in_a_shell, noted_pid};

const PLACE: &str = "PANIC_IN";
const SCRIPT: &str = r#"stty -g >before; sh -c 'echo $$ >pid; exec "$CONSOLE" --nocapture panics::'
echo "ended with $?"; stty -g >after"#;

/// Runs the real console until SIGUSR1, and then panics beside it.
async fn console_that_panics(place: &str) {
    let mut told = signal(SignalKind::user_defined1()).unwrap();
    let mistake = async move {
        told.recv().await;
        panic!("a made-up mistake");
    };
    let client = Client::new(&env::var("SWITCHBOARD_URL").unwrap().parse().unwrap(), TOKEN.into()).unwrap();
    let console = ui::run(client, ui::Options::default());
    if place == "another task" {
        tokio::spawn(mistake);
        console.await.unwrap();
    } else {
        tokio::select! {
            ended = console => ended.unwrap(),
            () = mistake => {}
        }
    }
}

#[test]
fn a_panic_restores_the_terminal_and_can_be_read() {
    if let Ok(place) = env::var(PLACE) {
        return run(console_that_panics(&place));
    }
    run(async {
        let server = Server::start(Host::Local).await;
        for place in ["the console's task", "another task"] {
            let mut shell = in_a_shell(&server, &["-c", SCRIPT]);
            shell.env("CONSOLE", env::current_exe().unwrap()).env(PLACE, place);
            // Tall enough that the message does not scroll away.
            let mut console = Console(Pty::spawn(&shell, 100, 60).unwrap());
            console.sees(&["Switchboard", "live"]);
            assert!(console.0.screen().alternate_screen());

            kill_process(noted_pid(&server), Signal::USR1).unwrap();
            console.0.ended().unwrap();
            assert_restored(&console);
            console.sees(&["a made-up mistake"]);
            console.sees(&["ended with 101"]);
            let [before, after] =
                ["before", "after"].map(|file| fs::read(server.home.path().join(file)).unwrap());
            assert_eq!(before, after);
        }
    });
}
