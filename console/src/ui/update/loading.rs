//! Asks for whatever the panels in view are missing, and for nothing else.

use std::mem;

use bytes::Bytes;
use switchboard_shared::{
    DeliveryId, EventId,
    api::{
        GetDelivery, GetEvent, GetEventBody, GetRefusal, ListActions, ListDeliveries, ListEvents, ListLedger,
        ListRefusals,
    },
    model::{DeliveryFilter, EventFilter},
};

use super::Step;
use crate::ui::{
    effect::Request,
    layout,
    message::{Answer, Loaded},
    state::{Link, Load, PAGE, Screen, Topic, pages, query},
};

const LIMIT: Option<u32> = Some(PAGE as u32);

impl Step<'_> {
    pub(super) fn load_what_is_missing(&mut self) {
        if self.state.link != Link::Live {
            return;
        }
        match (self.state.topic(), self.state.screen) {
            (Some(Topic::Delivery(id)), _) => self.load_delivery(id),
            (Some(Topic::Event(id)), _) => self.load_event(id, true),
            (Some(Topic::Refusal(id)), _) => {
                if self.state.refusal.begin(id) {
                    self.ask(&GetRefusal { id }, |answer| {
                        Loaded::Refusal(answer.map(|it| pages::refusal(&it)))
                    });
                }
            }
            (None, Screen::Overview) => self.load_latest_deliveries(),
            (None, Screen::Deliveries) => self.load_deliveries(),
            (None, Screen::Events) => self.load_events(),
            (None, Screen::Destinations) => {
                self.load_ledger();
                self.load_latest_deliveries();
            }
            (None, Screen::Sources) => self.load_latest_events(),
            (None, Screen::Server) => self.load_refusals_and_actions(),
        }
    }

    fn load_latest_deliveries(&mut self) {
        if layout::latest(self.state).is_none() {
            return;
        }
        let selected =
            self.state.selected_destination().filter(|_| self.state.screen == Screen::Destinations);
        let destination = selected.map(|destination| destination.name.clone());
        if mem::replace(&mut self.state.latest_to, destination.clone()) != destination {
            self.state.latest.clear();
        }
        if let Some(load) = self.state.latest.next_load() {
            let request = deliveries(load, DeliveryFilter { destination, ..Default::default() });
            self.ask(&request, move |page| Loaded::Latest(load, page));
        }
    }

    fn load_latest_events(&mut self) {
        if layout::latest(self.state).is_none() {
            return;
        }
        let source = self.state.selected_source().map(|source| source.name.clone());
        if mem::replace(&mut self.state.latest_from, source.clone()) != source {
            self.state.latest_events.clear();
        }
        if let Some(load) = self.state.latest_events.next_load() {
            let request = events(load, EventFilter { source, ..Default::default() });
            self.ask(&request, move |page| Loaded::LatestEvents(load, page));
        }
    }

    fn load_deliveries(&mut self) {
        if let Some(load) = self.state.deliveries.next_load() {
            let request = deliveries(load, self.state.delivery_query.filter.clone());
            self.ask(&request, move |page| Loaded::Deliveries(load, page));
        }
        // A row brings its last try with it.
        if let Some(delivery) = self.state.deliveries.selected().filter(|delivery| delivery.tries > 1) {
            self.load_delivery(delivery.id);
        }
    }

    fn load_delivery(&mut self, id: DeliveryId) {
        if self.state.delivery.begin(id) {
            self.ask(&GetDelivery { id }, |answer| {
                Loaded::Delivery(answer.map(|detail| {
                    let document = pages::delivery(&detail);
                    Box::new((detail, document))
                }))
            });
        }
    }

    fn load_events(&mut self) {
        if let Some(load) = self.state.events.next_load() {
            let request = events(load, self.state.event_query.filter.clone());
            self.ask(&request, move |page| Loaded::Events(load, page));
        }
        if let Some(event) = self.state.events.selected() {
            self.load_event(event.id, layout::is_wide(self.state) && event.size <= pages::PREVIEW_BYTES);
        }
    }

    fn load_event(&mut self, id: EventId, with_body: bool) {
        if self.state.event.begin(id) {
            self.ask(&GetEvent { id }, Loaded::Event);
        }
        if let Some(detail) = self.state.event.get(id)
            && with_body
            && self.state.body.begin(id)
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
        if self.state.ledger_of.replace(name.clone()).as_ref() != Some(&name) {
            self.state.ledger.clear();
        }
        if let Some(load) = self.state.ledger.next_load() {
            self.ask(&ListLedger { name, cursor: load.cursor, limit: LIMIT }, move |page| {
                Loaded::Ledger(load, page)
            });
        }
    }

    fn load_refusals_and_actions(&mut self) {
        if let Some(load) = self.state.refusals.next_load() {
            let request = ListRefusals { source: None, cursor: load.cursor, limit: LIMIT };
            self.ask(&request, move |page| Loaded::Refusals(load, page));
        }
        if let Some(load) = self.state.actions.next_load() {
            self.ask(&ListActions { cursor: load.cursor, limit: LIMIT }, move |page| {
                Loaded::Actions(load, page)
            });
        }
    }

    pub(super) fn take_loaded(&mut self, loaded: Loaded) {
        let state = &mut *self.state;
        match loaded {
            Loaded::Deliveries(load, page) => state
                .deliveries
                .fill(load, worded(page), |each| Some(query::matches(&state.delivery_query.filter, each))),
            Loaded::Latest(load, page) => {
                state.latest.fill(load, worded(page), |each| Some(query::goes_to(&state.latest_to, each)))
            }
            Loaded::LatestEvents(load, page) => {
                let from = state.latest_from.as_ref();
                state.latest_events.fill(load, worded(page), |event| Some(Some(&event.source) == from));
            }
            Loaded::Events(load, page) => {
                let unfiltered = state.event_query.filter == EventFilter::default();
                state.events.fill(load, worded(page), |_| unfiltered.then_some(true));
            }
            Loaded::Ledger(load, page) => state.ledger.fill(load, worded(page), |_| None),
            Loaded::Refusals(load, page) => state.refusals.fill(load, worded(page), |_| None),
            Loaded::Actions(load, page) => state.actions.fill(load, worded(page), |_| None),
            Loaded::Delivery(answer) => state.delivery.finish(worded(answer)),
            Loaded::Event(answer) => {
                if let Ok(detail) = &answer {
                    state.body.expire_if(|id| id == detail.event.id && detail.event.erased);
                }
                state.event.finish(worded(answer));
            }
            Loaded::Body(answer) => state.body.finish(worded(answer)),
            Loaded::Refusal(answer) => state.refusal.finish(worded(answer)),
        }
        self.stay_inside_the_document();
    }
}

fn deliveries(load: Load, filter: DeliveryFilter) -> ListDeliveries {
    ListDeliveries { filter, order: Some(load.order), cursor: load.cursor, limit: LIMIT }
}

fn events(load: Load, filter: EventFilter) -> ListEvents {
    ListEvents { filter, order: Some(load.order), cursor: load.cursor, limit: LIMIT }
}

fn worded<T>(answer: Answer<T>) -> Result<T, String> {
    answer.map_err(|error| error.to_string())
}
