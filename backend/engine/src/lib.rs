//! All of Switchboard's behaviour. It does no I/O and reads no clock.
//!
//! # The contract with a host
//!
//! A host gives a [`Hub`] a database ([`sql::Sql`]), its own facts and limits ([`Host`]), a seed, and the time with
//! every call. Then it has to:
//!
//! 1. Pass each request through [`front`], which checks paths and tokens and chooses a hub.
//! 2. Verify each webhook with [`Settings::inspect`], on any thread, and commit it with [`Hub::commit_batch`].
//! 3. Let no answer and no try leave before the commit that produced it is durable.
//! 4. Send each [`transport::Dispatch`], and bring back exactly one [`transport::Report`] for it.
//! 5. Call [`Hub::commit_batch`] and [`Hub::run_maintenance`] by [`Hub::next_wake`] at the latest.
//! 6. With several hubs, carry each [`PeerMessage`] to its hub, and the reply back. Messages may be lost, late or
//!    doubled.
//!
//! A module imports only from those in earlier groups below. docs/architecture.md has each one's invariant.

// On the edge, a panic takes every request in flight with it.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]
#![deny(missing_docs)]

mod base;

mod expr;
mod store;

mod routing;
mod senders;
pub mod transport;

mod config;

mod tx;

mod alerts;
mod queue;
mod stats;

mod intake;
mod redelivery;
mod retention;
mod search;
mod simulated;

mod archive;
mod jobs;
mod replication;

mod parts;

mod admin;
mod maintenance;
mod readiness;

mod hub;

pub mod front;

pub use admin::Hold;
pub use base::{Buffer, Error, Host, Limits, Response, sql};
pub use config::Settings;
pub use hub::{Batch, BatchOutcome, Hub};
pub use intake::{Answer, Arrival};
pub use queue::BytesInFlight;
pub use replication::PeerMessage;
pub use senders::{Upload, Webhook};
