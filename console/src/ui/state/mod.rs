//! All that the console knows.

mod concerns;
mod dialog;
pub mod document;
mod fetched;
mod link;
mod list;
mod motion;
pub mod pages;
pub mod query;
mod reader;
mod selection;
mod tour;

use std::collections::BTreeSet;

pub use concerns::ConcernRow;
pub use dialog::{Bulk, Dialog, Field, Prompt, Replay};
pub use document::Document;
use fetched::Fetched;
pub use link::{Clock, Link};
pub use list::{List, Load, PAGE, Reach};
pub use motion::Motion;
use query::Query;
use ratatui::layout::Size;
pub use reader::{Position, Topic};
pub use selection::{Node, Spot};
use switchboard_shared::{
    DeliveryId, EventId, JobId, Name, RefusalId, Timestamp,
    model::{
        Action, Delivery, DeliveryDetail, DeliveryFilter, Event, EventDetail, EventFilter, LedgerEntry,
        Overview, Refusal, Revealed,
    },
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

/// A new delivery, on its way across the overview.
#[derive(Debug)]
pub struct Pulse {
    pub source: Name,
    pub destination: Name,
    pub since: Timestamp,
}

impl Pulse {
    pub const LENGTH: std::time::Duration = std::time::Duration::from_millis(900);
}

#[derive(Default)]
pub struct State {
    pub url: String,
    pub size: Size,
    pub clock: Clock,
    pub link: Link,
    /// The number of the poll that is awaited, and where it goes on from.
    pub poll: u64,
    pub cursor: Option<String>,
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

    pub spot: Option<Spot>,
    pub destination: Option<Name>,
    pub source: Option<Name>,
    pub revealed: Option<(Node, Revealed)>,
    pub pulses: Vec<Pulse>,
    /// The newest delivery that has had its pulse.
    pub pulsed: Option<DeliveryId>,

    pub deliveries: List<Delivery>,
    pub delivery_query: Query<DeliveryFilter>,
    pub marked_deliveries: BTreeSet<DeliveryId>,
    pub events: List<Event>,
    pub event_query: Query<EventFilter>,
    pub marked_events: BTreeSet<EventId>,
    /// What a tall terminal shows under the overview, a destination or a source.
    pub latest: List<Delivery>,
    pub latest_to: Option<Name>,
    pub latest_events: List<Event>,
    pub latest_from: Option<Name>,
    pub ledger: List<LedgerEntry>,
    pub ledger_of: Option<Name>,
    pub refusals: List<Refusal>,
    pub actions: List<Action>,

    pub delivery: Fetched<DeliveryId, Box<(DeliveryDetail, Document)>>,
    pub event: Fetched<EventId, EventDetail>,
    pub body: Fetched<EventId, Document>,
    pub refusal: Fetched<RefusalId, Document>,

    /// Jobs whose end is still to be announced.
    pub jobs: BTreeSet<JobId>,
    pub batch: Batch,
    /// The number of the count that is awaited.
    pub count: u64,
}

impl State {
    pub fn new(url: &str, demo: bool) -> Self {
        Self {
            url: url.to_owned(),
            tour: demo.then(Tour::default),
            deliveries: List::new(Reach::BothWays),
            events: List::new(Reach::BothWays),
            latest: List::new(Reach::FirstPage),
            latest_events: List::new(Reach::FirstPage),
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
            Topic::Delivery(id) => self.delivery.get(id).map(|opened| &opened.1),
            Topic::Event(id) => self.body.get(id),
            Topic::Refusal(id) => self.refusal.get(id),
        }
    }
}
