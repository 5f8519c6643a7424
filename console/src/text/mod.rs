//! Text for a terminal, shared by the console and the commands.

mod safe;
mod sources;
mod times;
mod units;
mod wording;

pub use safe::*;
pub use sources::*;
pub use times::*;
pub use units::*;
pub use wording::*;
