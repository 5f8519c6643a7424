//! Questions for the person at the terminal.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use switchboard_shared::Secret;

use crate::{exit::Exit, text};

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Consent {
    /// Go ahead without asking
    #[arg(short, long)]
    pub yes: bool,
}

impl Consent {
    /// Asks whether to do `action`, such as "resend 3 deliveries". Anything but a yes is an error.
    pub fn to(self, action: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        let Some(answer) = ask(&format!("Really {action}? [y/N]"))? else {
            return Err(Exit::Usage.because(format!("Nothing was done. Pass --yes to {action}.")));
        };
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Exit::Failed.because("Nothing was done.")),
        }
    }
}

/// The line that is typed in answer, or `None` in a script.
pub fn ask(question: &str) -> io::Result<Option<String>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    write!(io::stderr(), "{} ", text::clean(question))?;
    read_line().map(Some)
}

fn read_line() -> io::Result<String> {
    io::stdin().lines().next().unwrap_or_else(|| Ok(String::new()))
}

/// Reads a secret from standard input, unseen if it is typed. An argument would show in `ps` and history.
pub fn read_secret(what: &str) -> Result<Secret> {
    let terminal = console::Term::stderr();
    let secret = Secret::from(if io::stdin().is_terminal() && terminal.is_term() {
        terminal.write_str(&format!("Paste the {what} (it is not shown): "))?;
        terminal.read_secure_line()?
    } else {
        read_line()?
    });
    if secret.expose().is_empty() {
        return Err(Exit::Usage.because(format!("No {what} was given. Type it, or pipe it in.")));
    }
    Ok(secret)
}
