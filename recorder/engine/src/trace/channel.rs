//! Messages to the supervisor.

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use linux_raw_sys::general::POLLOUT;
use linux_raw_sys::net::{MSG_NOSIGNAL, SCM_RIGHTS, SOCK_SEQPACKET, SOL_SOCKET};
use rkyv::rancor::Failure;

use crate::kernel::File;
use crate::protocol::Message;

/// The socket that the whole tree shares.
#[derive(Clone, Copy)]
pub struct Channel(pub i32);

/// A `cmsghdr` with room for two descriptors.
#[repr(C)]
struct Rights {
    length: u64,
    level: u32,
    kind: u32,
    descriptors: [i32; 2],
}

impl Channel {
    /// Sends a message with up to two descriptors. It fails only if the supervisor is gone.
    pub fn send(self, message: &Message, descriptors: &[i32]) -> Result<()> {
        let bytes = rkyv::to_bytes::<Failure>(message).map_err(|_| Errno::EINVAL)?;
        let length = 16 + 4 * descriptors.len() as u64;
        let mut rights =
            Rights { length, level: SOL_SOCKET, kind: SCM_RIGHTS, descriptors: [0; 2] };
        rights.descriptors[..descriptors.len()].copy_from_slice(descriptors);
        let part = [sys::input(&bytes[..]), bytes.len() as u64];
        let rights_size = if descriptors.is_empty() { 0 } else { length };
        let header = [0, 0, sys::input(&part), 1, sys::input(&rights), rights_size, 0];
        loop {
            let arguments = [self.0 as u64, sys::input(&header), MSG_NOSIGNAL.into()];
            // SAFETY: the kernel reads a `msghdr` and what it points to.
            match unsafe { sys::call(Sysno::sendmsg, arguments) } {
                Err(Errno::EINTR) => {}
                // Too many descriptors are on their way, and the supervisor will take some soon.
                Err(Errno::ETOOMANYREFS | Errno::EAGAIN | Errno::ENOBUFS) => self.wait_a_little(),
                result => return result.map(drop),
            }
        }
    }

    fn wait_a_little(self) {
        let mut poll = [self.0 as u32, POLLOUT];
        // SAFETY: the kernel writes only the `pollfd`.
        unsafe {
            let _ = sys::call(Sysno::poll, [0, 0, 1]);
            let _ = sys::call(Sysno::poll, [sys::output(&mut poll), 1, 100]);
        }
    }

    /// Sends a message, and waits until the supervisor has dealt with it. Returns its answer, if any.
    pub fn ask(self, message: &Message) -> Result<Option<u8>> {
        let [ours, theirs] = File::socket_pair(SOCK_SEQPACKET)?;
        self.send(message, &[theirs.0])?;
        drop(theirs);
        let mut answer = [0];
        ours.read(&mut answer).map(|length| (length == 1).then_some(answer[0]))
    }
}
