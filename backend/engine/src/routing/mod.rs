//! Which destinations get an event, and with what body.

mod filter;
mod json;
mod language;
mod operands;
mod rewrite;
mod secrets;
mod subject;
mod template;
#[cfg(test)]
mod tests;

pub use filter::{Filter, KeyExpression};
pub use secrets::{Secrets, missing_secret, with_placeholders, with_secrets};
pub use subject::Subject;
use switchboard_shared::{
    Name,
    config::{Config, RouteConfig, fits},
};
pub use template::Template;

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
    Templated(String),
    /// A filter or template failed, for this reason.
    Broken(String),
}

impl Routed {
    /// What the routes give `destination`, or the event as it is if they do not name it.
    pub fn only_to(destination: &Name, routed: Vec<Self>) -> Self {
        let by_route = routed.into_iter().find(|routed| routed.destination == *destination);
        by_route.unwrap_or_else(|| Self { destination: destination.clone(), payload: Payload::Original })
    }
}

impl Payload {
    /// What is sent in place of the event's body.
    pub fn body(&self) -> Option<&str> {
        if let Self::Templated(body) = self { Some(body) } else { None }
    }
}

struct Route {
    config: RouteConfig,
    /// A stored expression that no longer compiles fails its deliveries visibly, and stops nothing else.
    filter: Option<Result<Filter, String>>,
    template: Option<Result<Template, String>>,
}

pub struct Router {
    /// In the file's order, each without the destinations that have no address.
    routes: Vec<Route>,
}

impl Router {
    pub fn new(config: &Config) -> Self {
        let compile = |route: &RouteConfig| {
            let mut route = route.clone();
            route.to.retain(|name| {
                config.destinations.get(name).is_some_and(|destination| destination.receives())
            });
            Route {
                filter: route.when.as_deref().map(Filter::compile),
                template: route.template.as_deref().map(|text| Template::compile(text, &config.secrets)),
                config: route,
            }
        };
        Self { routes: config.routes.iter().map(compile).collect() }
    }

    /// Each destination comes once, with the body of the first route that names it.
    pub fn route(&self, subject: &Subject) -> Vec<Routed> {
        let mut routed: Vec<Routed> = Vec::new();
        for (route, position) in self.routes.iter().zip(1..) {
            let RouteConfig { source, types, to, .. } = &route.config;
            let type_fits =
                |types: &Vec<String>| types.iter().any(|pattern| fits(pattern, subject.event_type));
            if !source.includes(subject.source) || !types.as_ref().is_none_or(type_fits) {
                continue;
            }
            let is_new =
                |routed: &[Routed], name: &Name| routed.iter().all(|earlier| earlier.destination != *name);
            if !to.iter().any(|name| is_new(&routed, name)) {
                continue;
            }
            let Some(payload) = route.payload(subject, position) else { continue };
            for destination in to {
                if is_new(&routed, destination) {
                    routed.push(Routed { destination: destination.clone(), payload: payload.clone() });
                }
            }
        }
        routed
    }
}

impl Route {
    /// `None` if the filter does not match.
    fn payload(&self, subject: &Subject, position: usize) -> Option<Payload> {
        let broken =
            |part, cause| Payload::Broken(format!("The {part} of route {position} failed: {cause}."));
        if let Some(filter) = &self.filter {
            match filter.as_ref().map_err(String::clone).and_then(|filter| filter.matches(subject)) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(cause) => return Some(broken("filter", cause)),
            }
        }
        let Some(template) = &self.template else { return Some(Payload::Original) };
        let body = template.as_ref().map_err(String::clone).and_then(|template| template.render(subject));
        Some(body.map_or_else(|cause| broken("template", cause), Payload::Templated))
    }
}
