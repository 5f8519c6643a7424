//! The requests. Their doc comments are the descriptions in the OpenAPI file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Cursor, DeliveryId, EventId, JobId, Name, Period, RefusalId, Secret,
    config::{Config, Retry, RouteSource},
    model::{DeliveryFilter, EventFilter, Mode, Order, Task},
};

macro_rules! requests {
    ($($request:item)*) => {$(
        #[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        $request
    )*};
}

requests! {
    /// The state of the server, its sources and its destinations.
    #[derive(Default)]
    pub struct GetOverview {
        /// Names with commas between them. The answer then has only these sources and destinations, and no routes.
        pub only: Option<String>,
        /// First save the counts of a flood of refusals, so that no restart can lower them. `/metrics` does.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub saved: bool,
    }

    /// What changed since a cursor. The server holds the request until something has.
    #[derive(Default)]
    pub struct PollChanges {
        /// From the last answer. Without one, the answer comes at once.
        pub cursor: Option<String>,
        /// The longest time to hold it. 25 if left out, and at most.
        pub wait_seconds: Option<u32>,
        /// Let the overview leave out what is as it was at the cursor. The answer's `partial` says if it does.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub only_changed: bool,
    }

    /// Lists deliveries, in the order their events were received.
    #[derive(Default)]
    pub struct ListDeliveries {
        #[serde(flatten)]
        pub filter: DeliveryFilter,
        pub order: Option<Order>,
        pub cursor: Option<Cursor>,
        /// 50 if left out, and at most 500.
        pub limit: Option<u32>,
    }

    /// Counts the deliveries that match.
    #[derive(Default)]
    pub struct CountDeliveries {
        #[serde(flatten)]
        pub filter: DeliveryFilter,
        pub cursor: Option<String>,
    }

    /// One delivery with its tries.
    pub struct GetDelivery {
        pub id: DeliveryId,
    }

    /// Gives a failed or cancelled delivery a fresh schedule under the same key. A waiting one is tried now.
    pub struct ResendDelivery {
        pub id: DeliveryId,
        /// Also resend it if it was delivered.
        #[serde(default)]
        pub again: bool,
    }

    /// Gives up on a waiting or failed delivery.
    pub struct CancelDelivery {
        pub id: DeliveryId,
    }

    /// Lists or searches events.
    #[derive(Default)]
    pub struct ListEvents {
        #[serde(flatten)]
        pub filter: EventFilter,
        pub order: Option<Order>,
        pub cursor: Option<Cursor>,
        /// 50 if left out, and at most 500.
        pub limit: Option<u32>,
    }

    /// Counts the events that match.
    #[derive(Default)]
    pub struct CountEvents {
        #[serde(flatten)]
        pub filter: EventFilter,
        pub cursor: Option<String>,
    }

    /// The events stored after a cursor, with none missed.
    #[derive(Default)]
    pub struct FollowEvents {
        #[serde(flatten)]
        pub filter: EventFilter,
        /// Without one, the feed starts at the filter's `since`, or else now.
        pub cursor: Option<String>,
    }

    /// One event with its headers and deliveries.
    pub struct GetEvent {
        pub id: EventId,
    }

    /// An event's body, byte for byte.
    pub struct GetEventBody {
        pub id: EventId,
    }

    /// Makes new deliveries of an event, with new keys.
    pub struct ReplayEvent {
        pub id: EventId,
        /// Deliver only what today's routes give this destination, even if it has the event. If left out, every
        /// destination that the routes name gets it, unless it already has a delivery of it.
        pub to: Option<Name>,
        /// Send `to` the body as it was received, whatever its routes, filters and templates say.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub raw: bool,
    }

    /// Erases an event's body and headers, and what templates and answers hold of it.
    pub struct EraseEvent {
        pub id: EventId,
    }

    /// Lists refused requests, newest first.
    #[derive(Default)]
    pub struct ListRefusals {
        pub source: Option<Name>,
        pub cursor: Option<Cursor>,
        pub limit: Option<u32>,
    }

    /// One refused request with its headers and the start of its body.
    pub struct GetRefusal {
        pub id: RefusalId,
    }

    /// Lists jobs, newest first.
    #[derive(Default)]
    pub struct ListJobs {
        pub cursor: Option<Cursor>,
        pub limit: Option<u32>,
    }

    /// Counts the deliveries, events or refusals that a job with this task would go through.
    pub struct CountTask {
        pub task: Task,
        pub cursor: Option<String>,
    }

    /// Starts a bulk resend, cancel, replay or re-check.
    pub struct StartJob {
        pub task: Task,
        /// The count that the operator saw, for showing progress.
        pub expected: Option<u64>,
        /// Leave it out. Hubs pass it to each other, to run their parts as one job.
        pub id: Option<JobId>,
    }

    /// A job's progress.
    pub struct GetJob {
        pub id: JobId,
    }

    /// Stops a job. What it has done stays done.
    pub struct StopJob {
        pub id: JobId,
    }

    /// The config, with placeholders for secrets. Applying it changes nothing.
    pub struct GetConfig {}

    /// Checks a config and says what applying it would do.
    pub struct PlanConfig {
        pub config: Config,
    }

    /// Makes the server match a config, all or nothing.
    pub struct ApplyConfig {
        pub config: Config,
        /// The plan's version. If the config has changed since, nothing is applied.
        pub version: Option<u64>,
        /// Cancel waiting deliveries that would have nowhere to go.
        #[serde(default)]
        pub discard_waiting: bool,
    }

    /// Shows a source's secrets.
    pub struct RevealSource {
        pub name: Name,
    }

    /// Gives a source a new secret. The present one also passes until it is retired.
    pub struct RotateSourceSecret {
        pub name: Name,
        /// A random one if left out.
        pub secret: Option<Secret>,
    }

    /// Stops accepting a source's previous secret.
    pub struct RetireSourceSecret {
        pub name: Name,
    }

    /// Shows a destination's secrets and its whole address.
    pub struct RevealDestination {
        pub name: Name,
    }

    /// Gives a destination a new secret. Deliveries carry both signatures during the overlap.
    pub struct RotateDestinationSecret {
        pub name: Name,
        /// A random one if left out.
        pub secret: Option<Secret>,
        /// 24 hours if left out.
        pub overlap: Option<Period>,
    }

    /// Sets a destination's address.
    pub struct SetAddress {
        pub name: Name,
        pub url: Secret,
        /// Add it as a new destination, with a route from each of `sources`.
        #[serde(default)]
        pub create: bool,
        /// With `create`, the sources whose events it gets: at least one name, or `*` for all.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub sources: Vec<RouteSource>,
        /// If left out, a new destination is `patient`, and any other keeps its schedule.
        pub retry: Option<Retry>,
    }

    /// Flips a simulated destination's switch.
    pub struct SetMode {
        pub name: Name,
        pub mode: Mode,
    }

    /// Holds a destination's deliveries without using up their tries.
    pub struct PauseDestination {
        pub name: Name,
    }

    /// Ends a pause. If the breaker holds the queue, it probes at once.
    pub struct ResumeDestination {
        pub name: Name,
    }

    /// Delivers a test event from the built-in source to this destination alone.
    pub struct TestDestination {
        pub name: Name,
    }

    /// What a simulated destination applied, newest first.
    pub struct ListLedger {
        pub name: Name,
        pub cursor: Option<Cursor>,
        pub limit: Option<u32>,
    }

    /// Lists what operators did, newest first.
    #[derive(Default)]
    pub struct ListActions {
        pub cursor: Option<Cursor>,
        pub limit: Option<u32>,
    }

    /// Prometheus metrics. Also served at `/metrics`.
    pub struct GetMetrics {}

    /// This document.
    pub struct GetOpenApi {}

    /// Frames of an export. Unless they are the last, they end with a `more` record that holds the cursor.
    #[derive(Default)]
    pub struct Export {
        pub cursor: Option<Cursor>,
    }

    /// Merges frames of an export, sent as the raw body. A `setup` frame pauses every destination in it.
    /// A `switchboard` frame with a format that this server cannot read refuses the call.
    pub struct Import {}
}

impl SetAddress {
    /// Changes the address of an existing destination, and nothing else.
    pub fn new(name: Name, url: Secret) -> Self {
        Self { name, url, create: false, sources: Vec::new(), retry: None }
    }
}
