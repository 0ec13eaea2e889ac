//! The guest's memory, as the engine reads, writes and maps it.
//!
//! Every change to private memory is logged as it is made. A change to shared memory is not: the
//! image logs it when it next looks there, as it would any other writer's.

mod advice;
mod check;
mod files;
mod listing;
mod mapping;
mod resizing;
mod shared;
mod shared_access;
mod shared_copy;
mod shared_strings;

use alloc::collections::BTreeMap;
use alloc::ffi::CString;
use alloc::vec::Vec;

use backspool_runtime::sys::{self, Errno, Result};
use backspool_runtime::{RangeMap, faults};
use backspool_trace_format::{Address, FileId, PAGE_SIZE, Position, Protection, Span};
pub use files::{Source, is_installed};

use crate::image::Image;
use crate::kernel::Plain;

/// What the recorder knows of memory beyond what a replay needs.
#[derive(Default)]
pub struct Memory {
    pub shared: shared::Views,
    /// From the first program break to the present one.
    pub heap: Span,
    /// The main thread's stack.
    pub stack: Span,
    files: BTreeMap<FileId, files::MappedFile>,
    /// What a forked child does not get.
    not_forked: RangeMap<()>,
    /// What a forked child gets as zeros.
    wiped_on_fork: RangeMap<()>,
    calls_since_check: u32,
    /// The last instruction that seemed about to touch shared memory, and was let go on.
    false_alarm: Position,
    /// Whether catching up with shared memory has changed the instruction at the pc.
    has_new_instruction: bool,
    last_stale_page: Address,
}

impl Image {
    /// Reads up to the first byte that the guest could not, and returns how many it got.
    pub fn read_some(&self, address: Address, bytes: &mut [u8]) -> usize {
        if !self.memory.shared.touches(Span::new(address, bytes.len() as u64)) {
            return self.machine.memory.read(address, bytes);
        }
        let mut done = 0;
        for (part, live) in self.memory.shared.divide(Span::new(address, bytes.len() as u64)) {
            let rest = &mut bytes[done..][..part.length as usize];
            let length = match live {
                // SAFETY: it writes only within `bytes`.
                Some(live) => unsafe {
                    faults::copy_words(sys::output(rest), live, part.length) as usize
                },
                None => self.machine.memory.read(part.start, rest),
            };
            done += length;
            if length < rest.len() {
                break;
            }
        }
        done
    }

    pub fn read(&self, address: Address, bytes: &mut [u8]) -> Result<()> {
        if self.read_some(address, bytes) == bytes.len() { Ok(()) } else { Err(Errno::EFAULT) }
    }

    pub fn read_value<T: Plain>(&self, address: Address) -> Result<T> {
        let mut value = T::zeroed();
        self.read(address, value.bytes_mut()).map(|()| value)
    }

    /// Reads a string into `buffer`. It fails with `ENAMETOOLONG` if that cannot hold its NUL.
    pub fn read_string_into<'a>(&self, address: Address, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        let mut done = 0;
        while done < buffer.len() {
            let start = address + done as u64;
            let step = (PAGE_SIZE - start.0 % PAGE_SIZE).min(64 + 2 * done as u64) as usize;
            let end = buffer.len().min(done + step);
            self.read(start, &mut buffer[done..end])?;
            if let Some(length) = buffer[done..end].iter().position(|&byte| byte == 0) {
                return Ok(&buffer[..done + length]);
            }
            done = end;
        }
        Err(Errno::ENAMETOOLONG)
    }

    pub fn read_path(&self, address: Address) -> Result<CString> {
        let mut short = [0; 256];
        let path: Vec<u8> = match self.read_string_into(address, &mut short) {
            Err(Errno::ENAMETOOLONG) => self.read_string_into(address, &mut [0; 4096])?.into(),
            path => path?.into(),
        };
        CString::new(path).map_err(|_| Errno::EINVAL)
    }

    fn store_private(&mut self, address: Address, bytes: &[u8]) -> usize {
        let length = self.machine.memory.store(address, bytes);
        self.journal.wrote(address, &bytes[..length]);
        length
    }

    /// Writes as the kernel would for the guest, up to the first byte that it could not.
    pub fn store(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        let span = Span::new(address, bytes.len() as u64);
        if !self.memory.shared.touches(span) {
            let is_whole = self.store_private(address, bytes) == bytes.len();
            return if is_whole { Ok(()) } else { Err(Errno::EFAULT) };
        }
        for (part, live) in self.memory.shared.divide(span) {
            let bytes = &bytes[(part.start.0 - address.0) as usize..][..part.length as usize];
            let length = match live {
                // SAFETY: it writes only the live view, which has the guest's protection.
                Some(live) => unsafe {
                    faults::copy_words(live, sys::input(bytes), part.length) as usize
                },
                None => self.store_private(part.start, bytes),
            };
            if length < bytes.len() {
                return Err(Errno::EFAULT);
            }
        }
        Ok(())
    }

    pub fn store_value<T: Plain>(&mut self, address: Address, value: T) -> Result<()> {
        self.store(address, value.bytes())
    }

    pub fn store_unless_null<T: Plain>(&mut self, address: Address, value: T) -> Result<()> {
        if address.0 == 0 { Ok(()) } else { self.store_value(address, value) }
    }

    /// Replaces a word that other processes may be changing, if it still holds `old`.
    pub fn exchange_word(&mut self, address: Address, old: u32, new: u32) -> Result<bool> {
        let Some(live) = self.memory.shared.live_address(address) else {
            return self.store_value(address, new).map(|()| true);
        };
        if !address.0.is_multiple_of(4)
            || self.machine.memory.accessible(Span::new(address, 4), Protection::WRITE) < 4
        {
            return Err(Errno::EFAULT);
        }
        // SAFETY: the word is in a live view that may be written.
        Ok(unsafe { shared_copy::exchange(live, 4, old.into(), new.into()) })
    }
}
