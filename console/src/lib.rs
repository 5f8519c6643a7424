//! The `switchboard` program: a terminal console, commands and a demo.

pub mod client;
pub mod payload;
pub mod sender;
pub mod text;
pub mod ui;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(version, about)]
struct Cli {}

pub fn main() -> ExitCode {
    Cli::parse();
    ExitCode::SUCCESS
}
