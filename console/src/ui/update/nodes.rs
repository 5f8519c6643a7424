//! Actions on the selected source or destination.

use switchboard_shared::{
    Name,
    api::{
        PauseDestination, ResumeDestination, RetireSourceSecret, RevealDestination, RevealSource,
        RotateDestinationSecret, SetMode, TestDestination,
    },
    model::{Delivery, Done, Revealed},
};

use super::Step;
use crate::{
    sender,
    text::title,
    ui::{
        effect::{Effect, Request},
        keys::Action,
        message::{Answer, Message, SecretUse},
        samples::Sending,
        state::{Dialog, Field, Node, Tone, Topic},
    },
};

const MOST_ADDRESSES_NAMED: usize = 6;

/// The server's sentence about a destination, with the name as it stands on screen.
fn done_to(name: Name) -> impl FnOnce(Answer<Done>) -> Message {
    move |answer| {
        Message::Done(answer.map(|done| {
            let retitle = |word: &str| {
                if word.trim_end_matches([' ', '.', ',']) == &*name {
                    word.replace(&*name, &title(&name))
                } else {
                    word.to_owned()
                }
            };
            Done { message: done.message.split_inclusive(' ').map(retitle).collect(), ..done }
        }))
    }
}

impl Step<'_> {
    pub(super) fn act_on_node(&mut self, action: Action) {
        self.hold_selection();
        let Some(node) = self.state.selected_node() else { return };
        match (action, node) {
            (Action::ShowSecret, _) if self.state.revealed.take().is_some() => {}
            (Action::ShowSecret, node) => self.reveal(node, SecretUse::Show),
            (Action::CopySecret, node) => self.reveal(node, SecretUse::Copy),
            (_, Node::Source(name)) => self.act_on_source(action, name),
            (_, Node::Destination(name)) => self.act_on_destination(action, name),
        }
    }

    fn act_on_source(&mut self, action: Action, name: Name) {
        if action == Action::Rotate {
            self.state.dialog = Some(Dialog::prompt(Field::SourceSecret(name), ""));
            return;
        }
        let question = format!("Retire {}'s previous secret?", title(&name));
        let warning = "Requests that are still signed with it will be refused.";
        self.confirm(question, warning, Request::json(&RetireSourceSecret { name }, Message::Done));
    }

    fn act_on_destination(&mut self, action: Action, name: Name) {
        let done = done_to(name.clone());
        match action {
            Action::Switch(mode) => self.begin("Switching", Request::json(&SetMode { name, mode }, done)),
            Action::Pause => self.begin("Pausing", Request::json(&PauseDestination { name }, done)),
            Action::Resume => self.begin("Resuming", Request::json(&ResumeDestination { name }, done)),
            Action::Test => {
                let test =
                    Request::json(&TestDestination { name }, |answer| Message::Tested(answer.map(Box::new)));
                self.begin("Sending a test event", test);
            }
            Action::Rotate => {
                let question = format!("Give {} a new secret?", title(&name));
                let node = Node::Destination(name.clone());
                let rotate = RotateDestinationSecret { name, secret: None, overlap: None };
                let rotate =
                    Request::json(&rotate, |answer| Message::Secret(node, SecretUse::Announce, answer));
                let note =
                    "For 24 hours deliveries carry both signatures, so the receiver has time to change over.";
                self.confirm(question, note, rotate);
            }
            _ => {
                // Only an address that the admin has asked to see is offered for editing.
                let url = self.state.revealed.as_ref().and_then(|(_, revealed)| revealed.url.as_ref());
                let text = url.map_or("", |url| url.expose());
                self.state.dialog = Some(Dialog::prompt(Field::Address { name, create: false }, text));
            }
        }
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

    fn reveal(&mut self, node: Node, purpose: SecretUse) {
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
            SecretUse::Announce => {
                self.say(Tone::Good, "The new secret is set. `Y` copies it, and `v` hides it.")
            }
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
        let effect = Effect::Send(sending, sources);
        if reached.is_empty() || matches!(sending, Sending::Forged | Sending::Old) {
            return self.begin("Sending", effect);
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
        self.confirm("Send to real addresses?".to_owned(), &lines.join("\n"), effect);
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
