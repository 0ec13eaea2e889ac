//! The text of a Go program's panic or fatal error.

use super::CrashKind;
use super::last_words::MESSAGE_LIMIT;
use crate::stack::{Frame, go};
use crate::symbols::Modules;
use crate::target::{Address, Target};

/// The goroutine's latest panic. By the time that is fatal, an error has been turned into its text.
pub(super) fn panic_message(target: &dyn Target, frame: &Frame) -> Option<String> {
    /// Where a type's kind is in its descriptor, and the kind of strings.
    const KIND: u64 = 23;
    const STRING: u64 = 24;
    let (module, _) = frame.physical.location()?;
    let read = |address: Address| target.read_u64(address).ok().map(Address);
    let goroutine =
        go::current_goroutine(target, module, &target.registers(frame.physical.thread).ok()?)?;
    let panic = read(goroutine + go::field_offset(module, "runtime.g", "_panic")?)?;
    let argument = panic + go::field_offset(module, "runtime._panic", "arg")?;
    let (kind, string) = (read(read(argument)? + KIND)?.0 & 31, read(argument + 8)?);
    (kind == STRING).then_some(())?;
    let mut text = vec![0; (read(string + 8)?.0 as usize).min(MESSAGE_LIMIT)];
    target.read_exact(read(string)?, &mut text).ok()?;
    Some(String::from_utf8_lossy_owned(text))
}

/// The runtime keeps the last that it printed before dying in a ring, for tools like this.
pub(super) fn fatal_error(
    target: &dyn Target,
    modules: &Modules,
) -> Option<(CrashKind, Option<String>)> {
    let mut ring = [0; 512];
    target.read_exact(modules.address_of("runtime.printBacklog")?, &mut ring).ok()?;
    let next = target.read_u64(modules.address_of("runtime.printBacklogIndex")?).ok()?;
    ring.rotate_left(next as usize % 512);
    let printed = String::from_utf8_lossy(&ring);
    Some(match printed.rsplit_once("fatal error: ")?.1.trim_end() {
        "stack overflow" => (CrashKind::StackOverflow, None),
        message => (CrashKind::Abort, Some(message.to_owned())),
    })
}
