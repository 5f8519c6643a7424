use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const SOURCE: &str = "[sources.shop]\nscheme = \"shopify\"\n";
const SECRET: &str = "31337hunter2";

fn parse_with(text: &str, value: &str) -> Result<ConfigFile, Vec<String>> {
    ConfigFile::parse("f.toml", text.as_bytes(), &|name| (name == "SET").then(|| value.to_owned()))
}

fn config(text: &str) -> Config {
    parse_with(text, SECRET).map(|file| file.config).unwrap()
}

fn complaint(text: &str) -> String {
    parse_with(text, SECRET).err().unwrap_or_else(|| panic!("accepted: {text}")).join("\n")
}

fn secret_of(config: &Config) -> &str {
    config.sources["shop"].secret.as_ref().unwrap().expose()
}

#[test]
fn the_starter_loads_with_its_examples_switched_on() {
    let is_setting = |line: &&str| {
        line.starts_with('[') || line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '))
    };
    let lines = STARTER.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let text = lines.collect::<Vec<_>>().join("\n");
    let full = ConfigFile::parse("f.toml", text.as_bytes(), &|_| Some(SECRET.to_owned())).unwrap().config;
    assert_eq!((full.sources.len(), full.routes.len()), (5, 8));
    assert_eq!((config(STARTER).sources.len(), config(STARTER).routes.len()), (4, 7));
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let text = format!("{SOURCE}[[routes]]\nsource = '*'\nto = []\ntemplate = '''\n{{\n}}'''\n");
    assert_eq!(config(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), config(&text));
}

#[test]
fn a_size_is_printed_exactly() {
    for (written, printed) in [("1 GB", "1 GB"), ("1.5gib", "1536 MiB"), ("1234567", "1234567 B")] {
        let file = render(&config(&format!("storage_limit = '{written}'"))).unwrap();
        assert!(file.contains(&format!("storage_limit = \"{printed}\"")), "{file}");
    }
}

#[test]
fn variables_are_read_in_values_only() {
    for (written, meant) in [
        ("a${SET}b", format!("a{SECRET}b")),
        ("${ SET }${SET}", SECRET.repeat(2)),
        ("$${SET}", "${SET}".to_owned()),
        ("${{ body.total }}", "${{ body.total }}".to_owned()),
        ("pa$$word", "pa$$word".to_owned()),
    ] {
        assert_eq!(secret_of(&config(&format!("{SOURCE}secret = '{written}' # ${{UNSET}}"))), meant);
    }
}

#[test]
fn a_variable_without_braces_is_refused_where_secrets_go() {
    for setting in [
        "[sources.a]\nsecret = '$shop_secret'",
        "[sources.a]\nprevious_secret = 'whsec_$OLD'",
        "[destinations.a]\nsecret = '$ERP'",
        "[destinations.a]\nurl = 'https://example.com/hooks/$HOOK_PATH'",
        "[destinations.a]\nurl = 'https://example.com/?key=$hook_key&a=1'",
        "[destinations.a]\nurl = 'https://example.com/bot$SET/send'",
        "[destinations.a]\nheaders = { Authorization = 'Bearer $token' }",
        "[secrets]\nchat = '$CHAT_TOKEN'",
    ] {
        assert!(complaint(setting).contains("needs braces"), "{setting}");
    }
}

#[test]
fn other_dollar_signs_stay() {
    for secret in ["$uperS3cret", "$2b$10$N9qo8uLO", "k9$QZX7!p", "a-$B!c", "money$"] {
        assert_eq!(secret_of(&config(&format!("{SOURCE}secret = '{secret}'"))), secret);
    }
    for url in ["https://example.com/Orders?$filter=a&$top=1", "https://example.com/odata/$batch"] {
        let read = config(&format!("[destinations.a]\nurl = '{url}'"));
        assert_eq!(read.destinations["a"].url.as_ref().unwrap().expose(), url);
    }
    let routed = config("[[routes]]\nsource = '*'\nto = []\ntypes = ['$IDENTIFY']\ntemplate = 'in $USD'");
    assert_eq!(routed.routes[0].types, Some(vec!["$IDENTIFY".to_owned()]));
    assert_eq!(config(&render(&routed).unwrap()), routed);
}

#[test]
fn no_value_from_the_environment_is_put_where_it_would_be_shown() {
    let routed =
        config("[[routes]]\nsource = '*'\nto = []\nwhen = 'id == \"${ SET }\"'\ntemplate = '\"${SET}\"'");
    assert_eq!(routed.routes[0].when.as_deref(), Some(r#"id == "${SET}""#));
    assert_eq!(routed.routes[0].template.as_deref(), Some(r#""${SET}""#));
    assert_eq!(routed.secrets["env-SET"].expose(), SECRET);
    let printed = Config { secrets: [("env-SET".parse().unwrap(), "<stored>".into())].into(), ..routed };
    assert_eq!(config(&render(&printed).unwrap()), printed);

    for setting in ["key = '\"${SET}\"'", "prefix = '${SET}'", "[[routes]]\ntypes = ['${SET}']"] {
        assert!(complaint(&format!("{SOURCE}{setting}")).contains("read-only users"), "{setting}");
    }
    for (url, is_secret) in [("https://${SET}.example.com/a", true), ("https://example.com/${SET}", false)] {
        assert_eq!(
            config(&format!("[destinations.a]\nurl = '{url}'")).destinations["a"].secret_host,
            is_secret
        );
    }
}

#[test]
fn each_mistake_gets_its_line_cause_and_fix() {
    for (mistake, expected) in [
        ("secert = 'x'", "f.toml:3: sources.shop.secert: there is no such key. Did you mean `secret`?"),
        ("secret = '${UNSET}'", "f.toml:3: sources.shop.secret: the environment variable UNSET is not set"),
        ("secret = '$SET'", "f.toml:3: sources.shop.secret: a variable needs braces"),
        ("secret = '${SET:-x}'", "f.toml:3: sources.shop.secret: `${` must be followed by"),
        ("secret = “x”", "Replace the curly quotes"),
        ("expect_every = 'soon'", "f.toml:3: sources.shop.expect_every: this is not a length of time"),
        (
            "[sources.b]\nscheme = 'GitHub'",
            "f.toml:4: sources.b.scheme: there is no such choice. Did you mean `github`?",
        ),
        ("retention = '7d'", "sources.shop.retention: this key belongs to no table. Move it"),
        ("[sources.b]", "f.toml:3: sources.b: `scheme` is missing"),
        ("[sources.shop]", "f.toml:3: duplicate key"),
        ("[routes]\nsource = 'shop'", "Start each route with [[routes]]"),
        ("[[routes]]\nsource = 'shop'\nto = 'crm'", "f.toml:5: routes.to: this must be a list"),
        (
            "[destinations.a]\nconcurrency = '8'",
            "f.toml:4: destinations.a.concurrency: this must be a whole number",
        ),
    ] {
        let said = complaint(&format!("{SOURCE}{mistake}\n"));
        assert!(said.contains(expected), "{said}");
    }
    assert!(complaint("# nothing\n").contains("would remove everything"));
}

#[test]
fn every_unset_variable_is_named_at_once() {
    let said = complaint(&format!("{SOURCE}secret = '${{A}}'\nprevious_secret = '${{B}}'"));
    assert!(said.contains(":3: ") && said.contains(":4: "), "{said}");
}

#[test]
fn the_servers_problems_get_their_lines() {
    let text = format!("{SOURCE}[[routes]]\nsource = '*'\nto = []\n[[routes]]\nsource = '*'\nto = [\n'x']");
    let file = parse_with(&text, SECRET).unwrap();
    let locate = |path: &str| {
        file.locate(&Problem {
            path: path.split('.').map(str::to_owned).collect(),
            message: "No.".to_owned(),
        })
    };
    assert_eq!(locate("routes.1.to"), "f.toml:8: routes.to: No.");
    assert_eq!(locate("routes.1.to.0"), "f.toml:9: routes.to: No.");
    assert_eq!(locate("sources.shop.header"), "f.toml:1: sources.shop.header: No.");
    assert_eq!(locate("retention"), "f.toml: retention: No.");
}

#[test]
fn a_secret_in_the_wrong_place_is_never_repeated() {
    let tables = ["", SOURCE, "[sources.a]\n", "[destinations.a]\n", "[[routes]]\n"];
    let keys =
        "retention storage_limit sources routes scheme secret encoding id url retry timeout rate headers to";
    let values =
        ["31337", "31337.5", "31337hunter2", "'31337 hunter2'", "'${SET}'", "['${SET}!']", "\"31337hunter2"];
    for (table, key) in tables.iter().flat_map(|table| keys.split(' ').map(move |key| (table, key))) {
        for value in values {
            let said =
                parse_with(&format!("{table}{key} = {value}"), SECRET).err().unwrap_or_default().concat();
            assert!(!said.contains("31337") && !said.contains("hunter2"), "{said}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_variable_cannot_add_toml(value in r#"x(["'\\\n#=\[\]]|\$\{SET\}|\[sources\.evil\]|\PC){0,20}x"#) {
        let config = parse_with(&format!("{SOURCE}secret = \"${{SET}}\""), &value).unwrap().config;
        prop_assert_eq!(config.sources.len(), 1);
        prop_assert_eq!(secret_of(&config), value);
    }

    #[test]
    fn a_printed_config_loads_as_itself(template in r#"([${}%"'\\\n\t]|\$\{SET\}|\PC){0,20}\}"#) {
        let mut original = config(STARTER);
        original.routes[0].template = Some(template);
        prop_assert_eq!(config(&render(&original).unwrap()), original);
    }

    #[test]
    fn a_damaged_file_loads_or_is_refused_by_name(
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
    ) {
        let mut bytes = render(&config(STARTER)).unwrap().into_bytes();
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte % 140;
        }
        if let Err(lines) = ConfigFile::parse("f.toml", &bytes, &|_| None) {
            prop_assert!(!lines.is_empty() && lines.iter().all(|line| line.starts_with("f.toml:")));
        }
    }
}
