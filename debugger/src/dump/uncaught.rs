//! The C++ exception that made a thread call `std::terminate`.
//!
//! Both runtimes catch it first, which puts its header at the front of a list in their thread-local
//! storage. A stripped library does not say where, but the header has a mark that nothing else has.

use std::sync::Arc;

use super::CrashKind;
use crate::stack::Frame;
use crate::symbols::Modules;
use crate::target::{Address, Architecture, Registers, Target};
use crate::values::{Cache, Inspector};

/// A static program's storage holds the user's variables too. No more of it is searched.
const STORAGE_LIMIT: u64 = 1 << 20;
/// From the mark, which begins `_Unwind_Exception`, back to the type and on to the object.
const TO_TYPE: u64 = 80;
const TO_OBJECT: u64 = 32;

/// How one runtime lays out `__cxa_exception`.
struct Layout {
    /// Where the mark is.
    offset: u64,
    /// It ends in 1 and not 0 if the header only refers to another, after `rethrow_exception`.
    mark: [u8; 8],
    /// How far before the mark such a header has the address of the object.
    to_primary: u64,
}

const LAYOUTS: [Layout; 2] = [
    Layout { offset: 80, mark: *b"GNUCC++\0", to_primary: 80 },
    Layout { offset: 96, mark: *b"CLNGC++\0", to_primary: 88 },
];

/// What `std::terminate` was called for in the thread that has these frames.
pub(super) fn find(
    target: &dyn Target,
    modules: &Modules,
    frames: &[Arc<Frame>],
) -> (CrashKind, Option<String>) {
    let registers = frames[0].registers();
    let cache = Cache::default();
    let inspector = Inspector::new(target, modules, &cache);
    let runtimes = modules
        .available()
        .filter(|(_, module)| module.symbol_named("__cxa_get_globals").is_some());
    let blocks = runtimes.filter_map(|(loaded, module)| {
        let size = Some(module.thread_local_segment()?.memory_size)
            .filter(|&size| size < STORAGE_LIMIT)?;
        let mut bytes = vec![0; size as usize];
        target.read_exact(inspector.thread_block(loaded, registers).ok()?, &mut bytes).ok()?;
        Some(bytes)
    });
    let blocks: Vec<_> = blocks.collect();
    let words = blocks.iter().flat_map(|block| block.as_chunks().0);
    let headers = words.map(|word| Address(u64::from_le_bytes(*word)));
    let mut headers = headers.chain(under_thread_keys(target, registers));
    let Some((object, type_info)) = headers.find_map(|header| exception_at(target, header)) else {
        let mut names = frames.iter().filter(|frame| frame.is_runtime()).map(|frame| frame.name());
        if names.any(|name| name.contains("throw") || name.ends_with("call_terminate")) {
            return (CrashKind::UncaughtException, None);
        }
        return (CrashKind::Abort, Some("std::terminate was called".to_owned()));
    };
    let message = inspector.exception_at(object, type_info).map(|thrown| match thrown.what {
        Some(what) => format!("{}: {what}", thrown.type_name),
        None => thrown.type_name,
    });
    (CrashKind::UncaughtException, message)
}

/// libc++abi may keep its list under a `pthread_key_t`, whose values glibc has in the thread's
/// descriptor. This gives the first word of everything that the descriptor points to.
fn under_thread_keys(target: &dyn Target, registers: &Registers) -> impl Iterator<Item = Address> {
    const DESCRIPTOR_SIZE: u64 = 2304;
    let start = registers.thread_pointer().map(|pointer| match registers.architecture() {
        Architecture::X86_64 => pointer,
        Architecture::Aarch64 => pointer - DESCRIPTOR_SIZE,
    });
    let slots = start
        .into_iter()
        .flat_map(|start| (0..DESCRIPTOR_SIZE / 8).map(move |index| start + index * 8));
    let read = |address| target.read_u64(address).ok().map(Address);
    slots.filter_map(move |slot| read(read(slot)?))
}

/// The object and its `type_info`, if there is a header at `header`.
fn exception_at(target: &dyn Target, header: Address) -> Option<(Address, Address)> {
    let read = |address: Address| target.read_u64(address).ok();
    LAYOUTS.iter().find_map(|layout| {
        let mark = header + layout.offset;
        let object = match read(mark)? ^ u64::from_be_bytes(layout.mark) {
            0 => mark + TO_OBJECT,
            1 => Address(read(mark - layout.to_primary)?),
            _ => return None,
        };
        Some((object, Address(read(object - TO_OBJECT - TO_TYPE)?)))
    })
}
