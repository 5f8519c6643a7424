//! What keys mean, and when they apply.

mod table;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use switchboard_shared::model::{DeliveryStatus, DestinationStatus, Target};
pub use table::{BINDINGS, Binding};

use super::state::{Action, Dialog, Focus, Screen, Sending, State, Topic};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    On(Screen),
    DeliveryPage,
    EventPage,
    RefusalPage,
    /// On any screen or page.
    Browsing,
    Demo,
    Confirming,
    Choosing,
    Typing,
    InHelp,
    Anywhere,
}

/// The screen or page in view, whatever dialog is over it.
pub fn page(state: &State) -> Place {
    match state.topic() {
        None => Place::On(state.screen),
        Some(Topic::Delivery(_)) => Place::DeliveryPage,
        Some(Topic::Event(_)) => Place::EventPage,
        Some(Topic::Refusal(_)) => Place::RefusalPage,
    }
}

/// The bindings of the places that the person is in.
pub fn active(state: &State) -> impl Iterator<Item = &'static Binding> + use<> {
    let mut here = match &state.dialog {
        None if state.tour.is_some() => vec![page(state), Place::Browsing, Place::Demo],
        None => vec![page(state), Place::Browsing],
        Some(Dialog::Help { .. }) => vec![Place::InHelp],
        Some(Dialog::Confirm { .. } | Dialog::Bulk(_)) => vec![Place::Confirming],
        Some(Dialog::Replay(_)) => vec![Place::Choosing],
        Some(Dialog::Prompt(_)) => vec![Place::Typing],
    };
    here.push(Place::Anywhere);
    BINDINGS.iter().filter(move |binding| binding.places.iter().any(|place| here.contains(place)))
}

/// What a key does here, or why it does nothing. `None` if it is not bound.
pub fn dispatch(state: &State, key: KeyEvent) -> Option<Result<Action, Obstacle>> {
    let name = name(key)?;
    let bound = active(state).filter(|binding| binding.keys.split(' ').any(|key| key == name));
    bound
        .map(|binding| obstacle(state, binding.action).map_or(Ok(binding.action), Err))
        .reduce(|a, b| a.or(b).or(a))
}

/// The key that the footer would show for an action.
pub fn key_for(action: Action) -> &'static str {
    BINDINGS.iter().find(|binding| binding.action == action).map_or("", Binding::key)
}

impl Binding {
    pub fn key(&self) -> &'static str {
        self.keys.split(' ').next().unwrap_or_default()
    }
}

fn name(key: KeyEvent) -> Option<String> {
    let name = match key.code {
        _ if key.modifiers.contains(KeyModifiers::ALT) => return None,
        KeyCode::Char(c) if key.modifiers.contains(KeyModifiers::CONTROL) => return Some(format!("^{c}")),
        KeyCode::Char(' ') => "space",
        KeyCode::Char(c) => return Some(c.to_string()),
        KeyCode::Enter => "enter",
        KeyCode::Esc => "esc",
        KeyCode::Tab => "tab",
        KeyCode::BackTab => "shift-tab",
        KeyCode::Up => "up",
        KeyCode::Down => "down",
        KeyCode::Left => "left",
        KeyCode::Right => "right",
        KeyCode::PageUp => "pgup",
        KeyCode::PageDown => "pgdn",
        KeyCode::Home => "home",
        KeyCode::End => "end",
        _ => return None,
    };
    Some(name.to_owned())
}

#[derive(Debug, Clone, Copy)]
pub enum Obstacle {
    Because(&'static str),
    /// There is nothing to go back from, which needs no saying.
    AtTheTop,
}

/// Why an action does not apply now, if it does not. The footer leaves such actions out.
pub fn obstacle(state: &State, action: Action) -> Option<Obstacle> {
    let is_at_the_top = || {
        state.topic().is_none()
            && state.focus == Focus::Main
            && state.marks() == 0
            && state.filter_text().is_empty()
    };
    let silent = (action == Action::Back && is_at_the_top()).then_some(Obstacle::AtTheTop);
    objection(state, action).map(Obstacle::Because).or(silent)
}

fn objection(state: &State, action: Action) -> Option<&'static str> {
    use Action::*;
    let unless = |applies: bool, why| (!applies).then_some(why);
    let destination = |applies: fn(&DestinationStatus) -> bool, why| match state.selected_destination() {
        Some(destination) => unless(applies(destination), why),
        None => Some("Pick a destination first."),
    };
    let is_simulated = |each: &DestinationStatus| each.target.is_simulated();
    let is_real = |each: &DestinationStatus| !each.target.is_simulated();
    let signs = || match state.selected_source() {
        Some(source) => {
            unless(source.scheme.is_some(), "This source is the server's own: it has no address or secret.")
        }
        None => Some("Pick a source first."),
    };
    match (action, page(state)) {
        (Help | Quit | Suspend | Reconnect | Dismiss | Show(_) | Turn { .. }, _) => None,
        (Move(_), _) if state.dialog.is_some() => None,
        _ if state.overview.is_none() => Some("The server has not answered yet."),
        (Resend | OpenEvent | OpenDestination, _) | (Open | Copy | Mark, Place::On(Screen::Deliveries)) => {
            unless(state.selected_delivery().is_some(), "No delivery is selected.")
        }
        (Cancel, _) => unless(
            state.marks() > 0 || state.selected_delivery().is_some_and(|each| !each.status.is_finished()),
            "Only a waiting or failed delivery can be cancelled.",
        ),
        (CancelAll, _) => unless(
            !state.deliveries.query.filter.status.is_some_and(DeliveryStatus::is_finished),
            "Only waiting and failed deliveries can be cancelled.",
        ),
        (Erase, _) if state.marks() > 0 => {
            Some("Events are erased one at a time. `esc` takes the marks off.")
        }
        (Replay | Erase, _) | (Open | Copy | Mark, Place::On(Screen::Events)) => {
            unless(state.selected_event().is_some(), "No event is selected.")
        }
        (Open | Copy, Place::On(Screen::Server)) => unless(
            state.focus == Focus::Main && state.refusals.selected().is_some(),
            "No refusal is selected.",
        ),
        (ResendAll, Place::On(Screen::Overview | Screen::Destinations)) => {
            destination(|each| each.deliveries.failed > 0, "None of its deliveries has failed.")
        }
        (Switch(_), _) => {
            destination(is_simulated, "Only a simulated destination has modes. `p` pauses any.")
        }
        (Sideways { right: true }, Place::On(Screen::Destinations)) => {
            destination(is_simulated, "Only a simulated destination has a ledger.")
        }
        (EditAddress, _) | (ShowSecret | CopySecret | Rotate, Place::On(Screen::Destinations)) => {
            destination(is_real, "A simulated destination has no address or secret. `a` adds a real one.")
        }
        (Pause, _) => destination(|each| each.paused.is_none(), "It is paused already."),
        (Resume, _) => destination(|each| each.paused.is_some(), "It is not paused."),
        (Test, _) => destination(|each| each.target != Target::Unset, "It has no address yet. `e` sets one."),
        (ShowSecret | CopySecret | Rotate | Copy, Place::On(Screen::Sources))
        | (Send(Sending::Sample), _) => signs(),
        (Retire, _) => unless(
            state.selected_source().is_some_and(|each| each.has_previous_secret),
            "It has only one secret.",
        ),
        (Recheck, place) => {
            let sources = match place {
                Place::On(Screen::Server) => state.sources(),
                _ => state.selected_source().map_or(&[][..], std::slice::from_ref),
            };
            unless(
                sources.iter().any(|source| source.recheckable > 0),
                "No refusal is kept that could pass now.",
            )
        }
        (StopJob, _) => unless(
            state.overview.as_ref().is_some_and(|overview| !overview.jobs.is_empty()),
            "No job is running.",
        ),
        (Copy, _) => unless(
            state.topic().is_some_and(|topic| state.document(topic).is_some()),
            "There is nothing to copy yet.",
        ),
        (Find { .. }, _) => unless(
            state.readers.last().is_some_and(|(_, at)| !at.search.is_empty()),
            "Press `/` to search first.",
        ),
        _ => None,
    }
}
