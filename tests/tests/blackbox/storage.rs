//! The data folder: full, damaged, too new, or in use.

use std::{fs, path::PathBuf};

use rusqlite::{Connection, types::Value};
use serde_json::json;
use switchboard_shared::model::Outcome;
use switchboard_tests::*;

use crate::support::*;

on_every_host!(
    a_full_disk_gives_503_until_there_is_room,
    a_newer_database_is_refused_and_left_untouched,
    a_damaged_database_is_refused_and_left_untouched,
    a_folder_serves_one_server_at_a_time,
);

async fn a_full_disk_gives_503_until_there_is_room(host: Host) {
    let erp = Receiver::start().await;
    let mut server = Server::start(Settings { file_size_limit: Some(2 * MIB as u64), ..host.into() }).await;
    server.apply(&Setup::erp(&erp, json!({ "timeout": "3s", "retry": vec!["100ms"; 10] }))).await;
    let code = server.sender("code").await;

    let (mut stored, mut turned_away) = (Vec::new(), Vec::new());
    for seed in 0..400 {
        let webhook = code.event(&format!("push-{seed}"), "push").body(noise(100_000, seed));
        let answer = webhook.send().await;
        if answer.status == 200 {
            stored.push(webhook);
            continue;
        }
        answer.refused(503);
        assert!(answer.headers.contains_key("retry-after"));
        turned_away.push(webhook);
        if turned_away.len() == 5 {
            break;
        }
    }
    assert_eq!((stored.is_empty(), turned_away.len()), (false, 5));

    make_room(&mut server).await;
    accept_all(&turned_away).await;
    for webhook in &stored {
        assert!(webhook.send().await.is_repeat(), "{} got a false 200", webhook.id);
    }
    let all = [stored, turned_away].concat();
    assert_eq!(server.drained("erp").await.deliveries.delivered, all.len() as u64);
    let requests = erp.received();
    assert!(all.iter().all(|webhook| requests.iter().any(|request| request.body == webhook.body)));
}

/// Only Linux can lift the limit of a running process.
pub async fn make_room(server: &mut Server) {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource::Fsize, getrlimit, prlimit};
        prlimit(Some(server.process.pid()), Fsize, getrlimit(Fsize)).unwrap();
    }
    #[cfg(not(target_os = "linux"))]
    {
        server.settings.file_size_limit = None;
        server.restart().await;
    }
}

fn bytes_of(file: &PathBuf) -> Vec<u8> {
    fs::read(file).unwrap()
}

/// Every row but those of workerd, which notes an object's alarm in the same file.
fn our_rows_in(file: &PathBuf) -> Vec<u8> {
    let database = Connection::open(file).unwrap();
    let rows = |query: &str| {
        let mut query = database.prepare(query).unwrap();
        let columns = query.column_count();
        let rows = query.query_map([], |row| (0..columns).map(|at| row.get::<_, Value>(at)).collect());
        rows.unwrap().map(Result::unwrap).collect::<Vec<Vec<_>>>()
    };
    let tables = rows("SELECT name, sql FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB '_cf_*'");
    let dump = |table: &Vec<Value>| {
        let Value::Text(name) = &table[0] else { panic!("{table:?} has no name") };
        format!("{table:?}{:?}", rows(&format!("SELECT * FROM {name}"))).into_bytes()
    };
    tables.iter().flat_map(dump).collect()
}

/// Spoils a stopped server's databases, sees it refuse them, and sees it work again once they are put back.
async fn refusal_after(host: Host, spoil: impl Fn(&PathBuf), read: fn(&PathBuf) -> Vec<u8>) -> String {
    let mut server = Server::start(host).await;
    let pushes = server.sender("code").await.events("push", "push", 16);
    accept_all(&pushes).await;
    server.idle().await;
    server.stop().await;

    let files = hub_databases(&server);
    assert_eq!(files.len(), usize::from(host.hubs()));
    let sound: Vec<_> = files.iter().map(bytes_of).collect();
    files.iter().for_each(spoil);
    let spoiled: Vec<_> = files.iter().map(read).collect();

    let refusal = server.try_restart().await.unwrap_err();
    if server.process.exit_status().is_none() {
        pushes[0].send().await.refused(503);
    }
    server.stop().await;
    assert!(files.iter().map(read).eq(spoiled), "the server changed the database");
    assert!(!refusal.contains("panicked"), "{refusal}");

    files.iter().zip(sound).for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    server.restart().await;
    assert_eq!(server.events_from("code").await.len(), 16);
    refusal
}

async fn a_newer_database_is_refused_and_left_untouched(host: Host) {
    let upgraded = |file: &PathBuf| {
        let update = "UPDATE meta SET value = 9999 WHERE name = 'format'";
        assert_eq!(Connection::open(file).unwrap().execute(update, []).unwrap(), 1);
    };
    let read = if host == Host::Local { bytes_of } else { our_rows_in };
    assert_mentions(&refusal_after(host, upgraded, read).await, &["newer", "9999"]);
}

async fn a_damaged_database_is_refused_and_left_untouched(host: Host) {
    let overwritten = |file: &PathBuf| fs::write(file, noise(64 * 1024, 1)).unwrap();
    let cut_off = |file: &PathBuf| fs::File::options().write(true).open(file).unwrap().set_len(6000).unwrap();
    assert_mentions(&refusal_after(host, overwritten, bytes_of).await, &["damaged"]);
    assert_mentions(&refusal_after(host, cut_off, bytes_of).await, &["damaged"]);
}

async fn a_folder_serves_one_server_at_a_time(host: Host) {
    let (server, port) = (Server::start(host).await, Port::reserve());
    let refusal = match server.settings.command(&server.home, port.address(), &server.data()) {
        Err(error) => error.to_string(),
        Ok(command) => {
            let second = Ran::to_end(command).await;
            assert!(second.code.is_some_and(|code| code != 0), "{second:?}");
            second.stderr
        }
    };
    assert_mentions(&refusal, &["another", server.data().to_str().unwrap()]);
    server.sender("code").await.event("push-1", "push").accept().await;
}

#[test]
fn the_local_host_finishes_its_tries_on_sigterm() {
    run(async {
        let (mut server, erp) = with_erp(Host::Local, json!({})).await;
        erp.answer(Reply::ok().after(ms(500)));
        let event = server.sender("code").await.event("push-1", "push").accept().await;
        erp.wait_for(1).await;
        assert!(server.stop().await.success());

        server.restart().await;
        assert_eq!(
            outcomes(&server.delivery(server.delivery_id(event, "erp").await).await),
            [Outcome::Delivered]
        );
    });
}

#[test]
fn the_local_log_stays_short_and_ends_with_the_server() {
    run(async {
        let mut server = Server::with(Host::Local, &Setup::default()).await;
        let (code, log) = (server.sender("code").await, server.data().join("switchboard.sqlite-wal"));
        for seed in 0..100 {
            code.event(&format!("push-{seed}"), "push").body(noise(MIB, seed)).accept().await;
        }
        assert!(fs::metadata(&log).unwrap().len() < 80 * MIB as u64);
        assert!(server.stop().await.success() && !log.exists());
        server.restart().await;
        assert_eq!(server.events_from("code").await.len(), 100);
    });
}
