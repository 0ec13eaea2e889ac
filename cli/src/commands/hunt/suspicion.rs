//! How likely it is that holding a thread at a site brings out a fault, judged by whose code it is.
//!
//! Most of what threads share is the bookkeeping of allocators and thread libraries, which is sound.
//! What matters is near the user's own code, even if the instruction lies in a library's helper.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use backspool_debugger::symbols::{FileAddress, Locator, Module, demangle_without_parameters};
use backspool_debugger::target::Bytes;
use backspool_recorder::strategy::{Operation, Sighting};
use backspool_trace_format::{FileId, FileOffset};

/// Parts of the names of a runtime's allocator.
const ALLOCATING: &[&str] = &["alloc", "free", "operator new", "operator delete"];
/// Parts of the names of other functions that only keep books.
const BOOKKEEPING: &[&str] = &[
    "pthread_create",
    "pthread_join",
    "pthread_attr",
    "pthread_getattr",
    "_dl_",
    "__tls",
    "_IO_",
    "printf",
    "std::thread::",
    "std::rt::",
    "stack_overflow",
    "std::io::stdio",
    "panic_count",
    "std::sys::thread",
    "thread_local",
];
/// Parts of the names of a runtime's functions that programs synchronise with.
const SYNCHRONISING: &[&str] = &[
    "pthread_mutex_trylock",
    "pthread_mutex_timedlock",
    "pthread_mutex_clocklock",
    "mutex_lock",
    "pthread_cond",
    "pthread_rwlock",
    "pthread_spin",
    "pthread_once",
    "sem_",
    "condition_variable",
    "runtime.chan",
    "runtime.select",
    "runtime.closechan",
    "runtime.map",
    "runtime.growslice",
];
/// Where package managers keep other people's sources.
const DEPENDENCIES: &[&str] =
    &["/.cargo/registry/", "/.cargo/git/", "/pkg/mod/", "/vendor/", "/third_party/"];

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    User,
    Dependency,
    /// The standard library's types, and the runtime's own locks and channels.
    Helper,
    /// The rest of the C library or of Go's runtime.
    Runtime,
    Bookkeeping,
}

#[derive(Default)]
pub struct Judge {
    modules: HashMap<FileId, Option<Arc<Module>>>,
    owners: HashMap<(FileId, u64), Owner>,
}

fn owner_of(module: &Module, offset: u64) -> Option<Owner> {
    let segment = module
        .segments()
        .iter()
        .find(|segment| offset.wrapping_sub(segment.offset) < segment.file_size)?;
    let address = FileAddress(segment.address.0 + (offset - segment.offset));
    let name = module
        .symbol_at(address)
        .map(|symbol| demangle_without_parameters(&symbol.name))
        .unwrap_or_default();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    // The C library's debug information is large, and would say nothing more.
    let place = (!module.is_runtime()).then(|| module.place_at(address)).flatten();
    let inliner = || {
        module
            .function_at(address)?
            .with_parents()
            .filter_map(|function| function.call_place())
            .find(|place| !place.file.is_toolchain())
    };
    let own_place = place
        .clone()
        .filter(|place| !place.file.is_toolchain())
        .or_else(|| place.as_ref().and_then(|_| inliner()));
    let is_of = |starts: &[&str]| {
        starts.iter().any(|start| name.trim_start_matches('<').starts_with(start))
    };
    let is_runtime = module.is_runtime() || is_of(&["runtime.", "runtime/"]);
    Some(match own_place {
        _ if module.is_trampoline(address) => Owner::Bookkeeping,
        _ if is_runtime && has(SYNCHRONISING) || is_of(&["sync.", "sync/", "internal/"]) => {
            Owner::Helper
        }
        _ if is_runtime && has(ALLOCATING) => Owner::Bookkeeping,
        Some(place) if !is_runtime => {
            let path = place.file.path.to_string_lossy();
            if DEPENDENCIES.iter().any(|part| path.contains(part)) {
                Owner::Dependency
            } else {
                Owner::User
            }
        }
        _ if has(BOOKKEEPING) => Owner::Bookkeeping,
        _ if is_runtime => Owner::Runtime,
        _ if place.is_none() && !is_of(&["std::", "core::", "alloc::", "__", "_start"]) => {
            Owner::User
        }
        _ => Owner::Helper,
    })
}

impl Judge {
    pub fn add_file(&mut self, id: FileId, path: &[u8]) {
        let path = Path::new(OsStr::from_bytes(path));
        let open = || {
            Module::open(
                path,
                Bytes::map(&File::open(path).ok()?).ok()?,
                Arc::new(Locator::default()),
            )
            .ok()
        };
        self.modules.entry(id).or_insert_with(open);
    }

    fn owner(&mut self, FileOffset { file, offset }: FileOffset) -> Owner {
        let find = || owner_of(self.modules.get(&file)?.as_ref()?, offset);
        *self.owners.entry((file, offset)).or_insert_with(|| find().unwrap_or(Owner::Dependency))
    }

    /// From a little above zero to about one.
    pub fn weigh(&mut self, sighting: &Sighting) -> f64 {
        let (mut depth, mut nearest, mut discount) = (0.0, 0.05, 1.0);
        for (index, &place) in sighting.code.iter().enumerate() {
            match self.owner(place) {
                Owner::User => {
                    nearest = f64::max(nearest, 1.0 / (1.0 + 0.15 * depth));
                    break;
                }
                Owner::Dependency => nearest = nearest.max(0.2 / (1.0 + 0.15 * depth)),
                Owner::Runtime if index == 0 && sighting.operation != Operation::Call => {
                    discount = 0.1
                }
                Owner::Bookkeeping if nearest < 0.1 => discount = 0.03,
                _ => {}
            }
            depth += 1.0;
        }
        // Code that a JIT made has no file, and is as likely the user's as not.
        let nearest = if sighting.code.is_empty() { 0.3 } else { nearest };
        // Most of those count references or release locks, in any order.
        discount *= if sighting.operation == Operation::Atomic { 0.5 } else { 1.0 };
        // What a handler interrupts cannot go on while it is held.
        nearest * discount * if sighting.is_in_handler { 0.2 } else { 1.0 }
    }
}
