//! The one reader type that gimli is used with.
//!
//! A compressed section cannot be entered in the middle, but it need not be inflated to its end.
//! So its full size is reserved as untouched memory, and reads fill it from the front as far as
//! they reach. The program's own units come first in most files, long before its libraries'.

use std::borrow::Cow;
use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{fmt, slice};

use gimli::{Error, LittleEndian, ReaderOffsetId, Result};
use memmap2::{MmapOptions, MmapRaw};

use super::lock;
use crate::target::Bytes;

/// How much is inflated beyond what a read needs.
const READ_AHEAD: usize = 64 << 10;

/// A part of an ELF section. Clones are cheap and keep the section alive.
#[derive(Clone)]
pub struct Reader {
    section: Arc<Contents>,
    start: usize,
    end: usize,
}

struct Contents {
    /// The address of the first byte, in memory that `storage` owns.
    base: usize,
    /// This many bytes are final. It only grows.
    ready: AtomicUsize,
    storage: Storage,
}

enum Storage {
    Plain { _owner: Bytes },
    Inflating { buffer: MmapRaw, decoder: Mutex<Option<Box<dyn Read + Send>>> },
}

impl Contents {
    #[inline]
    fn get(&self, start: usize, end: usize) -> Option<&[u8]> {
        if end > self.ready.load(Ordering::Acquire) && !self.inflate_to(end) {
            return None;
        }
        let first = std::ptr::with_exposed_provenance::<u8>(self.base);
        // SAFETY: the first `ready` bytes at `base` live as long as `self` and are never written
        // again, and `end` is at most `ready`.
        unsafe { slice::from_raw_parts(first, end) }.get(start..)
    }

    #[cold]
    fn inflate_to(&self, end: usize) -> bool {
        let Storage::Inflating { buffer, decoder } = &self.storage else { return false };
        let mut decoder = lock(decoder);
        let mut ready = self.ready.load(Ordering::Acquire);
        let goal = end.saturating_add(READ_AHEAD).min(buffer.len());
        while let Some(source) = decoder.as_mut().filter(|_| ready < end.min(goal)) {
            // SAFETY: `ready..goal` is inside the buffer. No slice of it has been handed out, since
            // those end at `ready`, and the lock keeps other writers away.
            let space =
                unsafe { slice::from_raw_parts_mut(buffer.as_mut_ptr().add(ready), goal - ready) };
            match source.read(space) {
                Ok(count) if count > 0 => ready += count.min(goal - ready),
                _ => *decoder = None,
            }
        }
        self.ready.store(ready, Ordering::Release);
        ready >= end
    }
}

impl Reader {
    /// Reads `bytes` as they are.
    pub fn new(bytes: Bytes) -> Self {
        let (base, length) = (bytes.as_ptr().expose_provenance(), bytes.len());
        let storage = Storage::Plain { _owner: bytes };
        let section = Arc::new(Contents { base, ready: length.into(), storage });
        Self { section, start: 0, end: length }
    }

    /// Reads the `length` bytes that `decoder` yields, and asks it for them only when needed.
    pub(super) fn inflating(decoder: Box<dyn Read + Send>, length: usize) -> Option<Self> {
        let buffer =
            MmapRaw::from(MmapOptions::new().len(length).no_reserve_swap().map_anon().ok()?);
        let base = buffer.as_ptr().expose_provenance();
        let storage = Storage::Inflating { buffer, decoder: Mutex::new(Some(decoder)) };
        let section = Arc::new(Contents { base, ready: 0.into(), storage });
        Some(Self { section, start: 0, end: length })
    }

    /// Everything that is left to read. It is empty if the section is damaged before its end.
    pub fn bytes(&self) -> &[u8] {
        self.section.get(self.start, self.end).unwrap_or_default()
    }

    /// Everything that is left to read, as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    fn end_of_input(&self) -> Error {
        Error::UnexpectedEof(gimli::Reader::offset_id(self))
    }

    /// The offset after the next `length` bytes, if there are that many.
    #[inline]
    fn after(&self, length: usize) -> Result<usize> {
        if length <= self.end - self.start {
            Ok(self.start + length)
        } else {
            Err(self.end_of_input())
        }
    }
}

impl Default for Reader {
    fn default() -> Self {
        Self::new(Bytes::default())
    }
}

impl PartialEq for Reader {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl Eq for Reader {}

impl fmt::Debug for Reader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Reader({:#x}..{:#x})", self.start, self.end)
    }
}

impl gimli::Reader for Reader {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.end = self.start;
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.end = self.after(length)?;
        Ok(())
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.start.wrapping_sub(base.start)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.section.base.wrapping_add(self.start) as u64)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        let offset = id.0.checked_sub(self.offset_id().0)? as usize;
        (offset <= self.len()).then_some(offset)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let mut start = self.start;
        while start < self.end {
            let end = self.end.min(start + 4096);
            let Some(piece) = self.section.get(start, end) else { break };
            if let Some(index) = memchr::memchr(byte, piece) {
                return Ok(start + index - self.start);
            }
            start = end;
        }
        Err(self.end_of_input())
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.start = self.after(length)?;
        Ok(())
    }

    #[inline]
    fn split(&mut self, length: usize) -> Result<Self> {
        let front =
            Self { section: self.section.clone(), start: self.start, end: self.after(length)? };
        self.start = front.end;
        Ok(front)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        self.section.get(self.start, self.end).map(Cow::Borrowed).ok_or_else(|| self.end_of_input())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        str::from_utf8(self.bytes()).map(Cow::Borrowed).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(self.bytes()))
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        let end = self.after(buffer.len())?;
        buffer
            .copy_from_slice(self.section.get(self.start, end).ok_or_else(|| self.end_of_input())?);
        self.start = end;
        Ok(())
    }
}
