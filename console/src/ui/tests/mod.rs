//! Drives the console's state with keys against a stand-in server, with no terminal, network or clock.

mod actions;
mod documents;
mod fixture;
mod hints;
mod link;
mod lists;
mod screens;
mod server;

use std::{collections::VecDeque, time::Duration};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::{Terminal, backend::TestBackend, buffer::Buffer, layout::Size};
use server::Server;
use switchboard_shared::{
    api::Call,
    model::{Changes, Delivery},
};

use super::{
    effect::{Effect, Request},
    message::Message,
    state::State,
    update::update,
    view::{self, Look},
};
use crate::{client::ClientError, text};

const SMALL: Size = Size { width: 80, height: 24 };
const LARGE: Size = Size { width: 160, height: 48 };
const FULL: Look = Look { ascii: false, colour: true };

struct Console {
    state: State,
    server: Server,
    uptime: Duration,
    /// The poll that the server holds.
    poll: Option<Request>,
    /// While the link is slow, requests wait in `unanswered`.
    slow: bool,
    unanswered: VecDeque<Request>,
    /// Every request but polls, as its method, target and body.
    asked: Vec<String>,
    /// The effects that are not requests.
    effects: Vec<Effect>,
}

impl Console {
    fn start(server: Server, size: Size) -> Self {
        let mut console = Self {
            state: State::new("https://hooks.example.com", false),
            server,
            uptime: Duration::ZERO,
            poll: None,
            slow: false,
            unanswered: VecDeque::new(),
            asked: Vec::new(),
            effects: Vec::new(),
        };
        console.send(Message::Resize(size));
        console.send(Message::Woke);
        console
    }

    fn connected(server: Server, size: Size) -> Self {
        let mut console = Self::start(server, size);
        console.answer_poll(|changes| changes.gap = true);
        console
    }

    fn busy() -> Self {
        Self::connected(fixture::busy(), SMALL)
    }

    fn send(&mut self, message: Message) {
        for effect in update(&mut self.state, message, self.uptime) {
            match effect {
                Effect::Request(request) => match call(&request) {
                    Call::PollChanges(_) => self.poll = Some(request),
                    _ => {
                        let encoded = request.encoded.as_ref().unwrap();
                        let (target, body) =
                            (&encoded.target["/api/v1".len()..], str::from_utf8(&encoded.body).unwrap());
                        self.asked.push(format!("{} {target} {body}", encoded.method).trim().to_owned());
                        self.unanswered.push_back(request);
                    }
                },
                other => self.effects.push(other),
            }
        }
        if !self.slow {
            self.answer_all();
        }
    }

    fn answer_all(&mut self) {
        while !self.unanswered.is_empty() {
            self.answer_one();
        }
    }

    fn answer_one(&mut self) {
        if let Some(request) = self.unanswered.pop_front() {
            let answer = self.server.answer(call(&request));
            self.send((request.reply)(answer));
        }
    }

    fn answer_poll(&mut self, fill: impl FnOnce(&mut Changes)) {
        let mut changes = self.server.no_changes(self.uptime);
        fill(&mut changes);
        switchboard_engine::front::assess(&mut changes.overview);
        let reply = self.poll.take().unwrap().reply;
        self.send(reply(Ok(serde_json::to_vec(&changes).unwrap().into())));
    }

    fn fail_poll(&mut self, error: ClientError) {
        let reply = self.poll.take().unwrap().reply;
        self.send(reply(Err(error)));
    }

    fn drop_link(&mut self) {
        self.fail_poll(ClientError::Unreachable {
            url: self.state.url.clone(),
            cause: "Connection refused".to_owned(),
            timed_out: false,
        });
    }

    /// Stores deliveries on the server, and tells the console.
    fn change(&mut self, deliveries: Vec<Delivery>) {
        self.server.store(&deliveries);
        self.answer_poll(|changes| changes.deliveries = deliveries);
    }

    fn wait(&mut self, seconds: u64) {
        self.uptime += Duration::from_secs(seconds);
        self.send(Message::Tick);
    }

    /// Each letter is a key. `\n` is Enter, `\x1b` Esc, `→` the arrow and `⇟` Page Down.
    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\x1b' => KeyCode::Esc,
                '\t' => KeyCode::Tab,
                '→' => KeyCode::Right,
                '⇟' => KeyCode::PageDown,
                '⇞' => KeyCode::PageUp,
                letter => KeyCode::Char(letter),
            };
            self.send(Message::Key(KeyEvent::new(code, KeyModifiers::NONE)));
        }
        self
    }

    fn posts(&self) -> Vec<&str> {
        let posts = self.asked.iter().filter_map(|request| request.strip_prefix("POST "));
        posts.filter(|request| !request.starts_with("/jobs/count")).collect()
    }

    fn buffer(&self, look: Look) -> Buffer {
        let mut terminal =
            Terminal::new(TestBackend::new(self.state.size.width, self.state.size.height)).unwrap();
        terminal.draw(|frame| view::draw(frame, &self.state, look)).unwrap().buffer.clone()
    }

    fn screen(&self) -> String {
        as_text(&self.buffer(FULL))
    }

    #[track_caller]
    fn shows(&self, wanted: &str) {
        let screen = self.screen();
        assert!(screen.contains(wanted), "`{wanted}` is not on the screen:\n{screen}");
    }
}

fn call(request: &Request) -> Call {
    let encoded = request.encoded.as_ref().unwrap();
    Call::parse(&encoded.method, &encoded.target, &encoded.body).unwrap()
}

/// Times are put in UTC, so that the text is the same in every time zone.
fn as_text(buffer: &Buffer) -> String {
    let rows = buffer.content.chunks(usize::from(buffer.area.width).max(1));
    let line = |cells: &[ratatui::buffer::Cell]| cells.iter().map(|cell| cell.symbol()).collect::<String>();
    let mut screen = rows.map(|cells| line(cells).trim_end().to_owned()).collect::<Vec<_>>().join("\n");
    screen = screen.replace(&text::date_and_time(fixture::NOW)[..10], "2027-01-02");
    for minutes in 0..5 {
        let time = fixture::NOW - Duration::from_secs(60 * minutes);
        screen = screen.replace(&text::time_of_day(time)[..6], &time.to_utc().format("%H:%M:").to_string());
    }
    screen
}
