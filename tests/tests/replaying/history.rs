//! Checkpoints, the index and parallelism change speed, and never an answer.

use std::sync::LazyLock;

use backspool_replayer::{Direction, ProbeId, Probes, Replay, Settings, WatchKind, Watchpoint};
use backspool_trace_format::*;

use crate::support::{Recorded, hits_backwards, hits_forwards, read, run, seek};

static LONG_RUN: LazyLock<Recorded> =
    LazyLock::new(|| Recorded::new("long_run.c", &["2000", "32", "8"]));

fn open_long_run(settings: Settings) -> Replay {
    Replay::open_with(LONG_RUN.trace.clone(), ImageId::ROOT, settings).unwrap()
}

fn rare_probes() -> Probes {
    let watch = |name| Watchpoint::new(ProbeId(2), LONG_RUN.symbol(name), WatchKind::Write);
    Probes {
        breakpoints: vec![LONG_RUN.breakpoint("early"), LONG_RUN.breakpoint("midway")],
        watchpoints: vec![watch("written_early"), watch("written_midway")],
    }
}

#[test]
fn searches_agree_with_the_index_and_parallelism_on_or_off() {
    let Probes { breakpoints, watchpoints } = rare_probes();
    let (mut indexed, mut plain) = (
        open_long_run(Settings { parallelism: 3, ..Settings::default() }),
        open_long_run(Settings { parallelism: 1, use_index: false, ..Settings::default() }),
    );
    for probes in
        [Probes { breakpoints, ..Probes::default() }, Probes { watchpoints, ..Probes::default() }]
    {
        let hits = hits_backwards(&mut plain, &probes);
        assert_eq!(hits.len(), 2);
        assert_eq!(hits_backwards(&mut indexed, &probes), hits);
        let forwards = hits_forwards(&mut plain, &probes);
        assert!(forwards.iter().map(|hit| &hit.1).eq(hits.iter().map(|hit| &hit.1)));
    }
    let mut parallel =
        open_long_run(Settings { parallelism: 3, use_index: false, ..Settings::default() });
    assert_eq!(
        hits_backwards(&mut parallel, &rare_probes()),
        hits_backwards(&mut indexed, &rare_probes())
    );
    assert_eq!(plain.statistics().indexed_stretches, 0);
}

#[test]
fn the_index_lets_a_search_skip_most_of_the_recording() {
    let mut replay = open_long_run(Settings::default());
    let (end, mut probes) = (replay.end(), rare_probes());
    seek(&mut replay, end);
    probes.breakpoints.truncate(1);
    probes.watchpoints.truncate(1);
    let before = replay.statistics();
    run(&mut replay, Direction::Backward, &probes);
    assert_eq!(read(&replay, Span::new(probes.watchpoints[0].span.start, 1)), [0]);
    assert!(
        replay.statistics().ticks_replayed - before.ticks_replayed < end.ticks.0 / 2,
        "{before:?}"
    );
}

#[test]
fn checkpoints_stay_within_their_budget() {
    const PROGRAM_MEMORY: u64 = 48 << 20;
    let budget = 8 << 20;
    let mut replay = open_long_run(Settings { memory_budget: budget, ..Settings::default() });
    let end = replay.end();
    for eighth in [8, 3, 6, 1] {
        seek(&mut replay, Position { ticks: Ticks(end.ticks.0 / 8 * eighth), pc: Address(0) });
        let statistics = replay.statistics();
        assert!(statistics.checkpoint_memory <= budget + PROGRAM_MEMORY, "{statistics:?}");
    }
}
