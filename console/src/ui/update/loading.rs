//! Asks for whatever the panels in view are missing, and for nothing else.

use bytes::Bytes;
use switchboard_shared::{
    DeliveryId, EventId,
    api::{
        Endpoint, GetDelivery, GetEvent, GetEventBody, GetRefusal, ListActions, ListDeliveries, ListEvents,
        ListLedger, ListRefusals,
    },
    model::{Delivery, DeliveryFilter, Event, EventFilter, Listed, Page},
};

use super::Step;
use crate::ui::{
    effect::{Effect, Request},
    layout,
    message::{Answer, Loaded},
    state::{Filtered, Link, List, Load, PAGE, Screen, Topic, pages},
};

const LIMIT: Option<u32> = Some(PAGE as u32);

impl Step<'_> {
    pub(super) fn load_what_is_missing(&mut self) {
        // A body can be large, so it goes as soon as it is out of view, and before another is asked for.
        self.state.details.body.keep_only(self.body_in_view());
        if self.state.link != Link::Live {
            return;
        }
        match (self.state.topic(), self.state.screen) {
            (Some(Topic::Delivery(id)), _) => self.load_delivery(id),
            (Some(Topic::Event(id)), _) => self.load_event(id),
            (Some(Topic::Refusal(id)), _) => {
                if self.state.details.refusal.begin(id) {
                    self.ask(&GetRefusal { id }, |answer| {
                        Loaded::Refusal(answer.map(|it| pages::refusal(&it)))
                    });
                }
            }
            (None, Screen::Overview | Screen::Sources) => self.load_latest(),
            (None, Screen::Deliveries) => self.load_deliveries(),
            (None, Screen::Events) => self.load_events(),
            (None, Screen::Destinations) => {
                self.load_ledger();
                self.load_latest();
            }
            (None, Screen::Server) => self.load_refusals_and_actions(),
        }
    }

    fn load_latest(&mut self) {
        let state = &mut *self.state;
        if layout::latest(state).is_none() {
            return;
        }
        self.effects.extend(if state.screen == Screen::Sources {
            let source = state.selected_source().map(|source| source.name.clone());
            let filter = EventFilter { source: source.clone(), ..Default::default() };
            next_page(state.latest_events.of(source), events(&filter), Loaded::LatestEvents)
        } else {
            let selected = state.selected_destination().filter(|_| state.screen == Screen::Destinations);
            let destination = selected.map(|destination| destination.name.clone());
            let filter = DeliveryFilter { destination: destination.clone(), ..Default::default() };
            next_page(state.latest_deliveries.of(destination), deliveries(&filter), Loaded::LatestDeliveries)
        });
    }

    fn load_deliveries(&mut self) {
        let Filtered { list, query, .. } = &mut self.state.deliveries;
        self.effects.extend(next_page(list, deliveries(&query.filter), Loaded::Deliveries));
        // A row brings its last try with it.
        if let Some(&Delivery { id, tries: 2.., .. }) = list.selected() {
            self.load_delivery(id);
        }
    }

    fn load_delivery(&mut self, id: DeliveryId) {
        if self.state.details.delivery.begin(id) {
            self.ask(&GetDelivery { id }, |answer| {
                Loaded::Delivery(answer.map(|detail| {
                    let document = pages::delivery(&detail);
                    Box::new((detail, document))
                }))
            });
        }
    }

    fn load_events(&mut self) {
        let Filtered { list, query, .. } = &mut self.state.events;
        self.effects.extend(next_page(list, events(&query.filter), Loaded::Events));
        if let Some(event) = self.state.events.list.selected() {
            self.load_event(event.id);
        }
    }

    fn body_in_view(&self) -> Option<EventId> {
        let is_previewed = |event: &Event| layout::is_wide(self.state) && event.size <= pages::PREVIEW_BYTES;
        let is_shown =
            self.state.topic().is_some() || self.state.events.list.selected().is_some_and(is_previewed);
        self.state.selected_event().filter(|_| is_shown)
    }

    fn load_event(&mut self, id: EventId) {
        if self.state.details.event.begin(id) {
            self.ask(&GetEvent { id }, Loaded::Event);
        }
        if let Some(detail) = self.state.details.event.get(id)
            && self.body_in_view() == Some(id)
            && self.state.details.body.begin(id)
        {
            let detail = detail.clone();
            let read = move |body: Answer<Bytes>| {
                let body = if detail.event.erased { Ok(Bytes::new()) } else { body };
                Loaded::Body(body.map(|body| pages::event(&detail, &body)))
            };
            self.effects.push(Request::bytes(&GetEventBody { id }, read).into());
        }
    }

    fn load_ledger(&mut self) {
        let simulated = self.state.selected_destination().filter(|each| each.target.is_simulated());
        let Some(name) = simulated.map(|destination| destination.name.clone()) else { return };
        let ledger = self.state.ledger.of(Some(name.clone()));
        let request = |load: Load| ListLedger { name, cursor: load.cursor, limit: LIMIT };
        self.effects.extend(next_page(ledger, request, Loaded::Ledger));
    }

    fn load_refusals_and_actions(&mut self) {
        let refusals = |load: Load| ListRefusals { source: None, cursor: load.cursor, limit: LIMIT };
        self.effects.extend(next_page(&mut self.state.refusals, refusals, Loaded::Refusals));
        let actions = |load: Load| ListActions { cursor: load.cursor, limit: LIMIT };
        self.effects.extend(next_page(&mut self.state.actions, actions, Loaded::Actions));
    }

    pub(super) fn take_loaded(&mut self, loaded: Loaded) {
        let state = &mut *self.state;
        match loaded {
            Loaded::Deliveries(load, page) => state.deliveries.fill(load, worded(page)),
            Loaded::Events(load, page) => state.events.fill(load, worded(page)),
            Loaded::LatestDeliveries(load, page) => state.latest_deliveries.fill(load, worded(page)),
            Loaded::LatestEvents(load, page) => state.latest_events.fill(load, worded(page)),
            Loaded::Ledger(load, page) => state.ledger.list.fill(load, worded(page), |_| None),
            Loaded::Refusals(load, page) => state.refusals.fill(load, worded(page), |_| None),
            Loaded::Actions(load, page) => state.actions.fill(load, worded(page), |_| None),
            Loaded::Delivery(answer) => state.details.delivery.finish(worded(answer)),
            Loaded::Event(answer) => {
                if let Ok(detail) = &answer {
                    state.details.body.expire_if(|id| id == detail.event.id && detail.event.erased);
                }
                state.details.event.finish(worded(answer));
            }
            Loaded::Body(answer) => state.details.body.finish(worded(answer)),
            Loaded::Refusal(answer) => state.details.refusal.finish(worded(answer)),
        }
        self.stay_inside_the_document();
    }
}

/// The request for the page that a list needs, if it needs one.
fn next_page<T: Listed + Clone + 'static, E: Endpoint<Reply = Page<T>>>(
    list: &mut List<T>,
    request: impl FnOnce(Load) -> E,
    loaded: fn(Load, Answer<Page<T>>) -> Loaded,
) -> Option<Effect> {
    let load = list.next_load()?;
    Some(Request::json(&request(load), move |page| loaded(load, page)).into())
}

fn deliveries(filter: &DeliveryFilter) -> impl FnOnce(Load) -> ListDeliveries {
    |load| ListDeliveries {
        filter: filter.clone(),
        order: Some(load.order),
        cursor: load.cursor,
        limit: LIMIT,
    }
}

fn events(filter: &EventFilter) -> impl FnOnce(Load) -> ListEvents {
    |load| ListEvents { filter: filter.clone(), order: Some(load.order), cursor: load.cursor, limit: LIMIT }
}

fn worded<T>(answer: Answer<T>) -> Result<T, String> {
    answer.map_err(|error| error.to_string())
}
