//! Drives the real console in a pseudo-terminal.

mod incident;
mod manners;

use std::process::Command;

use xtask::pty::Pty;

struct Console(Pty);

impl Console {
    fn open(command: &Command) -> Self {
        Self(Pty::spawn(command, 80, 24).unwrap())
    }

    fn connected(command: &Command) -> Self {
        let console = Self::open(command);
        console.sees(&["Switchboard", "live"]);
        console
    }

    fn press(&mut self, keys: &str) -> &Self {
        self.0.press(keys).unwrap();
        self
    }

    /// Waits for a line with all of `words`.
    #[track_caller]
    fn sees(&self, words: &[&str]) -> String {
        self.0.wait_for(words).unwrap()
    }

    fn written(&self) -> String {
        String::from_utf8(self.0.written()).unwrap()
    }
}
