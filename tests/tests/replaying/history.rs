//! Checkpoints, the index and parallelism change speed, and never an answer.

use std::fs;
use std::sync::LazyLock;

use backspool_replayer::{
    Direction, ProbeId, Probes, Replay, Settings, Stop, WatchKind, Watchpoint,
};
use backspool_tests::Scratch;
use backspool_trace_format::*;

use crate::support::{
    Recorded, breaking_at, count, hits_backwards, hits_forwards, read, register, run, seek,
    settings, wait_until,
};

static LONG_RUN: LazyLock<Recorded> =
    LazyLock::new(|| Recorded::new("long_run.c", &["2000", "32", "8"]));

fn indexed(settings: Settings) -> Replay {
    let replay = LONG_RUN.replay_with(settings);
    wait_until("the index is complete", || !replay.statistics().is_indexing);
    replay
}

fn plain() -> Settings {
    Settings { parallelism: 1, use_index: false, use_snapshots: false, ..settings() }
}

/// One probe on the last byte of each rare write, and the breakpoints that hit once.
fn rare_probes() -> Vec<Probes> {
    let in_quiet = [1, 2, 31, 47, 63, 79, 95, 111, 128 + 415].map(|offset| ("quiet", offset));
    let places = in_quiet.into_iter().chain([("straddled", 65536 + 14), ("discarded", 100)]);
    let watching = places.zip(2..).map(|((name, offset), id)| {
        let span = Span::new(LONG_RUN.symbol(name).start + offset, 1);
        let watchpoints = vec![Watchpoint::new(ProbeId(id), span, WatchKind::Write)];
        Probes { watchpoints, ..Probes::default() }
    });
    watching.chain(["early", "midway"].map(|name| breaking_at(LONG_RUN.breakpoint(name)))).collect()
}

fn together(probes: &[Probes]) -> Probes {
    Probes {
        breakpoints: probes.iter().flat_map(|it| it.breakpoints.clone()).collect(),
        watchpoints: probes.iter().flat_map(|it| it.watchpoints.clone()).collect(),
    }
}

/// The share of the recording that `action` replays.
fn share_replayed(replay: &mut Replay, action: impl FnOnce(&mut Replay)) -> f64 {
    let before = replay.statistics().ticks_replayed;
    action(replay);
    (replay.statistics().ticks_replayed - before) as f64 / replay.end().ticks.0 as f64
}

#[test]
fn searches_agree_with_a_plain_forward_replay_whatever_is_on() {
    let probes = together(&rare_probes());
    let expected = hits_forwards(&mut LONG_RUN.replay_with(plain()), &probes);
    assert_eq!(expected.iter().flat_map(|(_, hit)| hit.ids()).count(), rare_probes().len());
    let mut replay = indexed(Settings { parallelism: 3, ..settings() });
    assert_eq!(hits_forwards(&mut replay, &probes), expected);
    let backwards = hits_backwards(&mut replay, &probes);
    // A watchpoint stops on the other side of its write, where it can meet a breakpoint.
    let accesses = |hits: &[(_, backspool_replayer::Hit)]| {
        Vec::from_iter(hits.iter().flat_map(|it| it.1.accesses.clone()))
    };
    assert_eq!(accesses(&backwards), accesses(&expected));
    assert_eq!(backwards.iter().flat_map(|(_, hit)| hit.ids()).count(), rare_probes().len());
    for settings in [plain(), Settings { parallelism: 3, use_snapshots: true, ..plain() }] {
        assert_eq!(hits_backwards(&mut LONG_RUN.replay_with(settings), &probes), backwards);
    }
}

#[test]
fn the_index_skips_all_but_the_stretch_of_each_rare_hit() {
    let mut replay = indexed(settings());
    let stretches = replay.statistics().indexed_stretches as f64;
    for probes in rare_probes() {
        let share = share_replayed(&mut replay, |replay| {
            assert_eq!(count(replay, &probes), 1, "{probes:?}")
        });
        assert!(share < 0.5, "{share} of {stretches} stretches, for {probes:?}");
    }
    let (end, midway) = (replay.end(), breaking_at(LONG_RUN.breakpoint("midway")));
    for (from, direction) in [(replay.start(), Direction::Forward), (end, Direction::Backward)] {
        seek(&mut replay, from);
        let share = share_replayed(&mut replay, |replay| {
            assert!(matches!(run(replay, direction, &midway), Stop::Hit(_)));
        });
        assert!(share < 0.45, "{share} of {stretches} stretches, {direction:?}");
    }
}

#[test]
fn a_forward_run_that_skips_still_passes_all_the_output() {
    let mut replay = indexed(settings());
    assert_eq!(run(&mut replay, Direction::Forward, &Probes::default()), Stop::End);
    let output: Vec<u8> = replay.take_output().into_iter().flat_map(|piece| piece.bytes).collect();
    assert_eq!(output, LONG_RUN.stdout.as_bytes());
}

#[test]
fn a_far_hit_among_millions_is_found_without_stopping_at_each() {
    use backspool_replayer::{Breakpoint, Condition, Operation, Operator};
    // `quiet.plain` is 42 throughout, and `quiet.string` is 0 until halfway.
    let string = LONG_RUN.symbol("quiet").start.0 + 32;
    let condition = Condition(vec![
        Operation::Constant(string),
        Operation::Load(1),
        Operation::Constant(0),
        Operation::Binary(Operator::Equal),
    ]);
    let probes = breaking_at(Breakpoint { condition, ..LONG_RUN.breakpoint("mix") });
    let mut replay = LONG_RUN.replay_with(Settings { use_index: false, ..settings() });
    let end = replay.end();
    seek(&mut replay, end);
    assert!(matches!(run(&mut replay, Direction::Backward, &probes), Stop::Hit(_)));
    assert_eq!(register(&replay, Gpr::Rsi), 99_999);
    let ticks = replay.position().ticks.0;
    run(&mut replay, Direction::Forward, &breaking_at(LONG_RUN.breakpoint("midway")));
    assert!(replay.position().ticks.0 - ticks < 100);
}

#[test]
fn a_forward_search_on_many_cores_meets_the_same_hits_and_output() {
    use backspool_replayer::{Breakpoint, Condition, Operation, Operator};
    // From halfway it hits every 256th round, in a function that runs all the time. So the index is no help.
    let [busy, string] = [0, 32].map(|offset| LONG_RUN.symbol("quiet").start.0 + offset);
    let condition = Condition(vec![
        Operation::Constant(busy),
        Operation::Load(1),
        Operation::Register(Gpr::Rsi as u8),
        Operation::Binary(Operator::Or),
        Operation::IsZero,
        Operation::Constant(string),
        Operation::Load(1),
        Operation::Binary(Operator::Multiply),
    ]);
    let probes = breaking_at(Breakpoint { condition, ..LONG_RUN.breakpoint("mix") });
    let stops = |mut replay: Replay| {
        let mut stops: Vec<(Stop, _, _)> = Vec::new();
        while stops.last().is_none_or(|(stop, ..)| *stop != Stop::End) {
            let stop = run(&mut replay, Direction::Forward, &probes);
            stops.push((stop, replay.position(), replay.take_output()));
        }
        stops
    };
    let expected = stops(LONG_RUN.replay_with(plain()));
    assert_eq!(expected.len(), [1024, 1280, 1536, 1792].len() + 1);
    assert_eq!(stops(indexed(Settings { parallelism: 3, ..settings() })), expected);
}

#[test]
fn the_index_is_cached_and_a_damaged_one_is_rebuilt() {
    let scratch = Scratch::new();
    let cached = || Settings { index_folder: Some(scratch.folder()), ..settings() };
    let stretches = indexed(cached()).statistics().indexed_stretches;
    let path = fs::read_dir(scratch.folder()).unwrap().next().unwrap().unwrap().path();
    let intact = fs::read(&path).unwrap();
    assert!(intact.starts_with(b"SQLite format 3"));
    assert_eq!(indexed(cached()).statistics().indexed_stretches, stretches);
    assert_eq!(fs::read(&path).unwrap(), intact, "it was built again");

    // The first says that `quiet.plain` and its neighbours were never written, and nothing notices but the hash.
    let address = (LONG_RUN.symbol("quiet").start.0 as u32).to_le_bytes();
    let mut misleading = intact.clone();
    let runs = (0..intact.len() - 8).filter(|&at| intact[at..].starts_with(&address));
    runs.for_each(|at| misleading[at + 4..at + 8].copy_from_slice(&address));
    assert_ne!(misleading, intact);
    for damaged in [misleading, b"no database".repeat(500)] {
        fs::write(&path, &damaged).unwrap();
        assert_eq!(count(&indexed(cached()), &rare_probes()[0]), 1);
        assert_ne!(fs::read(&path).unwrap(), damaged);
    }
}

#[test]
fn checkpoints_stay_within_their_budget() {
    const PROGRAM_MEMORY: u64 = 40 << 20;
    let budget = 12 << 20;
    let mut replay = indexed(Settings { memory_budget: budget, ..settings() });
    let end = replay.end();
    for eighth in [8, 3, 6, 1] {
        seek(&mut replay, Position { ticks: Ticks(end.ticks.0 / 8 * eighth), pc: Address(0) });
        let statistics = replay.statistics();
        assert!(statistics.checkpoint_memory <= budget + PROGRAM_MEMORY, "{statistics:?}");
    }
    replay.set_memory_budget(0);
    assert!(replay.statistics().checkpoint_memory <= PROGRAM_MEMORY, "{:?}", replay.statistics());
}

#[test]
fn checkpoints_are_packed_before_any_is_given_up_and_show_the_same_memory() {
    // It rewrites all of its 8 MiB between any two checkpoints.
    let recorded = Recorded::new("long_run.c", &["3000", "8", "64"]);
    let memory_budget = 36 << 20;
    let mut replay =
        recorded.replay_with(Settings { memory_budget, use_snapshots: false, ..settings() });
    wait_until("the index is complete", || !replay.statistics().is_indexing);
    let statistics = replay.statistics();
    assert!(statistics.checkpoints as u64 > memory_budget / (8 << 20) + 3, "{statistics:?}");
    let (mut expected, end) = (recorded.replay_with(plain()), replay.end());
    let writable_memory = |replay: &Replay| {
        let writable =
            replay.mappings().iter().filter(|it| it.protection.allows(Protection::WRITE));
        Vec::from_iter(writable.map(|mapping| read(replay, mapping.span)))
    };
    for fifth in [1, 3] {
        let position = Position { ticks: Ticks(end.ticks.0 / 5 * fifth), pc: Address(0) };
        seek(&mut replay, position);
        seek(&mut expected, position);
        assert!(writable_memory(&replay) == writable_memory(&expected), "at {position}");
    }
}
