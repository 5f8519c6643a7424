//! Where the panels go. Drawing needs it, and so does paging.

use ratatui::layout::{
    Constraint::{self, Fill, Length},
    Layout, Rect, Size, Spacing,
};

use super::state::{Focus, Link, Screen, State, Topic};

pub const SMALLEST: Size = Size { width: 60, height: 16 };
/// From this width on, details stand beside their list instead of below it.
const WIDE: u16 = 140;
pub const BORDERS: u16 = 2;
const MOST_JOBS_SHOWN: usize = 2;
const DETAIL_LINES: usize = 12;
const FEWEST_LATEST: usize = 9;
/// In fewer lines, the Server screen shows only the list that has the keys.
const BOTH_SERVER_LISTS: u16 = 13;

pub struct Frame {
    pub header: Rect,
    pub tabs: Rect,
    pub banners: Rect,
    pub body: Rect,
    pub status: Rect,
    pub tour: Rect,
    pub footer: Rect,
}

pub fn frame(state: &State) -> Frame {
    let lost = matches!(state.link, Link::Lost { .. });
    let banners = state.overview.as_ref().map_or(0, |overview| {
        usize::from(lost) * (1 + reason_lines(state))
            + usize::from(!overview.server.unreachable_hubs.is_empty())
            + overview.jobs.len().min(MOST_JOBS_SHOWN)
    });
    let tour = u16::from(state.tour.is_some());
    let rows = [Length(1), Length(1), Length(banners as u16), Fill(1), Length(1), Length(tour), Length(1)];
    let [header, tabs, banners, body, status, tour, footer] = Layout::vertical(rows).areas(state.size.into());
    Frame { header, tabs, banners, body, status, tour, footer }
}

/// The lines for saying why the link is down.
pub fn reason_lines(state: &State) -> usize {
    if is_wide(state) { 1 } else { 2 }
}

pub fn is_wide(state: &State) -> bool {
    state.size.width >= WIDE
}

/// Panels share the border between them.
fn stacked<const N: usize>(area: Rect, heights: [Constraint; N]) -> [Rect; N] {
    Layout::vertical(heights).spacing(Spacing::Overlap(1)).areas(area)
}

fn beside<const N: usize>(area: Rect, widths: [Constraint; N]) -> [Rect; N] {
    Layout::horizontal(widths).spacing(Spacing::Overlap(1)).areas(area)
}

fn boxed(lines: usize, most: u16) -> Constraint {
    Length(u16::try_from(lines).unwrap_or(u16::MAX).saturating_add(BORDERS).min(most))
}

/// The screen's own panels, and below them the latest rows if there is room.
fn above_latest(state: &State) -> (Rect, Option<Rect>) {
    let body = frame(state).body;
    let (sources, destinations) = (state.sources().len(), state.destinations().len());
    let needed = match state.screen {
        Screen::Overview => state.concerns().len().max(1) + 1 + sources.max(destinations) * 3 + 1,
        Screen::Destinations => destinations + 2 + DETAIL_LINES,
        Screen::Sources => sources + 2 + DETAIL_LINES,
        Screen::Deliveries | Screen::Events | Screen::Server => return (body, None),
    };
    if usize::from(body.height) < needed + FEWEST_LATEST {
        return (body, None);
    }
    let [above, latest] = stacked(body, [boxed(needed, body.height), Fill(1)]);
    (above, Some(latest))
}

pub fn latest(state: &State) -> Option<Rect> {
    above_latest(state).1
}

/// The concerns, and the flow.
pub fn overview(state: &State) -> [Rect; 2] {
    let (area, _) = above_latest(state);
    let flow = state.sources().len().max(state.destinations().len()).min(10) as u16 * 2 + BORDERS;
    let most = area.height.saturating_sub(flow).max(area.height / 4).max(BORDERS + 1);
    stacked(area, [boxed(state.concerns().len().max(1), most), Fill(1)])
}

/// A list of deliveries or events, and the details of the selected one.
pub fn list_and_details(state: &State) -> [Rect; 2] {
    let body = frame(state).body;
    let lines = if state.screen == Screen::Deliveries { 6 } else { 4 };
    if is_wide(state) {
        beside(body, [Fill(5), Fill(3)])
    } else {
        stacked(
            body,
            [Fill(1), boxed(lines + usize::from(body.height.saturating_sub(22) / 3), body.height / 2)],
        )
    }
}

/// An event's deliveries, and the start of its body.
pub fn event_preview(details: Rect) -> [Rect; 2] {
    stacked(details, [boxed(5, details.height / 2), Fill(1)])
}

/// The table of sources or destinations, and what is below it.
pub fn table_and_details(state: &State) -> [Rect; 2] {
    let (area, latest) = above_latest(state);
    let rows =
        if state.screen == Screen::Sources { state.sources().len() } else { state.destinations().len() };
    stacked(area, [boxed(rows + 1, if latest.is_some() { area.height } else { area.height / 2 }), Fill(1)])
}

/// A destination's settings and its ledger, or a source's settings and its routes.
pub fn halves(area: Rect) -> [Rect; 2] {
    beside(area, [Fill(1), Fill(1)])
}

/// The facts, the refusals, the doctor's verdict and the actions.
pub fn server(state: &State) -> [Rect; 4] {
    let body = frame(state).body;
    let has_usage = state.overview.as_ref().is_some_and(|overview| overview.server.usage.is_some());
    let [facts, rest] = stacked(body, [boxed(2 + usize::from(has_usage), body.height), Fill(1)]);
    if is_wide(state) {
        let [refusals, right] = halves(rest);
        let [verdict, actions] = stacked(right, [Length(8), Fill(1)]);
        return [facts, refusals, verdict, actions];
    }
    if rest.height < BOTH_SERVER_LISTS {
        let [refusals, verdict] = stacked(rest, [Fill(1), boxed(3, rest.height / 2)]);
        return match state.focus {
            Focus::Main => [facts, refusals, verdict, Rect::ZERO],
            Focus::Side => [facts, Rect::ZERO, Rect::ZERO, rest],
        };
    }
    let [refusals, verdict, actions] = stacked(rest, [Fill(4), Length(5), Fill(3)]);
    [facts, refusals, verdict, actions]
}

/// The deliveries that a page is about, if any, and its document.
pub fn reader(state: &State) -> (Option<Rect>, Rect) {
    let body = frame(state).body;
    let lines = match state.topic() {
        Some(Topic::Delivery(_)) => 3,
        Some(Topic::Event(id)) => {
            1 + state.details.event.get(id).map_or(1, |detail| detail.deliveries.len().max(1))
        }
        _ => return (None, body),
    };
    let [summary, document] = stacked(body, [boxed(lines, body.height / 2), Fill(1)]);
    (Some(summary), document)
}

/// How many rows fit in a panel that has a line of column titles.
pub fn rows_in(panel: Rect) -> usize {
    panel.height.saturating_sub(BORDERS + 1).into()
}

/// How many rows the list that has the keys shows.
pub fn page_height(state: &State) -> usize {
    match (state.screen, state.focus) {
        _ if state.topic().is_some() => rows_in(reader(state).1) + 1,
        (Screen::Overview, _) => rows_in(overview(state)[1]) / 2,
        (Screen::Deliveries | Screen::Events, _) => rows_in(list_and_details(state)[0]),
        (Screen::Destinations, Focus::Side) => rows_in(table_and_details(state)[1]),
        (Screen::Destinations | Screen::Sources, _) => rows_in(table_and_details(state)[0]),
        (Screen::Server, Focus::Main) => rows_in(server(state)[1]),
        (Screen::Server, Focus::Side) => rows_in(server(state)[3]),
    }
}
