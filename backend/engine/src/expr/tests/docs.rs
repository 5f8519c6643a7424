//! docs/expressions.md lists what the library's tables hold.

use std::fmt::Write;

use super::{library::TABLES, *};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/expressions.md");
const MARKER: &str = "<!-- The rest is made from the code: see CONTRIBUTING.md. -->\n";

fn tables() -> String {
    let mut text = String::new();
    for (_, heading, functions) in &TABLES {
        write!(text, "\n## {heading}\n\n| Name | Example | Gives |\n|---|---|---|\n").unwrap();
        for function in *functions {
            let parameters = function.parameters.replace(' ', ", ");
            let parameters = if parameters.is_empty() { parameters } else { format!("({parameters})") };
            let others: String =
                function.names.split(' ').skip(1).map(|name| format!(", `{name}`")).collect();
            let (example, result) = function.example;
            writeln!(
                text,
                "| `{}{parameters}`{others} | `{}` | `{result}` |",
                function.name(),
                example.replace('|', "\\|")
            )
            .unwrap();
        }
    }
    text
}

#[test]
fn every_example_gives_what_it_says() {
    for (example, result) in
        TABLES.iter().flat_map(|(.., functions)| *functions).map(|function| function.example)
    {
        assert_eq!(value(example, "{}").as_deref(), Ok(result), "{example}");
    }
}

#[test]
fn the_page_lists_every_filter_and_test() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let wanted = format!("{}{MARKER}{}", page.split_once(MARKER).unwrap().0, tables());
    if std::env::var_os("SWITCHBOARD_WRITE_DOCS").is_some() {
        std::fs::write(PAGE, &wanted).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == wanted, "run this test with SWITCHBOARD_WRITE_DOCS=1");
}
