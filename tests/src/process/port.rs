use std::{
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    ops::Range,
};

use tokio::net::TcpSocket;

/// Below the ephemeral range, so that no outgoing connection takes one while its member is down.
const PORTS: Range<u16> = 20_000..32_000;

/// A loopback TCP port that no other test will use while this lives, in this process or another.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock, which the system frees even after a crash.
    _claim: UdpSocket,
}

impl Port {
    /// Any that is free.
    pub fn reserve() -> Self {
        (0..1000).find_map(|_| Self::claim(fastrand::u16(PORTS)).ok()).expect("no loopback port is free")
    }

    /// Its `host:port`.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    fn claim(number: u16) -> std::io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let claim = UdpSocket::bind(address)?;
        // It never listens, so a copy in a child that another thread is forking blocks nobody.
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(address)?;
        Ok(Self { address, _claim: claim })
    }
}
