use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use ring::rand::{SystemRandom, generate};
use tokio::net::TcpSocket;

/// A loopback port that no other test takes, also while nothing listens on it.
pub struct Port {
    /// Holding the UDP port of the same number is a lock across processes that needs no cleaning up.
    claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        loop {
            let random = u16::from_le_bytes(generate(&SystemRandom::new()).unwrap().expose());
            // Below the ports that the system gives to outgoing connections.
            let address = (Ipv4Addr::LOCALHOST, 20_000 + random % 12_000);
            if let Ok(claim) = UdpSocket::bind(address)
                && is_free(address.into())
            {
                return Self { claim };
            }
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.claim.local_addr().unwrap()
    }
}

/// It does not listen, because a process that another test is starting could hold the socket for a moment.
fn is_free(address: SocketAddr) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).and_then(|()| socket.bind(address)).is_ok()
}
