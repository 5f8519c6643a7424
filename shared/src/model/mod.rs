//! What a server holds, as its API shows it.

mod delivery;
mod event;
mod job;
mod overview;
mod plan;
mod refusal;

pub use delivery::*;
pub use event::*;
pub use job::*;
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
}
