//! The port that gdb connects to. The protocol has no password, so the kernel is asked whose
//! socket is at the other end.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::{fs, iter};

use nix::unistd::{Uid, geteuid};

/// A port of 127.0.0.1 that only this user can use.
pub struct Port(TcpListener);

impl Port {
    /// Listens on `port`, or on any if that is 0.
    pub fn bind(port: u16) -> io::Result<Self> {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map(Self)
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Waits for this user to connect. Anyone else is dropped unanswered, and told to `refused`.
    pub fn accept(self, refused: impl FnMut(Option<Uid>)) -> io::Result<TcpStream> {
        self.accept_from(geteuid(), refused)
    }

    fn accept_from(
        &self,
        user: Uid,
        mut refused: impl FnMut(Option<Uid>),
    ) -> io::Result<TcpStream> {
        loop {
            let (stream, peer) = self.0.accept()?;
            match owner(peer, self.address()?)? {
                Some(owner) if owner == user => return stream.set_nodelay(true).map(|()| stream),
                other => refused(other),
            }
        }
    }
}

/// An IPv4 address as `/proc/net/tcp` prints it, and as `/proc/net/tcp6` does.
fn spellings(address: SocketAddr) -> [String; 2] {
    let SocketAddr::V4(address) = address else { return Default::default() };
    let plain = format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port());
    let mapped = format!("{:024X}{plain}", 0xffff_0000_u32);
    [plain, mapped]
}

/// Whose socket is connected from `local` to `remote`. One that has been closed is listed as
/// root's, so only an established one counts.
fn owner(local: SocketAddr, remote: SocketAddr) -> io::Result<Option<Uid>> {
    const ESTABLISHED: &str = "01";
    // A kernel without IPv6 lacks the second.
    let tables = fs::read_to_string("/proc/net/tcp")?
        + &fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    Ok(iter::zip(spellings(local), spellings(remote)).find_map(|(local, remote)| {
        tables.lines().find_map(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let is_match = fields.get(1..4)? == [&local, &remote, ESTABLISHED];
            fields.get(7).filter(|_| is_match)?.parse().ok().map(Uid::from_raw)
        })
    }))
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn another_user_is_dropped_and_the_port_stays_open() {
        let port = Port::bind(0).unwrap();
        let (address, (refused, refusals)) = (port.address().unwrap(), mpsc::channel());
        assert!(address.ip().is_loopback());
        let other = Uid::from_raw(geteuid().as_raw() + 1);
        std::thread::spawn(move || port.accept_from(other, |user| refused.send(user).unwrap()));
        for _ in 0..2 {
            let mut stream = TcpStream::connect(address).unwrap();
            assert_eq!(refusals.recv().unwrap(), Some(geteuid()));
            assert_eq!(stream.read(&mut [0]).unwrap(), 0);
        }
    }

    #[test]
    fn a_closed_socket_is_nobodys() {
        let port = Port::bind(0).unwrap();
        let address = port.address().unwrap();
        let stream = TcpStream::connect(address).unwrap();
        let peer = stream.local_addr().unwrap();
        assert_eq!(owner(peer, address).unwrap(), Some(geteuid()));
        drop(stream);
        assert_eq!(owner(peer, address).unwrap(), None);
    }
}
