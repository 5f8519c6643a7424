//! The terminal console.
//!
//! [`update`] turns a message into a new state and a list of effects, and [`view`] draws the state. Neither
//! does I/O or reads a clock: [`runtime`] does that for them.

mod effect;
mod keys;
mod layout;
mod message;
mod runtime;
mod samples;
mod state;
mod terminal;
#[cfg(test)]
mod tests;
mod update;
mod view;

pub use runtime::run;

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// Suggest what to try next, and offer keys that send made-up events.
    pub demo: bool,
    /// Draw with ASCII characters only.
    pub ascii: bool,
}
