//! A list together with what narrows it: a typed filter, or the selected source or destination.

use std::collections::BTreeSet;

use switchboard_shared::{
    DeliveryId, EventId, Name,
    model::{Delivery, DeliveryFilter, Event, EventFilter, Listed, Page},
};

use super::{
    List, Load, Reach,
    query::{self, Query},
};

/// A delivery or an event.
pub trait Row: Listed + Clone {
    type Id: Ord;
    type Filter: Default;

    /// `None` where only the server can tell.
    fn matches(&self, filter: &Self::Filter) -> Option<bool>;

    /// The destination or source that it shows under.
    fn node(&self) -> &Name;
}

impl Row for Delivery {
    type Id = DeliveryId;
    type Filter = DeliveryFilter;

    fn matches(&self, filter: &DeliveryFilter) -> Option<bool> {
        query::matches(filter, self)
    }

    fn node(&self) -> &Name {
        &self.destination
    }
}

impl Row for Event {
    type Id = EventId;
    type Filter = EventFilter;

    /// A filter can look into bodies, which only the server has.
    fn matches(&self, filter: &EventFilter) -> Option<bool> {
        (*filter == EventFilter::default()).then_some(true)
    }

    fn node(&self) -> &Name {
        &self.source
    }
}

/// The list that fills a screen, with its filter and its marks.
pub struct Filtered<T: Row> {
    pub list: List<T>,
    pub query: Query<T::Filter>,
    pub marked: BTreeSet<T::Id>,
}

impl<T: Row> Default for Filtered<T> {
    fn default() -> Self {
        Self { list: List::new(Reach::BothWays), query: Query::default(), marked: BTreeSet::new() }
    }
}

impl<T: Row> Filtered<T> {
    /// The marks go, or a key would act on rows that are no longer shown.
    pub fn set_query(&mut self, query: Query<T::Filter>) {
        self.query = query;
        self.marked.clear();
        self.list.restart();
    }

    /// Returns whether it could: rows that are about to be replaced may not match the filter.
    pub fn toggle_mark(&mut self, id: T::Id) -> bool {
        if self.list.is_loaded() && !self.marked.remove(&id) {
            self.marked.insert(id);
        }
        self.list.is_loaded()
    }

    pub fn fill(&mut self, load: Load, page: Result<Page<T>, String>) {
        self.list.fill(load, page, |row| row.matches(&self.query.filter));
    }

    pub fn patch(&mut self, changed: &[T]) {
        for row in changed.iter().filter(|row| row.matches(&self.query.filter).is_none()) {
            self.list.expect_from(row.cursor());
        }
        self.list.patch(changed.iter().cloned(), |row| row.matches(&self.query.filter));
    }
}

/// The rows of one source or destination, or of all.
pub struct Scoped<T> {
    pub list: List<T>,
    pub scope: Option<Name>,
}

impl<T> Default for Scoped<T> {
    fn default() -> Self {
        Self { list: List::default(), scope: None }
    }
}

impl<T: Listed + Clone> Scoped<T> {
    pub fn new(reach: Reach) -> Self {
        Self { list: List::new(reach), scope: None }
    }

    /// The list for `scope`, which starts empty if it was for another.
    pub fn of(&mut self, scope: Option<Name>) -> &mut List<T> {
        if self.scope != scope {
            self.scope = scope;
            self.list.clear();
        }
        &mut self.list
    }
}

impl<T: Row> Scoped<T> {
    pub fn fill(&mut self, load: Load, page: Result<Page<T>, String>) {
        self.list.fill(load, page, within(&self.scope));
    }

    pub fn patch(&mut self, changed: &[T]) {
        self.list.patch(changed.iter().cloned(), within(&self.scope));
    }
}

fn within<T: Row>(scope: &Option<Name>) -> impl Fn(&T) -> Option<bool> {
    move |row| Some(scope.as_ref().is_none_or(|name| name == row.node()))
}
