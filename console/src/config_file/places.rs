//! Between keys, offsets and lines of a config file.

use std::collections::BTreeMap;

use toml::de::{DeTable, DeValue};

/// The keys down to a value. Lists count from 0.
type KeyPath = Vec<String>;

pub struct Places {
    file: String,
    line_starts: Vec<usize>,
    /// Where each key or list item starts.
    keys: BTreeMap<KeyPath, usize>,
    /// The key that each key or value at an offset belongs to.
    owners: BTreeMap<usize, KeyPath>,
}

impl Places {
    pub fn new(file: &str, text: &str) -> Self {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { file: file.to_owned(), line_starts, keys: BTreeMap::new(), owners: BTreeMap::new() }
    }

    pub fn learn(&mut self, root: &DeTable) {
        self.learn_table(&[], root);
    }

    fn learn_table(&mut self, path: &[String], table: &DeTable) {
        for (key, value) in table {
            self.learn_value(path, key.get_ref().to_string(), key.span().start, value);
        }
    }

    fn learn_value(&mut self, parent: &[String], step: String, start: usize, value: &toml::Spanned<DeValue>) {
        let path = [parent, &[step]].concat();
        self.keys.insert(path.clone(), start);
        self.owners.extend([start, value.span().start].map(|offset| (offset, path.clone())));
        match value.get_ref() {
            DeValue::Table(table) => self.learn_table(&path, table),
            DeValue::Array(items) => {
                for (position, item) in items.iter().enumerate() {
                    self.learn_value(&path, position.to_string(), item.span().start, item);
                }
            }
            _ => {}
        }
    }

    /// `file:line: key: message`, for what starts at `offset`.
    pub fn at(&self, offset: usize, message: &str) -> String {
        self.describe(Some(offset), self.owners.get(&offset).map_or(&[], Vec::as_slice), message)
    }

    /// The same for a key. One that the file leaves out is placed at the table that lacks it.
    pub fn of_key(&self, path: &[String], message: &str) -> String {
        let offset = (1..=path.len()).rev().find_map(|depth| self.keys.get(&path[..depth]));
        self.describe(offset.copied(), path, message)
    }

    fn describe(&self, offset: Option<usize>, path: &[String], message: &str) -> String {
        let line = offset.map(|offset| self.line_starts.partition_point(|&start| start <= offset));
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        // The line says which route or item it is better than its position would.
        let names: Vec<_> =
            path.iter().map(String::as_str).filter(|step| step.parse::<usize>().is_err()).collect();
        let key = if names.is_empty() { String::new() } else { format!(" {}:", names.join(".")) };
        format!("{}{line}:{key} {message}", self.file)
    }
}
