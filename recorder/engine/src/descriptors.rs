//! What the engine knows of a table of descriptors: its own in there, and which lead to output.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use backspool_runtime::sys::{Errno, Result};
use backspool_trace_format::OutputStream;
use linux_raw_sys::general::{
    F_DUPFD_CLOEXEC, F_GETFL, F_SETFD, FD_CLOEXEC, O_NONBLOCK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFREG,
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

/// How a call on a descriptor can come to wait.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A regular file or a folder, which waits only for its disk.
    OnDisk,
    /// A pipe or `/dev/null`, which takes a short write whole or not at all, and can be told not to wait.
    Pipe,
    Other,
}

#[derive(Clone)]
pub struct Descriptors {
    pub reserved: Reserved,
    outputs: BTreeMap<i32, OutputStream>,
    /// By descriptor, for those that have been looked at.
    kinds: Vec<Option<Kind>>,
}

impl Descriptors {
    pub fn new(reserved: Reserved, outputs: &[(i32, OutputStream)]) -> Self {
        Self { reserved, outputs: outputs.iter().copied().collect(), kinds: Vec::new() }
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
        if self.outputs.last_key_value().is_some_and(|(last, _)| last >= range.start()) {
            self.outputs.retain(|descriptor, _| !range.contains(descriptor));
        }
        let known = self.kinds.iter_mut().take((*range.end() as u32 as usize) + 1);
        known.skip(*range.start() as u32 as usize).for_each(|known| *known = None);
    }

    /// Notes that `copy` now leads where `original` does.
    pub fn duplicated(&mut self, original: i32, copy: i32) {
        let stream = self.output(original);
        self.closed(copy..=copy);
        self.outputs.extend(stream.map(|stream| (copy, stream)));
    }

    pub fn is_on_disk(&mut self, descriptor: i32) -> bool {
        self.kind(descriptor) == Kind::OnDisk
    }

    pub fn kind(&mut self, descriptor: i32) -> Kind {
        const NULL_DEVICE: u64 = 0x103;
        if let Some(&Some(known)) = self.kinds.get(descriptor as usize) {
            return known;
        }
        let Ok(status) = kernel::status(descriptor) else { return Kind::Other };
        let kind = match kernel::file_type(&status) {
            // Some files under /proc do block. That file system gives itself away by its block size.
            S_IFREG | S_IFDIR if status.st_blksize > 1024 => Kind::OnDisk,
            S_IFCHR if status.st_rdev == NULL_DEVICE => Kind::Pipe,
            S_IFIFO => Kind::Pipe,
            _ => Kind::Other,
        };
        self.set_kind(descriptor, kind);
        kind
    }

    pub fn set_kind(&mut self, descriptor: i32, kind: Kind) {
        if (0..MOST_KNOWN).contains(&descriptor) {
            let index = descriptor as usize;
            self.kinds.resize(self.kinds.len().max(index + 1), None);
            self.kinds[index] = Some(kind);
        }
    }
}

/// Whether the descriptor is in non-blocking mode. Another process can change that, so it is asked anew.
pub fn is_non_blocking(descriptor: i32) -> bool {
    kernel::control(descriptor, F_GETFL, 0).is_ok_and(|flags| flags & u64::from(O_NONBLOCK) != 0)
}
