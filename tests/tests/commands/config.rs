use std::{fs, path::Path};

use switchboard_tests::*;

use crate::{assert_fails, assert_has, cli, objects, words};

on_every_host!(
    the_starter_and_the_printed_config_both_apply,
    no_value_from_the_environment_reaches_the_read_only_token
);

async fn the_starter_and_the_printed_config_both_apply(host: Host) {
    let server = Server::start(host).await;
    let secret = server.sender("shop").await.secret;
    cli(&server, "init").await.success();
    assert_fails(cli(&server, "init").await, 7, "exists");
    assert_fails(cli(&server, "apply switchboard.toml").await, 2, "--yes");
    assert_fails(cli(&server, "plan --check").await, 1, "differs");
    assert_has(
        &cli(&server, "apply switchboard.toml --yes").await.success(),
        "0 to add, 1 to change, 0 to remove",
    );
    assert_eq!(server.sender("shop").await.secret, secret);

    cli(&server, "destinations address your-endpoint http://127.0.0.1:9/hidden-path").await.success();
    let printed = cli(&server, "config").await.success();
    assert!(!printed.contains(&secret) && !printed.contains("hidden-path"), "{printed}");
    server.home.write("printed.toml", printed);
    assert_has(&cli(&server, "plan printed.toml --check").await.success(), "No changes");
}

#[test]
fn the_servers_objections_name_their_lines_and_no_secret() {
    run(async {
        let server = Server::start(Host::Local).await;
        let file = "[sources.forms]\nscheme = 'standard'\nsecret = '${FORMS}'\n\n[[routes]]\nsource = 'forms'\nto = ['crm']";
        server.home.write("bad.toml", file);
        assert_fails(
            cli(&server, "apply bad.toml --yes").await,
            6,
            "bad.toml:3: sources.forms.secret: the environment",
        );

        let mut command = server.command(&words("apply bad.toml --yes"));
        command.env("FORMS", "whsec_hunter2!");
        let ran = Ran::to_end(command).await;
        assert!(!ran.stderr.contains("hunter2"), "{ran:?}");
        assert_has(&ran.stderr, "bad.toml:3: sources.forms.secret: ");
        assert_fails(ran, 6, "bad.toml:7: routes.to: ");
        assert_eq!(objects(&server, "sources list").await.len(), 5);
    });
}

#[test]
fn waiting_deliveries_are_discarded_only_when_told() {
    run(async {
        let server = Server::start(Host::Local).await;
        server.pause("team-chat").await;
        cli(&server, "send code --count 3").await.success();
        server.home.write("less.toml", "[sources.code]\nscheme = 'github'");
        assert_has(&cli(&server, "plan less.toml").await.success(), "team-chat would gain 0 and lose 3");
        assert_fails(cli(&server, "apply less.toml --yes").await, 7, "--discard-waiting");
        cli(&server, "apply less.toml --yes --discard-waiting").await.success();
        until("they are cancelled", async || server.overview().await.deliveries.cancelled == 3).await;
    });
}

#[test]
fn every_config_in_the_docs_plans_cleanly() {
    run(async {
        let server = Server::start(Settings { allow_private: false, ..Host::Local.into() }).await;
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let files =
            [root, &root.join("docs")].map(|folder| fs::read_dir(folder).unwrap()).into_iter().flatten();
        let mut checked = 0;
        for path in
            files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()))
        {
            let page = fs::read_to_string(&path).unwrap();
            for example in page.split("```").filter_map(|block| block.strip_prefix("toml\n")) {
                server.home.write("example.toml", example);
                let mut command = server.command(&words("plan example.toml --json"));
                let variables = example.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
                command.envs(variables.map(|name| (name, "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")));
                let ran = Ran::to_end(command).await;
                assert!(ran.stdout.contains(r#""warnings":[]"#), "{}:\n{example}\n{ran:?}", path.display());
                checked += 1;
            }
        }
        assert!(checked > 0);
    });
}

async fn no_value_from_the_environment_reaches_the_read_only_token(host: Host) {
    let (server, erp) = (Server::start(host).await, Receiver::start().await);
    erp.script(|request| Reply::ok().body(request.body.clone()));
    let file = r#"
        sources.code = { scheme = "github" }
        destinations.erp = { url = "${BASE}/hooks", retry = "quick", timeout = "${WAIT}" }
        [[routes]]
        source = "code"
        when = 'body.id != "${SKIPPED}"'
        template = '{"key": "${ROUTING}", "text": {{ "[${ROUTING}] " ~ body.id }}}'
        to = ["erp"]
    "#;
    let base = erp.url.split('/').take(3).collect::<Vec<_>>().join("/");
    let variables = [("BASE", &*base), ("SKIPPED", "hush-skipped"), ("ROUTING", "hush-routing")];
    let mut apply = server.command(&["apply", "--yes"]);
    apply.envs(variables).env("WAIT", "60s");
    server.home.write("switchboard.toml", file);
    Ran::to_end(apply).await.success();

    // What `config` prints keeps the values, with no variable set.
    server.home.write("switchboard.toml", server.cli(&["config"]).await.success());
    server.cli(&["plan", "--check"]).await.success();

    let code = server.sender("code").await;
    assert!(server.event(code.event("hush-skipped", "push").accept().await).await.event.unrouted);
    let detail = server.ended(code.event("7", "push").accept().await, "erp").await;
    assert_eq!(erp.received()[0].body, r#"{"key": "hush-routing", "text": "[hush-routing] 7"}"#);
    let config = server.call(switchboard_shared::api::GetConfig {}).await;
    let shown = serde_json::json!([detail, config, server.overview().await]).to_string();
    assert!(variables.iter().all(|(_, value)| !shown.contains(value)), "{shown}");
}
