//! The loop that feeds the state with keys, answers and time, and carries out its effects.

use std::{
    collections::VecDeque,
    env, io,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::Context;
use crossterm::event::{Event, EventStream, KeyEventKind};
use futures_util::StreamExt;
use ratatui::layout::Size;
use tokio::{
    task::{JoinError, JoinSet, spawn_blocking},
    time::sleep,
};

use super::{
    Options,
    effect::{Effect, Request},
    message::Message,
    samples,
    state::State,
    terminal::Terminal,
    update::update,
    view::{self, Look},
};
use crate::{client::Client, signals};

/// Keys that have piled up share a frame, so a slow terminal never falls behind a held key.
const KEYS_PER_FRAME: usize = 64;
/// The allocator gives memory back only while it is busy, so a quiet console would hold what a large body took.
const RELEASE_MEMORY_EVERY: Duration = Duration::from_secs(2);

/// Runs the console until the person quits.
pub async fn run(client: Client, options: Options) -> anyhow::Result<()> {
    let client = client.watchful()?;
    let look =
        Look { ascii: options.ascii, colour: env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) };
    let mut stop = pin!(signals::stop_requested()?);
    let mut terminal = Terminal::open().context("Cannot set up the terminal")?;
    let mut input = EventStream::new().ready_chunks(KEYS_PER_FRAME);
    let mut tasks = JoinSet::new();
    let mut state = State::new(client.url(), options.demo);
    let mut inbox = VecDeque::from([resized()?, Message::Woke]);
    let started = Instant::now();
    let mut released = started;
    loop {
        while let Some(message) = inbox.pop_front() {
            for effect in update(&mut state, message, started.elapsed()) {
                let client = client.clone();
                match effect {
                    Effect::Request(request) => drop(tasks.spawn(ask(client, request))),
                    Effect::Send(sending, sources) => drop(tasks.spawn(async move {
                        Ok(Message::Done(samples::send(&client, sending, &sources).await))
                    })),
                    Effect::Copy(text) => terminal.copy(&text)?,
                    Effect::Suspend => {
                        terminal.suspend()?;
                        inbox.extend([resized()?, Message::Woke]);
                    }
                    Effect::Quit => return Ok(()),
                    Effect::Fail(error) => return Err(error.into()),
                }
            }
        }
        terminal.draw(|frame| view::draw(frame, &state, look))?;
        if released.elapsed() >= RELEASE_MEMORY_EVERY {
            mimalloc::collect(true);
            released = Instant::now();
        }
        tokio::select! {
            biased;
            () = &mut stop => return Ok(()),
            events = input.next() => {
                let Some(events) = events else { return Ok(()) };
                for event in events {
                    inbox.extend(translate(event?));
                }
            }
            Some(answered) = tasks.join_next() => inbox.push_back(answered??),
            () = sleep(view::next_frame(&state)) => inbox.push_back(Message::Tick),
        }
    }
}

async fn ask(client: Client, request: Request) -> Result<Message, JoinError> {
    let Request { delay, encoded, reply } = request;
    if !delay.is_zero() {
        sleep(delay).await;
    }
    let body = match encoded {
        Ok(encoded) => client.send(encoded).await,
        Err(error) => Err(error),
    };
    spawn_blocking(|| reply(body)).await
}

fn translate(event: Event) -> Option<Message> {
    match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => Some(Message::Key(key)),
        Event::Paste(text) => Some(Message::Paste(text)),
        Event::Resize(width, height) => Some(Message::Resize(Size { width, height })),
        _ => None,
    }
}

fn resized() -> io::Result<Message> {
    crossterm::terminal::size().map(|size| Message::Resize(size.into()))
}
