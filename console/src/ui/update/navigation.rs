//! Moving about: screens, selections and filters.

use strum::VariantArray;

use super::Step;
use crate::ui::{
    help::Sheet,
    layout,
    state::{Dialog, Field, Focus, Motion, Node, Position, Screen, Spot, Tone, Topic, query},
};

impl Step<'_> {
    pub(super) fn show(&mut self, screen: Screen) {
        // What was picked on the overview is still picked on its own screen.
        match self.state.selected_node().filter(|_| self.state.screen == Screen::Overview) {
            Some(Node::Source(name)) => self.state.picked.source = Some(name),
            Some(Node::Destination(name)) => self.state.picked.destination = Some(name),
            None => {}
        }
        self.state.screen = screen;
        self.state.focus = Focus::Main;
        self.state.readers.clear();
    }

    pub(super) fn turn(&mut self, forward: bool) {
        let screens = Screen::VARIANTS;
        let step = if forward { 1 } else { screens.len() - 1 };
        self.show(screens[(self.state.screen as usize + step) % screens.len()]);
    }

    pub(super) fn go(&mut self, motion: Motion) {
        if let Some(Dialog::Help { top }) = self.state.dialog {
            let sheet = Sheet::new(self.state);
            let top = motion.from(top.min(sheet.hidden()), sheet.hidden() + 1, sheet.height());
            self.state.dialog = Some(Dialog::Help { top });
            return;
        }
        let height = layout::page_height(self.state);
        if let Some(Dialog::Replay(replay)) = &mut self.state.dialog {
            replay.chosen = motion.from(replay.chosen, replay.choices.len(), height);
            return;
        }
        if self.state.topic().is_some() {
            return self.read(|position, document| position.go(document, motion, height));
        }
        let state = &mut *self.state;
        match (state.screen, state.focus) {
            (Screen::Overview, _) => {
                let (spots, selected) = (state.spots(), state.selected_spot());
                let index = spots.iter().position(|spot| Some(spot) == selected.as_ref()).unwrap_or(0);
                state.picked.spot = spots.get(motion.from(index, spots.len(), height)).cloned();
            }
            (Screen::Deliveries, _) => state.deliveries.list.go(motion, height),
            (Screen::Events, _) => state.events.list.go(motion, height),
            (Screen::Destinations, Focus::Main) => {
                let index = motion.from(state.destination_index(), state.destinations().len(), height);
                state.picked.destination = state.destinations().get(index).map(|each| each.name.clone());
            }
            (Screen::Destinations, Focus::Side) => state.ledger.list.go(motion, height),
            (Screen::Sources, _) => {
                let index = motion.from(state.source_index(), state.sources().len(), height);
                state.picked.source = state.sources().get(index).map(|each| each.name.clone());
            }
            (Screen::Server, Focus::Main) => state.refusals.go(motion, height),
            (Screen::Server, Focus::Side) => state.actions.go(motion, height),
        }
    }

    pub(super) fn go_sideways(&mut self, right: bool) {
        let state = &mut *self.state;
        if state.screen != Screen::Overview {
            state.focus = if right { Focus::Side } else { Focus::Main };
            return;
        }
        let sources: Vec<_> = state.sources().iter().map(|each| Node::Source(each.name.clone())).collect();
        let destinations: Vec<_> =
            state.destinations().iter().map(|each| Node::Destination(each.name.clone())).collect();
        let selected = state.selected_node();
        let level = [&sources, &destinations]
            .iter()
            .find_map(|side| side.iter().position(|node| Some(node) == selected.as_ref()));
        let side = if right { destinations } else { sources };
        state.picked.spot = side.get(level.unwrap_or(0)).or(side.last()).cloned().map(Spot::Node);
    }

    pub(super) fn open(&mut self) {
        let state = &mut *self.state;
        let topic = match (state.screen, state.selected_node()) {
            (Screen::Overview, Some(Node::Source(_))) => return self.show(Screen::Sources),
            (_, Some(Node::Source(name))) => {
                return self.show_filtered(Screen::Events, &format!("from:{name}"));
            }
            (_, Some(Node::Destination(name))) => {
                return self.show_filtered(Screen::Deliveries, &format!("to:{name}"));
            }
            (Screen::Deliveries, _) => {
                state.deliveries.list.selected().map(|delivery| Topic::Delivery(delivery.id))
            }
            (Screen::Events, _) => state.events.list.selected().map(|event| Topic::Event(event.id)),
            (Screen::Server, _) => state.refusals.selected().map(|refusal| Topic::Refusal(refusal.id)),
            (Screen::Overview, None) => return self.show(Screen::Server),
            (Screen::Destinations | Screen::Sources, None) => None,
        };
        self.open_page(topic);
    }

    pub(super) fn open_event(&mut self) {
        self.open_page(self.state.selected_delivery().map(|delivery| Topic::Event(delivery.event)));
    }

    pub(super) fn open_page(&mut self, topic: Option<Topic>) {
        self.hold_selection();
        self.state.readers.extend(topic.map(|topic| (topic, Position::default())));
    }

    pub(super) fn open_destination(&mut self) {
        let Some(name) = self.state.selected_delivery().map(|delivery| delivery.destination.clone()) else {
            return;
        };
        if self.state.destinations().iter().all(|destination| destination.name != name) {
            return self.say(Tone::Neutral, "That destination has been removed.");
        }
        self.show(Screen::Destinations);
        self.state.picked.destination = Some(name);
    }

    /// Keeps what is selected now selected, whatever arrives.
    pub(super) fn hold_selection(&mut self) {
        match self.state.screen {
            Screen::Overview => self.state.picked.spot = self.state.selected_spot(),
            Screen::Deliveries => self.state.deliveries.list.hold(),
            Screen::Events => self.state.events.list.hold(),
            Screen::Server => self.state.refusals.hold(),
            Screen::Destinations | Screen::Sources => {}
        }
    }

    pub(super) fn back(&mut self) {
        let state = &mut *self.state;
        if state.readers.pop().is_some() {
            self.stay_inside_the_document();
        } else if state.focus == Focus::Side {
            state.focus = Focus::Main;
        } else if state.marks() == 0 {
            self.show_filtered(self.state.screen, "");
        } else if state.screen == Screen::Deliveries {
            state.deliveries.marked.clear();
        } else {
            state.events.marked.clear();
        }
    }

    pub(super) fn ask_for_filter(&mut self) {
        let before = self.state.filter_text().to_owned();
        let text = if before.is_empty() { String::new() } else { format!("{before} ") };
        self.state.dialog = Some(Dialog::prompt(Field::Filter { before }, &text));
    }

    pub(super) fn toggle_status(&mut self, term: &str) {
        self.show_filtered(Screen::Deliveries, &query::toggle_status(self.state.filter_text(), term));
    }

    pub(super) fn show_filtered(&mut self, screen: Screen, text: &str) {
        self.show(screen);
        if let Err(error) = self.set_filter(text) {
            self.say(Tone::Bad, error);
        }
    }

    /// Takes the filter as final, so a name that the server lacks is no longer one that is half typed.
    pub(super) fn settle_filter(&mut self, text: &str) -> Result<(), String> {
        self.set_filter(text)?;
        let remark = match self.state.screen {
            Screen::Deliveries => &self.state.deliveries.query.remark,
            _ => &self.state.events.query.remark,
        };
        if let Some(remark) = remark.clone() {
            self.say(Tone::Neutral, remark);
        }
        Ok(())
    }

    pub(super) fn set_filter(&mut self, text: &str) -> Result<(), String> {
        let state = &mut *self.state;
        let Some(overview) = state.overview.as_ref().filter(|_| text.trim() != state.filter_text()) else {
            return Ok(());
        };
        if state.screen == Screen::Deliveries {
            state.deliveries.set_query(query::deliveries(text, overview, state.now())?);
        } else {
            state.events.set_query(query::events(text, overview, state.now())?);
        }
        Ok(())
    }
}
