//! The edge host: a Worker in front, Hub objects that store and schedule, and Courier objects that send.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod body;
mod courier;
mod front;
mod hub;
mod link;
mod outbound;
mod packing;
mod protocol;
mod runtime;
