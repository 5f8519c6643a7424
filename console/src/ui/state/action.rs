//! What a person can ask for, whichever key asks for it.

use switchboard_shared::model::Mode;

use super::{Motion, Screen};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Accept,
    Dismiss,
    Move(Motion),
    Sideways {
        right: bool,
    },
    Show(Screen),
    Turn {
        forward: bool,
    },
    Open,
    OpenEvent,
    OpenDestination,
    Back,
    Help,
    Filter,
    /// Switches a status term of the filter on or off.
    Only(&'static str),
    Mark,
    Fold,
    Outline,
    Search,
    Find {
        forward: bool,
    },
    Copy,
    Resend,
    ResendAll,
    Cancel,
    CancelAll,
    Replay,
    ReplayAll,
    Erase,
    Recheck,
    StopJob,
    Switch(Mode),
    Pause,
    Resume,
    Test,
    EditAddress,
    AddDestination,
    ShowSecret,
    CopySecret,
    Rotate,
    Retire,
    Send(Sending),
    Reconnect,
    Suspend,
    Quit,
}

/// A kind of made-up event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sending {
    Sample,
    Repeat,
    Forged,
    Old,
    Burst,
}
