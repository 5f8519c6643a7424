use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use switchboard_tests::*;

use crate::{assert_fails, assert_has, cli, until_printed, words};

/// Runs a command with no server or token in its environment.
async fn bare(home: &Home, line: &str) -> Ran {
    Ran::to_end(home.switchboard(&words(line))).await
}

async fn serve(home: &Home, data: &str) -> (Process, String) {
    let command = home.switchboard(&["serve", "--listen", "127.0.0.1:0", "--data", data]);
    let mut process = Process::spawn(command, &home.path().join(format!("{data}.log")));
    let printed = until_printed(&mut process, "Console").await;
    let url = printed.split_whitespace().find(|word| word.starts_with("http://")).unwrap().to_owned();
    (process, url)
}

#[test]
fn commands_find_the_server_on_this_machine() {
    run(async {
        let home = Home::default();
        assert_fails(bare(&home, "status").await, 3, "switchboard serve");
        let (mut first, first_url) = serve(&home, "first").await;
        assert_has(&bare(&home, "status").await.success(), &first_url);
        let note =
            fs::read_dir(home.path().join(".local/state/switchboard/running")).unwrap().next().unwrap();
        assert_eq!(note.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);

        let (mut second, second_url) = serve(&home, "second").await;
        assert_fails(bare(&home, "status").await, 2, "Several servers");
        assert_has(&bare(&home, &format!("status --url {second_url}")).await.success(), &second_url);

        first.kill();
        assert_has(&bare(&home, "").await.success(), &second_url);
        assert!(second.terminate().await.success());
        assert_fails(bare(&home, "status").await, 3, "No server is running");
    });
}

#[test]
fn logins_are_named_and_private() {
    run(async {
        let (prod, staging, home) =
            (Server::start(Host::Local).await, Server::start(Host::Local).await, Home::default());
        let login = async |server: &Server, name: &str, token: &str| {
            let mut command = home.switchboard(&["login", server.url(), "--name", name]);
            command.stdin(fs::File::open(home.write("token", format!("{token}\r\n"))).unwrap());
            Ran::to_end(command).await
        };
        assert_fails(login(&prod, "prod", "wrong").await, 4, "token");
        login(&prod, "prod", READ_TOKEN).await.success();
        login(&staging, "staging", TOKEN).await.success();
        let file = home.path().join(".config/switchboard/servers.toml");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

        assert_has(&bare(&home, "status").await.success(), staging.url());
        assert_has(&bare(&home, "status --server prod").await.success(), prod.url());
        assert_fails(bare(&home, "destinations pause crm --server prod").await, 4, "read-only");
        assert_fails(bare(&home, "status --server prd").await, 2, "Did you mean `prod`?");
        assert!(!bare(&home, "servers --use prod --json").await.success().contains(TOKEN));
        assert_has(&bare(&home, "status").await.success(), prod.url());

        bare(&home, "logout").await.success();
        assert!(!fs::read_to_string(&file).unwrap().contains(READ_TOKEN));
        assert_fails(bare(&home, &format!("status --url {}", prod.url())).await, 4, "no token");
    });
}

#[test]
fn exit_codes_tell_failures_apart() {
    run(async {
        let mut server = Server::start(Host::Local).await;
        assert_fails(cli(&server, "deliveries resend").await, 2, "required");
        assert_fails(cli(&server, "deliveries show dl_1_1").await, 5, "dl_1_1");
        assert_fails(cli(&server, "destinations show warehose").await, 5, "Did you mean `warehouse`?");
        server.stop().await;
        assert_fails(cli(&server, "status").await, 3, "Cannot reach");
    });
}

#[test]
fn a_server_that_cannot_make_itself_known_says_how_to_reach_it() {
    run(async {
        let home = Home::default();
        fs::create_dir(home.path().join(".local")).unwrap();
        home.write(".local/state", "");
        let (server, url) = serve(&home, "Zoë's data").await;
        let printed = server.output();
        assert_has(&printed, ".local/state/switchboard/running: Not a directory");

        let suggested = printed.split_once("Console").unwrap().1.trim();
        let mut shell = Command::new("sh");
        home.isolate(shell.args(["-c", &suggested.replace(" switchboard ", r#" "$0" "#)]).arg(program()));
        assert_has(&Ran::to_end(shell).await.success(), &url);
    });
}

#[test]
fn a_broken_setting_stops_only_the_commands_that_use_it() {
    run(async {
        let server = Server::start(Host::Local).await;
        let mut login = server.command(&["login", server.url()]);
        login.env("SWITCHBOARD_URL", "ftp://localhost");
        Ran::to_end(login).await.success();

        server.home.write(".config/switchboard/servers.toml", "[damaged");
        cli(&server, &format!("status --url {}", server.url())).await.success();
        cli(&server, "status --server local").await.success();
        assert_fails(bare(&server.home, "status").await, 1, "servers.toml is damaged");
    });
}
