//! The rules of docs/architecture.md that the compiler cannot hold.

use std::{collections::BTreeMap, fs, path::Path};

use walkdir::WalkDir;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

/// Each file but `lib.rs`, with its top-level module and its code, without comments.
fn files() -> Vec<(String, String, String)> {
    let paths = WalkDir::new(SOURCE).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: &Path| {
        let name = path.strip_prefix(SOURCE).unwrap().to_str().unwrap().to_owned();
        let code = fs::read_to_string(path)
            .unwrap()
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect();
        (name.split(['/', '.']).next().unwrap().to_owned(), name, code)
    };
    paths.filter(|path| path.is_file() && !path.ends_with("lib.rs")).map(|path| read(&path)).collect()
}

/// Each module's layer: the number of its group of `mod` lines in `lib.rs`.
fn layers() -> BTreeMap<String, usize> {
    let lib = fs::read_to_string(format!("{SOURCE}/lib.rs")).unwrap();
    let modules = |(layer, group): (usize, &str)| {
        let names = group
            .lines()
            .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'));
        names.map(|name| (name.to_owned(), layer)).collect::<Vec<_>>()
    };
    lib.split("\n\n").enumerate().flat_map(modules).collect()
}

/// The first name of every path from the crate's root, also within `crate::{…}`.
fn imports(code: &str) -> Vec<&str> {
    let first_name = |path: &'_ str| {
        path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap().len()
    };
    let mut names = Vec::new();
    for (position, _) in code.match_indices("crate::") {
        let path = &code[position + "crate::".len()..];
        let (mut starts, mut depth) = (vec![0], 0);
        for (offset, letter) in path.char_indices().take_while(|_| path.starts_with('{')) {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match (letter, depth) {
                (_, 0) => break,
                ('{' | ',', 1) => starts.push(offset + 1),
                _ => {}
            }
        }
        names.extend(
            starts.into_iter().map(|start| &path[start..].trim_start()[..first_name(&path[start..])]),
        );
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn imports_are_found_in_every_form() {
    let code = "use crate::{a::{x, y}, b, C}; fn f(_: crate::d::E) {}";
    assert_eq!(imports(code), ["a", "b", "C", "d"]);
}

#[test]
fn a_module_imports_only_from_lower_layers() {
    let layers = layers();
    for (module, file, code) in files() {
        // A name that `lib.rs` re-exports has no layer, and could hide any.
        for imported in imports(&code).into_iter().filter(|imported| *imported != module) {
            assert!(
                layers.get(imported).is_some_and(|layer| *layer < layers[&module]),
                "{file} imports {imported}"
            );
        }
        let depth = file.matches('/').count() + usize::from(!file.ends_with("mod.rs"));
        let before_tests = code.split("#[cfg(test)]mod tests {").next().unwrap();
        assert!(!before_tests.contains(&"super::".repeat(depth)), "{file} reaches the root through super");
    }
}

#[test]
fn each_kind_of_state_has_one_owner() {
    let users = |text: &str| {
        let mut modules: Vec<_> =
            files().into_iter().filter(|(.., code)| code.contains(text)).map(|(module, ..)| module).collect();
        modules.sort();
        modules.dedup();
        modules
    };
    assert_eq!(files().iter().map(|(.., code)| code.matches("impl Hub {").count()).sum::<usize>(), 1);
    assert_eq!(users(".delivery_writer()"), ["queue"]);
    assert_eq!(users("SELECT "), ["store"]);
    assert_eq!(users("minijinja"), ["expr"]);
    assert_eq!(users("HostKind::Edge"), [""; 0]);
}
