//! Everything that commands print goes through here, and is made safe for a terminal on the way.
//!
//! Results go to standard output, and remarks to standard error. A failed write stops nothing, so that
//! `apply --yes | head -1` still applies. Commands that would print for ever ask [`is_closed`].

mod ask;
mod table;

use std::{
    fmt::Display,
    fs::File,
    io::{self, IsTerminal, Write},
    os::fd::AsFd,
    sync::OnceLock,
};

pub use ask::{Consent, ask, read_secret};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
pub(crate) use table::cells;
pub use table::{Cell, Row, Table, Tone, fields, line_of};

use crate::text;

static WRITE_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Writes bytes as they are. The caller answers for their being safe.
pub fn exact(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        WRITE_ERROR.set(error).ok();
    }
}

pub fn is_closed() -> bool {
    WRITE_ERROR.get().is_some()
}

/// Why output was lost, unless its reader simply had enough.
pub fn write_error() -> Option<&'static io::Error> {
    WRITE_ERROR.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
}

pub fn is_terminal() -> bool {
    io::stdout().is_terminal()
}

/// Whether output is redirected to a file. A pipe may well end at a terminal.
pub fn is_file() -> bool {
    let stdout = io::stdout().as_fd().try_clone_to_owned().map(File::from);
    stdout.and_then(|file| file.metadata()).is_ok_and(|metadata| metadata.is_file())
}

pub fn line(text: impl Display) {
    exact(format!("{}\n", text::clean(&text.to_string())).as_bytes());
}

pub fn lines(text: &str) {
    exact(format!("{}\n", text::clean_lines(text.trim_end())).as_bytes());
}

/// Text for a program to read back. It is changed only if it holds something unsafe and may reach a terminal.
pub fn document(text: &str) {
    if is_harmless(text) || is_file() { exact(text.as_bytes()) } else { lines(text) }
}

/// Whether the only controls in `text` are tabs and line ends.
pub fn is_harmless(text: &str) -> bool {
    text.lines().all(|line| !line.contains(|c| c != '\t' && text::is_unsafe(c)))
}

/// One object a line.
pub fn json_lines<'a, T: Serialize + 'a>(values: impl IntoIterator<Item = &'a T>) {
    let mut lines = String::new();
    for json in values.into_iter().flat_map(serde_json::to_string) {
        lines.extend([&text::clean_json(&json), "\n"]);
    }
    exact(lines.as_bytes());
}

pub fn remark(text: impl Display) {
    writeln!(io::stderr(), "{}", text::clean_lines(&text.to_string())).ok();
}

/// Whether results are for people or for scripts.
#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, one object a line
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
}

impl Format {
    /// Prints `value` as JSON, or else lets `for_people` print it.
    pub fn show<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T)) {
        if self.json { json_lines([value]) } else { for_people(value) }
    }

    pub fn say(self, value: &impl Serialize, sentence: impl Display) {
        self.show(value, |_| line(sentence));
    }
}

/// A bar on standard error, if that is a terminal. It goes when it is dropped.
pub fn progress_bar(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:20} {percent:>3}%  {wide_msg} {eta} left");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// HTTP headers after a blank line, if there are any.
pub fn headers(headers: &[(String, String)]) {
    if !headers.is_empty() {
        line("");
        fields(headers.iter().cloned());
    }
}
