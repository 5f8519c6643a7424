//! Export and import. The file's format is in `switchboard_shared::archive`.

mod export;
mod import;

pub use export::export;
pub use import::{Importer, import};
