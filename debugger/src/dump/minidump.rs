//! Minidumps of Linux programs: Microsoft's format, with the streams that Breakpad added.

use std::cell::Cell;
use std::collections::HashMap;

use super::process::{Fields, Format, PATH_LIMIT, Process, RawImage, Region, path_from, set_words};
use super::{DumpError, Signal};
use crate::target::{Address, Architecture, Bytes, Registers, Span};

pub(super) const MAGIC: &[u8] = b"MDMP";

const THREAD_LIST: u32 = 3;
const MODULE_LIST: u32 = 4;
const MEMORY_LIST: u32 = 5;
const EXCEPTION: u32 = 6;
const SYSTEM_INFO: u32 = 7;
const MEMORY_64_LIST: u32 = 9;
const MISC_INFO: u32 = 15;
const THREAD_NAMES: u32 = 24;
const LINUX_STATUS: u32 = 0x4767_0004;
const LINUX_COMMAND_LINE: u32 = 0x4767_0006;
const LINUX_AUXILIARY: u32 = 0x4767_0008;

/// Entries can all point at one context or name, so their number bounds the memory that they take.
const ENTRY_LIMIT: usize = 1 << 16;

struct Minidump<'file> {
    bytes: &'file Bytes,
    streams: HashMap<u32, Bytes>,
    /// The end of the furthest thing that was referred to.
    reach: Cell<u64>,
}

pub(super) fn read(bytes: &Bytes) -> Result<Process, DumpError> {
    let dump = Minidump::new(bytes).ok_or(DumpError::Damaged("its list of streams is missing"))?;
    let mut process = Process::new(Format::Minidump, dump.architecture()?);
    dump.read_threads(&mut process);
    dump.read_exception(&mut process);
    if process.threads.is_empty() {
        return Err(DumpError::Damaged("it describes no thread"));
    }
    process.memory = dump.regions().into_iter().collect();
    process.images = dump
        .list(MODULE_LIST, 108)
        .take(ENTRY_LIMIT)
        .filter_map(|entry| dump.image(entry))
        .collect();
    process.set_auxiliary(dump.stream(LINUX_AUXILIARY));
    process.pid = dump.pid();
    process.command = String::from_utf8_lossy(dump.stream(LINUX_COMMAND_LINE))
        .replace('\0', " ")
        .trim_end()
        .into();
    process.expected_size = dump.reach.get();
    Ok(process)
}

impl<'file> Minidump<'file> {
    fn new(bytes: &'file Bytes) -> Option<Self> {
        let mut dump = Self { bytes, streams: HashMap::new(), reach: Cell::new(0) };
        let directory = dump.at(bytes.u32_at(12)?.into(), u64::from(bytes.u32_at(8)?) * 12);
        for entry in directory.as_chunks::<12>().0.iter().take(ENTRY_LIMIT) {
            let contents = dump.located(entry, 4)?;
            dump.streams.entry(entry.u32_at(0)?).or_insert(contents);
        }
        (!dump.streams.is_empty()).then_some(dump)
    }

    fn at(&self, offset: u64, size: u64) -> Bytes {
        if size > 0 {
            self.reach.set(self.reach.get().max(offset.saturating_add(size)));
        }
        self.bytes.slice_up_to(offset, size)
    }

    /// What the size and offset at `field` of `record` refer to.
    fn located(&self, record: &[u8], field: usize) -> Option<Bytes> {
        Some(self.at(record.u32_at(field + 4)?.into(), record.u32_at(field)?.into()))
    }

    fn stream(&self, kind: u32) -> &[u8] {
        self.streams.get(&kind).map_or(&[], |stream| stream)
    }

    /// The entries of a stream that starts with their count, which some writers pad to 8 bytes.
    fn list(&self, kind: u32, entry_size: usize) -> impl Iterator<Item = &[u8]> {
        let stream = self.stream(kind);
        let count = stream.u32_at(0).unwrap_or(0) as usize;
        let start = if stream.len() == 8 + count * entry_size { 8 } else { 4 };
        stream.get(start..).unwrap_or_default().chunks_exact(entry_size).take(count)
    }

    fn string(&self, offset: u64, limit: usize) -> Option<String> {
        let size = self.at(offset, 4).u32_at(0)?.min(2 * limit as u32);
        Some(String::from_utf16le_lossy(&self.at(offset + 4, size.into())))
    }

    fn architecture(&self) -> Result<Architecture, DumpError> {
        let system = self.stream(SYSTEM_INFO);
        let unsupported = |what: &str| Err(DumpError::Unsupported(what.to_owned()));
        match system.u16_at(0).zip(system.u32_at(20)) {
            None => Err(DumpError::Damaged("it does not say what machine it is of")),
            Some((_, 0..=3)) => unsupported("a Windows program"),
            Some((_, 0x8101 | 0x8102)) => unsupported("a macOS or iOS program"),
            // Linux and Android.
            Some((9, 0x8201 | 0x8203)) => Ok(Architecture::X86_64),
            Some((12 | 0x8003, 0x8201 | 0x8203)) => Ok(Architecture::Aarch64),
            Some((0 | 5, _)) => unsupported("a 32-bit machine"),
            Some((machine, system)) => {
                unsupported(&format!("machine {machine:#x} under system {system:#x}"))
            }
        }
    }

    fn read_threads(&self, process: &mut Process) {
        let names = self.list(THREAD_NAMES, 12).take(ENTRY_LIMIT);
        let names: HashMap<u32, String> = names
            .filter_map(|entry| Some((entry.u32_at(0)?, self.string(entry.u64_at(4)?, 64)?)))
            .collect();
        for entry in self.list(THREAD_LIST, 48).take(ENTRY_LIMIT) {
            let mut registers =
                self.located(entry, 40).and_then(|bytes| context(process.architecture, &bytes));
            // Crashpad puts the thread pointer where Windows has its thread block.
            if let Some((registers, pointer)) =
                registers.as_mut().zip(entry.u64_at(16).filter(|&value| value != 0))
            {
                registers.set(process.architecture.thread_pointer(), Some(pointer));
            }
            process.add_thread(entry.u32_at(0).unwrap_or(0), registers);
        }
        for (thread, _) in &mut process.threads {
            thread.name = names.get(&thread.tid).cloned();
        }
    }

    /// The thread list shows the crashed thread in its handler. Here it is where the signal hit.
    fn read_exception(&self, process: &mut Process) -> Option<()> {
        let stream = self.stream(EXCEPTION);
        let tid = stream.u32_at(0)?;
        process.signal =
            Signal::from_parts(stream.u32_at(8)?, stream.u32_at(12)? as i32, stream.u64_at(24)?);
        if let Some(signal) = &mut process.signal {
            signal.sender = None;
        }
        if process.threads.iter().all(|(thread, _)| thread.tid != tid) {
            process.add_thread(tid, None);
        }
        process.crashed = process.threads.iter().position(|(thread, _)| thread.tid == tid)?;
        let mut registers = context(process.architecture, &self.located(stream, 160)?)?;
        let listed = &mut process.threads[process.crashed].1;
        let pointer = listed.as_ref().and_then(Registers::thread_pointer);
        registers.set(process.architecture.thread_pointer(), pointer.map(|pointer| pointer.0));
        *listed = Some(registers);
        Some(())
    }

    fn regions(&self) -> Vec<Region> {
        let region = |start: u64, size: u64, offset: u64| Region {
            span: Span::new(Address(start), size),
            bytes: self.at(offset, size),
            kept: size,
            executable: None,
        };
        let described = |entry: &[u8]| {
            Some(region(entry.u64_at(0)?, entry.u32_at(8)?.into(), entry.u32_at(12)?.into()))
        };
        // A stack without an offset is in one of the other lists.
        let stacks = self
            .list(THREAD_LIST, 48)
            .map(|entry| &entry[24..])
            .filter(|stack| stack.u32_at(12) != Some(0));
        let mut regions: Vec<_> =
            self.list(MEMORY_LIST, 16).chain(stacks).filter_map(described).collect();

        // The large list has a count and one offset, from which its ranges follow each other.
        let large = self.stream(MEMORY_64_LIST);
        let (count, mut offset) = large.u64_at(0).zip(large.u64_at(8)).unwrap_or_default();
        let entries = large.as_chunks::<16>().0.iter().skip(1).take(count as usize);
        for (start, size) in entries.filter_map(|entry| entry.u64_at(0).zip(entry.u64_at(8))) {
            regions.push(region(start, size, offset));
            offset = offset.saturating_add(size);
        }
        regions
    }

    fn image(&self, entry: &[u8]) -> Option<RawImage> {
        let record = self.located(entry, 76)?;
        let identifier = match record.split_at_checked(4) {
            Some((b"LEpB", id)) => id.get(..id.len().min(256)),
            Some((b"RSDS", guid)) => guid.get(..16),
            _ => None,
        };
        Some(RawImage {
            span: Span::new(Address(entry.u64_at(0)?), entry.u32_at(8)?.into()),
            path: path_from(self.string(entry.u32_at(20)?.into(), PATH_LIMIT)?.as_bytes()),
            identifier: identifier
                .filter(|id| id.iter().any(|&byte| byte != 0))
                .unwrap_or_default()
                .to_vec(),
        })
    }

    fn pid(&self) -> Option<u32> {
        let misc = self.stream(MISC_INFO);
        misc.u32_at(4).filter(|flags| flags & 1 != 0).and(misc.u32_at(8)).or_else(|| {
            let status = String::from_utf8_lossy(self.stream(LINUX_STATUS));
            status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()
        })
    }
}

fn context(architecture: Architecture, bytes: &[u8]) -> Option<Registers> {
    let mut registers = Registers::unknown(architecture);
    match architecture {
        Architecture::X86_64 => {
            const GENERAL: [u16; 17] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, 16];
            const HAS_SEGMENTS: u32 = 4;
            const HAS_FLOATING_POINT: u32 = 8;
            let flags = bytes.u32_at(48)?;
            set_words(&mut registers, GENERAL, bytes.get(120..256)?);
            registers.set(Registers::X86_FLAGS, bytes.u32_at(68).map(u64::from));
            // cs, ds, es, fs, gs and ss.
            for (number, offset) in [51, 53, 50, 54, 55, 52].into_iter().zip((56..).step_by(2)) {
                registers.set(
                    number,
                    bytes.u16_at(offset).filter(|_| flags & HAS_SEGMENTS != 0).map(u64::from),
                );
            }
            if let Some(state) = bytes.get(256..768).filter(|_| flags & HAS_FLOATING_POINT != 0) {
                registers.set_extended(state);
            }
        }
        Architecture::Aarch64 => {
            /// Marks the layout that Breakpad had before Microsoft defined one.
            const BREAKPAD_LAYOUT: u32 = 0x8000_0000;
            set_words(&mut registers, 0..=32, bytes.get(8..272)?);
            let is_breakpad = bytes.u32_at(0)? & BREAKPAD_LAYOUT != 0;
            let [pstate, vectors, fpsr, fpcr] =
                if is_breakpad { [272, 284, 276, 280] } else { [4, 272, 788, 784] };
            registers.set(Registers::AARCH64_FLAGS, bytes.u32_at(pstate).map(u64::from));
            let parts = [(vectors, 512), (fpsr, 4), (fpcr, 4)]
                .map(|(offset, size)| bytes.get(offset..offset + size));
            if let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() {
                registers.set_extended(&parts.concat());
            }
        }
    }
    Some(registers)
}
