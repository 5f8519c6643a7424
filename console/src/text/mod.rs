//! Text for a terminal, shared by the console and the commands.

mod safe;
mod units;
mod wording;

pub use safe::*;
pub use units::*;
pub use wording::*;
