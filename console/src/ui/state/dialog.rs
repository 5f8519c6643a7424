//! Questions that take the keys until they are answered.

use switchboard_shared::{
    EventId, Name,
    model::{DeliveryFilter, EventFilter, Task},
};
use tui_input::Input;

use crate::ui::effect::Effect;

pub enum Dialog {
    Help,
    Confirm { title: String, text: String, then: Effect },
    CancelMarked,
    Bulk(Bulk),
    Replay(Replay),
    Prompt(Prompt),
}

/// A job, waiting for its count and then for a yes.
pub struct Bulk {
    pub task: Task,
    pub counted: u64,
    /// The counts of deliveries that are not finished yet, the one under way last.
    pub uncounted: Vec<DeliveryFilter>,
    pub complete: bool,
}

/// The choice of where to replay to.
pub struct Replay {
    /// With no events, it is all that match `filter`.
    pub events: Vec<EventId>,
    pub filter: EventFilter,
    /// `None` stands for today's routes.
    pub choices: Vec<Option<Name>>,
    pub chosen: usize,
}

pub struct Prompt {
    pub field: Field,
    pub input: Input,
    pub error: Option<String>,
    /// Whether the server has been asked, and has not answered.
    pub submitted: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Field {
    /// `before` is the filter that Esc goes back to.
    Filter {
        before: String,
    },
    Search,
    NewDestination,
    Address {
        name: Name,
        create: bool,
    },
    SourceSecret(Name),
}

impl Dialog {
    pub fn prompt(field: Field, text: &str) -> Self {
        Self::Prompt(Prompt { field, input: Input::new(text.to_owned()), error: None, submitted: false })
    }
}
