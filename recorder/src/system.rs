//! System calls that have no safe wrapper.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU32;

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigHandler, Signal};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

/// A process, by a descriptor that stays true when its id is used again.
#[derive(Debug)]
pub struct Process(pub OwnedFd);

impl Process {
    pub fn open(pid: u32) -> io::Result<Self> {
        // SAFETY: the call takes no pointer.
        let descriptor = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })?;
        // SAFETY: the kernel has just made the descriptor, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) }))
    }

    /// Does nothing to a process that is gone.
    pub fn signal(&self, signal: Signal) {
        let (descriptor, no_info) = (self.0.as_raw_fd(), std::ptr::null::<libc::siginfo_t>());
        // SAFETY: the only pointer is null, which the call allows.
        unsafe {
            libc::syscall(libc::SYS_pidfd_send_signal, descriptor, signal as i32, no_info, 0)
        };
    }

    pub fn has_ended(&self) -> bool {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    }
}

/// Wakes all that wait on a shared futex.
pub fn wake_all(futex: &AtomicU32) {
    // SAFETY: the kernel only uses the address, which is that of a live word.
    unsafe { libc::syscall(libc::SYS_futex, futex.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// Ignores a signal or gives it its default action. Returns whether it was ignored before.
pub fn set_ignored(signal: Signal, ignored: bool) -> bool {
    let handler = if ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: neither disposition runs any code.
    matches!(unsafe { nix::sys::signal::signal(signal, handler) }, Ok(SigHandler::SigIgn))
}

/// Sends one packet with descriptors.
pub fn send(
    socket: BorrowedFd<'_>,
    bytes: &[u8],
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let numbers: Vec<RawFd> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let (data, rights) = ([IoSlice::new(bytes)], [ControlMessage::ScmRights(&numbers)]);
    sendmsg::<()>(socket.as_raw_fd(), &data, &rights, MsgFlags::MSG_NOSIGNAL, None)?;
    Ok(())
}

/// Takes one packet and its descriptors, without waiting.
pub fn receive(socket: BorrowedFd<'_>, buffer: &mut [u8]) -> nix::Result<(usize, Vec<OwnedFd>)> {
    // The most that the kernel passes at once, so that none is ever left open unseen.
    let mut control = nix::cmsg_space!([RawFd; 253]);
    let mut data = [IoSliceMut::new(buffer)];
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
    let packet = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut control), flags)?;
    let numbers = packet.cmsgs()?.flat_map(|message| match message {
        ControlMessageOwned::ScmRights(numbers) => numbers,
        _ => Vec::new(),
    });
    // SAFETY: the kernel has just made these descriptors, and nothing else owns them.
    let descriptors = numbers.map(|number| unsafe { OwnedFd::from_raw_fd(number) }).collect();
    Ok((packet.bytes, descriptors))
}

/// Opens a file again for reading, with an offset and locks of its own.
pub fn reopen(file: &File) -> io::Result<File> {
    File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}
