//! Runs a program in a pseudo-terminal, and reads its screen as a person would.

use std::{
    io::{Read, Write},
    process::Command,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

use anyhow::{Context, Result, ensure};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
pub use vt100::Screen;

use crate::process::PATIENCE;

/// The program is killed when this is dropped.
pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    display: Arc<Display>,
}

struct Display {
    output: Mutex<Output>,
    changed: Condvar,
}

struct Output {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    ended: bool,
}

impl Display {
    fn output(&self) -> MutexGuard<'_, Output> {
        self.output.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn show(&self, mut program: impl Read) {
        let mut chunk = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = program.read(&mut chunk) {
            let mut output = self.output();
            output.parser.process(&chunk[..length]);
            output.bytes.extend_from_slice(&chunk[..length]);
            self.changed.notify_all();
        }
        self.output().ended = true;
        self.changed.notify_all();
    }
}

impl Pty {
    /// The program gets only the variables that are set on `command`.
    pub fn spawn(command: &Command, columns: u16, rows: u16) -> Result<Self> {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        for (name, value) in command.get_envs().filter_map(|(name, value)| Some((name, value?))) {
            builder.env(name, value);
        }
        builder.cwd(command.get_current_dir().unwrap_or(".".as_ref()));
        let pair = native_pty_system().openpty(PtySize { rows, cols: columns, ..PtySize::default() })?;
        let child = pair.slave.spawn_command(builder)?;
        let output = Output {
            parser: vt100::Parser::new(rows.try_into()?, columns.try_into()?, 0),
            bytes: Vec::new(),
            ended: false,
        };
        let display = Arc::new(Display { output: Mutex::new(output), changed: Condvar::new() });
        let (program, shared) = (pair.master.try_clone_reader()?, display.clone());
        thread::spawn(move || shared.show(program));
        Ok(Self { keyboard: pair.master.take_writer()?, master: pair.master, child, display })
    }

    pub fn press(&mut self, keys: &str) -> Result<()> {
        Ok(self.keyboard.write_all(keys.as_bytes())?)
    }

    pub fn resize(&self, columns: u16, rows: u16) -> Result<()> {
        self.display.output().parser.screen_mut().set_size(rows.try_into()?, columns.try_into()?);
        self.master.resize(PtySize { rows, cols: columns, ..PtySize::default() })
    }

    /// Sends SIGHUP, as a closing terminal does.
    pub fn hang_up(&self) -> Result<()> {
        Ok(self.child.clone_killer().kill()?)
    }

    pub fn screen(&self) -> Screen {
        self.display.output().parser.screen().clone()
    }

    /// All that the program has written.
    pub fn written(&self) -> Vec<u8> {
        self.display.output().bytes.clone()
    }

    /// Waits until `find` finds something on the screen. `what` names it for the error.
    pub fn wait<T>(&self, what: &str, mut find: impl FnMut(&Screen) -> Option<T>) -> Result<T> {
        let mut found = None;
        let output = self.wait_while(|output| {
            found = find(output.parser.screen());
            found.is_none()
        });
        found.with_context(|| format!("Never saw {what}. The screen:\n{}", output.parser.screen().contents()))
    }

    /// Waits for a line that holds all of `words`, and returns it.
    pub fn wait_for(&self, words: &[&str]) -> Result<String> {
        self.wait(&format!("a line with {words:?}"), |screen| {
            screen.rows(0, screen.size().1.get()).find(|line| words.iter().all(|word| line.contains(word)))
        })
    }

    /// Waits for a frame that is `wanted` to be written to its end, where the console hides the cursor.
    pub fn wait_for_frame(&self, what: &str, wanted: impl Fn(&Screen) -> bool) -> Result<()> {
        let is_there =
            |output: &Output| output.bytes.ends_with(b"\x1b[?25l") && wanted(output.parser.screen());
        let output = self.wait_while(|output| !is_there(output));
        ensure!(is_there(&output), "Never saw {what}. The screen:\n{}", output.parser.screen().contents());
        Ok(())
    }

    fn wait_while(&self, mut waiting: impl FnMut(&Output) -> bool) -> MutexGuard<'_, Output> {
        let changed = &self.display.changed;
        let waited =
            changed.wait_timeout_while(self.display.output(), PATIENCE, |now| waiting(now) && !now.ended);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Waits for the program to end, and returns its exit code.
    pub fn ended(&mut self) -> Result<u32> {
        let ended = self.wait_while(|_| true).ended;
        ensure!(ended, "The program did not end. The screen:\n{}", self.screen().contents());
        Ok(self.child.wait()?.exit_code())
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.child.kill().ok();
            self.child.wait().ok();
        }
    }
}
