//! The console's benchmark, which lives with the tests for their terminal harness. Each line that it prints
//! is a measure, a colon and a figure.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::report::Row;

pub async fn run() -> Result<Vec<Row>> {
    let mut cargo = Command::from(xtask::cargo());
    cargo.args(["bench", "--package", "switchboard-tests", "--bench", "console"]);
    let output = cargo.stdout(Stdio::piped()).kill_on_drop(true).spawn()?.wait_with_output().await?;
    ensure!(output.status.success(), "The console's benchmark failed");
    let row = |line: &str| {
        let (measure, figure) = line.split_once(": ").with_context(|| format!("No figure in {line:?}"))?;
        Ok(Row::in_words(format!("Console: {measure}"), figure.to_owned()))
    };
    str::from_utf8(&output.stdout)?.lines().map(row).collect()
}
