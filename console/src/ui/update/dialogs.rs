//! Typing into dialogs, and answering them.

use crossterm::event::{Event, KeyEvent};
use switchboard_shared::{
    Name,
    api::{
        CancelDelivery, EraseEvent, ResendDelivery, RetireSourceSecret, RotateDestinationSecret,
        RotateSourceSecret, SetAddress,
    },
    config::RouteSource,
    model::{Done, Revealed, lagging_notice},
};
use tui_input::{Input, backend::crossterm::EventHandler};

use super::Step;
use crate::{
    text,
    ui::{
        effect::{Effect, Request},
        message::{Answer, Message, SecretUse},
        state::{Deed, Dialog, Field, Node, Prompt, Tone, Topic},
    },
};

const MOST_PASTED_BYTES: usize = 8 * 1024;

impl Step<'_> {
    pub(super) fn type_key(&mut self, key: KeyEvent) {
        self.edit(|input| input.handle_event(&Event::Key(key)));
    }

    /// Outside a prompt a paste does nothing, so that its letters are never taken for keys.
    pub(super) fn paste(&mut self, pasted: &str) {
        if !matches!(self.state.dialog, Some(Dialog::Prompt(_))) {
            return self.hint(Tone::Neutral, "There is nowhere to paste that. `/` opens the filter.");
        }
        if pasted.len() > MOST_PASTED_BYTES {
            return self.say(Tone::Bad, "That is more than the 8 KiB that can be pasted here.");
        }
        let pasted = text::clean(pasted.trim_start_matches('\u{feff}').trim());
        self.edit(|input| {
            let mut letters = input.value().chars();
            let before: String = letters.by_ref().take(input.cursor()).collect();
            let cursor = input.cursor() + pasted.chars().count();
            *input = Input::new(format!("{before}{pasted}{}", letters.as_str())).with_cursor(cursor);
        });
    }

    fn edit<T>(&mut self, change: impl FnOnce(&mut Input) -> T) {
        let Some(Dialog::Prompt(prompt)) = &mut self.state.dialog else { return };
        change(&mut prompt.input);
        prompt.error = None;
        if let Field::Filter { .. } = prompt.field {
            // A term that is half typed is not an error until Enter.
            let text = prompt.input.value().to_owned();
            self.set_filter(&text).ok();
        }
    }

    pub(super) fn dismiss(&mut self) {
        if let Some(Dialog::Prompt(Prompt { field: Field::Filter { before }, .. })) = self.state.dialog.take()
        {
            self.show_filtered(self.state.screen, &before);
        }
    }

    pub(super) fn accept(&mut self) {
        match self.state.dialog.take() {
            Some(Dialog::Confirm { then, .. }) => self.carry_out(then),
            Some(Dialog::Bulk(bulk)) => self.start_job(bulk),
            Some(Dialog::Replay(replay)) => self.replay_to_choice(replay),
            Some(Dialog::Prompt(prompt)) if prompt.submitted => {
                self.state.dialog = Some(Dialog::Prompt(prompt))
            }
            Some(Dialog::Prompt(mut prompt)) => {
                prompt.error = self.submit(&mut prompt).err();
                if prompt.submitted || prompt.error.is_some() {
                    self.state.dialog = Some(Dialog::Prompt(prompt));
                }
            }
            Some(Dialog::Help { .. }) | None => {}
        }
    }

    fn carry_out(&mut self, deed: Deed) {
        let request = match deed {
            Deed::CancelMarked => return self.cancel_marked(),
            Deed::Send(sending, sources) => return self.begin("Working", Effect::Send(sending, sources)),
            Deed::SendAgain(id) => Request::json(&ResendDelivery { id, again: true }, Message::Done),
            Deed::Cancel(id) => Request::json(&CancelDelivery { id }, Message::Done),
            Deed::Erase(id) => Request::json(&EraseEvent { id }, Message::Done),
            Deed::RetireSourceSecret(name) => Request::json(&RetireSourceSecret { name }, Message::Done),
            Deed::RotateDestinationSecret(name) => {
                let node = Node::Destination(name.clone());
                let rotate = RotateDestinationSecret { name, secret: None, overlap: None };
                Request::json(&rotate, |answer| Message::Secret(node, SecretUse::Announce, answer))
            }
        };
        self.begin("Working", request);
    }

    fn submit(&mut self, prompt: &mut Prompt) -> Result<(), String> {
        let text = prompt.input.value().trim();
        match prompt.field.clone() {
            Field::Filter { before } => {
                match text.parse().map(Topic::Delivery).or(text.parse().map(Topic::Event)) {
                    Ok(topic) => {
                        self.set_filter(&before)?;
                        self.open_page(Some(topic));
                    }
                    Err(_) => self.settle_filter(text)?,
                }
            }
            Field::Search => self.search(text),
            Field::NewDestination => {
                let name = text.parse::<Name>().map_err(|error| error.to_string())?;
                if self.state.destinations().iter().any(|destination| destination.name == name) {
                    return Err(format!("There is a destination named {name} already."));
                }
                self.state.dialog = Some(Dialog::prompt(Field::Sources(name), ""));
            }
            Field::Sources(name) => {
                let sources = text::parse_sources(text)?;
                let known = || self.state.sources().iter().map(|source| &*source.name);
                for source in &sources {
                    if let RouteSource::Named(source) = source
                        && !known().any(|name| name == &**source)
                    {
                        return Err(format!(
                            "There is no source named {source}.{}",
                            text::suggestion(source, known())
                        ));
                    }
                }
                self.state.dialog = Some(Dialog::prompt(Field::Address { name, sources }, ""));
            }
            Field::Address { name, sources } => {
                let create = !sources.is_empty();
                self.ask(
                    &SetAddress { create, sources, ..SetAddress::new(name, text.into()) },
                    Message::Submitted,
                );
                prompt.submitted = true;
            }
            Field::SourceSecret(name) if text.is_empty() => {
                let node = Node::Source(name.clone());
                let rotate = RotateSourceSecret { name, secret: None };
                self.ask(&rotate, |answer| Message::Secret(node, SecretUse::Announce, answer));
                prompt.submitted = true;
            }
            // It was typed unseen, so it is not shown afterwards either.
            Field::SourceSecret(name) => {
                let done = |revealed: Revealed| {
                    let notice = lagging_notice(&revealed.lagging_hubs).map(|notice| format!(" {notice}"));
                    Done::changed(format!("The new secret is set.{}", notice.unwrap_or_default()))
                };
                let rotate = RotateSourceSecret { name, secret: Some(text.into()) };
                self.ask(&rotate, move |answer| Message::Submitted(answer.map(done)));
                prompt.submitted = true;
            }
        }
        Ok(())
    }

    pub(super) fn take_prompt_answer(&mut self, answer: Answer<Done>) {
        if let Some(Dialog::Prompt(Prompt { field: Field::Address { name, .. }, .. })) = &self.state.dialog
            && answer.is_ok()
        {
            self.state.picked.destination = Some(name.clone());
        }
        if let Some(done) = self.settle_prompt(answer) {
            self.state.revealed = None;
            self.report(Ok(done));
        }
    }

    /// Closes the prompt that was submitted, or shows in it why it was refused.
    pub(super) fn settle_prompt<T>(&mut self, answer: Answer<T>) -> Option<T> {
        let submitted =
            self.state.dialog.take_if(|open| matches!(open, Dialog::Prompt(prompt) if prompt.submitted));
        match (submitted, answer) {
            (Some(Dialog::Prompt(prompt)), Err(error)) => {
                let error = Some(self.explain(&error));
                self.state.dialog = Some(Dialog::Prompt(Prompt { error, submitted: false, ..prompt }));
                None
            }
            (_, answer) => self.unless_failed(answer),
        }
    }
}
