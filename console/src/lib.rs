//! The `switchboard` program: a terminal console, commands and a demo.

pub mod client;
