use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    pin::pin,
    process::{Child, Command, ExitStatus},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::time::timeout;

use crate::eventually;

/// A running program whose output goes to a file. It is killed when dropped.
pub struct Process {
    child: Child,
    output: PathBuf,
}

impl Process {
    /// Appends both of its output streams to `output`.
    pub fn spawn(mut command: Command, output: &Path) -> Self {
        let file = File::options().create(true).append(true).open(output).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Self { child, output: output.to_owned() }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into_owned()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub async fn ended(&mut self) -> ExitStatus {
        eventually("the process ends", async || self.exit_status()).await
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn terminate(&mut self) -> ExitStatus {
        if self.exit_status().is_none() {
            kill_process(self.pid(), Signal::TERM).unwrap();
        }
        self.ended().await
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        // Both fail only if it has ended already.
        self.child.kill().ok();
        self.child.wait().ok();
    }

    pub fn resident_bytes(&self) -> u64 {
        xtask::process::resident_bytes(self.child.id()).unwrap()
    }

    /// The most that was ever resident. Only Linux keeps that figure, so elsewhere this is the present one.
    pub fn most_resident_bytes(&self) -> u64 {
        if !cfg!(target_os = "linux") {
            return self.resident_bytes();
        }
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("the process runs");
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }

    /// The most that was resident at any look while `work` ran.
    pub async fn peak_resident_bytes(&self, work: impl Future<Output = ()>) -> u64 {
        let (mut peak, mut work) = (0, pin!(work));
        while timeout(Duration::from_millis(20), &mut work).await.is_err() {
            peak = peak.max(self.resident_bytes());
        }
        peak.max(self.resident_bytes())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
