//! Memory that is shared with the engines. A guest can write any of it at any time.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use backspool_record_engine::protocol::{
    LogHeader, RING_OFFSET, RING_SIZE, Settings, ShortPath, Tree, wait_words,
};
use backspool_trace_format::{Address, Features, ImageId, PAGE_SIZE, Position, ThreadId, Ticks};
use memmap2::{MmapOptions, MmapRaw};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::time::{ClockId, clock_gettime};

use crate::system::wake_all;

/// The page that every process of the recording maps.
pub struct SharedTree {
    map: MmapRaw,
    start_time: u64,
}

fn monotonic_time() -> u64 {
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map(std::time::Duration::from);
    now.unwrap_or_default().as_nanos() as u64
}

impl SharedTree {
    pub fn create(
        root_pid: u32,
        settings: Settings,
        bundle_prefix: &Path,
    ) -> io::Result<(Self, File)> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let file = File::from(memfd_create(c"backspool-tree", flags)?);
        file.set_len((size_of::<Tree>() as u64).next_multiple_of(PAGE_SIZE))?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        let (map, start_time) = (MmapRaw::map_raw(&file)?, monotonic_time());
        let next_image = AtomicU32::new(ImageId::ROOT.0 + 1);
        let bundle_prefix = ShortPath::new(bundle_prefix.as_os_str().as_bytes());
        let tree =
            Tree { next_image, start_time, root_pid, settings, bundle_prefix, ..Tree::default() };
        // SAFETY: the mapping is aligned and large enough, and is not shared with anyone yet.
        unsafe { map.as_mut_ptr().cast::<Tree>().write(tree) };
        Ok((Self { map, start_time }, file))
    }

    /// Nanoseconds since the recording began.
    pub fn elapsed(&self) -> u64 {
        monotonic_time().saturating_sub(self.start_time)
    }

    /// What the processes have run. One that only tried a feature this machine lacks did not use it.
    pub fn features(&self) -> Features {
        // SAFETY: as for `close`.
        let tried = unsafe { (*self.map.as_ptr().cast::<Tree>()).features.load(Ordering::Relaxed) };
        Features(tried & Features::of_host().0)
    }

    /// The monotonic clock, in nanoseconds, when the recording is so old.
    pub fn clock_at(&self, age: std::time::Duration) -> u64 {
        self.start_time.saturating_add(age.as_nanos() as u64)
    }

    /// How many images have been given an id.
    pub fn images_begun(&self) -> usize {
        // SAFETY: as for `close`.
        unsafe {
            (*self.map.as_ptr().cast::<Tree>()).next_image.load(Ordering::SeqCst).wrapping_sub(1)
                as usize
        }
    }

    pub fn schedule(&self) -> u64 {
        // SAFETY: as for `close`.
        unsafe { (*self.map.as_ptr().cast::<Tree>()).schedule.load(Ordering::Relaxed) }
    }

    /// Tells the engines to log no more.
    pub fn close(&self) {
        // SAFETY: the mapping holds a `Tree` and cannot shrink, and only an atomic is touched.
        unsafe { (*self.map.as_ptr().cast::<Tree>()).closed.store(1, Ordering::SeqCst) };
    }
}

/// The counters of a ring make no sense.
#[derive(Debug)]
pub struct Overwritten;

/// The reading end of one image's ring.
pub struct Ring {
    map: MmapRaw,
    /// The shared copy is not to be trusted.
    drained: u64,
}

impl Ring {
    pub fn open(memfd: OwnedFd) -> io::Result<Self> {
        let file = File::from(memfd);
        // The engine closes its descriptor, so a memfd that refuses the seal will not shrink either.
        let _ = fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK));
        if file.metadata()?.len() < RING_OFFSET + RING_SIZE {
            return Err(io::Error::other("its log is too small"));
        }
        let map = MmapOptions::new().len((RING_OFFSET + RING_SIZE) as usize).map_raw(&file)?;
        Ok(Self { map, drained: 0 })
    }

    fn header(&self) -> &LogHeader {
        // SAFETY: the mapping is aligned and large enough, any bytes are a valid header, and only
        // its atomics are used.
        unsafe { &*self.map.as_ptr().cast() }
    }

    /// Replaces `bytes` with all that was logged since the last call.
    pub fn drain(&mut self, bytes: &mut Vec<u8>) -> Result<(), Overwritten> {
        bytes.clear();
        let written = self.header().written.load(Ordering::Acquire);
        let length = written.checked_sub(self.drained).filter(|&length| length <= RING_SIZE);
        let length = length.ok_or(Overwritten)? as usize;
        if length == 0 {
            return Ok(());
        }
        let start = (self.drained % RING_SIZE) as usize;
        let before_wrap = length.min(RING_SIZE as usize - start);
        bytes.reserve(length);
        // SAFETY: both runs lie in the ring, and together they fill the `length` bytes just reserved.
        // No reference to the ring is made, and what is copied is checked afterwards.
        unsafe {
            let (ring, copy) = (self.map.as_ptr().add(RING_OFFSET as usize), bytes.as_mut_ptr());
            copy.copy_from_nonoverlapping(ring.add(start), before_wrap);
            copy.add(before_wrap).copy_from_nonoverlapping(ring, length - before_wrap);
            bytes.set_len(length);
        }
        self.drained = written;
        self.header().drained.store(written, Ordering::Release);
        Ok(())
    }

    /// Where a thread last made a call that could block. All that came before has been logged.
    pub fn last_wait(&self) -> Option<(Position, ThreadId)> {
        let words = self.header().last_wait.each_ref().map(|word| word.load(Ordering::Acquire));
        let [ticks, pc, thread] = words;
        let wait = (Position { ticks: Ticks(ticks), pc: Address(pc) }, ThreadId(thread as u32));
        (words == wait_words(ticks, pc, thread as u32)).then_some(wait)
    }

    /// Makes all of the ring free without reading it, so that its engine can go on.
    pub fn skip(&self) {
        let written = self.header().written.load(Ordering::Acquire);
        self.header().drained.store(written, Ordering::Release);
    }

    /// Until when the image says that it sleeps, and how often it has said so.
    pub fn sleep(&self) -> (u64, u64) {
        (
            self.header().sleeps_until.load(Ordering::SeqCst),
            self.header().sleep_count.load(Ordering::SeqCst),
        )
    }

    /// Wakes an engine that waits for room.
    pub fn announce(&self) {
        self.header().drains.fetch_add(1, Ordering::SeqCst);
        wake_all(&self.header().drains);
    }
}
