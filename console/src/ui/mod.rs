//! The terminal console.
//!
//! [`update`] turns a message into a new state and a list of effects, and [`view`] draws the state. Neither
//! does I/O or reads a clock: [`runtime`] does that for them.

mod effect;
mod help;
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

use std::io::{self, IsTerminal};

pub use runtime::run;

#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub struct Options {
    /// Suggest what to try next, and offer keys that send made-up events.
    #[arg(skip)]
    pub demo: bool,
    /// Draw the console with ASCII characters only
    #[arg(long, env = "SWITCHBOARD_ASCII", value_parser = clap::builder::FalseyValueParser::new())]
    pub ascii: bool,
}

/// Whether there is a terminal to run in.
pub fn is_available() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}
