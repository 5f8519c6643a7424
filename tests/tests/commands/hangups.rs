use std::{fs, process::Command, time::Duration};

use rustix::process::{Signal, kill_process};
use switchboard_tests::*;
use xtask::pty::Pty;

use crate::words;

/// A command through a link that is slow enough to catch it at work.
async fn slowed(server: &Server, before: &[&str], line: &str, round_trip: Duration) -> (Command, Link) {
    let link = Link::to(server.address(), round_trip).await;
    let mut command = Command::new("env");
    server.home.isolate(command.args(before).arg(program()).args(words(line)));
    command.env("SWITCHBOARD_URL", link.url()).env("SWITCHBOARD_TOKEN", TOKEN);
    (command, link)
}

/// Sends SIGHUP again and again, from the first request to the end.
async fn succeeds_under_nohup(server: &Server, line: &str) {
    let (command, link) = slowed(server, &["nohup"], line, Duration::from_millis(500)).await;
    let mut process = Process::spawn(command, &server.home.path().join("nohup.log"));
    until("it has begun", async || link.requests() > 0).await;
    let ended = eventually("it ends", async || {
        kill_process(process.pid(), Signal::HUP).ok();
        process.exit_status()
    });
    assert!(ended.await.success(), "{}", process.output());
}

#[test]
fn nohup_keeps_an_export_and_a_followed_job_going() {
    run(async {
        let server = Server::start(Host::Local).await;
        server.pause("team-chat").await;
        server.sender("code").await.event("push-1", "push").accept().await;
        succeeds_under_nohup(&server, "export backup").await;
        assert!(server.home.path().join("backup").exists());
        succeeds_under_nohup(&server, "deliveries cancel --status waiting --yes").await;
    });
}

#[test]
fn a_closed_terminal_leaves_nothing_of_an_export() {
    run(async {
        let server = Server::start(Host::Local).await;
        let folder = server.home.path().join("exports");
        fs::create_dir(&folder).unwrap();
        let files = || fs::read_dir(&folder).unwrap().count();
        let (command, link) = slowed(&server, &[], "export exports/backup", Duration::from_secs(5)).await;
        let mut terminal = Pty::spawn(&command, 80, 24).unwrap();
        until("there is a draft", async || files() == 1).await;
        link.set_up(false);
        terminal.hang_up().unwrap();
        assert_eq!((terminal.ended().unwrap(), files()), (130, 0));
    });
}
