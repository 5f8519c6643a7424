use switchboard_shared::model::Mode;
use switchboard_tests::*;

use crate::{assert_fails, assert_has, cli, until_printed};

async fn mode_of(server: &Server, destination: &str) -> Mode {
    server.destination(destination).await.target.mode().unwrap()
}

async fn plays_to_the_end(mut demo: Process, steps: u32) {
    // Two waits, because the whole schedule can outlast one on a loaded machine.
    until_printed(&mut demo, "Warehouse, try 5").await;
    assert!(demo.ended().await.success(), "{}", demo.output());
    assert_has(&demo.output(), &format!("All {steps} steps held."));
}

/// One test for both hosts, so that the minute of retries passes once.
#[test]
fn the_story_holds_on_both_hosts() {
    run(async {
        let (home, bystander) = (Home::default(), Receiver::start().await);
        let mut alone = home.switchboard(&["demo"]);
        alone.env("SWITCHBOARD_URL", &bystander.url);
        let alone = Process::spawn(alone, &home.path().join("alone.log"));

        let edge = Server::start(Host::EDGE).await;
        edge.set_mode("crm", Mode::Slow).await;
        let borrowing = edge.command(&["demo", "--headless", "--url", edge.url()]);
        let borrowing = Process::spawn(borrowing, &home.path().join("borrowing.log"));

        tokio::join!(plays_to_the_end(alone, 11), plays_to_the_end(borrowing, 10));
        assert_eq!(mode_of(&edge, "crm").await, Mode::Slow);
        cli(&edge, "status --check").await.success();
        assert_eq!(bystander.listener.connections(), 0);
    });
}

#[test]
fn a_stopped_demo_puts_the_switches_back() {
    run(async {
        let server = Server::start(Host::Local).await;
        server.set_mode("accounting", Mode::FailTwice).await;
        let command = server.command(&["demo", "--url", server.url()]);
        let mut demo = Process::spawn(command, &server.home.path().join("demo.log"));
        until_printed(&mut demo, "Warehouse, try").await;
        // Another operator, meanwhile.
        server.pause("crm").await;
        assert_eq!(demo.terminate().await.code(), Some(130));
        assert!(server.destination("crm").await.paused.is_some());
        assert_eq!(mode_of(&server, "warehouse").await, Mode::Healthy);
        assert_eq!(mode_of(&server, "accounting").await, Mode::FailTwice);
    });
}

#[test]
fn nothing_made_up_reaches_a_real_address_unasked() {
    run(async {
        let (server, receiver) = (Server::start(Host::Local).await, Receiver::start().await);
        cli(&server, &format!("destinations address your-endpoint {}", receiver.url)).await.success();
        assert_fails(cli(&server, &format!("demo --url {}", server.url())).await, 2, "your-endpoint");
        assert_fails(cli(&server, "send shop").await, 2, "your-endpoint");
        assert!(server.events(Default::default()).await.is_empty());
        cli(&server, "send shop --yes").await.success();
        receiver.wait_for(1).await;
    });
}

#[test]
fn the_story_leaves_a_mode_that_another_operator_set() {
    run(async {
        let server = Server::start(Host::Local).await;
        let command = server.command(&["demo", "--url", server.url()]);
        let mut demo = Process::spawn(command, &server.home.path().join("demo.log"));
        until_printed(&mut demo, "Four tools send").await;
        server.set_mode("accounting", Mode::Off).await;
        demo.terminate().await;
        assert_eq!(mode_of(&server, "accounting").await, Mode::Off);
    });
}
