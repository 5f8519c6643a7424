//! Questions that take the keys until they are answered.

use switchboard_shared::{
    DeliveryId, EventId, Name,
    config::RouteSource,
    model::{EventFilter, Task},
};
use tui_input::Input;

use super::Sending;

pub enum Dialog {
    /// `top` is the first line in view.
    Help {
        top: usize,
    },
    Confirm {
        title: String,
        text: String,
        then: Deed,
    },
    Bulk(Bulk),
    Replay(Replay),
    Prompt(Prompt),
}

/// What a yes sets off. It names its object, which the selection may have left by then.
pub enum Deed {
    SendAgain(DeliveryId),
    Cancel(DeliveryId),
    CancelMarked,
    Erase(EventId),
    RetireSourceSecret(Name),
    RotateDestinationSecret(Name),
    Send(Sending, Vec<Name>),
}

/// A job, waiting for its count and then for a yes.
pub struct Bulk {
    pub task: Task,
    pub counted: u64,
    pub complete: bool,
}

/// The choice of where to replay to.
pub struct Replay {
    pub what: Replayed,
    /// `None` stands for today's routes.
    pub choices: Vec<Option<Name>>,
    pub chosen: usize,
}

pub enum Replayed {
    These(Vec<EventId>),
    AllThatMatch(EventFilter),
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
    /// The sources of a new destination.
    Sources(Name),
    /// With `sources`, the destination is new.
    Address {
        name: Name,
        sources: Vec<RouteSource>,
    },
    SourceSecret(Name),
}

impl Dialog {
    pub fn prompt(field: Field, text: &str) -> Self {
        Self::Prompt(Prompt { field, input: Input::new(text.to_owned()), error: None, submitted: false })
    }
}
