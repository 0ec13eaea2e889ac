//! What every format of dump is read into.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::Signal;
use crate::target::{Address, Architecture, Bytes, Registers, Span, Thread, ThreadId};

/// The format of a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// An ELF core file, from the kernel, gcore or an emulator.
    ElfCore,
    /// A minidump, from Breakpad, Crashpad or their kin.
    Minidump,
}

/// A process as a dump describes it, before any other file is opened.
pub(super) struct Process {
    pub format: Format,
    pub architecture: Architecture,
    pub pid: Option<u32>,
    pub command: String,
    /// Numbered from 1, in order. Once a reader is done there is at least one.
    pub threads: Vec<(Thread, Option<Registers>)>,
    /// The index of the thread that the signal went to.
    pub crashed: usize,
    pub signal: Option<Signal>,
    pub auxiliary: Vec<[u64; 2]>,
    pub memory: Memory,
    /// Every mapping of a file, as a core lists them.
    pub mappings: Vec<RawMapping>,
    /// Whole modules, as a minidump lists them, the program first.
    pub images: Vec<RawImage>,
    /// How long the headers say that the dump is.
    pub expected_size: u64,
}

pub(super) struct RawMapping {
    pub span: Span,
    pub offset: u64,
    pub path: PathBuf,
}

pub(super) struct RawImage {
    pub span: Span,
    pub path: PathBuf,
    /// A build id, or 16 bytes that Breakpad made of one or in place of one.
    pub identifier: Vec<u8>,
}

impl Process {
    pub fn new(format: Format, architecture: Architecture) -> Self {
        Self {
            format,
            architecture,
            pid: None,
            command: String::new(),
            threads: Vec::new(),
            crashed: 0,
            signal: None,
            auxiliary: Vec::new(),
            memory: Memory::default(),
            mappings: Vec::new(),
            images: Vec::new(),
            expected_size: 0,
        }
    }

    pub fn add_thread(&mut self, tid: u32, registers: Option<Registers>) {
        let id = ThreadId(self.threads.len() as u32 + 1);
        self.threads.push((Thread { id, tid, name: None }, registers));
    }

    pub fn set_auxiliary(&mut self, bytes: &[u8]) {
        /// Linux has a few dozen kinds of entry.
        const ENTRY_LIMIT: usize = 256;
        let entries = bytes
            .as_chunks::<16>()
            .0
            .iter()
            .filter_map(|entry| Some([entry.u64_at(0)?, entry.u64_at(8)?]));
        self.auxiliary = entries.take_while(|entry| entry[0] != 0).take(ENTRY_LIMIT).collect();
    }

    pub fn auxiliary(&self, kind: u64) -> Option<Address> {
        self.auxiliary.iter().find(|entry| entry[0] == kind).map(|entry| Address(entry[1]))
    }
}

/// The memory that a dump itself holds.
#[derive(Default)]
pub(super) struct Memory {
    /// Sorted, and none overlaps another.
    regions: Vec<Region>,
}

pub(super) struct Region {
    pub span: Span,
    /// The front of the span, as far as the dump has it.
    pub bytes: Bytes,
    /// How much of the span the dump was meant to have.
    pub kept: u64,
    pub executable: Option<bool>,
}

/// Memory that a dump does not hold.
pub(super) struct Gap {
    /// How far it reaches at least.
    pub length: u64,
    /// It was cut off, as opposed to left out.
    pub is_lost: bool,
}

impl FromIterator<Region> for Memory {
    fn from_iter<I: IntoIterator<Item = Region>>(all: I) -> Self {
        let mut all: Vec<_> = all.into_iter().collect();
        all.sort_by_key(|region| (region.span.start, std::cmp::Reverse(region.bytes.len())));
        let mut regions: Vec<Region> = Vec::with_capacity(all.len());
        for region in all {
            let start =
                regions.last().map_or(Address(0), |last| last.span.end()).max(region.span.start);
            let (span, skip) =
                (Span::between(start, region.span.end()), start.0 - region.span.start.0);
            if span.length > 0 {
                let (bytes, kept) =
                    (region.bytes.slice_up_to(skip, span.length), region.kept.saturating_sub(skip));
                regions.push(Region { span, bytes, kept, ..region });
            }
        }
        Self { regions }
    }
}

impl Memory {
    fn index_after(&self, address: Address) -> usize {
        self.regions.partition_point(|region| region.span.start <= address)
    }

    pub fn region(&self, address: Address) -> Option<&Region> {
        self.regions[..self.index_after(address)]
            .last()
            .filter(|region| region.span.contains(address))
    }

    /// The bytes from `address` to the end of their region, of which there is at least one.
    pub fn at(&self, address: Address) -> Result<Bytes, Gap> {
        let Some(region) = self.region(address) else {
            let next = self
                .regions
                .get(self.index_after(address))
                .map_or(u64::MAX, |next| next.span.start.0);
            return Err(Gap { length: next - address.0, is_lost: false });
        };
        let skip = address.0 - region.span.start.0;
        let gap = Gap { length: region.span.length - skip, is_lost: skip < region.kept };
        Some(region.bytes.slice_up_to(skip, u64::MAX)).filter(|bytes| !bytes.is_empty()).ok_or(gap)
    }

    pub fn u64_at(&self, address: Address) -> Option<u64> {
        self.at(address).ok()?.u64_at(0)
    }

    pub fn path_at(&self, address: Address) -> Option<PathBuf> {
        let mut text = [0; PATH_LIMIT];
        let length = gather(address, &mut text, |address| self.at(address).ok());
        Some(path_from(until_zero(&text[..length]))).filter(|path| !path.as_os_str().is_empty())
    }

    pub fn size(&self) -> u64 {
        self.regions.iter().fold(0, |total, region| total.saturating_add(region.bytes.len() as u64))
    }
}

/// Fills `buffer` from the runs of bytes that `run_at` gives, and returns how far it came.
pub(super) fn gather(
    address: Address,
    buffer: &mut [u8],
    run_at: impl Fn(Address) -> Option<Bytes>,
) -> usize {
    let mut done = 0;
    while done < buffer.len()
        && let Some(next) = address.0.checked_add(done as u64)
        && let Some(run) = run_at(Address(next)).filter(|run| !run.is_empty())
    {
        let count = run.len().min(buffer.len() - done);
        buffer[done..done + count].copy_from_slice(&run[..count]);
        done += count;
    }
    done
}

/// `PATH_MAX`.
pub(super) const PATH_LIMIT: usize = 4096;

/// The kernel marks a file that was unlinked while mapped. One at that path may still be right.
pub(super) fn path_from(bytes: &[u8]) -> PathBuf {
    let bytes = &bytes[..bytes.len().min(PATH_LIMIT)];
    OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)).into()
}

pub(super) fn until_zero(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// Little-endian fields at fixed offsets.
pub(super) trait Fields {
    fn field<const SIZE: usize>(&self, offset: usize) -> Option<[u8; SIZE]>;

    fn u16_at(&self, offset: usize) -> Option<u16> {
        self.field(offset).map(u16::from_le_bytes)
    }

    fn u32_at(&self, offset: usize) -> Option<u32> {
        self.field(offset).map(u32::from_le_bytes)
    }

    fn u64_at(&self, offset: usize) -> Option<u64> {
        self.field(offset).map(u64::from_le_bytes)
    }
}

impl Fields for [u8] {
    fn field<const SIZE: usize>(&self, offset: usize) -> Option<[u8; SIZE]> {
        self.get(offset..)?.first_chunk().copied()
    }
}

/// Sets the registers with these DWARF numbers from consecutive words.
pub(super) fn set_words(
    registers: &mut Registers,
    numbers: impl IntoIterator<Item = u16>,
    words: &[u8],
) {
    for (number, word) in numbers.into_iter().zip(words.as_chunks::<8>().0) {
        registers.set(number, word.u64_at(0));
    }
}
