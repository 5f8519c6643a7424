//! Short ways to write a config.

use serde_json::{Value, json};
use switchboard_shared::{Name, config::Config};

use crate::Receiver;

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub(crate) fn merged(mut base: Value, fields: Value) -> Value {
    let Value::Object(fields) = fields else { panic!("{fields} is not an object") };
    base.as_object_mut().unwrap().extend(fields);
    base
}

/// A config in the API's JSON. It starts with a new server's four sources and nothing else.
#[derive(Debug, Clone)]
pub struct Setup(Value);

impl Default for Setup {
    fn default() -> Self {
        let sources = json!({
            "shop": { "scheme": "shopify", "key": "body.id" },
            "payments": { "scheme": "stripe" },
            "code": { "scheme": "github" },
            "forms": { "scheme": "standard" },
        });
        Self(json!({ "sources": sources, "destinations": {}, "routes": [] }))
    }
}

impl Setup {
    /// Every event goes to one destination, `erp`.
    pub fn erp(receiver: &Receiver, settings: Value) -> Self {
        Self::default().receiver("erp", receiver, settings).everything_to(&["erp"])
    }

    /// Sets top-level keys.
    pub fn with(self, settings: Value) -> Self {
        Self(merged(self.0, settings))
    }

    pub fn source(mut self, name: &str, settings: Value) -> Self {
        self.0["sources"][name] = settings;
        self
    }

    pub fn destination(mut self, name: &str, settings: Value) -> Self {
        self.0["destinations"][name] = settings;
        self
    }

    pub fn simulated(self, name: &str, settings: Value) -> Self {
        self.destination(name, merged(json!({ "simulated": true }), settings))
    }

    /// Unless `settings` has a timeout, it gets one that a loaded machine does not reach.
    pub fn receiver(self, name: &str, receiver: &Receiver, settings: Value) -> Self {
        self.destination(name, merged(json!({ "url": receiver.url, "timeout": "60s" }), settings))
    }

    pub fn route(mut self, route: Value) -> Self {
        self.0["routes"].as_array_mut().unwrap().push(route);
        self
    }

    pub fn everything_to(self, destinations: &[&str]) -> Self {
        self.route(json!({ "source": "*", "to": destinations }))
    }

    /// Routes the built-in source to a destination, `pager`.
    pub fn alerts_to(self, receiver: &Receiver) -> Self {
        self.receiver("pager", receiver, json!({})).route(json!({ "source": "switchboard", "to": ["pager"] }))
    }

    pub fn config(&self) -> Config {
        serde_json::from_value(self.0.clone()).unwrap()
    }
}
