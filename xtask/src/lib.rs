//! Builds, runs and measures Switchboard. The tests use it to start the edge host.

pub mod dist;
pub mod picture;
pub mod process;
pub mod pty;
pub mod worker;
pub mod workerd;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new("."))
}

pub fn target_dir() -> PathBuf {
    std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), PathBuf::from)
}

/// Cargo, without the variables of the build that is running us: build scripts watch some of them.
pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(name);
        }
    }
    command.current_dir(root());
    command
}

pub fn run(command: &mut Command) -> anyhow::Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = command.status().with_context(|| format!("Cannot run {program}; is it installed?"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}

/// Waits until no other process is doing the named work.
fn exclusively(work: &str) -> anyhow::Result<File> {
    fs::create_dir_all(target_dir())?;
    let lock = File::create(target_dir().join(format!("{work}.lock")))?;
    lock.lock()?;
    Ok(lock)
}
