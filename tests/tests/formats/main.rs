//! What a released version stored opens, whole, in this one, and its unfinished work gets done.
//!
//! `tests/fixtures/format-N` was written by the release that froze format N, and never changes.

mod contents;
mod freeze;
mod history;

use std::{fs, path::PathBuf, process::Command};

use switchboard_tests::*;

const FORMATS: [u32; 1] = [1];

fn fixture(format: u32, file: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/format-{format}/{file}"))
}

fn data_fixture(format: u32, host: Host) -> PathBuf {
    let name = match host {
        Host::Local => "local".to_owned(),
        Host::Edge { hubs } => format!("edge-{hubs}"),
    };
    fixture(format, &format!("{name}.tar.gz"))
}

fn tar(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

on_every_host!(a_released_data_folder_opens, a_released_export_imports);

async fn a_released_data_folder_opens(host: Host) {
    for format in FORMATS {
        let mut server = Server::start(host).await;
        server.kill();
        fs::remove_dir_all(server.data()).unwrap();
        fs::create_dir(server.data()).unwrap();
        tar(Command::new("tar").arg("-xzf").arg(data_fixture(format, host)).arg("-C").arg(server.data()));
        server.restart().await;
        history::check_and_finish(&server, format).await;
        contents::check_and_finish(&server).await;
    }
}

async fn a_released_export_imports(host: Host) {
    for format in FORMATS {
        let server = Server::start(host).await;
        let file = fixture(format, "export.switchboard");
        server.cli(&["import", file.to_str().unwrap()]).await.success();
        contents::check_and_finish(&server).await;
    }
}
