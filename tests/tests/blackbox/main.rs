//! Sees Switchboard only as processes and HTTP. Each test is written once, and runs on every host.
//!
//! To run one host: `cargo test --workspace --test blackbox ::local` (or `::edge`, `::four_hubs`).

mod access;
mod alerts;
mod api;
mod archive;
mod bad_destinations;
mod bad_senders;
mod bodies;
mod breaker;
mod config;
mod cost;
mod crashes;
mod doctor;
mod endpoint;
mod health;
mod hubs;
mod identity;
mod intake;
mod jobs;
mod limits;
mod memory;
mod new_server;
mod ordering;
mod outage;
mod pacing;
mod platform_behaviour;
mod platform_faults;
mod platform_limits;
mod retention;
mod retries;
mod rotation;
mod routing;
mod senders;
mod simulated;
mod storage;
mod support;
mod values;
mod watching;
