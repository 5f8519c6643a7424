//! `switchboard export` and `import`. The format is in `switchboard_shared::archive`.

pub mod export;
pub mod import;
