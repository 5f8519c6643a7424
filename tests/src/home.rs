//! A user's account on a clean machine, and running `switchboard` in it.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use crate::PATIENCE;

/// The `switchboard` program, built from the present source.
pub fn program() -> PathBuf {
    env::var_os("CARGO_BIN_EXE_switchboard_under_test").expect("run this through `cargo test`").into()
}

/// A temporary home folder. Programs started in it see none of the real user's settings or variables.
pub struct Home(TempDir);

impl Default for Home {
    fn default() -> Self {
        Self(tempfile::Builder::new().prefix("switchboard-test-").tempdir().unwrap())
    }
}

impl Home {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(file);
        fs::write(&path, contents).unwrap();
        path
    }

    /// The whole environment of a program started here.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        vec![
            ("HOME", self.path().into()),
            ("TMPDIR", self.path().into()),
            ("PATH", env::var_os("PATH").unwrap_or_default()),
            ("LANG", "C.UTF-8".into()),
        ]
    }

    pub fn isolate(&self, command: &mut Command) {
        command.env_clear().envs(self.environment()).current_dir(self.path());
    }

    pub fn switchboard(&self, args: &[&str]) -> Command {
        let mut command = Command::new(program());
        self.isolate(command.arg0("switchboard").args(args).stdin(Stdio::null()));
        command
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub async fn to_end(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        let output = tokio::time::timeout(PATIENCE, command.kill_on_drop(true).output()).await;
        let output = output.unwrap_or_else(|_| panic!("{command:?} did not end")).unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Its standard output, provided that it succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "the command failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }
}
