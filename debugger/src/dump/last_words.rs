//! The text of an assertion, panic or exception, from what a dying process left in its memory.

use std::sync::Arc;

use super::{CrashKind, go_words, uncaught};
use crate::stack::Frame;
use crate::symbols::Modules;
use crate::target::{Address, Target};

/// Longer messages are cut here.
pub(super) const MESSAGE_LIMIT: usize = 16 << 10;

/// What the innermost failure on the stack is, and its text.
pub(super) fn find(
    target: &dyn Target,
    modules: &Modules,
    frames: &[Arc<Frame>],
) -> Option<(CrashKind, Option<String>)> {
    let has_aborted =
        || frames.iter().any(|frame| frame.symbol().is_some_and(|symbol| symbol.name == "abort"));
    let mut machinery = frames.iter().filter(|frame| frame.is_runtime());
    let by_frame = machinery.find_map(|frame| match frame.function_name()?.as_str() {
        "__assert_fail" | "__GI___assert_fail" | "__assert_perror_fail" => {
            Some((CrashKind::Assertion, abort_message(target, modules)))
        }
        name if is_rust_panic_handler(name) => {
            Some((CrashKind::Panic, rust_panic_message(target, frame)))
        }
        "std::terminate" | "std::__terminate" | "__cxxabiv1::__terminate" => {
            Some(uncaught::find(target, modules, frames))
        }
        // A stripped libc++abi has no name for what these call to terminate.
        "__cxa_throw" | "__cxa_rethrow" if has_aborted() => {
            Some(uncaught::find(target, modules, frames))
        }
        "runtime.fatalpanic" => Some((CrashKind::Panic, go_words::panic_message(target, frame))),
        "runtime.fatalthrow" => go_words::fatal_error(target, modules),
        _ => None,
    });
    by_frame.or_else(|| Some((CrashKind::Abort, Some(abort_message(target, modules)?))))
}

/// glibc keeps what it last printed before aborting, after a 4-byte size, for tools like this.
fn abort_message(target: &dyn Target, modules: &Modules) -> Option<String> {
    let mut libraries = modules.available().filter(|(loaded, _)| loaded.is_runtime());
    let in_library = libraries.find_map(|(loaded, module)| {
        Some(loaded.address(module.symbol_named("__abort_msg")?.address))
    });
    let record = target.read_u64(in_library.or_else(|| modules.address_of("__abort_msg"))?).ok()?;
    let text = target.read_c_string(Address(record) + 4, MESSAGE_LIMIT);
    (record != 0 && !text.is_empty()).then(|| String::from_utf8_lossy(&text).trim_end().to_owned())
}

fn is_rust_panic_handler(name: &str) -> bool {
    name.strip_prefix("std::panicking::").and_then(|rest| rest.split_once("::{")).is_some_and(
        |(function, _)| function.ends_with("panic_handler") || function.starts_with("begin_panic"),
    )
}

/// The payload is the one variable of the handler's closure, and the standard library has no debug
/// info for it. It is a `&str`, or a `String` that the panic hook filled: either way the first
/// pointer in the frame that is followed by the length of the text that it leads to.
fn rust_panic_message(target: &dyn Target, frame: &Frame) -> Option<String> {
    const WORDS_IN_PAYLOAD: u64 = 5;
    let start = frame.registers().stack_pointer();
    (0..WORDS_IN_PAYLOAD).map(|index| start + index * 8).find_map(|slot| {
        let (pointer, length) = (target.read_u64(slot).ok()?, target.read_u64(slot + 8).ok()?);
        let mut text = vec![0; (length as usize).min(MESSAGE_LIMIT)];
        target.read_exact(Address(pointer), &mut text).ok()?;
        target
            .read_exact(
                Address(pointer) + length.checked_sub(1).filter(|&last| last < 1 << 21)?,
                &mut [0],
            )
            .ok()?;
        // The limit may fall inside a character.
        let valid = text.utf8_chunks().next()?.valid();
        let is_text = valid.len() == text.len()
            || length as usize > text.len() && text.len() - valid.len() < 4;
        is_text.then(|| valid.to_owned())
    })
}
