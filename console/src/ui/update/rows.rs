//! Actions on the selected delivery or event, or on the marked ones.

use switchboard_shared::{
    DeliveryId, EventId,
    api::{CancelDelivery, Endpoint, ReplayEvent, ResendDelivery},
    model::{Delivery, DeliveryStatus, Done, Target, Task},
};

use super::Step;
use crate::{
    client::hook_address,
    text,
    ui::{
        effect::Request,
        message::{Answer, Message},
        state::{Batch, Deed, Dialog, Motion, Replay, Replayed, Screen, Tone},
    },
};

impl Step<'_> {
    pub(super) fn mark(&mut self) {
        let state = &mut *self.state;
        let toggled = match state.selected_delivery() {
            Some(&Delivery { id, .. }) => state.deliveries.toggle_mark(id),
            None => state.selected_event().is_some_and(|id| state.events.toggle_mark(id)),
        };
        if toggled { self.go(Motion::Down) } else { self.say(Tone::Neutral, "The rows are still loading.") }
    }

    /// The marked deliveries, or else the selected one.
    fn chosen_deliveries(&self) -> Vec<DeliveryId> {
        match self.state.marks() {
            0 => self.state.selected_delivery().map(|delivery| delivery.id).into_iter().collect(),
            _ => self.state.deliveries.marked.iter().copied().collect(),
        }
    }

    fn chosen_events(&self) -> Vec<EventId> {
        match self.state.marks() {
            0 => self.state.selected_event().into_iter().collect(),
            _ => self.state.events.marked.iter().copied().collect(),
        }
    }

    pub(super) fn copy_selection(&mut self) {
        if self.state.topic().is_some() {
            return self.copy_from_document();
        }
        let texts: Vec<String> = match self.state.screen {
            Screen::Deliveries => self.chosen_deliveries().iter().map(ToString::to_string).collect(),
            Screen::Events => self.chosen_events().iter().map(ToString::to_string).collect(),
            Screen::Server => self.state.refusals.selected().iter().map(|each| each.id.to_string()).collect(),
            _ => self
                .state
                .selected_source()
                .iter()
                .map(|each| hook_address(&self.state.url, &each.name))
                .collect(),
        };
        let what = if let [one] = &texts[..] { one.clone() } else { text::count(texts.len() as u64, "id") };
        self.copy(&what, texts.join("\n"));
    }

    pub(super) fn resend(&mut self) {
        self.hold_selection();
        let delivered =
            self.state.selected_delivery().filter(|each| each.status == DeliveryStatus::Delivered);
        if let Some(delivery) = delivered.filter(|_| self.state.marks() == 0) {
            let warning = format!(
                "{} has it already. It goes under the same idempotency key, so a destination that checks keys \
                 ignores it.",
                text::title(&delivery.destination)
            );
            return self.confirm("Send it again?".to_owned(), &warning, Deed::SendAgain(delivery.id));
        }
        let requests = self.chosen_deliveries().into_iter().map(|id| ResendDelivery { id, again: false });
        self.for_each("Resending", "Resent", requests.collect());
    }

    pub(super) fn cancel(&mut self) {
        self.hold_selection();
        if self.state.marks() > 0 {
            let question = format!("Cancel {}?", text::count(self.state.marks() as u64, "marked delivery"));
            self.confirm(question, "They will not arrive, unless they are resent.", Deed::CancelMarked);
        } else if let Some(delivery) = self.state.selected_delivery() {
            let to = text::title(&delivery.destination);
            let warning = format!(
                "{to} will not get {} {}, unless it is resent.",
                delivery.source, delivery.event_type
            );
            self.confirm("Cancel this delivery?".to_owned(), &warning, Deed::Cancel(delivery.id));
        }
    }

    pub(super) fn cancel_marked(&mut self) {
        let requests = self.state.deliveries.marked.iter().map(|&id| CancelDelivery { id });
        self.for_each("Cancelling", "Cancelled", requests.collect());
    }

    pub(super) fn erase(&mut self) {
        self.hold_selection();
        let Some(id) = self.state.selected_event() else { return };
        let warning = "Its body and headers go for good, and so does what templates and answers hold of it.";
        self.confirm(format!("Erase {id}?"), warning, Deed::Erase(id));
    }

    pub(super) fn replay(&mut self) {
        self.hold_selection();
        self.ask_where_to_replay(Replayed::These(self.chosen_events()));
    }

    pub(super) fn replay_all(&mut self) {
        self.ask_where_to_replay(Replayed::AllThatMatch(self.state.events.query.filter.clone()));
    }

    fn ask_where_to_replay(&mut self, what: Replayed) {
        let receiving = self.state.destinations().iter().filter(|each| each.target != Target::Unset);
        let choices = std::iter::once(None).chain(receiving.map(|each| Some(each.name.clone()))).collect();
        self.state.dialog = Some(Dialog::Replay(Replay { what, choices, chosen: 0 }));
    }

    pub(super) fn replay_to_choice(&mut self, Replay { what, mut choices, chosen }: Replay) {
        let to = choices.swap_remove(chosen);
        match what {
            Replayed::AllThatMatch(filter) => self.propose(Task::Replay { filter, to, raw: false }),
            Replayed::These(events) => {
                let requests = events.into_iter().map(|id| ReplayEvent { id, to: to.clone(), raw: false });
                self.for_each("Replaying", "Replayed", requests.collect());
            }
        }
    }

    fn for_each<E: Endpoint<Reply = Done>>(&mut self, doing: &str, done: &'static str, requests: Vec<E>) {
        if self.state.marks() == 0 {
            return requests
                .iter()
                .for_each(|request| self.begin(doing, Request::json(request, Message::Done)));
        }
        self.back();
        if self.state.batch.answered == self.state.batch.asked {
            self.state.batch = Batch::default();
        }
        self.state.batch.verb = done;
        self.state.batch.asked += requests.len();
        requests.iter().for_each(|request| self.begin(doing, Request::json(request, Message::MarkedDone)));
    }

    pub(super) fn take_marked_answer(&mut self, answer: Answer<Done>) {
        match answer {
            Ok(done) => self.state.batch.changed += usize::from(done.changed),
            Err(error) => self.state.batch.error = Some(self.explain(&error)),
        }
        self.state.batch.answered += 1;
        let Batch { verb, asked, answered, changed, error } = &self.state.batch;
        let summary = format!("{verb} {changed} of the {asked} marked.");
        match error {
            _ if answered < asked => {}
            Some(error) => self.say(Tone::Bad, format!("{summary} {error}")),
            None => self.say(Tone::Good, summary),
        }
    }
}
