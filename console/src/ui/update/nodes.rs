//! Actions on the selected source or destination.

use switchboard_shared::{
    Name,
    api::{Endpoint, RevealDestination, RevealSource, TestDestination},
    model::{Delivery, Done, Revealed},
};

use super::Step;
use crate::{
    sender,
    text::title,
    ui::{
        effect::{Effect, Request},
        message::{Answer, Message, SecretUse},
        state::{Deed, Dialog, Field, Node, Sending, Tone, Topic},
    },
};

const MOST_ADDRESSES_NAMED: usize = 6;

impl Step<'_> {
    /// The selected node, which from now on stays selected.
    fn held_node(&mut self) -> Option<Node> {
        self.hold_selection();
        self.state.selected_node()
    }

    pub(super) fn tell_destination<E: Endpoint<Reply = Done>>(
        &mut self,
        doing: &str,
        request: impl FnOnce(Name) -> E,
    ) {
        let Some(Node::Destination(name)) = self.held_node() else { return };
        self.begin(doing, Request::json(&request(name), Message::Done));
    }

    pub(super) fn test_destination(&mut self) {
        let Some(Node::Destination(name)) = self.held_node() else { return };
        let test = Request::json(&TestDestination { name }, |answer| Message::Tested(answer.map(Box::new)));
        self.begin("Sending a test event", test);
    }

    pub(super) fn ask_for_address(&mut self) {
        let Some(Node::Destination(name)) = self.held_node() else { return };
        // Only an address that the admin has asked to see is offered for editing.
        let url = self.state.revealed.as_ref().and_then(|(_, revealed)| revealed.url.as_ref());
        let text = url.map_or("", |url| url.expose());
        self.state.dialog = Some(Dialog::prompt(Field::Address { name, sources: Vec::new() }, text));
    }

    pub(super) fn rotate_secret(&mut self) {
        match self.held_node() {
            Some(Node::Source(name)) => {
                self.state.dialog = Some(Dialog::prompt(Field::SourceSecret(name), ""))
            }
            Some(Node::Destination(name)) => {
                let question = format!("Give {} a new secret?", title(&name));
                let note =
                    "For 24 hours deliveries carry both signatures, so the receiver has time to change over.";
                self.confirm(question, note, Deed::RotateDestinationSecret(name));
            }
            None => {}
        }
    }

    pub(super) fn retire_secret(&mut self) {
        let Some(Node::Source(name)) = self.held_node() else { return };
        let question = format!("Retire {}'s previous secret?", title(&name));
        let warning = "Requests that are still signed with it will be refused.";
        self.confirm(question, warning, Deed::RetireSourceSecret(name));
    }

    pub(super) fn ask_for_destination(&mut self) {
        self.state.dialog = Some(Dialog::prompt(Field::NewDestination, ""));
    }

    pub(super) fn take_test(&mut self, answer: Answer<Box<Delivery>>) {
        let Some(delivery) = self.unless_failed(answer) else { return };
        self.say(Tone::Good, format!("A test event is on its way to {}.", title(&delivery.destination)));
        if self.state.dialog.is_none()
            && self.state.selected_node() == Some(Node::Destination(delivery.destination))
        {
            self.open_page(Some(Topic::Delivery(delivery.id)));
        }
    }

    pub(super) fn toggle_secret(&mut self) {
        if self.state.revealed.take().is_none() {
            self.reveal(SecretUse::Show);
        }
    }

    pub(super) fn reveal(&mut self, purpose: SecretUse) {
        let Some(node) = self.held_node() else { return };
        let whose = node.clone();
        let reply = move |answer| Message::Secret(whose, purpose, answer);
        let request = match node {
            Node::Source(name) => Request::json(&RevealSource { name }, reply),
            Node::Destination(name) => Request::json(&RevealDestination { name }, reply),
        };
        self.begin("Fetching the secret", request);
    }

    pub(super) fn take_secret(&mut self, node: Node, purpose: SecretUse, answer: Answer<Revealed>) {
        let answer = if purpose == SecretUse::Announce {
            self.settle_prompt(answer)
        } else {
            self.unless_failed(answer)
        };
        let Some(revealed) = answer else { return };
        match purpose {
            SecretUse::Copy => return self.copy("the secret", revealed.secret.expose().to_owned()),
            SecretUse::Show => self.state.notice = None,
            SecretUse::Announce => match switchboard_shared::model::lagging_notice(&revealed.lagging_hubs) {
                Some(notice) => self.say(Tone::Bad, format!("The new secret is set. {notice}")),
                None => self.hint(Tone::Good, "The new secret is set. `Y` copies it, and `v` hides it."),
            },
        }
        self.state.revealed = Some((node, revealed));
    }

    pub(super) fn hide_unselected_secret(&mut self) {
        if self
            .state
            .revealed
            .as_ref()
            .is_some_and(|(node, _)| Some(node) != self.state.selected_node().as_ref())
        {
            self.state.revealed = None;
        }
    }

    pub(super) fn send(&mut self, sending: Sending) {
        let sources = self.senders(sending);
        let Some(overview) = &self.state.overview else { return };
        let reached = sender::real_addresses(overview, &sources);
        if let Some(tour) = &mut self.state.tour {
            tour.notice_sending(sending);
        }
        if reached.is_empty() || matches!(sending, Sending::Forged | Sending::Old) {
            return self.begin("Sending", Effect::Send(sending, sources));
        }
        let mut lines = vec!["It is made up, but signed like a real one, and its routes lead to:".to_owned()];
        lines.extend(
            reached.iter().take(MOST_ADDRESSES_NAMED).map(|(name, url)| format!("{}: {url}", title(name))),
        );
        lines.extend(
            reached
                .get(MOST_ADDRESSES_NAMED)
                .map(|_| format!("and {} more", reached.len() - MOST_ADDRESSES_NAMED)),
        );
        self.confirm("Send to real addresses?".to_owned(), &lines.join("\n"), Deed::Send(sending, sources));
    }

    fn senders(&self, sending: Sending) -> Vec<Name> {
        let sources = match sending {
            Sending::Sample => self.state.selected_source().map_or(&[][..], std::slice::from_ref),
            _ => self.state.sources(),
        };
        let able = sources.iter().filter(|source| {
            source.scheme.is_some_and(|scheme| sending != Sending::Old || sender::signs_time(scheme))
        });
        able.take(if sending == Sending::Burst { 4 } else { 1 }).map(|source| source.name.clone()).collect()
    }
}
