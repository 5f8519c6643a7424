//! What needs a person, with the action that deals with it.

use switchboard_shared::model::{DestinationConcern, Mode, SourceConcern};

use super::{Action, Node, Screen, State};
use crate::{
    concern::{Concern, Trouble, concerns},
    text::title,
};

pub struct ConcernRow {
    pub about: Option<Node>,
    pub urgent: bool,
    pub text: String,
    pub action: Action,
    pub remedy: &'static str,
}

impl State {
    pub fn concerns(&self) -> Vec<ConcernRow> {
        self.overview.iter().flat_map(|overview| concerns(overview, self.as_of())).map(row).collect()
    }
}

fn row(Concern { trouble, urgent, text }: Concern) -> ConcernRow {
    let (about, text) = match trouble {
        Trouble::Destination(name, _) => {
            (Some(Node::Destination(name.clone())), format!("{} {text}", title(name)))
        }
        Trouble::Source(name, _) => (Some(Node::Source(name.clone())), format!("{} {text}", title(name))),
        Trouble::StorageNearlyFull(_) | Trouble::FailedAtRemovedDestinations => (None, text),
    };
    let (action, remedy) = match trouble {
        Trouble::Destination(_, trouble) => match trouble {
            DestinationConcern::Paused => (Action::Resume, "resume"),
            DestinationConcern::SwitchedOff => (Action::Switch(Mode::Healthy), "switch on"),
            DestinationConcern::Down => (Action::Test, "test it"),
            DestinationConcern::NoAddress => (Action::EditAddress, "set one"),
            DestinationConcern::Failed => (Action::ResendAll, "resend"),
            DestinationConcern::Overdue => (Action::Open, "see why"),
        },
        Trouble::Source(_, SourceConcern::Silent) => (Action::Open, "see its set-up"),
        Trouble::Source(..) => (Action::Show(Screen::Server), "see why"),
        Trouble::StorageNearlyFull(_) => (Action::Show(Screen::Server), "look"),
        Trouble::FailedAtRemovedDestinations => (Action::Show(Screen::Deliveries), "look"),
    };
    ConcernRow { about, urgent, text, action, remedy }
}
