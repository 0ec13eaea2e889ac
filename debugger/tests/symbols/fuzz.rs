//! Damaged dumps and damaged programs, from a seed. Nothing may panic, hang or allocate wildly.
//!
//! `BACKSPOOL_FUZZ_ROUNDS` and `BACKSPOOL_FUZZ_SEED` make a longer or another run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;
use std::ops::Range;
use std::sync::Arc;

use backspool_debugger::dump::Dump;
use backspool_debugger::stack::Stack;
use backspool_debugger::symbols::{Locator, Module};
use backspool_debugger::target::{Bytes, FileStore, Target};

use crate::build;
use crate::minidumps::minidump_of;
use crate::support::open;

/// Every input here is smaller than this, and so must be every allocation.
const ALLOCATION_LIMIT: usize = 64 << 20;

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

struct Measuring;

// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

/// Gives `examine` copies of `original` that are damaged inside `regions`, or cut short.
/// It returns whether the copy opened, which most must for the run to mean anything.
fn fuzz(original: &[u8], regions: &[Range<usize>], examine: impl Fn(Bytes) -> bool) {
    let setting =
        |name, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (seed, rounds) = (setting("BACKSPOOL_FUZZ_SEED", 0), setting("BACKSPOOL_FUZZ_ROUNDS", 250));
    let mut opened = 0;
    for round in seed..seed + rounds {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(round), original.to_vec());
        for _ in 0..1 << random.usize(..6) {
            let region = &regions[random.usize(..regions.len())];
            let width = 1 << random.usize(..4);
            let offset =
                (region.start + random.usize(..region.len())).min(bytes.len() - 8) & !(width - 1);
            let elsewhere = (region.start + random.usize(..region.len())).min(bytes.len() - 8) & !7;
            let copied = u64::from_le_bytes(*bytes[elsewhere..].first_chunk().unwrap());
            let values = [
                0,
                u64::MAX,
                u64::MAX >> 1,
                u64::MAX - 15,
                random.u64(..),
                random.u64(..64),
                copied,
            ];
            bytes[offset..offset + width]
                .copy_from_slice(&values[random.usize(..values.len())].to_le_bytes()[..width]);
        }
        if random.usize(..10) == 0 {
            bytes.truncate(random.usize(..bytes.len()));
        }
        LARGEST.set(0);
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| examine(Bytes::new(bytes))));
        opened += u64::from(outcome.unwrap_or_else(|_| panic!("with seed {round}")));
        assert!(LARGEST.get() < ALLOCATION_LIMIT, "with seed {round}");
    }
    assert!(opened > rounds / 2, "only {opened} opened");
}

fn examine_dump(bytes: Bytes, locator: Locator) -> bool {
    let Ok(dump) = Dump::from_bytes(bytes, locator) else { return false };
    drop(dump.summary().to_string());
    for thread in dump.threads() {
        let Ok(mut stack) = Stack::new(&dump, dump.modules(), thread.id) else { continue };
        for frame in stack.frames(&dump, usize::MAX) {
            drop((frame.name(), frame.is_runtime(), frame.registers().groups()));
            dump.read(frame.pc() - 100, &mut [0; 200]);
        }
    }
    true
}

/// A static program that dies in a signal handler, and its core.
fn small_core() -> (crate::support::Program, std::path::PathBuf) {
    let program = build("small.c", "gcc -g -O2 -static -nostdlib -Wl,--build-id");
    let core = program.kernel_core(&[]);
    (program, core)
}

#[test]
fn damaged_cores() {
    let (_program, core) = small_core();
    let (bytes, dump) = (fs::read(&core).unwrap(), open(&core));
    let mut top = [0; 64];
    dump.read_exact(dump.registers(dump.crash().thread).unwrap().stack_pointer(), &mut top)
        .unwrap();
    let find = |part: &[u8]| memchr::memmem::find(&bytes[1..], part).unwrap();
    let (notes, header, stack) = (find(b"CORE\0") - 11, find(b"\x7fELF"), find(&top));
    let regions = [0..800, notes..notes + 1800, header..header + 700, stack..stack + 4000];
    fuzz(&bytes, &regions, |bytes| examine_dump(bytes, Locator::default()));
}

#[test]
fn damaged_minidumps() {
    let (_program, core) = small_core();
    let bytes = minidump_of(&open(&core));
    fuzz(&bytes, &[0..100, 0..bytes.len(), bytes.len() - 600..bytes.len()], |bytes| {
        examine_dump(bytes, Locator::default())
    });
}

/// Stands for the program of a dump.
struct Program(Bytes);

impl FileStore for Program {
    fn read(&self, path: &std::path::Path) -> Option<Bytes> {
        path.ends_with("program").then(|| self.0.clone())
    }
}

/// The parts of a program that are read: its headers, its tables, and all that follows its code.
fn regions_of(bytes: &[u8]) -> [Range<usize>; 3] {
    let debug_info = memchr::memmem::find(bytes, b"GCC: ").unwrap();
    [0..bytes.len(), debug_info - 600..bytes.len(), bytes.len() - 2400..bytes.len()]
}

#[test]
fn a_damaged_program_under_a_good_core() {
    let (program, core) = small_core();
    let (bytes, core) = (fs::read(&program.path).unwrap(), Bytes::open(&core).unwrap());
    fuzz(&bytes, &regions_of(&bytes), |bytes| {
        let locator = Locator { store: Some(Arc::new(Program(bytes))), ..Locator::default() };
        let dump = Dump::from_bytes(core.clone(), locator.clone()).unwrap();
        (1..50).for_each(|line| drop(dump.modules().resolve_line(&program.source, line, None)));
        drop(dump.modules().resolve_function("store"));
        examine_dump(core.clone(), locator)
    });
}

#[test]
fn damaged_debug_info() {
    for compiler in ["gcc -g -O2 -gz", "clang -g -O2"] {
        let program = build("crash.c", compiler);
        let bytes = fs::read(&program.path).unwrap();
        fuzz(&bytes, &regions_of(&bytes), |bytes| {
            let Ok(module) = Module::open(&program.path, bytes, Arc::default()) else {
                return false;
            };
            drop((
                module.debug_files(),
                module.source_paths(),
                module.entries_named("inner"),
                module.symbols_matching("die"),
            ));
            for symbol in module.symbols() {
                drop((
                    module.place_at(symbol.address),
                    module.cfa_rule(symbol.address),
                    module.symbol_at(symbol.address),
                ));
            }
            for function in module.units().flat_map(|unit| unit.functions().collect::<Vec<_>>()) {
                drop((
                    function.name(),
                    function.statements(),
                    function.after_prologue(),
                    function.tail_calls(),
                ));
                function
                    .die()
                    .children()
                    .for_each(|child| drop((child.qualified_name(), child.declaration())));
            }
            true
        });
    }
}
