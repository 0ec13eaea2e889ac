//! ELF core files. The layouts are those of `<linux/elfcore.h>` and `<sys/user.h>`.

use backspool_trace_format::{AVX512_STATE_SIZE, XSAVE_SIZE};
use object::elf;

use super::process::{
    Fields, Format, Process, RawMapping, Region, path_from, set_words, until_zero,
};
use super::{DumpError, Signal};
use crate::symbols::elf::{Elf, Note};
use crate::target::{Address, Architecture, Bytes, Registers, Span};

/// Far more threads than Linux allows a process.
const THREAD_LIMIT: usize = 1 << 22;

pub(super) fn read(bytes: &Bytes) -> Result<Process, DumpError> {
    let core = Elf::parse(bytes.clone())?;
    let mut process = Process::new(Format::ElfCore, core.architecture);
    let with_contents = core.segments.iter().filter(|segment| segment.file_size > 0);
    let ends = with_contents.map(|segment| segment.offset.saturating_add(segment.file_size));
    process.expected_size = ends.max().unwrap_or(0);
    let regions = core.loadable().map(|segment| Region {
        span: Span::new(Address(segment.address.0), segment.memory_size),
        bytes: bytes.slice_up_to(segment.offset, segment.file_size),
        kept: segment.file_size,
        executable: Some(segment.is_executable()),
    });
    process.memory = regions.collect();

    let mut name = None;
    for note in core.notes().take(THREAD_LIMIT) {
        match note.owner {
            b"CORE" if note.kind == elf::NT_PRPSINFO.0 => {
                name = read_process(&mut process, note.contents)
            }
            b"CORE" | b"LINUX" => drop(read_note(&mut process, &note)),
            b"FreeBSD" | b"NetBSD-CORE" | b"OpenBSD" => {
                return Err(DumpError::Unsupported("a BSD system".into()));
            }
            _ => {}
        }
    }
    if process.threads.is_empty() {
        // gcore writes its notes last.
        if process.expected_size <= bytes.len() as u64 {
            return Err(DumpError::Damaged("it describes no thread"));
        }
        process.add_thread(process.pid.unwrap_or(0), None);
    }
    if let Some(arguments) = arguments_on_stack(&process) {
        process.command = arguments.join(" ");
    }
    // A core keeps no name but that of the first thread.
    let leader = process.threads.iter_mut().find(|(thread, _)| Some(thread.tid) == process.pid);
    if let Some((thread, _)) = leader {
        thread.name = name;
    }
    Ok(process)
}

/// Reads `elf_prpsinfo`, and returns the name of the process.
fn read_process(process: &mut Process, contents: &[u8]) -> Option<String> {
    let text = |range| {
        Some(String::from_utf8_lossy(until_zero(contents.get(range)?)).trim_end().to_owned())
    };
    process.pid = contents.u32_at(24);
    process.command = text(56..136)?;
    // The field is full. Half an argument would mislead, and half a credential is not known as one.
    if contents[134] != 0 {
        let whole = process.command.rsplit_once(' ').map_or("", |(whole, _)| whole);
        process.command = format!("{whole} …");
    }
    text(40..56)
}

/// The first stack begins with the count of arguments, pointers to them and to the environment, and
/// the auxiliary vector. `AT_RANDOM` points just past those.
fn arguments_on_stack(process: &Process) -> Option<Vec<String>> {
    const AT_RANDOM: u64 = 25;
    /// More words than the vector has, and more than the kernel allows arguments and variables.
    const LIMITS: [u64; 2] = [256, 1 << 20];
    const SIZE_LIMIT: usize = 64 << 10;
    let word = |address: Address| process.memory.u64_at(address);
    let below = |start: Address, count: u64| (1..count).map(move |index| start - index * 8);
    let first = *process.auxiliary.first()?;
    let end = Address(process.auxiliary(AT_RANDOM)?.0 & !7);
    let vector = below(end, LIMITS[0]).find(|&at| [word(at), word(at + 8)] == first.map(Some))?;
    let mut words = below(vector, LIMITS[1]).map_while(|at| Some((at, word(at)?)));
    let (start, count) = words.find(|(_, value)| (1..LIMITS[1]).contains(value))?;
    (word(start + 8 + count * 8)? == 0).then_some(())?;
    let (mut arguments, mut room) = (Vec::new(), SIZE_LIMIT);
    for index in 1..=count {
        let bytes = process.memory.at(Address(word(start + index * 8)?)).ok()?;
        let Some(length) = memchr::memchr(0, &bytes[..bytes.len().min(room)]) else {
            arguments.push("…".to_owned());
            break;
        };
        arguments.push(String::from_utf8_lossy(&bytes[..length]).into_owned());
        room -= length + 1;
    }
    Some(arguments)
}

/// A thread's status comes first, and the notes up to the next status are that thread's.
/// The first thread is the one that the signal went to.
fn read_note(process: &mut Process, note: &Note<'_>) -> Option<()> {
    let contents = note.contents;
    let is_first_thread = process.threads.len() == 1;
    match elf::NoteType(note.kind) {
        elf::NT_PRSTATUS => {
            if process.threads.is_empty() {
                process.signal = Signal::new(contents.u16_at(12)?.into());
            }
            let registers = general_registers(process.architecture, contents.get(112..)?);
            process.add_thread(contents.u32_at(32)?, Some(registers));
        }
        elf::NT_SIGINFO if is_first_thread => process.signal = Signal::from_siginfo(contents),
        elf::NT_AUXV => process.set_auxiliary(contents),
        elf::NT_FILE => process.mappings = read_mappings(contents)?,
        kind => {
            let registers = process.threads.last_mut()?.1.as_mut()?;
            match (kind, process.architecture) {
                (elf::NT_FPREGSET, Architecture::X86_64) => {
                    registers.set_extended(contents.get(..512)?)
                }
                (elf::NT_X86_XSTATE, Architecture::X86_64) => {
                    registers.set_extended(&vector_state(contents)?)
                }
                (elf::NT_FPREGSET, Architecture::Aarch64) => {
                    registers.set_extended(contents.get(..520)?)
                }
                (elf::NT_ARM_TLS, Architecture::Aarch64) => {
                    registers.set(Registers::AARCH64_THREAD_POINTER, contents.u64_at(0));
                }
                _ => {}
            }
        }
    }
    Some(())
}

fn general_registers(architecture: Architecture, words: &[u8]) -> Registers {
    /// `orig_rax` has no DWARF number.
    const UNNUMBERED: u16 = u16::MAX;
    /// The DWARF numbers of the fields of `user_regs_struct`.
    const X86_64: [u16; 27] = [
        15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, UNNUMBERED, 16, 51, 49, 7, 52, 58, 59,
        53, 50, 54, 55,
    ];
    let mut registers = Registers::unknown(architecture);
    match architecture {
        Architecture::X86_64 => set_words(&mut registers, X86_64, words),
        Architecture::Aarch64 => {
            set_words(&mut registers, (0..=32).chain([Registers::AARCH64_FLAGS]), words)
        }
    }
    registers
}

/// An `xsave` area, with AVX-512's state right after that of AVX. Intel leaves room for MPX
/// between the two and AMD does not, which shows in the size.
fn vector_state(area: &[u8]) -> Option<Vec<u8>> {
    const ENABLED_FEATURES: usize = 464;
    const AVX512: u64 = 0xe0;
    const INTEL_OFFSET: usize = 1088;
    let mut state = area.get(..XSAVE_SIZE)?.to_vec();
    if area.u64_at(ENABLED_FEATURES)? & AVX512 == AVX512 {
        let at = |offset: usize| area.get(offset..offset + AVX512_STATE_SIZE);
        state.extend(at(INTEL_OFFSET).or_else(|| at(XSAVE_SIZE)).unwrap_or_default());
    }
    Some(state)
}

/// `NT_FILE` is a count, a page size, that many triples of start, end and page, then the paths.
fn read_mappings(contents: &[u8]) -> Option<Vec<RawMapping>> {
    let (count, page_size) = (usize::try_from(contents.u64_at(0)?).ok()?, contents.u64_at(8)?);
    let (table, paths) = contents.get(16..)?.split_at_checked(count.checked_mul(24)?)?;
    let mappings = table.as_chunks::<24>().0.iter().zip(paths.split(|&byte| byte == 0)).filter_map(
        |(entry, path)| {
            let span = Span::between(Address(entry.u64_at(0)?), Address(entry.u64_at(8)?));
            Some(RawMapping {
                span,
                offset: entry.u64_at(16)?.checked_mul(page_size)?,
                path: path_from(path),
            })
        },
    );
    Some(mappings.collect())
}
