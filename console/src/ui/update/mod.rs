//! How each message changes the state, and what it asks for in return.

mod changes;
mod dialogs;
mod jobs;
mod loading;
mod navigation;
mod nodes;
mod reading;
mod rows;

use std::time::Duration;

use crossterm::event::KeyEvent;
use switchboard_shared::{
    api::{Endpoint, ErrorCode, PauseDestination, ResumeDestination, SetMode},
    model::Done,
};

use super::{
    effect::{Effect, Request},
    keys::{self, Obstacle},
    message::{Answer, Message, SecretUse},
    state::{Action, Deed, Dialog, Notice, State, Tone},
};
use crate::{client::ClientError, text};

const NOTICE_TIME: Duration = Duration::from_secs(4);
const READING_TIME_PER_LETTER: Duration = Duration::from_millis(30);

/// `uptime` is how long the console has been running.
pub fn update(state: &mut State, message: Message, uptime: Duration) -> Vec<Effect> {
    state.clock.advance(uptime);
    let now = state.now();
    state.notice.take_if(|notice| notice.until <= now);
    state.pulses.drop_arrived(now);
    let mut step = Step { state, effects: Vec::new() };
    step.receive(message);
    step.hide_unselected_secret();
    step.load_what_is_missing();
    step.effects
}

/// One update under way.
struct Step<'a> {
    state: &'a mut State,
    effects: Vec<Effect>,
}

impl Step<'_> {
    fn receive(&mut self, message: Message) {
        match message {
            Message::Key(key) => self.press(key),
            Message::Paste(text) => self.paste(&text),
            Message::Resize(size) => self.state.size = size,
            Message::Tick => {}
            Message::Woke => self.poll_at_once(),
            Message::Changes(poll, _) if poll != self.state.poll.ticket => {}
            Message::Changes(_, Ok(changes)) => self.take_changes(*changes),
            Message::Changes(_, Err(error)) => self.lose_link(error),
            Message::Loaded(loaded) => self.take_loaded(loaded),
            Message::Counted(count, _) if count != self.state.jobs.count_ticket => {}
            Message::Counted(_, answer) => self.take_count(answer),
            Message::Job(answer) => self.take_job(answer),
            Message::Done(answer) => self.report(answer),
            Message::MarkedDone(answer) => self.take_marked_answer(answer),
            Message::Submitted(answer) => self.take_prompt_answer(answer),
            Message::Tested(answer) => self.take_test(answer),
            Message::Secret(node, purpose, answer) => self.take_secret(node, purpose, answer),
        }
    }

    fn press(&mut self, key: KeyEvent) {
        match keys::dispatch(self.state, key) {
            Some(Ok(action)) => self.act(action),
            Some(Err(Obstacle::AtTheTop)) => self.state.notice = None,
            Some(Err(Obstacle::Because(why))) => self.hint(Tone::Neutral, why),
            None => self.type_key(key),
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Accept => self.accept(),
            Action::Dismiss => self.dismiss(),
            Action::Move(motion) => self.go(motion),
            Action::Sideways { right } => self.go_sideways(right),
            Action::Show(screen) => self.show(screen),
            Action::Turn { forward } => self.turn(forward),
            Action::Open => self.open(),
            Action::OpenEvent => self.open_event(),
            Action::OpenDestination => self.open_destination(),
            Action::Back => self.back(),
            Action::Help => self.state.dialog = Some(Dialog::Help { top: 0 }),
            Action::Filter => self.ask_for_filter(),
            Action::Only(term) => self.toggle_status(term),
            Action::Mark => self.mark(),
            Action::Fold => self.read(|position, document| position.toggle_fold(document)),
            Action::Outline => self.read(|position, document| position.toggle_outline(document)),
            Action::Search => self.ask_for_search(),
            Action::Find { forward } => self.find(forward),
            Action::Copy => self.copy_selection(),
            Action::Resend => self.resend(),
            Action::ResendAll => self.resend_all(),
            Action::Cancel => self.cancel(),
            Action::CancelAll => self.cancel_all(),
            Action::Replay => self.replay(),
            Action::ReplayAll => self.replay_all(),
            Action::Erase => self.erase(),
            Action::Recheck => self.recheck(),
            Action::StopJob => self.stop_job(),
            Action::AddDestination => self.ask_for_destination(),
            Action::Send(sending) => self.send(sending),
            Action::Reconnect => {
                self.state.poll.cursor = None;
                self.say(Tone::Neutral, "Loading everything again.");
                self.poll_at_once();
            }
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Quit => self.effects.push(Effect::Quit),
            Action::Switch(mode) => self.tell_destination("Switching", |name| SetMode { name, mode }),
            Action::Pause => self.tell_destination("Pausing", |name| PauseDestination { name }),
            Action::Resume => self.tell_destination("Resuming", |name| ResumeDestination { name }),
            Action::Test => self.test_destination(),
            Action::EditAddress => self.ask_for_address(),
            Action::ShowSecret => self.toggle_secret(),
            Action::CopySecret => self.reveal(SecretUse::Copy),
            Action::Rotate => self.rotate_secret(),
            Action::Retire => self.retire_secret(),
        }
    }

    fn ask<E: Endpoint, M: Into<Message>>(
        &mut self,
        request: &E,
        reply: impl FnOnce(Answer<E::Reply>) -> M + Send + 'static,
    ) {
        self.effects.push(Request::json(request, reply).into());
    }

    /// Says at once that something is under way, so that a slow link never looks like a lost key.
    fn begin(&mut self, doing: &str, effect: impl Into<Effect>) {
        self.say(Tone::Neutral, format!("{doing}…"));
        self.effects.push(effect.into());
    }

    fn confirm(&mut self, title: String, text: &str, then: Deed) {
        self.state.dialog = Some(Dialog::Confirm { title, text: text.to_owned(), then });
    }

    fn copy(&mut self, what: &str, text: String) {
        self.say(Tone::Good, format!("Copied {what}."));
        self.effects.push(Effect::Copy(text));
    }

    fn say(&mut self, tone: Tone, text: impl AsRef<str>) {
        self.notify(tone, text.as_ref(), false);
    }

    /// Says a sentence of the console's own, in which keys are in backticks.
    fn hint(&mut self, tone: Tone, hint: &'static str) {
        self.notify(tone, hint, true);
    }

    fn notify(&mut self, tone: Tone, text: &str, has_keys: bool) {
        let text = text::clean(text).into_owned();
        let until = self.state.now() + NOTICE_TIME + READING_TIME_PER_LETTER * text.len().min(500) as u32;
        self.state.notice = Some(Notice { text, has_keys, tone, until });
    }

    fn report(&mut self, answer: Answer<Done>) {
        if let Some(done) = self.unless_failed(answer) {
            self.say(if done.changed { Tone::Good } else { Tone::Neutral }, done.message);
        }
    }

    fn unless_failed<T>(&mut self, answer: Answer<T>) -> Option<T> {
        let sentence = match answer {
            Ok(value) => return Some(value),
            Err(error) => self.explain(&error),
        };
        self.say(Tone::Bad, sentence);
        None
    }

    fn explain(&mut self, error: &ClientError) -> String {
        match error {
            ClientError::Refused(refusal) if refusal.code == ErrorCode::Forbidden => {
                self.state.read_only = true;
                "This token can only read. Open the console with the admin token to do that.".to_owned()
            }
            // Its place in the config file means nothing in a prompt.
            ClientError::Refused(refusal) if let [problem] = &refusal.problems[..] => problem.message.clone(),
            _ => error.to_string(),
        }
    }
}
