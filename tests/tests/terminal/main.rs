//! Drives the real console in a pseudo-terminal.

mod incident;
mod manners;
mod panics;

use std::process::Command;

use rustix::process::Pid;
use switchboard_tests::{Server, TOKEN, program};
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

/// The server's address and token, with another program in the console's place.
fn in_a_shell(server: &Server, args: &[&str]) -> Command {
    let mut shell = Command::new("sh");
    server.home.isolate(&mut shell);
    shell.args(args).env("CONSOLE", program()).env("PS1", "ready> ");
    shell.envs([("SWITCHBOARD_URL", server.url()), ("SWITCHBOARD_TOKEN", TOKEN)]);
    shell
}

#[track_caller]
fn assert_restored(console: &Console) {
    let screen = console.0.screen();
    assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
}

/// The process id that a shell wrote to the file `pid`.
fn noted_pid(server: &Server) -> Pid {
    let noted = std::fs::read_to_string(server.home.path().join("pid")).unwrap();
    Pid::from_raw(noted.trim().parse().unwrap()).unwrap()
}
