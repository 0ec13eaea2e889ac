//! Maps a program and its interpreter, as the kernel's ELF loader does.

use alloc::vec;

use backspool_runtime::layout;
use backspool_runtime::sys::{Errno, Result};
use backspool_trace_format::{Address, PAGE_SIZE, Protection, Span};
use linux_raw_sys::general::MAP_DENYWRITE;

use super::program::{Elf, LOAD, Program, Segment};
use crate::image::Image;
use crate::memory::Source;

const GNU_STACK: u32 = 0x6474_e551;

/// Where things went.
pub struct Loaded {
    pub first_instruction: Address,
    pub entry: Address,
    pub segments: Address,
    pub segment_count: u64,
    pub interpreter_base: Address,
    pub program: Span,
    pub stack_protection: Protection,
}

fn protection_of(segment: &Segment) -> Protection {
    Protection((segment.flags as u8 & 7).reverse_bits() >> 5)
}

fn loads(elf: &Elf) -> impl Iterator<Item = &Segment> {
    elf.segments.iter().filter(|segment| segment.kind == LOAD && segment.memory_size > 0)
}

/// The pages that the file's segments cover, at the addresses that it names.
fn extent(elf: &Elf) -> Result<Span> {
    let spans =
        || loads(elf).map(|segment| Span::new(Address(segment.address), segment.memory_size));
    let (start, end) = spans()
        .map(|span| span.start)
        .min()
        .zip(spans().map(Span::end).max())
        .ok_or(Errno::ENOEXEC)?;
    Ok(Span::between(start, end).pages())
}

impl Image {
    pub(super) fn load(&mut self, Program { elf, interpreter, .. }: &Program) -> Result<Loaded> {
        let (bias, program) = self.load_file(elf, layout::PROGRAM_BASE)?;
        self.memory.heap = Span::new(program.end(), 0);
        let entry = bias + elf.header.entry;
        let (interpreter_base, first_instruction) = match interpreter {
            Some(interpreter) => {
                let (bias, _) = self.load_file(interpreter, Address(0))?;
                (bias, bias + interpreter.header.entry)
            }
            None => (Address(0), entry),
        };
        let table = elf.header.segments_offset;
        let holder =
            loads(elf).find(|segment| table.wrapping_sub(segment.offset) < segment.file_size);
        let stack = elf.segments.iter().find(|segment| segment.kind == GNU_STACK);
        Ok(Loaded {
            first_instruction,
            entry,
            segments: holder
                .map_or(bias, |segment| bias + segment.address + (table - segment.offset)),
            segment_count: elf.segments.len() as u64,
            interpreter_base,
            program,
            stack_protection: Protection(
                Protection::READ_WRITE.0 | stack.map_or(0, |stack| protection_of(stack).0),
            ),
        })
    }

    /// Returns what was added to the file's addresses, and the pages that it took.
    fn load_file(&mut self, elf: &Elf, wanted: Address) -> Result<(Address, Span)> {
        let extent = extent(elf)?;
        let start = if elf.is_relocatable() {
            let alignments =
                loads(elf).map(|segment| segment.alignment).filter(|size| size.is_power_of_two());
            let alignment = alignments.fold(PAGE_SIZE, u64::max);
            let room = self.find_room(
                wanted,
                extent.length.saturating_add(alignment - PAGE_SIZE),
                MAP_DENYWRITE,
            )?;
            Address(room.start.0.next_multiple_of(alignment))
        } else {
            extent.start
        };
        let (bias, source) = (start - extent.start.0, self.offer_file(elf.file.0, &elf.status)?);
        for segment in loads(elf) {
            self.load_segment(segment, bias + segment.address, &source)?;
        }
        Ok((bias, Span::new(start, extent.length)))
    }

    fn load_segment(&mut self, segment: &Segment, address: Address, source: &Source) -> Result<()> {
        let (protection, whole) =
            (protection_of(segment), Span::new(address, segment.memory_size).pages());
        let stored = Span::new(address, segment.file_size);
        let mut zeros = whole;
        if stored.length > 0 {
            let offset =
                segment.offset.checked_sub(address.0 - whole.start.0).ok_or(Errno::EINVAL)?;
            self.map_file(stored.pages(), protection, source, offset, 0)?;
            zeros = Span::between(stored.pages().end(), whole.end());
            if segment.memory_size > segment.file_size && protection.allows(Protection::WRITE) {
                self.store(stored.end(), &vec![0; (zeros.start.0 - stored.end().0) as usize])?;
            }
        }
        if zeros.length == 0 {
            Ok(())
        } else {
            self.map_zeros(zeros, Protection(protection.0 | Protection::READ_WRITE.0))
        }
    }
}
