//! Takes over the terminal, and gives it back on every way out.

use std::{
    io::{self, BufWriter, Stdout, stdout},
    panic,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use crossterm::{
    clipboard::CopyToClipboard,
    cursor::Show,
    event::{DisableBracketedPaste, EnableBracketedPaste},
    execute,
    terminal::{
        Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
    },
};
use ratatui::{Frame, backend::CrosstermBackend};
use rustix::process::{Signal, kill_current_process_group};

/// A whole frame goes out in one write, so that it does not tear.
const FRAME_BYTES: usize = 128 * 1024;

static TAKEN_OVER: AtomicBool = AtomicBool::new(false);

pub struct Terminal(ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>);

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let print_panic = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore();
            print_panic(panic);
        }));
        let terminal = Self(blank()?);
        take_over()?;
        Ok(terminal)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        if !TAKEN_OVER.load(SeqCst) {
            return Err(io::Error::other("The console stopped, because another thread panicked."));
        }
        self.0.draw(draw).map(drop)
    }

    /// By OSC 52, which also works over SSH.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(self.0.backend_mut(), CopyToClipboard::to_clipboard_from(text))
    }

    /// Returns when the shell lets the program go on.
    pub fn suspend(&mut self) -> io::Result<()> {
        restore();
        // As the terminal itself would do it, so that a script that started the console stops too.
        kill_current_process_group(Signal::TSTP)?;
        self.0 = blank()?;
        take_over()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn blank() -> io::Result<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>> {
    ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(FRAME_BYTES, stdout())))
}

fn take_over() -> io::Result<()> {
    TAKEN_OVER.store(true, SeqCst);
    enable_raw_mode()?;
    execute!(stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableBracketedPaste)
}

/// Only once, or the cursor would move back over a panic's message. A terminal that is gone gives errors.
fn restore() {
    if TAKEN_OVER.swap(false, SeqCst) {
        execute!(stdout(), DisableBracketedPaste, LeaveAlternateScreen, Show).ok();
        disable_raw_mode().ok();
    }
}
