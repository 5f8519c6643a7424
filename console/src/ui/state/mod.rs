//! All that the console knows.

mod action;
mod concerns;
mod dialog;
pub mod document;
mod fetched;
mod link;
mod list;
mod listing;
mod motion;
pub mod pages;
mod pulses;
pub mod query;
mod reader;
mod selection;
mod tour;

use std::collections::BTreeSet;

pub use action::{Action, Sending};
pub use concerns::ConcernRow;
pub use dialog::{Bulk, Deed, Dialog, Field, Prompt, Replay, Replayed};
pub use document::Document;
use fetched::Fetched;
pub use link::{Clock, Link, Poll};
pub use list::{List, Load, PAGE, Reach};
pub use listing::{Filtered, Scoped};
pub use motion::Motion;
pub use pulses::{Pulse, Pulses};
use ratatui::layout::Size;
pub use reader::{Position, Topic};
pub use selection::{Node, Picked, Spot};
use switchboard_shared::{
    DeliveryId, EventId, JobId, RefusalId, Timestamp,
    model::{self, Delivery, DeliveryDetail, Event, EventDetail, LedgerEntry, Overview, Refusal, Revealed},
};
pub use tour::Tour;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum Screen {
    #[default]
    Overview,
    Deliveries,
    Events,
    Destinations,
    Sources,
    Server,
}

/// Which of a screen's two lists the keys move in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Focus {
    #[default]
    Main,
    /// The ledger, or the operators' actions.
    Side,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Good,
    Neutral,
    Bad,
}

/// The feedback to the last action.
#[derive(Debug)]
pub struct Notice {
    pub text: String,
    /// Whether backticks in it stand around keys.
    pub has_keys: bool,
    pub tone: Tone,
    pub until: Timestamp,
}

/// How the requests for marked rows have gone so far.
#[derive(Debug, Default)]
pub struct Batch {
    pub verb: &'static str,
    pub asked: usize,
    pub answered: usize,
    pub changed: usize,
    pub error: Option<String>,
}

#[derive(Debug, Default)]
pub struct Jobs {
    /// Those whose end is still to be announced.
    pub watched: BTreeSet<JobId>,
    /// The number of the count that is awaited.
    pub count_ticket: u64,
}

/// What was fetched about the selected or opened row.
#[derive(Default)]
pub struct Details {
    pub delivery: Fetched<DeliveryId, Box<(DeliveryDetail, Document)>>,
    pub event: Fetched<EventId, EventDetail>,
    pub body: Fetched<EventId, Document>,
    pub refusal: Fetched<RefusalId, Document>,
}

#[derive(Default)]
pub struct State {
    pub url: String,
    pub size: Size,
    pub clock: Clock,
    pub link: Link,
    pub poll: Poll,
    pub overview: Option<Overview>,
    /// Whether the server has turned an action down because of the token.
    pub read_only: bool,

    pub screen: Screen,
    pub focus: Focus,
    /// Details opened over the screen, the latest last.
    pub readers: Vec<(Topic, Position)>,
    pub dialog: Option<Dialog>,
    pub notice: Option<Notice>,
    pub tour: Option<Tour>,

    pub picked: Picked,
    pub revealed: Option<(Node, Revealed)>,
    pub pulses: Pulses,

    pub deliveries: Filtered<Delivery>,
    pub events: Filtered<Event>,
    /// What a tall terminal shows under the overview, a destination or a source.
    pub latest_deliveries: Scoped<Delivery>,
    pub latest_events: Scoped<Event>,
    pub ledger: Scoped<LedgerEntry>,
    pub refusals: List<Refusal>,
    pub actions: List<model::Action>,
    pub details: Details,

    pub jobs: Jobs,
    pub batch: Batch,
}

impl State {
    pub fn new(url: &str, demo: bool) -> Self {
        Self {
            url: url.to_owned(),
            tour: demo.then(Tour::default),
            latest_deliveries: Scoped::new(Reach::FirstPage),
            latest_events: Scoped::new(Reach::FirstPage),
            ..Self::default()
        }
    }

    /// The server's time.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The time that the data is true for. It stands still while the link is down.
    pub fn as_of(&self) -> Timestamp {
        match self.link {
            Link::Lost { since, .. } => since,
            Link::Connecting | Link::Live => self.now(),
        }
    }

    pub fn topic(&self) -> Option<Topic> {
        self.readers.last().map(|(topic, _)| *topic)
    }

    pub fn document(&self, topic: Topic) -> Option<&Document> {
        match topic {
            Topic::Delivery(id) => self.details.delivery.get(id).map(|opened| &opened.1),
            Topic::Event(id) => self.details.body.get(id),
            Topic::Refusal(id) => self.details.refusal.get(id),
        }
    }
}
