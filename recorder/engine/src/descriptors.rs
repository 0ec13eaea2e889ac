//! What the engine knows of a table of descriptors: its own in there, and which lead to output.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use backspool_runtime::sys::{Errno, Result};
use backspool_trace_format::OutputStream;
use linux_raw_sys::general::{
    F_DUPFD_CLOEXEC, F_GETFL, F_SETFD, FD_CLOEXEC, O_NONBLOCK, S_IFDIR, S_IFREG,
};

use crate::kernel::{self, File};

/// A higher descriptor is looked at anew each time.
const MOST_KNOWN: i32 = 1 << 20;

/// The descriptors that the engine keeps open, and hides from the guest.
#[derive(Clone, Copy)]
pub struct Reserved {
    pub host: i32,
    pub socket: i32,
    pub tree: i32,
    /// The ELF file that the image runs.
    pub program: i32,
}

impl Reserved {
    pub fn all(&self) -> [i32; 4] {
        [self.host, self.socket, self.tree, self.program]
    }

    /// Sets whether the three that every image needs stay open across an exec.
    pub fn set_inherited(&self, inherited: bool) {
        for descriptor in [self.host, self.socket, self.tree] {
            let _ =
                kernel::control(descriptor, F_SETFD, if inherited { 0 } else { FD_CLOEXEC.into() });
        }
    }
}

/// Moves a descriptor to a free number from `near` on, or else just below it, or else to any.
pub fn set_aside(file: File, near: i32) -> Result<i32> {
    let copy = [near, (near - 16).max(3), 3]
        .into_iter()
        .find_map(|lowest| file.duplicate(F_DUPFD_CLOEXEC, lowest).ok());
    copy.map(File::keep).ok_or(Errno::EMFILE)
}

#[derive(Clone)]
pub struct Descriptors {
    pub reserved: Reserved,
    outputs: BTreeMap<i32, OutputStream>,
    /// By descriptor: whether it is a regular file or a folder, if it has been looked at.
    on_disk: Vec<Option<bool>>,
}

impl Descriptors {
    pub fn new(reserved: Reserved, outputs: &[(i32, OutputStream)]) -> Self {
        Self { reserved, outputs: outputs.iter().copied().collect(), on_disk: Vec::new() }
    }

    pub fn is_reserved(&self, descriptor: i32) -> bool {
        self.reserved.all().contains(&descriptor)
    }

    /// Moves whichever of the engine's descriptors has this number out of the guest's way.
    pub fn vacate(&mut self, number: i32) -> Result<()> {
        let Reserved { host, socket, tree, program } = &mut self.reserved;
        for descriptor in [host, socket, tree, program].into_iter().filter(|ours| **ours == number)
        {
            *descriptor = set_aside(File(number), number)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn output(&self, descriptor: i32) -> Option<OutputStream> {
        self.outputs.get(&descriptor).copied()
    }

    /// The descriptors that lead to output and will outlive an exec.
    pub fn inherited_outputs(&self) -> Vec<(i32, OutputStream)> {
        let is_inherited =
            |descriptor| kernel::control(descriptor, linux_raw_sys::general::F_GETFD, 0) == Ok(0);
        self.outputs
            .iter()
            .map(|(&descriptor, &stream)| (descriptor, stream))
            .filter(|entry| is_inherited(entry.0))
            .collect()
    }

    pub fn closed(&mut self, range: RangeInclusive<i32>) {
        self.outputs.retain(|descriptor, _| !range.contains(descriptor));
        let known = self.on_disk.iter_mut().take((*range.end() as u32 as usize) + 1);
        known.skip(*range.start() as u32 as usize).for_each(|known| *known = None);
    }

    /// Notes that `copy` now leads where `original` does.
    pub fn duplicated(&mut self, original: i32, copy: i32) {
        let stream = self.output(original);
        self.closed(copy..=copy);
        self.outputs.extend(stream.map(|stream| (copy, stream)));
    }

    pub fn is_on_disk(&mut self, descriptor: i32) -> bool {
        let index = descriptor as usize;
        if let Some(&Some(known)) = self.on_disk.get(index) {
            return known;
        }
        let Ok(status) = kernel::status(descriptor) else { return false };
        // Some files under /proc do block. That file system gives itself away by its block size.
        let on_disk =
            matches!(kernel::file_type(&status), S_IFREG | S_IFDIR) && status.st_blksize > 1024;
        if (0..MOST_KNOWN).contains(&descriptor) {
            self.on_disk.resize(self.on_disk.len().max(index + 1), None);
            self.on_disk[index] = Some(on_disk);
        }
        on_disk
    }
}

/// Whether the descriptor is in non-blocking mode. Another process can change that, so it is asked anew.
pub fn is_non_blocking(descriptor: i32) -> bool {
    kernel::control(descriptor, F_GETFL, 0).is_ok_and(|flags| flags & u64::from(O_NONBLOCK) != 0)
}
