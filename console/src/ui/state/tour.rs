//! The demo's one line on what to try next. It follows what has happened, whoever made it happen.

use switchboard_shared::model::{Mode, Overview};

use super::{Screen, Sending, State};
use crate::text::title;

#[derive(Debug, Default)]
pub struct Tour {
    modes: Vec<Mode>,
    sent: Vec<Sending>,
}

impl Tour {
    pub fn notice_modes(&mut self, overview: &Overview) {
        for destination in &overview.destinations {
            if let Some(mode) = destination.target.mode()
                && !self.modes.contains(&mode)
            {
                self.modes.push(mode);
            }
        }
    }

    pub fn notice_sending(&mut self, sending: Sending) {
        if !self.sent.contains(&sending) {
            self.sent.push(sending);
        }
    }

    /// Keys are in backticks.
    pub fn suggestion(&self, state: &State) -> String {
        let in_mode = |wanted| {
            state.destinations().iter().find(|destination| destination.target.mode() == Some(wanted))
        };
        let simulated = state.selected_destination().filter(|each| each.target.is_simulated());
        let flip = |key: &str, to: &str| match simulated {
            Some(destination) => format!("Press {key} to {}", to.replace("{}", &title(&destination.name))),
            None => {
                format!("Press `4`, pick a simulated destination, then {key} to {}", to.replace("{}", "it"))
            }
        };
        let watching = state.screen == Screen::Deliveries;
        if let Some(off) = in_mode(Mode::Off) {
            let name = title(&off.name);
            return match (off.deliveries.failed, watching) {
                (0, false) => format!("{name} now answers 503. Press `2` to watch the retries count down."),
                (0, true) if state.filter_text().is_empty() => {
                    "Press `w` for only those that wait, and `j` to follow the tries of one.".to_owned()
                }
                (0, true) => {
                    "Each pause doubles. After six tries, about a minute, a delivery fails.".to_owned()
                }
                _ if simulated == Some(off) => {
                    format!("Out of tries, but nothing is lost. `h` switches {name} on.")
                }
                _ => format!("Out of tries, but nothing is lost. Press `4`, pick {name}, then `h`."),
            };
        }
        if let Some(failing) =
            state.destinations().iter().find(|destination| destination.deliveries.failed > 0)
        {
            let here = (watching && state.filter_text().is_empty()) || simulated == Some(failing);
            let way = if here { String::new() } else { format!("`4`, pick {}, then ", title(&failing.name)) };
            return format!("Press {way}`R` to resend what failed.");
        }
        let untried = |mode| !self.modes.contains(&mode);
        if untried(Mode::Off) && self.sent.is_empty() && untried(Mode::Slow) && untried(Mode::FailTwice) {
            return flip("`o`", "switch {} off.");
        }
        let sendings = [
            (Sending::Repeat, "Press `D` to send one event twice. It is stored once."),
            (Sending::Forged, "Press `F` to send an event with a forged signature."),
            (Sending::Old, "Press `O` to send an event that was signed too long ago."),
            (Sending::Burst, "Press `B` for a burst of events."),
        ];
        match sendings.into_iter().find(|(sending, _)| !self.sent.contains(sending)) {
            _ if untried(Mode::FailTwice) && in_mode(Mode::Slow).is_some() && !watching => {
                "It answers too late, so it gets each twice and applies it once. Next: `f`.".to_owned()
            }
            _ if untried(Mode::Slow) && self.sent.is_empty() => flip("`s`", "slow {} down."),
            _ if untried(Mode::FailTwice) && self.sent.is_empty() => flip("`f`", "make {} fail twice."),
            Some((_, line)) => line.to_owned(),
            None if untried(Mode::Off) => flip("`o`", "switch {} off."),
            None => "For the real thing: press `4`, pick Your endpoint, and `e` sets its address.".to_owned(),
        }
    }
}
