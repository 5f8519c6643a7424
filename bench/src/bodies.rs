//! Event bodies. Each begins with its event's number, by which a sink knows it whatever carried it there.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use walkdir::WalkDir;

/// A template has to begin its output with this and the number, too.
pub const OPENING: &str = r#"{"number":"#;
/// Enough of a body's start to hold its number.
pub const HEAD_BYTES: usize = 32;
/// How many values the `key` field takes.
pub const KEYS: usize = 1024;
pub const EVENT_TYPE: &str = "order.paid";
pub const USUAL_BYTES: usize = 2000;

#[derive(Clone)]
pub struct Bodies {
    /// What follows the fields that differ from event to event.
    endings: Arc<[Vec<u8>]>,
    /// Whether to add the fields that the schemes, filters and keys read.
    is_made_up: bool,
}

impl Bodies {
    /// Orders of about this size, with random figures so that they compress no better than real ones.
    pub fn sized(bytes: usize) -> Self {
        const VARIETY_BYTES: usize = 1_000_000;
        let mut random = StdRng::seed_from_u64(1);
        let room = bytes.saturating_sub(made_up_fields(0).len());
        let endings = (0..VARIETY_BYTES.div_ceil(bytes)).map(|_| order(&mut random, room));
        Self { endings: endings.collect(), is_made_up: true }
    }

    /// Every `.json` file below `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut objects = Vec::new();
        for entry in WalkDir::new(folder).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|extension| extension == "json") {
                objects.push(fs::read(&path).with_context(|| format!("Cannot read {}", path.display()))?);
            }
        }
        Self::of(&objects).with_context(|| format!("Cannot take bodies from {}", folder.display()))
    }

    pub fn of(objects: &[impl AsRef<[u8]>]) -> Result<Self> {
        ensure!(!objects.is_empty(), "there is no .json file");
        let ending = |object: &[u8]| {
            let fields = object.splitn(2, |&byte| byte == b'{').nth(1);
            fields.map(<[u8]>::to_vec).context("every body must be a JSON object")
        };
        let endings = objects.iter().map(|object| ending(object.as_ref())).collect::<Result<_>>()?;
        Ok(Self { endings, is_made_up: false })
    }

    pub fn body(&self, number: usize) -> Bytes {
        let fields = if self.is_made_up { made_up_fields(number) } else { format!("{OPENING}{number},") };
        [fields.as_bytes(), &self.endings[number % self.endings.len()]].concat().into()
    }
}

/// The sender's id. Real ones are random, which costs an index more than ones that count up.
pub fn sender_id(number: usize) -> String {
    const SCATTER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    format!("{:032x}", (number as u128).wrapping_mul(SCATTER))
}

pub fn number_in(head: &[u8]) -> Option<usize> {
    let digits = head.strip_prefix(OPENING.as_bytes())?.split(|&byte| byte == b',').next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

fn made_up_fields(number: usize) -> String {
    let (id, key) = (sender_id(number), number % KEYS);
    format!(r#"{OPENING}{number},"id":"{id}","type":"{EVENT_TYPE}","key":{key},"#)
}

fn order(random: &mut StdRng, bytes: usize) -> Vec<u8> {
    const TITLES: [&str; 4] = ["Wool blanket", "Desk lamp", "Cast iron pan", "Notebook"];
    const ITEM_BYTES: usize = 80;
    let mut item = || {
        let (sku, title) = (random.random::<u64>(), TITLES[random.random_range(..TITLES.len())]);
        let (quantity, cents) = (random.random_range(1..9), random.random_range(100..99_999));
        format!(r#"{{"sku":"{sku:016x}","title":"{title}","quantity":{quantity},"cents":{cents}}}"#)
    };
    let items: Vec<_> = (0..(bytes / ITEM_BYTES).max(1)).map(|_| item()).collect();
    format!(r#""items":[{}],"total":"{}.50"}}"#, items.join(","), random.random_range(1..900)).into_bytes()
}
