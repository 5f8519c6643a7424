//! The value of `--listen`. `cargo xtask edge` compiles this file too, so it uses nothing else of the crate.

use std::net::{SocketAddr, ToSocketAddrs};

/// A port alone means loopback.
pub fn parse(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(port) = text.trim().trim_start_matches(':').parse() {
        return Ok(([127, 0, 0, 1], port).into());
    }
    let found = text.trim().to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("write a port, or an address and a port such as 0.0.0.0:8787")
}
