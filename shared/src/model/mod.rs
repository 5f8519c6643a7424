//! What a server holds, as its API shows it.

mod concern;
mod delivery;
mod event;
mod job;
mod matcher;
mod overview;
mod plan;
mod refusal;

pub use concern::*;
pub use delivery::*;
pub use event::*;
pub use job::*;
pub use matcher::*;
pub use overview::*;
pub use plan::*;
pub use refusal::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActionId, Cursor, HubNumber, Timestamp};

/// Part of a list.
///
/// A page can be short, or empty, and still have a `next`: the server reads a bounded number of rows
/// for each call. The list has ended only when `next` is null.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<Cursor>,
    /// Hubs that did not answer, and whose items are missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreachable_hubs: Vec<HubNumber>,
}

impl<T> Page<T> {
    pub fn new(items: Vec<T>, next: Option<Cursor>) -> Self {
        Self { items, next, unreachable_hubs: Vec::new() }
    }
}

/// An item of a paged list.
pub trait Listed {
    fn cursor(&self) -> Cursor;
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    #[default]
    Newest,
    Oldest,
}

/// Part of a count. Call again with `next` and add up, until it is null.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Count {
    pub count: u64,
    pub next: Option<String>,
}

/// Something that an operator did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Action {
    pub id: ActionId,
    pub at: Timestamp,
    pub text: String,
}

impl Listed for Action {
    fn cursor(&self) -> Cursor {
        self.id.into()
    }
}

/// The answer to an action.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Done {
    /// False when things already were as asked.
    pub changed: bool,
    /// A sentence for the operator.
    pub message: String,
    /// Hubs that could not be reached, and have yet to follow this change. They do when they are back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lagging_hubs: Vec<HubNumber>,
}

impl Done {
    pub fn changed(message: String) -> Self {
        Self { changed: true, message, lagging_hubs: Vec::new() }
    }
}

/// The sentence that tells an operator of lagging hubs, if there are any.
pub fn lagging_notice(hubs: &[HubNumber]) -> Option<String> {
    let numbers = hubs.iter().map(HubNumber::to_string).collect::<Vec<_>>().join(", ");
    match hubs.len() {
        0 => None,
        1 => Some(format!(
            "Hub {numbers} could not be reached, and has yet to hear of this. It will when it is back."
        )),
        _ => Some(format!(
            "Hubs {numbers} could not be reached, and have yet to hear of this. They will when they are back."
        )),
    }
}
