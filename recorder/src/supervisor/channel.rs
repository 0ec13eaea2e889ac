//! The socket over which engines send messages.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use backspool_record_engine::protocol::{MAX_MESSAGE_SIZE, Message};
use backspool_trace_format::frame::decode;
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use rkyv::rancor::Failure;

use crate::system;

pub fn socket_pair() -> nix::Result<(OwnedFd, OwnedFd)> {
    socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)
}

pub enum Received {
    Message(Message, Vec<OwnedFd>),
    /// Nothing is waiting.
    Nothing,
    /// Every engine has closed the socket.
    Closed,
    Failed(io::Error),
}

pub fn receive(socket: BorrowedFd<'_>) -> Received {
    #[repr(align(16))]
    struct Aligned([u8; MAX_MESSAGE_SIZE]);
    let mut buffer = Aligned([0; MAX_MESSAGE_SIZE]);
    match system::receive(socket, &mut buffer.0) {
        Ok((0, _)) => Received::Closed,
        Ok((length, descriptors)) => match decode(&buffer.0[..length]) {
            Ok(message) => Received::Message(message, descriptors),
            Err(malformed) => Received::Failed(io::Error::other(malformed)),
        },
        Err(Errno::EAGAIN) => Received::Nothing,
        // The buffer for descriptors cannot be too small, so there was no room in the table.
        Err(Errno::ENOBUFS) => Received::Failed(Errno::EMFILE.into()),
        Err(errno) => Received::Failed(errno.into()),
    }
}

pub fn send(
    socket: BorrowedFd<'_>,
    message: &Message,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let record = rkyv::to_bytes::<Failure>(message).map_err(io::Error::other)?;
    system::send(socket, &record, descriptors)
}

/// Sends a message that carries a socket, and waits until the supervisor closes that.
pub fn request(socket: BorrowedFd<'_>, message: &Message) -> io::Result<Option<u8>> {
    let (mut ours, theirs) = UnixStream::pair()?;
    send(socket, message, &[theirs.as_fd()])?;
    drop(theirs);
    let mut answer = Vec::new();
    ours.read_to_end(&mut answer)?;
    Ok(answer.first().copied())
}
