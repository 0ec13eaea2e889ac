//! Recordings that several tests share, and ways to look at a replay.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use backspool_replayer::{
    Breakpoint, Control, Direction, Hit, ProbeId, Probes, Replay, Settings, Stop,
};
use backspool_tests::{DEADLINE, Scratch, compile, tests_folder};
use backspool_trace_format::file::Trace;
use backspool_trace_format::{Address, Gpr, ImageId, Mapping, Position, Registers, Span, ThreadId};
use object::{Object, ObjectSymbol};

/// Builds a guest whose symbols are at fixed addresses.
pub fn build(name: &str, flags: &[&str]) -> PathBuf {
    let source = tests_folder().join("tests/replaying/guests").join(name);
    compile(&source, &[&["-O1", "-no-pie", "-fno-pie"], flags].concat())
}

pub fn symbol(program: &Path, name: &str) -> Span {
    let bytes = std::fs::read(program).unwrap();
    let symbol =
        object::File::parse(&*bytes).unwrap().symbol_by_name(name).map(|s| (s.address(), s.size()));
    let (address, size) = symbol.unwrap_or_else(|| panic!("no symbol {name}"));
    Span::new(Address(address), size)
}

/// The usual settings, but for leaving the user's cache alone.
pub fn settings() -> Settings {
    Settings { index_folder: None, ..Settings::default() }
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < DEADLINE, "never saw that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A guest and one recording of it.
pub struct Recorded {
    pub program: PathBuf,
    pub trace: Arc<Trace>,
    pub stdout: String,
}

impl Recorded {
    pub fn new(name: &str, arguments: &[&str]) -> Self {
        let (program, scratch) = (build(name, &["-pthread"]), Scratch::new());
        let recording = scratch.record(&[], [program.to_str().unwrap()].iter().chain(arguments));
        let stdout = recording.outcome.assert_code(0).stdout_text();
        Self { program, trace: Arc::new(Trace::open_checked(&recording.trace).unwrap()), stdout }
    }

    pub fn replay(&self) -> Replay {
        self.replay_with(settings())
    }

    pub fn replay_with(&self, settings: Settings) -> Replay {
        Replay::open_with(Arc::clone(&self.trace), ImageId::ROOT, settings).unwrap()
    }

    pub fn symbol(&self, name: &str) -> Span {
        symbol(&self.program, name)
    }

    pub fn breakpoint(&self, function: &str) -> Breakpoint {
        Breakpoint::new(ProbeId(1), self.symbol(function).start)
    }

    /// One of the numbers that the guest printed.
    pub fn printed(&self, index: usize) -> u64 {
        self.stdout.split_whitespace().nth(index).unwrap().parse().unwrap()
    }
}

pub static EVENTFUL: LazyLock<Recorded> = LazyLock::new(|| Recorded::new("eventful.c", &[]));

pub fn breaking_at(breakpoint: Breakpoint) -> Probes {
    Probes { breakpoints: vec![breakpoint], ..Probes::default() }
}

pub fn seek(replay: &mut Replay, position: Position) {
    assert_eq!(replay.seek(position, &Control::default()).unwrap(), Stop::Arrived);
}

pub fn run(replay: &mut Replay, direction: Direction, probes: &Probes) -> Stop {
    replay.run(direction, probes, None, &Control::default()).unwrap()
}

pub fn read(replay: &Replay, span: Span) -> Vec<u8> {
    let mut bytes = vec![0; span.length as usize];
    let length = replay.read_memory(span.start, &mut bytes).unwrap();
    bytes.truncate(length);
    bytes
}

pub fn register(replay: &Replay, register: Gpr) -> u64 {
    replay.threads()[&replay.running_thread()][register]
}

/// The hits of all the probes together.
pub fn count(replay: &Replay, probes: &Probes) -> usize {
    replay.count_hits(probes, &Control::default()).unwrap().unwrap().values().sum::<u64>() as usize
}

/// Every hit of a plain forward run.
pub fn hits_forwards(replay: &mut Replay, probes: &Probes) -> Vec<(Position, Hit)> {
    let mut hits = Vec::new();
    let note = |replay: &Replay, hit: &Hit| {
        hits.push((replay.position(), hit.clone()));
        ControlFlow::Continue(())
    };
    replay.visit_hits(replay.start()..=replay.end(), probes, &Control::default(), note).unwrap();
    hits
}

/// Every hit of running backwards from the end, earliest first.
pub fn hits_backwards(replay: &mut Replay, probes: &Probes) -> Vec<(Position, Hit)> {
    seek(replay, replay.end());
    let mut hits = Vec::new();
    while let Stop::Hit(hit) = run(replay, Direction::Backward, probes) {
        hits.push((replay.position(), hit));
    }
    assert_eq!(replay.position(), replay.start());
    hits.reverse();
    hits
}

/// What a debugger could show at one position.
#[derive(Debug, PartialEq)]
pub struct State {
    pub position: Position,
    pub running: ThreadId,
    threads: BTreeMap<ThreadId, Registers>,
    mappings: Vec<Mapping>,
    /// The program's own data, and the top of each stack.
    memory: Vec<Vec<u8>>,
}

impl State {
    pub fn of(replay: &Replay) -> Self {
        const PROGRAM_END: Address = Address(0x40_8000);
        let data = replay.mappings().iter().map(|mapping| mapping.span);
        let stacks =
            replay.threads().values().map(|thread| Span::new(Address(thread[Gpr::Rsp]) - 256, 512));
        let spans = data.filter(|span| span.end() <= PROGRAM_END).chain(stacks);
        Self {
            position: replay.position(),
            running: replay.running_thread(),
            threads: replay.threads().clone(),
            mappings: replay.mappings().to_vec(),
            memory: spans.map(|span| read(replay, span)).collect(),
        }
    }

    #[track_caller]
    pub fn assert_shown_by(&self, replay: &Replay) {
        let shown = Self::of(replay);
        assert_eq!((shown.position, &shown.threads), (self.position, &self.threads));
        assert!(shown == *self, "memory or mappings differ at {}", self.position);
    }
}
