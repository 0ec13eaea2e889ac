//! The worker's end of its socket. A worker that loses its controller has nothing to do but exit.

use core::ptr;

use backspool_runtime::sys;
use backspool_trace_format::frame::decode;
use linux_raw_sys::general::iovec;
use linux_raw_sys::net::{MSG_NOSIGNAL, SCM_RIGHTS, SOL_SOCKET, cmsghdr, msghdr};
use rkyv::util::AlignedVec;
use syscalls::{Errno, Sysno, syscall};

use crate::descriptor::Descriptor;
use crate::protocol::{Command, Reply, encode};

/// A control message with one descriptor.
#[repr(C)]
struct Rights {
    header: cmsghdr,
    descriptor: i32,
}

impl Rights {
    fn new(descriptor: i32) -> Self {
        let header = cmsghdr {
            cmsg_len: size_of::<cmsghdr>() + size_of::<i32>(),
            cmsg_level: SOL_SOCKET as i32,
            cmsg_type: SCM_RIGHTS as i32,
        };
        Self { header, descriptor }
    }
}

pub struct Link(pub Descriptor);

impl Link {
    /// Calls `sendmsg` or `recvmsg` until all the bytes have gone.
    ///
    /// # Safety
    /// `bytes` must be readable, or for `recvmsg` writable.
    pub unsafe fn transfer_bare(&self, call: Sysno, bytes: *mut [u8]) {
        // SAFETY: passed on to the caller.
        unsafe { self.transfer(call, bytes, None) }
    }

    /// As [`Self::transfer_bare`], with `rights` on the first byte.
    unsafe fn transfer(&self, call: Sysno, bytes: *mut [u8], mut rights: Option<&mut Rights>) {
        let mut done = 0;
        while done < bytes.len() {
            let mut part = iovec {
                iov_base: bytes.cast::<u8>().wrapping_add(done).cast(),
                iov_len: (bytes.len() - done) as u64,
            };
            let mut message = msghdr {
                msg_name: ptr::null_mut(),
                msg_namelen: 0,
                msg_iov: (&raw mut part).cast(),
                msg_iovlen: 1,
                msg_control: rights.as_deref_mut().map_or(ptr::null_mut(), ptr::from_mut).cast(),
                msg_controllen: if rights.is_some() { size_of::<Rights>() } else { 0 },
                msg_flags: 0,
            };
            // SAFETY: the message points at the caller's bytes and at `rights`, with their sizes.
            match unsafe { syscall!(call, self.0.number(), &raw mut message, MSG_NOSIGNAL) } {
                Err(Errno::EINTR) => {}
                Ok(0) | Err(_) => sys::exit(0),
                Ok(count) => (done, rights) = (done + count, None),
            }
        }
    }

    pub fn send(&self, reply: &Reply) {
        self.send_with(reply, None);
    }

    pub fn send_with(&self, reply: &Reply, descriptor: Option<Descriptor>) {
        let record = encode(reply);
        let mut message = [&(record.len() as u32).to_le_bytes()[..], &record].concat();
        let mut rights = descriptor.as_ref().map(|descriptor| Rights::new(descriptor.number()));
        // SAFETY: the message is ours.
        unsafe { self.transfer(Sysno::sendmsg, &raw mut message[..], rights.as_mut()) };
    }

    /// Replaces `buffer` with the next `size` bytes.
    pub fn receive_bytes(&self, buffer: &mut AlignedVec, size: usize) {
        buffer.resize(size, 0);
        // SAFETY: the buffer is borrowed exclusively.
        unsafe { self.transfer(Sysno::recvmsg, buffer.as_mut_slice(), None) };
    }

    /// The next command, and the descriptor that came with it.
    pub fn receive(&self) -> (Command, Option<Descriptor>) {
        let (mut header, mut rights) = ([0; 4], Rights::new(-1));
        // SAFETY: the header is ours, and a descriptor that the kernel writes there is new.
        let descriptor = unsafe {
            self.transfer(Sysno::recvmsg, &raw mut header[..], Some(&mut rights));
            (rights.descriptor >= 0).then(|| Descriptor::own(rights.descriptor))
        };
        let mut record = AlignedVec::new();
        self.receive_bytes(&mut record, u32::from_le_bytes(header) as usize);
        (decode(&record).expect("the controller sends only commands"), descriptor)
    }
}
