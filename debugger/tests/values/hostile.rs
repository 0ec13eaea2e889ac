//! Garbage in memory and damage to debug info cost bounded time, and never a panic.

use std::cell::Cell;
use std::fs;

use backspool_debugger::dump::Dump;
use backspool_debugger::stack::Frame;
use backspool_debugger::target::{
    Address, Architecture, Bytes, FileMapping, MappedFile, MissingFile, Registers, Target,
    TargetError, Thread, ThreadId,
};
use backspool_debugger::values::{Cache, Inspector, Scope, Value};
use object::{Object, ObjectSection};

use crate::expectations::Crashed;
use crate::support::{open, user_frames};

/// No honest frame of the fixtures takes a tenth as many.
const MOST_READS: u64 = 1_000_000;

fn hash(seed: u64, value: u64) -> u64 {
    let mixed =
        (value ^ seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 8
}

/// A dump in which one word in eight is wrong.
struct Scrambled<'a> {
    dump: &'a Dump,
    seed: u64,
    reads: Cell<u64>,
}

impl Target for Scrambled<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> usize {
        self.reads.set(self.reads.get() + 1);
        assert!(self.reads.get() < MOST_READS, "seed {}", self.seed);
        let count = self.dump.read(address, buffer);
        for (at, byte) in (address.0..u64::MAX).zip(buffer[..count].iter_mut().take(64)) {
            let (word, chance) = (at & !7, hash(self.seed, at & !7));
            let wrong =
                [0, u64::MAX, word, word.wrapping_sub(8), 1 << 63, 1 << 40, chance, chance >> 48];
            if chance.is_multiple_of(8) {
                *byte = wrong[(chance >> 3) as usize % 8].to_le_bytes()[at as usize % 8];
            }
        }
        count
    }

    fn architecture(&self) -> Architecture {
        self.dump.architecture()
    }

    fn threads(&self) -> Vec<Thread> {
        self.dump.threads()
    }

    fn registers(&self, thread: ThreadId) -> Result<Registers, TargetError> {
        self.dump.registers(thread)
    }

    fn file_mappings(&self) -> Vec<FileMapping> {
        self.dump.file_mappings()
    }

    fn file_bytes(&self, file: &MappedFile) -> Result<Bytes, MissingFile> {
        self.dump.file_bytes(file)
    }

    fn auxiliary_vector(&self) -> Vec<[u64; 2]> {
        self.dump.auxiliary_vector()
    }
}

/// Opens a value, its first and last children and theirs. Returns how many were available.
fn explore(inspector: &Inspector, value: &Value, depth: usize) -> usize {
    let shown = value.describe(inspector, Default::default());
    assert!(shown.summary.len() < 4096 && !shown.summary.contains('\n'), "{}", shown.summary);
    let mut available = usize::from(shown.is_available);
    if depth > 0 {
        let ends = [0, shown.indexed.saturating_sub(1)]
            .map(|start| value.indexed_children(inspector, start, 1));
        let children = value.named_children(inspector).into_iter().take(8).chain(ends.concat());
        available +=
            children.map(|child| explore(inspector, &child.value, depth - 1)).sum::<usize>();
    }
    available
}

fn explore_frame(inspector: &Inspector, frame: &Frame) -> usize {
    let variables = [Scope::Arguments, Scope::Locals]
        .into_iter()
        .flat_map(|scope| inspector.variables(frame, scope));
    let explore = |name: &str, value| {
        for text in [
            format!("{name} + 1"),
            format!("{name}[1]"),
            format!("*{name}"),
            format!("{name} == {name}"),
        ] {
            _ = inspector.holds(&text, frame);
        }
        _ = inspector.type_layout(name, Some(frame));
        explore(inspector, &value, 2)
    };
    variables.map(|variable| explore(&variable.name, variable.value.clone())).sum()
}

fn rounds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

pub fn scramble_memory(crashed: &Crashed) {
    let (cache, frames) = (Cache::default(), user_frames(&crashed.dump));
    for seed in rounds(4) {
        let target = Scrambled { dump: &crashed.dump, seed, reads: Cell::new(0) };
        let inspector = Inspector::new(&target, crashed.dump.modules(), &cache);
        assert!(
            frames.iter().take(6).map(|frame| explore_frame(&inspector, frame)).sum::<usize>() > 20
        );
    }
}

/// Overwrites bytes of the program's debug info. It must be the last use of `crashed`.
pub fn damage_debug_info(crashed: Crashed) {
    let Crashed { program, core, .. } = crashed;
    let whole = fs::read(&program.path).unwrap();
    let file = object::File::parse(&*whole).unwrap();
    let (start, size) = file.section_by_name(".debug_info").unwrap().file_range().unwrap();
    let mut available = 0;
    for seed in rounds(4) {
        let mut damaged = whole.clone();
        for turn in 0..=seed % 8 {
            damaged[(start + hash(seed, turn) % size) as usize] = hash(seed, !turn) as u8;
        }
        fs::remove_file(&program.path).unwrap();
        fs::write(&program.path, damaged).unwrap();
        let (dump, cache) = (open(&core), Cache::default());
        let inspector = Inspector::new(&dump, dump.modules(), &cache);
        let frames = crate::support::frames(&dump, dump.crash().thread);
        available += frames
            .iter()
            .filter(|frame| !frame.is_runtime())
            .map(|frame| explore_frame(&inspector, frame))
            .sum::<usize>();
    }
    assert!(available > 20, "damage lost everything");
}
