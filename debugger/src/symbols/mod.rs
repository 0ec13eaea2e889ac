//! Modules, symbols, lines and sources.
//!
//! A [`Module`] is one ELF file with its debug info. It speaks in [`FileAddress`]es, knows no
//! process, and is shared between threads and sessions. A [`LoadedModule`] is a module at its place
//! in a target, and [`Modules`] are all of those at one moment.
//!
//! Nothing is read before it is asked for. Opening a module reads its headers. The first question
//! about an address finds the debug file, and parses the one unit that covers it; a compressed
//! section is inflated only as far as that needs. Damage loses what it described and no more, so
//! questions are answered with `None` or an empty list, not with an error.

mod breakpoints;
mod collect;
mod coroutine;
mod debug_info;
mod debuginfod;
mod die;
mod dwarf_file;
pub(crate) mod elf;
mod flow;
mod function;
mod go_table;
mod lines;
mod loaded;
mod locator;
mod module;
mod names;
mod range_map;
mod reader;
mod sources;
mod symbol_table;
mod unit;
mod unit_index;

use std::fmt;

pub use breakpoints::BreakpointSite;
pub use collect::DebugFile;
pub use coroutine::Coroutine;
pub use die::{Children, Die, DieId};
pub use elf::{BuildId, ElfError, Section, Segment};
pub use function::{FunctionInstance, Statement};
pub use lines::{LineRow, SourceFile, SourcePlace};
pub use loaded::{LoadedModule, ModuleLoader, Modules};
pub use locator::Locator;
pub use module::Module;
pub(crate) use names::{components, implementation, split_outside_brackets};
pub use names::{demangle, demangle_without_parameters};
pub(crate) use range_map::RangeMap;
pub use reader::Reader;
pub use sources::{Source, SourceFreshness, SourceOrigin};
pub use symbol_table::{Symbol, SymbolKind};
pub use unit::{Language, Unit};

/// An address as an ELF file and its debug info give it, before the load bias is added.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileAddress(pub u64);

impl fmt::Debug for FileAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

/// A run of file addresses.
pub type FileRange = std::ops::Range<FileAddress>;

/// Locks a cache. Its entries are whole even if a thread panicked while it held the lock.
pub(crate) fn lock<T>(cache: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
