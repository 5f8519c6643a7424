//! What help lists, straight from the key table, and how much of it fits. Drawing needs it, and so does scrolling.

use ratatui::layout::{Constraint::Length, Rect};

use super::{
    keys::{self, BINDINGS, Binding, Place},
    layout::{self, BORDERS},
    state::State,
};

const WIDTH: u16 = 84;
/// On a narrower terminal, two columns would cut their lines.
const TWO_COLUMNS: u16 = 80;

pub enum Entry {
    Heading(String),
    Key(&'static Binding),
    Gap,
    CommonMarks,
    RareMarks,
}

pub struct Sheet {
    pub columns: Vec<Vec<Entry>>,
    /// What help lies over.
    pub behind: Rect,
}

impl Sheet {
    pub fn new(state: &State) -> Self {
        let here = keys::page(state);
        let heading = if let Place::On(screen) = here { screen.to_string() } else { "This page".to_owned() };
        let mut local = section(&heading, here);
        if state.tour.is_some() {
            local.extend(section("Demo", Place::Demo));
        }
        let mut common = section("Everywhere", Place::Browsing);
        common.extend(entries(Place::Anywhere));
        common.extend([Entry::Gap, Entry::Heading("Tries".to_owned()), Entry::CommonMarks, Entry::RareMarks]);
        let columns = if state.size.width >= TWO_COLUMNS {
            vec![local, common]
        } else {
            vec![local.into_iter().chain([Entry::Gap]).chain(common).collect()]
        };
        let frame = layout::frame(state);
        Self { columns, behind: frame.tabs.union(frame.tour) }
    }

    fn lines(&self) -> usize {
        self.columns.iter().map(Vec::len).max().unwrap_or(0)
    }

    pub fn area(&self) -> Rect {
        self.behind.centered(Length(WIDTH), Length(self.lines() as u16 + BORDERS))
    }

    /// How many lines are in view.
    pub fn height(&self) -> usize {
        self.area().height.saturating_sub(BORDERS).into()
    }

    /// How many are not.
    pub fn hidden(&self) -> usize {
        self.lines().saturating_sub(self.height())
    }
}

fn section(heading: &str, place: Place) -> Vec<Entry> {
    std::iter::once(Entry::Heading(heading.to_owned())).chain(entries(place)).collect()
}

fn entries(place: Place) -> impl Iterator<Item = Entry> {
    BINDINGS
        .iter()
        .filter(move |binding| binding.places.contains(&place) && !binding.help.is_empty())
        .map(Entry::Key)
}
