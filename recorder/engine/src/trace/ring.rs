//! The writing end of an image's log.

use core::arch::asm;
use core::ptr;
use core::sync::atomic::Ordering;

use backspool_runtime::layout;
use backspool_runtime::sys::{self, Result, Sysno};
use backspool_trace_format::frame::{Header, Stream};
use backspool_trace_format::{ImageId, PAGE_SIZE, Span};
use linux_raw_sys::general::{FUTEX_WAIT, MAP_SHARED, PROT_READ, PROT_WRITE};

use super::Channel;
use crate::kernel::{self, File};
use crate::protocol::{LogHeader, Message, RING_OFFSET, RING_SIZE, Tree};

const TREE: Span = Span::new(layout::ENGINE.start, PAGE_SIZE);
const LOG: Span = Span::new(TREE.end(), RING_OFFSET + RING_SIZE);

/// Maps the page that the whole tree shares.
pub fn map_tree(descriptor: i32) -> Result<&'static Tree> {
    // SAFETY: the place is set aside for this, and the page is a `Tree` for good.
    unsafe {
        sys::map_at(TREE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)?;
        Ok(&*ptr::with_exposed_provenance(TREE.start.0 as usize))
    }
}

pub struct Ring {
    pub image: ImageId,
    pub tree: &'static Tree,
    pub channel: Channel,
    /// False once nothing more can or should be logged.
    pub is_open: bool,
    written: u64,
    /// Up to here the log can grow with no look at the supervisor.
    quiet_until: u64,
}

impl Ring {
    /// Starts the log of a new image, in place of any that this process had.
    pub fn open(image: ImageId, tree: &'static Tree, channel: Channel) -> Self {
        let register = || -> Result<()> {
            let log = File::in_memory(c"backspool-log")?;
            kernel::past_size_limit(|| {
                kernel::plain(Sysno::ftruncate, [log.0 as u64, LOG.length])
            })?;
            // SAFETY: the place is set aside for this.
            unsafe { sys::map_at(LOG, PROT_READ | PROT_WRITE, MAP_SHARED, log.0, 0) }?;
            let process =
                File::create(|| kernel::plain(Sysno::pidfd_open, [kernel::pid().into()]))?;
            channel.send(&Message::Image(image), &[log.0, process.0])
        };
        let is_open = tree.closed.load(Ordering::Relaxed) == 0
            && register()
                .inspect_err(|&errno| {
                    if !matches!(errno, sys::Errno::EPIPE | sys::Errno::ECONNRESET) {
                        sys::complain(format_args!(
                            "process {} runs unrecorded: {errno}",
                            kernel::pid()
                        ));
                    }
                })
                .is_ok();
        Self { image, tree, channel, is_open, written: 0, quiet_until: RING_SIZE / 4 }
    }

    fn header(&self) -> &'static LogHeader {
        // SAFETY: it is mapped whenever the ring has been open.
        unsafe { &*ptr::with_exposed_provenance(LOG.start.0 as usize) }
    }

    #[cold]
    fn make_room(&mut self, end: u64) {
        const PATIENCE: [i64; 2] = [0, 100_000_000];
        loop {
            let drains = self.header().drains.load(Ordering::Acquire);
            self.is_open = self.tree.closed.load(Ordering::Relaxed) == 0
                && self.channel.send(&Message::Drain(self.image), &[]).is_ok();
            let room_end = self.header().drained.load(Ordering::Acquire) + RING_SIZE;
            if !self.is_open || end <= room_end {
                self.quiet_until = room_end.min(end + RING_SIZE / 4);
                return;
            }
            let _ = kernel::futex(&self.header().drains, FUTEX_WAIT, drains, Some(&PATIENCE));
        }
    }

    fn put(&mut self, at: u64, bytes: &[u8]) {
        let start = at % RING_SIZE;
        let (first, wrapped) = bytes.split_at(bytes.len().min((RING_SIZE - start) as usize));
        for (offset, part) in
            [(start, first), (0, wrapped)].into_iter().filter(|part| !part.1.is_empty())
        {
            let to =
                ptr::with_exposed_provenance_mut((LOG.start.0 + RING_OFFSET + offset) as usize);
            // SAFETY: it is within the ring, where the supervisor has read all that was there.
            unsafe { ptr::copy_nonoverlapping(part.as_ptr(), to, part.len()) };
        }
    }

    pub fn set_last_wait(&self, words: [u64; 3]) {
        if self.is_open {
            self.header()
                .last_wait
                .iter()
                .zip(words)
                .for_each(|(slot, word)| slot.store(word, Ordering::Relaxed));
        }
    }

    /// Where the next `size` bytes go, if they are in one piece and there is room at once.
    #[inline(always)]
    pub fn reserve(&self, size: usize) -> Option<*mut u8> {
        let (start, size) = (self.written % RING_SIZE, size as u64);
        (self.is_open && self.written + size <= self.quiet_until && start + size <= RING_SIZE)
            .then(|| ptr::with_exposed_provenance_mut((LOG.start.0 + RING_OFFSET + start) as usize))
    }

    /// Shows the supervisor a frame that has been written.
    #[inline(always)]
    pub fn advance(&mut self, size: usize) {
        self.written += size as u64;
        self.header().written.store(self.written, Ordering::Release);
        // The supervisor's core read these lines last, and the next system call hides the wait.
        let ahead = LOG.start.0 + RING_OFFSET + (self.written + 256) % RING_SIZE;
        // SAFETY: a prefetch has no effect that a program can see.
        unsafe {
            asm!("prefetchw [{0}]", "prefetchw [{0} + 64]", in(reg) ahead, options(nostack, preserves_flags, readonly))
        };
    }

    pub fn set_sleep(&self, until: u64) {
        if self.is_open {
            self.header().sleep_count.fetch_add(1, Ordering::SeqCst);
            self.header().sleeps_until.store(until, Ordering::SeqCst);
        }
    }

    /// Logs one frame.
    pub fn append(&mut self, stream: Stream, record: &[u8], payload: &[u8]) {
        let header = Header { stream, record_size: record.len(), payload_size: payload.len() };
        let end = self.written + header.frame_size() as u64;
        if self.is_open && end > self.quiet_until {
            self.make_room(end);
        }
        if !self.is_open {
            return;
        }
        let payload_start = self.written + header.payload_offset() as u64;
        // Zeros as padding compress better than what the ring held before.
        self.put(payload_start - 8, &[0; 8]);
        self.put(end - 8, &[0; 8]);
        self.put(self.written, &header.to_bytes());
        self.put(self.written + 8, record);
        self.put(payload_start, payload);
        self.advance(header.frame_size());
    }
}
