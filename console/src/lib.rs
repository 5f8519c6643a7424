//! The `switchboard` program: a terminal console, commands and a demo.

pub mod client;
mod commands;
mod concern;
mod config_file;
mod connection;
mod demo;
mod exit;
mod files;
mod listen_address;
mod output;
mod payload;
pub mod sender;
mod signals;
mod text;
pub mod ui;

use std::process::ExitCode;

use anyhow::{Result, bail};
use commands::Cli;
use exit::Exit;
pub use text::number;

/// The server allocates on one thread and frees on another, which costs the system's allocator a fifth of its speed.
/// It is set in the library so that the tests' binary and the benchmark's relay have it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub fn main() -> ExitCode {
    // In milliseconds. At the default of a second, a busy server holds half as much memory again.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    match Cli::read().and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::remark(format_args!("error: {error:#}"));
            Exit::of(&error).into()
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(cli.run());
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    match output::write_error() {
        Some(error) => bail!("Cannot write the output: {error}"),
        None => result,
    }
}
