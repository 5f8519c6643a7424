//! What the keys would act on.

use switchboard_shared::{
    EventId, Name,
    model::{Delivery, DestinationStatus, SourceStatus},
};

use super::{Screen, State, Topic};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Node {
    Source(Name),
    Destination(Name),
}

/// A place on the overview.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Spot {
    /// The concern about a node, or about the server as a whole.
    Concern(Option<Node>),
    Node(Node),
}

/// What the person last moved to, by name, so that it stays selected when the configuration changes.
#[derive(Debug, Default)]
pub struct Picked {
    pub spot: Option<Spot>,
    pub destination: Option<Name>,
    pub source: Option<Name>,
}

impl Spot {
    pub fn node(self) -> Option<Node> {
        match self {
            Self::Concern(about) => about,
            Self::Node(node) => Some(node),
        }
    }
}

impl State {
    pub fn sources(&self) -> &[SourceStatus] {
        self.overview.as_ref().map_or(&[], |overview| &overview.sources)
    }

    pub fn destinations(&self) -> &[DestinationStatus] {
        self.overview.as_ref().map_or(&[], |overview| &overview.destinations)
    }

    pub fn source_index(&self) -> usize {
        self.sources()
            .iter()
            .position(|source| Some(&source.name) == self.picked.source.as_ref())
            .unwrap_or(0)
    }

    pub fn destination_index(&self) -> usize {
        self.destinations()
            .iter()
            .position(|each| Some(&each.name) == self.picked.destination.as_ref())
            .unwrap_or(0)
    }

    /// The overview's places, in the order that the selection goes through them.
    pub fn spots(&self) -> Vec<Spot> {
        let concerns = self.concerns().into_iter().map(|concern| Spot::Concern(concern.about));
        let sources = self.sources().iter().map(|source| Node::Source(source.name.clone()));
        let destinations = self.destinations().iter().map(|each| Node::Destination(each.name.clone()));
        concerns.chain(sources.chain(destinations).map(Spot::Node)).collect()
    }

    /// The first concern until the person moves. A concern that is dealt with leaves its node selected.
    pub fn selected_spot(&self) -> Option<Spot> {
        let spots = self.spots();
        let node = self.picked.spot.clone().and_then(Spot::node).map(Spot::Node);
        let first_concern = spots.first().filter(|spot| matches!(spot, Spot::Concern(_))).cloned();
        let destination = self
            .destinations()
            .get(self.destination_index())
            .map(|each| Spot::Node(Node::Destination(each.name.clone())));
        let choices = [self.picked.spot.clone(), node, first_concern, destination, spots.first().cloned()];
        choices.into_iter().flatten().find(|spot| spots.contains(spot))
    }

    pub fn selected_node(&self) -> Option<Node> {
        match self.screen {
            Screen::Overview => self.selected_spot()?.node(),
            Screen::Destinations => self
                .destinations()
                .get(self.destination_index())
                .map(|each| Node::Destination(each.name.clone())),
            Screen::Sources => {
                self.sources().get(self.source_index()).map(|each| Node::Source(each.name.clone()))
            }
            Screen::Deliveries | Screen::Events | Screen::Server => None,
        }
    }

    pub fn selected_destination(&self) -> Option<&DestinationStatus> {
        let Node::Destination(name) = self.selected_node()? else { return None };
        self.destinations().iter().find(|destination| destination.name == name)
    }

    pub fn selected_source(&self) -> Option<&SourceStatus> {
        let Node::Source(name) = self.selected_node()? else { return None };
        self.sources().iter().find(|source| source.name == name)
    }

    pub fn selected_delivery(&self) -> Option<&Delivery> {
        match (self.topic(), self.screen) {
            (Some(Topic::Delivery(id)), _) => self.details.delivery.get(id).map(|opened| &opened.0.delivery),
            (None, Screen::Deliveries) => self.deliveries.list.selected(),
            _ => None,
        }
    }

    pub fn selected_event(&self) -> Option<EventId> {
        match (self.topic(), self.screen) {
            (Some(Topic::Event(id)), _) => Some(id),
            (None, Screen::Events) => self.events.list.selected().map(|event| event.id),
            _ => None,
        }
    }

    /// The text of the filter on this screen's list.
    pub fn filter_text(&self) -> &str {
        match self.screen {
            Screen::Deliveries => &self.deliveries.query.text,
            Screen::Events => &self.events.query.text,
            _ => "",
        }
    }

    /// How many rows of the list in view are marked.
    pub fn marks(&self) -> usize {
        match (self.topic(), self.screen) {
            (None, Screen::Deliveries) => self.deliveries.marked.len(),
            (None, Screen::Events) => self.events.marked.len(),
            _ => 0,
        }
    }
}
