use std::{fs, process::Command};

use switchboard_tests::*;

use crate::{FORMATS, contents, data_fixture, fixture, history, tar};

#[test]
#[ignore = "writes the fixtures of the newest format: run it once, for the release that freezes that"]
fn write_the_fixtures() {
    let [.., format] = FORMATS;
    fs::create_dir(fixture(format, "")).expect("a frozen format's fixtures never change");
    run(async {
        for host in [Host::Local, Host::EDGE, Host::FOUR_HUBS] {
            let mut server = Server::start(host).await;
            contents::fill(&server).await;
            if host == Host::Local {
                let file = fixture(format, "export.switchboard");
                server.cli(&["export", file.to_str().unwrap()]).await.success();
            }
            history::fill(&server).await;
            server.stop().await;
            let leave_out = ["lock", "*.capnp", "*-shm", "courier"].map(|name| format!("--exclude={name}"));
            let archive = data_fixture(format, host);
            tar(Command::new("tar")
                .arg("-czf")
                .arg(archive)
                .args(leave_out)
                .arg("-C")
                .arg(server.data())
                .arg("."));
        }
    });
}
