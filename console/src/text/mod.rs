//! Text for a terminal, shared by the console and the commands.

mod safe;
mod times;
mod units;
mod wording;

pub use safe::*;
pub use times::*;
pub use units::*;
pub use wording::*;
