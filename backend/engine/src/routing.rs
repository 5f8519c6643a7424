//! Which destinations get an event, and with what body.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use switchboard_shared::{
    Name,
    config::{Config, RouteConfig, RouteSource, fits_type},
    limits::{RENDERED_BYTES_PER_EVENT, TEMPLATED_BYTES_PER_EVENT},
};

use crate::{
    base::withheld,
    expr::{Context, Expression, Purpose, Subject, Template},
};

/// What a route gives one destination.
#[derive(Debug, Clone, PartialEq)]
pub struct Routed {
    pub destination: Name,
    pub payload: Payload,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Payload {
    /// The event's own bytes.
    Original,
    Templated(Arc<str>),
    /// A filter, template or key failed, for this reason.
    Broken(Arc<str>),
}

impl Payload {
    /// What is sent in place of the event's body.
    pub fn body(&self) -> Option<&str> {
        if let Self::Templated(body) = self { Some(body) } else { None }
    }
}

/// A route's expressions. A stored one that no longer compiles fails its deliveries, and stops nothing else.
pub struct Compiled {
    pub filter: Option<Result<Expression, String>>,
    pub template: Option<Result<Template, String>>,
}

impl Compiled {
    pub fn of(route: &RouteConfig, config: &Config) -> Self {
        // With several sources, a header can be of use as long as one of them keeps it.
        let own_signature = match &route.source {
            RouteSource::Named(name) => config.sources.get(name).map(|source| source.signing()),
            RouteSource::Every => None,
        };
        let context = Context {
            purpose: Purpose::Route,
            secrets: &config.secrets,
            withholds_header: &|name| withheld::is_withheld_header(name, own_signature.as_ref()),
            withholds_parameter: withheld::is_secret_parameter,
        };
        Self {
            filter: route.when.as_deref().map(|text| Expression::compile(text, context)),
            template: route.template.as_deref().map(|text| Template::compile(text, context)),
        }
    }
}

struct Route {
    /// Without the destinations that have no address.
    to: Vec<Name>,
    /// Made at its first use, so that while a new config replaces an old one, only the old one holds its trees.
    compiled: OnceLock<Compiled>,
}

pub struct Router {
    /// In the file's order.
    routes: Vec<Route>,
    /// The positions of the routes that name each source, and of those for every source.
    by_source: BTreeMap<Name, Vec<usize>>,
    for_every_source: Vec<usize>,
    config: Arc<Config>,
    ordered: BTreeSet<Name>,
    /// The sources whose types end in an action.
    with_actions: BTreeSet<Name>,
}

impl Router {
    pub fn new(config: &Arc<Config>) -> Self {
        let receives = |name: &&Name| config.destinations.get(*name).is_some_and(|it| it.receives());
        let route = |route: &RouteConfig| Route {
            to: route.to.iter().filter(receives).cloned().collect(),
            compiled: OnceLock::new(),
        };
        let ordered = config.destinations.iter().filter(|(_, destination)| destination.ordered);
        let with_actions = config.sources.iter().filter(|(_, source)| source.scheme.has_actions());
        let (mut by_source, mut for_every_source) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (position, route) in config.routes.iter().enumerate() {
            match &route.source {
                RouteSource::Named(name) => by_source.entry(name.clone()).or_default().push(position),
                RouteSource::Every => for_every_source.push(position),
            }
        }
        Self {
            by_source,
            for_every_source,
            routes: config.routes.iter().map(route).collect(),
            config: config.clone(),
            ordered: ordered.map(|(name, _)| name.clone()).collect(),
            with_actions: with_actions.map(|(name, _)| name.clone()).collect(),
        }
    }

    /// Whether a source's types end in an action, as `issues.opened` does.
    pub fn has_actions(&self, source: &Name) -> bool {
        self.with_actions.contains(source)
    }

    /// The routes of one source in the file's order, each with its number, counting from 1.
    fn routes_of(&self, source: &Name) -> impl Iterator<Item = (&Route, &RouteConfig, usize)> {
        let for_every = self.for_every_source.iter().filter(|_| RouteSource::Every.includes(source));
        let mut positions: Vec<usize> =
            self.by_source.get(source).into_iter().flatten().chain(for_every).copied().collect();
        positions.sort();
        positions.into_iter().filter_map(|position| {
            Some((self.routes.get(position)?, self.config.routes.get(position)?, position + 1))
        })
    }

    /// Each destination comes once, with the body of the first route that names it.
    ///
    /// With a `key_failure` the event has no ordering key, so it fails at ordered destinations.
    pub fn route(&self, subject: &Subject, key_failure: Option<&str>) -> Vec<Routed> {
        self.route_among(|_| true, subject, key_failure)
    }

    /// What the routes give one destination. No other route uses up the event's budget.
    pub fn route_to(
        &self,
        destination: &Name,
        subject: &Subject,
        key_failure: Option<&str>,
    ) -> Option<Routed> {
        self.route_among(|name| name == destination, subject, key_failure).pop()
    }

    fn route_among(
        &self,
        is_wanted: impl Fn(&Name) -> bool,
        subject: &Subject,
        key_failure: Option<&str>,
    ) -> Vec<Routed> {
        let (mut routed, mut reached, mut templated_bytes) = (Vec::new(), BTreeSet::new(), 0);
        let mut rendered_bytes = 0;
        for (route, written, position) in self.routes_of(&subject.source) {
            let fits = |pattern: &String| {
                fits_type(pattern, &subject.event_type, || self.has_actions(&subject.source))
            };
            if written.types.as_ref().is_some_and(|types| !types.iter().any(fits))
                || !route.to.iter().any(|name| is_wanted(name) && !reached.contains(name))
            {
                continue;
            }
            let compiled = route.compiled.get_or_init(|| Compiled::of(written, &self.config));
            let Some(mut payload) = self.payload(compiled, position, subject) else { continue };
            rendered_bytes += payload.body().map_or(0, str::len);
            if payload.body().is_some() && rendered_bytes > RENDERED_BYTES_PER_EVENT {
                payload = too_many_bytes(RENDERED_BYTES_PER_EVENT);
            }
            for destination in route.to.iter().filter(|name| is_wanted(name) && reached.insert(*name)) {
                templated_bytes += payload.body().map_or(0, str::len);
                let payload = match (&payload, key_failure) {
                    (Payload::Templated(_), _) if templated_bytes > TEMPLATED_BYTES_PER_EVENT => {
                        too_many_bytes(TEMPLATED_BYTES_PER_EVENT)
                    }
                    (Payload::Original | Payload::Templated(_), Some(cause))
                        if self.ordered.contains(destination) =>
                    {
                        Payload::Broken(
                            format!("The key of source {} failed: {cause}.", subject.source).into(),
                        )
                    }
                    _ => payload.clone(),
                };
                routed.push(Routed { destination: destination.clone(), payload });
            }
        }
        routed
    }

    /// `None` if the filter does not match.
    fn payload(&self, route: &Compiled, position: usize, subject: &Subject) -> Option<Payload> {
        let broken =
            |part, cause| Payload::Broken(format!("The {part} of route {position} failed: {cause}.").into());
        if let Some(filter) = &route.filter {
            match filter.as_ref().map_err(String::clone).and_then(|filter| filter.matches(subject)) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(cause) => return Some(broken("filter", cause)),
            }
        }
        let Some(template) = &route.template else { return Some(Payload::Original) };
        let body =
            template.as_ref().map_err(String::clone).and_then(|it| it.render(subject, &self.config.secrets));
        Some(body.map_or_else(|cause| broken("template", cause), |body| Payload::Templated(body.into())))
    }
}

fn too_many_bytes(limit: usize) -> Payload {
    let limit = limit >> 20;
    Payload::Broken(
        format!("The templates of this event made more than {limit} MiB together. Resend it by itself.")
            .into(),
    )
}
