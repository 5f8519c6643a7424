//! A bounded window onto one of the server's lists, newest first.

use std::collections::{BTreeMap, BTreeSet};

use switchboard_shared::{
    Cursor, Serial,
    model::{Listed, Order, Page},
};

use super::Motion;

pub const PAGE: usize = 200;
/// The next page is asked for when the selection comes this close to an edge.
const MARGIN: usize = 80;
const MOST_ROWS: usize = 5 * PAGE;

/// A page that the window needs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Load {
    ticket: u64,
    pub order: Order,
    pub cursor: Option<Cursor>,
    /// Whether it takes the place of the rows, instead of adding to them.
    replaces: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Anchor {
    /// The selection follows new rows.
    Newest,
    Row(Cursor),
    /// The oldest row, which is still on its way.
    Oldest,
}

/// How far the window can move.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reach {
    /// The server gives the list in either order.
    BothWays,
    /// The server gives it only newest first, so the way back up is by bookmarks.
    Downwards,
    /// It is only for a glance at the newest rows.
    FirstPage,
}

/// One page is on its way at a time.
#[derive(Debug)]
enum Fetch<T> {
    Idle,
    Awaited {
        load: Load,
        /// Changes that came meanwhile, which the page may predate.
        overtaking: BTreeMap<Cursor, T>,
    },
    /// Nothing is asked for until the server has answered a poll again.
    Failed(String),
}

#[derive(Debug)]
pub struct List<T> {
    /// Those past `older` are from before a gap, and stay in view until pages have covered them again.
    rows: Vec<T>,
    anchor: Anchor,
    /// The line of the panel that the selection is on, so that new rows do not move it.
    line: usize,
    /// Where the list goes on past each edge of the window, if it does.
    newer: Option<Cursor>,
    older: Option<Cursor>,
    /// The oldest new row that only the server can match against the filter.
    expected: Option<Cursor>,
    reach: Reach,
    /// Where each page that was read on the way down began.
    bookmarks: BTreeSet<Cursor>,
    fetch: Fetch<T>,
    tickets: u64,
    /// Whether the rows belong to the present filter and end of the list.
    loaded: bool,
    /// Whether they have to be loaded again.
    stale: bool,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            anchor: Anchor::Newest,
            line: 0,
            newer: None,
            older: None,
            expected: None,
            reach: Reach::Downwards,
            bookmarks: BTreeSet::new(),
            stale: true,
            fetch: Fetch::Idle,
            tickets: 0,
            loaded: false,
        }
    }
}

impl<T: Listed + Clone> List<T> {
    pub fn new(reach: Reach) -> Self {
        Self { reach, ..Self::default() }
    }

    pub fn rows(&self) -> &[T] {
        &self.rows
    }

    pub fn error(&self) -> Option<&str> {
        match &self.fetch {
            Fetch::Failed(error) => Some(error),
            Fetch::Idle | Fetch::Awaited { .. } => None,
        }
    }

    fn awaited(&self) -> Option<Load> {
        match self.fetch {
            Fetch::Awaited { load, .. } => Some(load),
            Fetch::Idle | Fetch::Failed(_) => None,
        }
    }

    /// Gives up on the awaited page, so that its answer is ignored.
    fn abandon_if(&mut self, unwanted: impl FnOnce(Load) -> bool) {
        if self.awaited().is_some_and(unwanted) {
            self.fetch = Fetch::Idle;
        }
    }

    pub fn follows(&self) -> bool {
        self.anchor == Anchor::Newest
    }

    pub fn is_loaded(&self) -> bool {
        self.loaded
    }

    /// Whether an empty window means an empty list.
    pub fn is_complete(&self) -> bool {
        self.loaded && !self.has_older() && (self.follows() || !self.has_newer())
    }

    pub fn has_newer(&self) -> bool {
        self.newer.is_some()
    }

    pub fn has_older(&self) -> bool {
        self.older.is_some() && self.reach != Reach::FirstPage
    }

    fn fresh_rows(&self) -> usize {
        self.rows.partition_point(|row| self.older.is_none_or(|edge| row.cursor() >= edge))
    }

    fn needs_older(&self) -> bool {
        self.has_older() && self.fresh_rows() < self.index() + MARGIN
    }

    pub fn index(&self) -> usize {
        let last = self.rows.len().saturating_sub(1);
        match self.anchor {
            Anchor::Newest => 0,
            Anchor::Row(cursor) => self.position(cursor).unwrap_or_else(|next| next.min(last)),
            Anchor::Oldest => last,
        }
    }

    pub fn selected(&self) -> Option<&T> {
        self.rows.get(self.index())
    }

    /// The index of the first row in a panel of `height` lines.
    pub fn top(&self, height: usize) -> usize {
        let line = self.line.min(height.saturating_sub(1));
        self.index().saturating_sub(line).min(self.rows.len().saturating_sub(height))
    }

    pub fn visible(&self, height: usize) -> impl Iterator<Item = &T> {
        self.rows.iter().skip(self.top(height)).take(height)
    }

    fn position(&self, cursor: Cursor) -> Result<usize, usize> {
        self.rows.binary_search_by(|row| cursor.cmp(&row.cursor()))
    }

    /// Stops following, so that the selected row can be watched.
    pub fn hold(&mut self) {
        if let Some(row) = self.selected() {
            self.anchor = Anchor::Row(row.cursor());
        }
    }

    pub fn go(&mut self, motion: Motion, height: usize) {
        let target = motion.from(self.index(), self.rows.len(), height);
        self.line = target.saturating_sub(self.top(height)).min(height.saturating_sub(1));
        let up_from_the_top = motion.is_upward() && self.index() == 0 && !self.has_newer();
        if motion == Motion::First || up_from_the_top {
            self.anchor = Anchor::Newest;
            if self.has_newer() || self.awaited().is_some() {
                self.reload();
            }
        } else if motion == Motion::Last && self.reach == Reach::BothWays && self.has_older() {
            self.anchor = Anchor::Oldest;
            self.reload();
        } else if let Some(cursor) = self.rows.get(target).map(Listed::cursor) {
            if self.anchor == Anchor::Oldest {
                self.abandon_if(|_| true);
                self.loaded = true;
            }
            self.anchor = Anchor::Row(cursor);
        }
    }

    /// For a new filter. The old rows stay until the first page is here.
    pub fn restart(&mut self) {
        self.anchor = Anchor::Newest;
        self.reload();
    }

    /// For another list altogether.
    pub fn clear(&mut self) {
        *self = Self { tickets: self.tickets, ..Self::new(self.reach) };
    }

    fn reload(&mut self) {
        self.fetch = Fetch::Idle;
        self.loaded = false;
        self.stale = true;
    }

    /// The server has answered a poll, so a load that failed is worth another try.
    pub fn recover(&mut self, outdated: bool) {
        if self.error().is_some() {
            self.fetch = Fetch::Idle;
        }
        self.stale |= outdated;
    }

    /// There may be rows from `cursor` on that only the server can match against the filter.
    pub fn expect_from(&mut self, cursor: Cursor) {
        if self.rows.first().is_none_or(|newest| newest.cursor() < cursor) {
            self.expected = Some(self.expected.map_or(cursor, |earlier| earlier.min(cursor)));
        }
    }

    /// The page to ask for now, if any.
    pub fn next_load(&mut self) -> Option<Load> {
        if !matches!(self.fetch, Fetch::Idle) {
            return None;
        }
        self.newer = self.newer.or(self.expected.take().map(just_below));
        let index = self.index();
        let (order, cursor, replaces) = match self.anchor {
            Anchor::Oldest if self.stale => (Order::Oldest, None, true),
            // A search gets to its end, however many gaps there are meanwhile.
            _ if self.loaded && self.needs_older() => (Order::Newest, self.older, false),
            Anchor::Row(_) if self.stale && self.reach == Reach::BothWays => {
                (Order::Newest, self.rows.get(index.saturating_sub(MARGIN)).map(just_above), true)
            }
            // A list that only starts at its top stays as it is for a reader who is far down.
            _ if self.stale && (self.follows() || (!self.has_newer() && index < PAGE / 2)) => {
                (Order::Newest, None, true)
            }
            _ if !self.has_newer() || index >= MARGIN => return None,
            _ if self.reach == Reach::BothWays => (Order::Oldest, self.newer, false),
            _ => (Order::Newest, self.bookmark_above(), true),
        };
        match cursor {
            Some(start) if self.reach == Reach::Downwards => self.bookmarks.extend([start]),
            _ => self.bookmarks.clear(),
        }
        self.stale &= !replaces;
        self.tickets += 1;
        let load = Load { ticket: self.tickets, order, cursor, replaces };
        self.fetch = Fetch::Awaited { load, overtaking: BTreeMap::new() };
        Some(load)
    }

    /// Where the page above the window begins, unless that is the top.
    fn bookmark_above(&self) -> Option<Cursor> {
        self.bookmarks.iter().copied().find(|&start| Some(just_below(start)) > self.newer)
    }

    /// Takes the answer to a load. `matches` says whether a changed row belongs, where that can be told here.
    pub fn fill(&mut self, load: Load, page: Result<Page<T>, String>, matches: impl Fn(&T) -> Option<bool>) {
        let overtaking = match &mut self.fetch {
            Fetch::Awaited { load: awaited, overtaking } if *awaited == load => std::mem::take(overtaking),
            _ => return,
        };
        self.fetch = Fetch::Idle;
        let page = match page {
            Ok(page) => page,
            Err(error) => {
                self.stale |= load.replaces;
                self.fetch = Fetch::Failed(error);
                return;
            }
        };
        if !self.loaded {
            self.rows.clear();
            self.older = None;
        }
        if load.replaces {
            self.newer = load.cursor.map(just_below);
        }
        match load.order {
            Order::Newest => {
                let is_above =
                    |row: &T| !load.replaces && load.cursor.is_some_and(|start| row.cursor() >= start);
                self.rows.retain(|row| is_above(row) || page.next.is_some_and(|end| row.cursor() < end));
                self.older = page.next;
            }
            Order::Oldest => self.newer = page.next,
        }
        let is_first_page = !std::mem::replace(&mut self.loaded, true);
        page.items.into_iter().for_each(|row| self.put(row));
        if self.anchor == Anchor::Oldest || (is_first_page && !self.follows()) {
            self.hold();
        }
        if !self.needs_older() {
            self.rows.truncate(self.fresh_rows());
        }
        self.patch(overtaking.into_values(), matches);
    }

    /// Takes new and changed rows. The selected row stays even if it stops matching, so it can be watched.
    pub fn patch(&mut self, changed: impl IntoIterator<Item = T>, matches: impl Fn(&T) -> Option<bool>) {
        for row in changed {
            let cursor = row.cursor();
            if let Fetch::Awaited { overtaking, .. } = &mut self.fetch {
                overtaking.insert(cursor, row.clone());
            }
            let inside =
                self.newer.is_none_or(|edge| cursor <= edge) && self.older.is_none_or(|edge| cursor >= edge);
            if self.position(cursor).is_ok() || (self.loaded && inside && matches(&row) == Some(true)) {
                self.put(row);
            }
        }
        if let Fetch::Awaited { overtaking, .. } = &mut self.fetch
            && overtaking.len() > MOST_ROWS
        {
            overtaking.clear();
            self.stale = true;
        }
        let anchor = self.anchor;
        self.rows.retain(|row| matches(row) != Some(false) || anchor == Anchor::Row(row.cursor()));
        self.trim();
    }

    fn put(&mut self, row: T) {
        match self.position(row.cursor()) {
            Ok(index) => self.rows[index] = row,
            Err(index) => self.rows.insert(index, row),
        }
    }

    /// Drops the rows furthest from the selection. A page asked for past a moved edge would leave a hole.
    fn trim(&mut self) {
        if self.rows.len() <= MOST_ROWS {
            return;
        }
        let first = self.index().saturating_sub(MOST_ROWS / 2).min(self.rows.len() - MOST_ROWS);
        if first + MOST_ROWS < self.rows.len() {
            self.rows.truncate(first + MOST_ROWS);
            self.older = self.older.max(self.rows.last().map(Listed::cursor));
            self.abandon_if(|load| !load.replaces && load.order == Order::Newest);
        }
        if first > 0 {
            self.rows.drain(..first);
            self.newer = self.rows.first().map(Listed::cursor);
            self.abandon_if(|load| !load.replaces && load.order == Order::Oldest);
        }
    }
}

/// A position between a row's event and all newer ones.
fn just_above(row: &impl Listed) -> Cursor {
    Cursor { serial: Serial::new(row.cursor().serial.number() + 1), number: 0 }
}

/// A position between a cursor's event and all older ones.
fn just_below(cursor: Cursor) -> Cursor {
    Cursor { serial: Serial::new(cursor.serial.number() - 1), number: u32::MAX }
}
