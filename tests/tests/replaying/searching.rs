//! Probes hit as often as the program says, and a backward search agrees with a forward run.

use std::ops::ControlFlow;

use backspool_replayer::{
    Access, Breakpoint, Condition, Control, Direction, Hit, Operation, Operator, ProbeId, Probes,
    Settings, Stop, WatchKind, Watchpoint,
};
use backspool_trace_format::{Address, Gpr, Position, Span, ThreadId};

use crate::support::{
    EVENTFUL, Recorded, breaking_at, count, hits_backwards, hits_forwards, read, register, run,
    seek, settings,
};

/// The hits of a breakpoint, which must be the same in both directions.
fn hits(breakpoint: Breakpoint) -> Vec<(Position, Hit)> {
    let probes = breaking_at(breakpoint);
    let hits = hits_forwards(&mut EVENTFUL.replay(), &probes);
    assert_eq!(hits_backwards(&mut EVENTFUL.replay(), &probes), hits);
    assert_eq!(count(&EVENTFUL.replay(), &probes), hits.len());
    hits
}

/// The accesses to a span, which must be the same in both directions.
fn accesses(watchpoint: Watchpoint) -> Vec<Access> {
    let span = watchpoint.span;
    let probes = Probes { watchpoints: vec![watchpoint], ..Probes::default() };
    let mut replay = EVENTFUL.replay();
    let (after, before) =
        (hits_forwards(&mut replay, &probes), hits_backwards(&mut replay, &probes));
    assert_eq!([after.len(), count(&replay, &probes)], [before.len(); 2]);
    for ((after, hit), (before, same_hit)) in after.iter().zip(&before) {
        assert_eq!(hit, same_hit);
        seek(&mut replay, *before);
        assert_eq!(read(&replay, span), hit.accesses[0].before);
        seek(&mut replay, Position { pc: before.pc + 1, ..*before });
        assert_eq!(replay.position(), *after);
        assert_eq!(read(&replay, span), hit.accesses[0].after);
    }
    after.into_iter().flat_map(|(_, hit)| hit.accesses).collect()
}

fn watching(name: &str, kind: WatchKind) -> Watchpoint {
    Watchpoint::new(ProbeId(2), EVENTFUL.symbol(name), kind)
}

fn equals(mut value: Vec<Operation>, constant: u64) -> Condition {
    value.extend([Operation::Constant(constant), Operation::Binary(Operator::Equal)]);
    Condition(value)
}

#[test]
fn a_breakpoint_hits_once_for_each_call() {
    assert_eq!(hits(EVENTFUL.breakpoint("visit")).len() as u64, EVENTFUL.printed(0));
    assert_eq!(hits(EVENTFUL.breakpoint("on_trap")).len(), 1);
}

#[test]
fn a_breakpoint_can_be_for_one_thread_or_have_a_condition() {
    let visit = EVENTFUL.breakpoint("visit");
    assert_eq!(hits(Breakpoint { thread: Some(ThreadId(3)), ..visit.clone() }).len(), 40);
    let condition = equals(vec![Operation::Register(Gpr::Rdi as u8)], 17);
    assert_eq!(hits(Breakpoint { condition, ..visit.clone() }).len(), 3);
    let traps = vec![Operation::Constant(EVENTFUL.symbol("traps").start.0), Operation::Load(8)];
    assert_eq!(hits(Breakpoint { condition: equals(traps, 0), ..visit }).len(), 0);
}

#[test]
fn stack_bounds_pick_calls_out_of_a_recursion() {
    let (descend, mut replay) = (EVENTFUL.breakpoint("descend"), EVENTFUL.replay());
    let all = hits(descend.clone());
    assert_eq!(all.len(), 6);
    seek(&mut replay, all[2].0);
    let stack = Address(register(&replay, Gpr::Rsp));
    assert_eq!(hits(Breakpoint { lowest_stack: stack, ..descend.clone() }), all[..=2]);
    assert_eq!(hits(Breakpoint { highest_stack: stack, ..descend }), all[2..]);
}

#[test]
fn a_breakpoint_does_not_hit_where_a_switch_or_a_signal_takes_its_position() {
    let image = crate::draft::Draft::of(&EVENTFUL.trace).images.remove(0);
    let positions = image.positions();
    let is_interruption = |event: &backspool_trace_format::Event| {
        use backspool_trace_format::EventKind::{Signal, Switch};
        matches!(&event.kind, Switch { exited: false, .. })
            || matches!(&event.kind, Signal(delivery) if delivery.info[0] == 14)
    };
    let frames = (0..positions.len()).filter(|&frame| is_interruption(&image.events[frame].0));
    let mut replay = EVENTFUL.replay();
    for position in frames.map(|frame| positions[frame]).take(30) {
        let probes = breaking_at(Breakpoint::new(ProbeId(1), position.pc));
        let stop = replay.visit_hits(position..=position, &probes, &Control::default(), |_, _| {
            ControlFlow::Break(())
        });
        assert_eq!((stop.unwrap(), replay.position()), (Stop::Arrived, position));
    }
}

#[test]
fn a_watchpoint_sees_every_store_with_its_old_and_new_value() {
    let accesses = accesses(watching("visits", WatchKind::Write));
    assert_eq!(accesses.len() as u64, EVENTFUL.printed(0));
    for (count, access) in (0u64..).zip(&accesses) {
        assert_eq!(
            (&access.before[..], &access.after[..]),
            (&count.to_le_bytes()[..], &(count + 1).to_le_bytes()[..])
        );
        assert!(access.wrote && !access.external);
    }
}

#[test]
fn a_watchpoint_sees_the_kernel_write_and_the_program_read() {
    let accesses = accesses(watching("entropy", WatchKind::ReadWrite));
    let kinds: Vec<_> = accesses.iter().map(|access| (access.wrote, access.external)).collect();
    assert_eq!(kinds, [(true, true), (true, true), (true, true), (false, false)]);
    assert_eq!(accesses[2].after, EVENTFUL.printed(1).to_le_bytes());
    assert_eq!(self::accesses(watching("entropy", WatchKind::Read)), accesses[3..]);
}

#[test]
fn a_watchpoint_sees_another_process_write() {
    let shared = Span::new(Address(EVENTFUL.printed(2)), 8);
    let accesses = accesses(Watchpoint::new(ProbeId(2), shared, WatchKind::Write));
    let last = accesses.last().unwrap();
    assert_eq!((&last.after[..], last.external), (&77u64.to_le_bytes()[..], true));
}

#[test]
fn a_watchpoint_sees_the_same_stores_whether_its_page_is_quiet_or_busy() {
    let recorded = Recorded::new("neighbours.c", &[]);
    let span = Span::new(recorded.symbol("page").start + 1024, 1);
    let watchpoints = vec![Watchpoint::new(ProbeId(2), span, WatchKind::Write)];
    let probes = Probes { watchpoints, ..Probes::default() };
    let accesses = |hits: Vec<(Position, Hit)>| -> Vec<Access> {
        hits.into_iter().flat_map(|(_, hit)| hit.accesses).collect()
    };
    let mut replay = recorded.replay_with(Settings { use_index: false, ..settings() });
    let forwards = accesses(hits_forwards(&mut replay, &probes));
    // Every seventh is a masked store, which leaves the value as it was.
    let expected = (1..=recorded.printed(0) as u8).map(|number| number - u8::from(number % 7 == 0));
    assert_eq!(Vec::from_iter(forwards.iter().map(|it| it.after[0])), Vec::from_iter(expected));
    assert_eq!(accesses(hits_backwards(&mut replay, &probes)), forwards);
}

#[test]
fn the_stores_that_keep_a_watched_page_busy_all_take_effect_and_can_hit() {
    let recorded = Recorded::new("crowded.c", &[]);
    let span = Span::new(recorded.symbol("pages").start + 4096 + 1024, 8);
    let watchpoints = vec![Watchpoint::new(ProbeId(2), span, WatchKind::Write)];
    let probes = Probes { watchpoints, ..Probes::default() };
    let values = |hits: Vec<(Position, Hit)>| -> Vec<u8> {
        hits.iter().flat_map(|(_, hit)| &hit.accesses).map(|access| access.after[0]).collect()
    };
    let mut replay = recorded.replay_with(Settings { use_index: false, ..settings() });
    // The last is the discard.
    let expected = [1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0];
    assert_eq!(values(hits_forwards(&mut replay, &probes)), expected);
    assert_eq!(values(hits_backwards(&mut replay, &probes)), expected);
}

#[test]
fn a_watchpoints_condition_sees_the_new_value() {
    let visits = vec![Operation::Constant(EVENTFUL.symbol("visits").start.0), Operation::Load(8)];
    let accesses = accesses(Watchpoint {
        condition: equals(visits, 50),
        ..watching("visits", WatchKind::Write)
    });
    assert_eq!(accesses.iter().map(|access| access.after[0]).collect::<Vec<_>>(), [50]);
}

#[test]
fn a_run_stops_at_its_limit_and_a_breakpoint_there_hits() {
    let probes = breaking_at(EVENTFUL.breakpoint("descend"));
    let mut replay = EVENTFUL.replay();
    let all = hits_forwards(&mut replay, &probes);
    let between = Position { pc: all[3].0.pc + 1, ..all[3].0 };
    for (direction, from, limit, is_hit) in [
        (Direction::Backward, all[4].0, all[3].0, true),
        (Direction::Backward, all[4].0, between, false),
        (Direction::Forward, all[3].0, all[4].0, true),
        (Direction::Forward, all[3].0, between, false),
    ] {
        seek(&mut replay, from);
        let stop = replay.run(direction, &probes, Some(limit), &Control::default()).unwrap();
        assert_eq!(stop, if is_hit { Stop::Hit(all[0].1.clone()) } else { Stop::Arrived });
        assert_eq!(replay.position().ticks, limit.ticks);
    }
}

#[test]
fn a_cancelled_motion_leaves_the_replay_where_it_was() {
    let (mut replay, probes) = (EVENTFUL.replay(), breaking_at(EVENTFUL.breakpoint("descend")));
    run(&mut replay, Direction::Forward, &probes);
    let (position, control) = (replay.position(), Control::default());
    control.cancel();
    assert_eq!(replay.seek(replay.end(), &control).unwrap(), Stop::Cancelled);
    for direction in [Direction::Backward, Direction::Forward] {
        assert_eq!(replay.run(direction, &probes, None, &control).unwrap(), Stop::Cancelled);
    }
    assert_eq!(replay.position(), position);
}
