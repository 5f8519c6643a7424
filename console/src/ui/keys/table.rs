//! Every key. This one table drives dispatch, the footer and help, in its order.

use switchboard_shared::model::Mode;

use super::Place::{self, *};
use crate::ui::state::{
    Action::{self, *},
    Motion, Screen, Sending,
};

pub struct Binding {
    /// Names with spaces between them. The footer shows the first.
    pub keys: &'static str,
    pub places: &'static [Place],
    pub action: Action,
    /// For the footer, which leaves it out if this is empty.
    pub hint: &'static str,
    /// For help, likewise.
    pub help: &'static str,
}

const fn bind(
    keys: &'static str,
    places: &'static [Place],
    action: Action,
    hint: &'static str,
    help: &'static str,
) -> Binding {
    Binding { keys, places, action, hint, help }
}

const OVERVIEW: Place = On(Screen::Overview);
const DELIVERIES: Place = On(Screen::Deliveries);
const EVENTS: Place = On(Screen::Events);
const DESTINATIONS: Place = On(Screen::Destinations);
const SOURCES: Place = On(Screen::Sources);
const SERVER: Place = On(Screen::Server);
const SWITCHES: &[Place] = &[OVERVIEW, DESTINATIONS];
const PAGES: &[Place] = &[DeliveryPage, EventPage, RefusalPage];
const MOVING: &[Place] = &[Browsing, Choosing, InHelp];

#[rustfmt::skip]
pub static BINDINGS: &[Binding] = &[
    bind("y enter",        &[Confirming],                  Accept,                   "yes",            ""),
    bind("n esc q",        &[Confirming],                  Dismiss,                  "no",             ""),
    bind("enter",          &[Choosing, Typing],            Accept,                   "accept",         ""),
    bind("esc",            &[Choosing, Typing],            Dismiss,                  "cancel",         ""),
    bind("esc ? q enter",  &[InHelp],                      Dismiss,                  "close",          ""),

    bind("r",              &[DELIVERIES, DeliveryPage],    Resend,                   "resend",         "Resend it, or the marked"),
    bind("R",              &[DELIVERIES],                  ResendAll,                "resend all",     "Resend all that match"),
    bind("R",              SWITCHES,                       ResendAll,                "resend",         "Resend all that failed"),
    bind("r",              &[EVENTS, EventPage],           Replay,                   "replay",         "Replay it, or the marked"),
    bind("R",              &[EVENTS],                      ReplayAll,                "replay all",     "Replay all that match"),
    bind("h",              SWITCHES,                       Switch(Mode::Healthy),    "healthy",        "Make it healthy"),
    bind("o",              SWITCHES,                       Switch(Mode::Off),        "off",            "Switch it off"),
    bind("s",              SWITCHES,                       Switch(Mode::Slow),       "slow",           "Slow it down"),
    bind("f",              SWITCHES,                       Switch(Mode::FailTwice),  "fail twice",     "Make it fail twice"),
    bind("e",              SWITCHES,                       EditAddress,              "address",        "Set its address"),
    bind("p",              SWITCHES,                       Pause,                    "pause",          "Pause or resume it"),
    bind("p",              SWITCHES,                       Resume,                   "resume",         ""),
    bind("t",              SWITCHES,                       Test,                     "test",           "Deliver a test event"),
    bind("y",              &[SOURCES],                     Copy,                     "copy address",   "Copy its address"),
    bind("v",              &[SOURCES, DESTINATIONS],       ShowSecret,               "secret",         "Show or hide its secret"),
    bind("t",              &[SOURCES, OVERVIEW],           Send(Sending::Sample),    "send sample",    "Send a signed sample"),
    bind("K",              &[SOURCES],                     Rotate,                   "new secret",     "Set or make a new secret"),
    bind("K",              &[DESTINATIONS],                Rotate,                   "rotate",         "Rotate its secret"),
    bind("X",              &[SOURCES],                     Retire,                   "retire old",     "Retire the previous secret"),
    bind("Y",              &[SOURCES, DESTINATIONS],       CopySecret,               "copy secret",    "Copy its secret"),
    bind("a",              &[DESTINATIONS],                AddDestination,           "add",            "Add a destination"),
    bind("c",              &[SERVER, SOURCES, OVERVIEW],   Recheck,                  "re-check",       "Check refusals again"),
    bind("/",              &[DELIVERIES, EVENTS],          Filter,                   "filter",         "Filter, over all rows"),
    bind("f",              &[DELIVERIES],                  Only("status:failed"),    "failed",         "Only failed, or all"),
    bind("enter",          &[DELIVERIES, EVENTS, SERVER],  Open,                     "details",        "Open its details"),
    bind("enter",          &[DESTINATIONS],                Open,                     "deliveries",     "List its deliveries"),
    bind("enter",          &[SOURCES],                     Open,                     "events",         "List its events"),
    bind("enter",          &[OVERVIEW],                    Open,                     "open",           "Go to it"),
    bind("w",              &[DELIVERIES],                  Only("status:waiting"),   "waiting",        "Only waiting, or all"),
    bind("space",          &[DELIVERIES, EVENTS],          Mark,                     "mark",           "Mark or unmark it"),
    bind("enter space",    PAGES,                          Fold,                     "fold",           "Fold or unfold"),
    bind("/",              PAGES,                          Search,                   "search",         "Search"),
    bind("n",              PAGES,                          Find { forward: true },   "next",           "Next match"),
    bind("N",              PAGES,                          Find { forward: false },  "",               "Previous match"),
    bind("z",              PAGES,                          Outline,                  "outline",        "Fold or unfold all"),
    bind("e",              &[DELIVERIES, DeliveryPage],    OpenEvent,                "event",          "Open its event"),
    bind("d",              &[DELIVERIES, DeliveryPage],    OpenDestination,          "destination",    "Go to its destination"),
    bind("x",              &[DELIVERIES, DeliveryPage],    Cancel,                   "cancel",         "Cancel it, or the marked"),
    bind("X",              &[DELIVERIES],                  CancelAll,                "",               "Cancel all that match"),
    bind("y",              &[DELIVERIES, EVENTS, SERVER],  Copy,                     "copy id",        "Copy its id"),
    bind("y",              PAGES,                          Copy,                     "copy",           "Copy this line or fold"),
    bind("x",              &[EVENTS, EventPage],           Erase,                    "erase",          "Erase its body and headers"),
    bind("right",          &[DESTINATIONS],                Sideways { right: true }, "ledger",         "Scroll its ledger"),
    bind("right",          &[SERVER],                      Sideways { right: true }, "actions",        "Scroll the actions"),
    bind("right",          &[OVERVIEW],                    Sideways { right: true }, "",               "To the destinations"),
    bind("left",           &[OVERVIEW],                    Sideways { right: false },"",               "To the sources"),
    bind("left",           &[DESTINATIONS, SERVER],        Sideways { right: false },"",               ""),

    bind("j down",         MOVING,                         Move(Motion::Down),       "",               "Down"),
    bind("k up",           MOVING,                         Move(Motion::Up),         "",               "Up"),
    bind("pgdn ^f ^d",     MOVING,                         Move(Motion::PageDown),   "",               "A page down"),
    bind("pgup ^b ^u",     MOVING,                         Move(Motion::PageUp),     "",               "A page up"),
    bind("g home",         MOVING,                         Move(Motion::First),      "",               "Top, and follow new rows"),
    bind("G end",          MOVING,                         Move(Motion::Last),       "",               "Bottom"),
    bind("1",              &[Browsing],                    Show(Screen::Overview),   "",               ""),
    bind("2",              &[Browsing],                    Show(Screen::Deliveries), "",               ""),
    bind("3",              &[Browsing],                    Show(Screen::Events),     "",               ""),
    bind("4",              &[Browsing],                    Show(Screen::Destinations), "",             ""),
    bind("5",              &[Browsing],                    Show(Screen::Sources),    "",               ""),
    bind("6",              &[Browsing],                    Show(Screen::Server),     "",               ""),
    bind("tab",            &[Browsing],                    Turn { forward: true },   "",               "Next screen, or 1 to 6"),
    bind("shift-tab",      &[Browsing],                    Turn { forward: false },  "",               "Previous screen"),
    bind("S",              &[Browsing],                    StopJob,                  "",               "Stop the running job"),
    bind("^r ^l",          &[Browsing],                    Reconnect,                "",               "Reconnect and reload"),
    bind("D",              &[Demo],                        Send(Sending::Repeat),    "",               "Send an event twice"),
    bind("F",              &[Demo],                        Send(Sending::Forged),    "",               "Send a forged event"),
    bind("O",              &[Demo],                        Send(Sending::Old),       "",               "Send an old event"),
    bind("B",              &[Demo],                        Send(Sending::Burst),     "",               "Send a burst"),
    bind("esc",            &[Browsing],                    Back,                     "back",           "Back, unmark or unfilter"),
    bind("?",              &[Browsing],                    Help,                     "help",           ""),
    bind("q",              &[Browsing],                    Quit,                     "quit",           "Quit"),
    bind("^c",             &[Anywhere],                    Quit,                     "",               ""),
    bind("^z",             &[Anywhere],                    Suspend,                  "",               "Suspend"),
];
