//! The socket to one worker. Every wait on it ends, whatever the worker does.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;
use std::time::Duration;

use backspool_replay_engine::protocol::{Command, MAX_MESSAGE_SIZE, Reply, encode};
use backspool_trace_format::PAGE_SIZE;
use backspool_trace_format::frame::decode;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg, setsockopt, sockopt};
use nix::sys::sysinfo::sysinfo;
use nix::unistd::Pid;
use rkyv::util::AlignedVec;

use super::family::{Credentials, read_with_credentials};
use crate::{Control, Error, Result, WorkerFault};

/// How long one wait lasts before the worker is looked at.
pub const WAIT: Duration = Duration::from_millis(20);
/// After so many waits, a cancelled run no longer waits for its slice to end.
const WAITS_AFTER_CANCEL: u32 = 3;
/// A slice takes 10 ms, but a single instruction or event can move gigabytes.
const WAITS_UNTIL_HUNG: u32 = 1500;
const REQUESTS_PER_WAIT: u32 = 32;

/// The most that one worker may have resident: three quarters of the machine's memory.
static MEMORY_LIMIT: LazyLock<u64> =
    LazyLock::new(|| sysinfo().map_or(u64::MAX, |machine| machine.ram_total() / 4 * 3));

/// Decides how long to wait for one answer. It counts waits and not time, so that a controller
/// that was suspended does not blame its worker.
pub struct Patience<'a> {
    worker: Option<Pid>,
    control: Option<&'a Control>,
    requests: u32,
    waits: u32,
    waits_since_cancel: u32,
}

impl<'a> Patience<'a> {
    /// Patience with this worker, which cancelling `control` cuts short.
    pub fn new(worker: Option<Pid>, control: Option<&'a Control>) -> Self {
        Self { worker, control, requests: 0, waits: 0, waits_since_cancel: 0 }
    }

    /// Repeats `attempt`, which waits for [`WAIT`] at most, until it gets somewhere.
    pub fn retry<T>(&mut self, mut attempt: impl FnMut() -> io::Result<T>) -> Result<T> {
        loop {
            match attempt() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.waited()?,
                result => return Ok(result?),
            }
        }
    }

    /// Counts a request that was served on the way to the answer.
    pub fn served(&mut self) -> Result<()> {
        self.requests += 1;
        // A large snapshot is loaded in one go, and keeps the controller too busy to wait.
        if self.requests.is_multiple_of(REQUESTS_PER_WAIT) { self.waited() } else { Ok(()) }
    }

    fn waited(&mut self) -> Result<()> {
        self.waits += 1;
        self.waits_since_cancel += u32::from(self.control.is_some_and(Control::is_cancelled));
        if self.waits_since_cancel >= WAITS_AFTER_CANCEL {
            return Err(WorkerFault::Abandoned.into());
        }
        if self.waits >= WAITS_UNTIL_HUNG {
            return Err(WorkerFault::Hung((WAIT * self.waits).as_secs()).into());
        }
        self.worker.map_or(Ok(()), check_memory)
    }
}

/// The bytes that a worker has in memory, if `/proc` tells.
pub fn resident_size(worker: Pid) -> Option<u64> {
    let sizes = std::fs::read_to_string(format!("/proc/{worker}/statm")).ok()?;
    Some(sizes.split(' ').nth(1)?.parse::<u64>().ok()? * PAGE_SIZE)
}

/// Fails if the worker is over its limit. `RLIMIT_AS` cannot do this: guests reserve terabytes.
pub fn check_memory(worker: Pid) -> Result<()> {
    match resident_size(worker) {
        Some(size) if size > *MEMORY_LIMIT => {
            Err(WorkerFault::TooLarge(*MEMORY_LIMIT >> 20).into())
        }
        _ => Ok(()),
    }
}

/// Whether the error means that the other end has gone.
pub fn is_hangup(error: &Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error, Error::Io(error) if [BrokenPipe, ConnectionReset, UnexpectedEof].contains(&error.kind()))
}

/// The controller's end of a worker's socket.
pub struct Link(pub UnixStream);

impl Link {
    /// A new link, and the end for the worker.
    pub fn pair() -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(WAIT))?;
        ours.set_write_timeout(Some(WAIT))?;
        setsockopt(&ours, sockopt::PassCred, &true)?;
        Ok((Self(ours), theirs))
    }

    /// Sends a command, with a descriptor and bytes to follow it.
    pub fn send(
        &self,
        command: &Command,
        descriptor: Option<BorrowedFd<'_>>,
        payload: &[u8],
        patience: &mut Patience<'_>,
    ) -> Result<()> {
        let record = encode(command);
        let header = (record.len() as u32).to_le_bytes();
        let mut parts = [&header[..], &record, payload].map(IoSlice::new);
        let mut parts = &mut parts[..];
        let numbers = descriptor.map(|descriptor| [descriptor.as_raw_fd()]);
        let mut rights = numbers.as_ref().map(|numbers| ControlMessage::ScmRights(numbers));
        while !parts.is_empty() {
            let (socket, flags) = (self.0.as_raw_fd(), MsgFlags::MSG_NOSIGNAL);
            let send = || Ok(sendmsg::<()>(socket, parts, rights.as_slice(), flags, None)?);
            let sent = patience.retry(send)?;
            IoSlice::advance_slices(&mut parts, sent);
            rights = None;
        }
        Ok(())
    }

    /// Receives a reply. Any descriptor that comes with it is dropped by the kernel.
    pub fn receive(&self, patience: &mut Patience<'_>) -> Result<Reply> {
        receive(|bytes| (&self.0).read(bytes), patience)
    }

    /// Receives bytes that are no reply.
    pub fn receive_bytes(&self, bytes: &mut [u8], patience: &mut Patience<'_>) -> Result<()> {
        fill(bytes, |bytes| (&self.0).read(bytes), patience)
    }

    /// Receives a worker's first reply.
    pub fn receive_first(&self, patience: &mut Patience<'_>) -> Result<(Reply, Credentials)> {
        let mut credentials = Credentials::default();
        let read = |bytes: &mut [u8]| read_with_credentials(&self.0, bytes, &mut credentials);
        Ok((receive(read, patience)?, credentials))
    }
}

fn fill(
    mut bytes: &mut [u8],
    mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
    patience: &mut Patience<'_>,
) -> Result<()> {
    while !bytes.is_empty() {
        match patience.retry(|| read(bytes))? {
            0 => return Err(io::Error::from(ErrorKind::UnexpectedEof).into()),
            count => bytes = &mut bytes[count..],
        }
    }
    Ok(())
}

fn receive(
    mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
    patience: &mut Patience<'_>,
) -> Result<Reply> {
    let mut header = [0; 4];
    fill(&mut header, &mut read, patience)?;
    let size = u32::from_le_bytes(header) as usize;
    if size > MAX_MESSAGE_SIZE {
        return Err(WorkerFault::Protocol.into());
    }
    let mut record = AlignedVec::<16>::new();
    record.resize(size, 0);
    fill(&mut record, read, patience)?;
    decode(&record).map_err(|_| WorkerFault::Protocol.into())
}
