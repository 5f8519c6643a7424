//! Everything that can happen to the console.

use crossterm::event::KeyEvent;
use ratatui::layout::Size;
use switchboard_shared::model::{
    Action, Changes, Count, Delivery, DeliveryDetail, Done, Event, EventDetail, Job, LedgerEntry, Page,
    Refusal, Revealed,
};

use super::state::{Document, Load, Node};
use crate::client::ClientError;

pub type Answer<T> = Result<T, ClientError>;

pub enum Message {
    Key(KeyEvent),
    Paste(String),
    Resize(Size),
    /// Time has passed.
    Tick,
    /// The console starts, or comes back from being suspended.
    Woke,
    /// The answer to the poll with this number.
    Changes(u64, Answer<Box<Changes>>),
    Loaded(Loaded),
    /// Part of the count with this number.
    Counted(u64, Answer<Count>),
    Job(Answer<Job>),
    Done(Answer<Done>),
    /// The answer for one of several marked rows.
    MarkedDone(Answer<Done>),
    /// The answer to what was typed into a prompt, which stays open if it is refused.
    Submitted(Answer<Done>),
    Tested(Answer<Box<Delivery>>),
    Secret(Node, SecretUse, Answer<Revealed>),
}

/// Something that a panel was missing.
pub enum Loaded {
    Deliveries(Load, Answer<Page<Delivery>>),
    LatestDeliveries(Load, Answer<Page<Delivery>>),
    Events(Load, Answer<Page<Event>>),
    LatestEvents(Load, Answer<Page<Event>>),
    Ledger(Load, Answer<Page<LedgerEntry>>),
    Refusals(Load, Answer<Page<Refusal>>),
    Actions(Load, Answer<Page<Action>>),
    Delivery(Answer<Box<(DeliveryDetail, Document)>>),
    Event(Answer<EventDetail>),
    Body(Answer<Document>),
    Refusal(Answer<Document>),
}

impl From<Loaded> for Message {
    fn from(loaded: Loaded) -> Self {
        Self::Loaded(loaded)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SecretUse {
    Show,
    Copy,
    /// It was just made.
    Announce,
}
