//! Runs Switchboard as real processes on loopback, and plays the tools around it.
//!
//! A test is an `async fn(Host)` that is named in [`on_every_host!`]. Helpers panic instead of returning
//! errors, and a [`Server`] prints its log when its test fails.

mod admin;
mod home;
mod host;
mod link;
mod platform;
mod port;
mod process;
mod receiver;
mod sender;
mod server;
mod setup;
mod signing;
mod tls;
mod wait;

pub use home::{Home, Ran, program};
pub use host::{Host, Settings, run};
pub use link::Link;
pub use platform::{CallFault, Platform, Seen};
pub use port::Port;
pub use process::Process;
pub use receiver::{Listener, Received, Receiver, Reply};
pub use sender::{Answer, Sender, Webhook, accept_all};
pub use server::{READ_TOKEN, Server, TOKEN};
pub use setup::{Setup, name};
pub use signing::unix_seconds;
pub use tls::Certificate;
pub use wait::{eventually, until};
pub use xtask::process::PATIENCE;
