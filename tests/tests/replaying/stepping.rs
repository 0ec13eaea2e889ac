//! The state at a position is the same however it was reached.

use backspool_replayer::{Control, Direction, Probes, Replay, Settings, Stop};
use backspool_trace_format::{Address, EventKind, ImageId, Position, Span, ThreadId, Ticks};
use fastrand::Rng;

use crate::draft::Draft;
use crate::support::{
    EVENTFUL, Recorded, State, breaking_at, hits_forwards, read, register, run, seek, settings,
};

fn step(replay: &mut Replay, direction: Direction, thread: ThreadId) -> Stop {
    replay.step_instruction(direction, thread, &Control::default()).unwrap()
}

/// Goes to the very next position, whichever thread that is in.
fn advance(replay: &mut Replay) {
    seek(replay, Position { pc: replay.position().pc + 1, ..replay.position() });
}

/// Runs of consecutive states from one forward pass, around the first events of each kind.
fn windows() -> Vec<Vec<State>> {
    let image = Draft::of(&EVENTFUL.trace).images.remove(0);
    let kinds: [fn(&EventKind) -> bool; 9] = [
        |kind| matches!(kind, EventKind::Syscall { .. }),
        |kind| matches!(kind, EventKind::Input(_)),
        |kind| matches!(kind, EventKind::Fault),
        |kind| matches!(kind, EventKind::SignalReturn),
        |kind| matches!(kind, EventKind::Signal(delivery) if delivery.info[0] == 5),
        |kind| matches!(kind, EventKind::Signal(delivery) if delivery.info[0] == 14),
        |kind| matches!(kind, EventKind::Switch { exited: false, .. }),
        |kind| matches!(kind, EventKind::Switch { exited: true, .. }),
        |kind| matches!(kind, EventKind::Effects),
    ];
    let positions = image.positions();
    let mut centres = kinds.map(|wanted| positions[image.find(|event| wanted(&event.kind))]);
    centres.sort();
    let mut replay = EVENTFUL.replay();
    let window = |centre: Position| {
        seek(
            &mut replay,
            Position { ticks: Ticks(centre.ticks.0.saturating_sub(2)), pc: Address(0) },
        );
        let mut states = Vec::new();
        while replay.position().ticks.0 <= centre.ticks.0 + 2 {
            states.push(State::of(&replay));
            advance(&mut replay);
        }
        assert!(states.iter().any(|state| state.position == centre));
        states
    };
    centres.map(window).into()
}

#[test]
fn a_random_walk_shows_the_states_of_a_forward_run() {
    let windows = windows();
    let probes = breaking_at(EVENTFUL.breakpoint("visit"));
    let (mut replay, mut random) = (EVENTFUL.replay(), Rng::with_seed(1));
    for _ in 0..200 {
        let window = &windows[random.usize(..windows.len())];
        let state = &window[random.usize(..window.len())];
        let direction = if state.position < replay.position() {
            Direction::Backward
        } else {
            Direction::Forward
        };
        match random.u64(..3) {
            0 => seek(&mut replay, state.position),
            1 => {
                let stop = replay.run(
                    direction,
                    &Probes::default(),
                    Some(state.position),
                    &Control::default(),
                );
                assert_eq!(stop.unwrap(), Stop::Arrived);
            }
            _ => {
                run(&mut replay, direction, &probes);
                seek(&mut replay, state.position);
            }
        }
        state.assert_shown_by(&replay);
    }
}

#[test]
fn each_instruction_can_be_undone_and_done_again() {
    let mut replay = EVENTFUL.replay();
    for window in windows() {
        for pair in window.windows(2).rev().filter(|pair| pair[0].running == pair[1].running) {
            seek(&mut replay, pair[1].position);
            assert_eq!(step(&mut replay, Direction::Backward, pair[0].running), Stop::Arrived);
            pair[0].assert_shown_by(&replay);
            assert_eq!(step(&mut replay, Direction::Forward, pair[0].running), Stop::Arrived);
            pair[1].assert_shown_by(&replay);
        }
    }
}

#[test]
fn a_waiting_thread_is_stepped_across_what_the_others_do() {
    let mut replay = EVENTFUL.replay();
    run(&mut replay, Direction::Forward, &breaking_at(EVENTFUL.breakpoint("visit")));
    let (began, waiting) = (replay.position(), replay.threads()[&ThreadId::FIRST].clone());
    assert_ne!(replay.running_thread(), ThreadId::FIRST);

    assert_eq!(step(&mut replay, Direction::Backward, ThreadId::FIRST), Stop::Arrived);
    assert_eq!(replay.running_thread(), ThreadId::FIRST);
    step(&mut replay, Direction::Forward, ThreadId::FIRST);
    assert!(replay.position() < began);
    assert_eq!(replay.threads()[&ThreadId::FIRST], waiting);

    step(&mut replay, Direction::Forward, ThreadId::FIRST);
    assert!(replay.position() > began);
    step(&mut replay, Direction::Backward, ThreadId::FIRST);
    assert_eq!(replay.threads()[&ThreadId::FIRST], waiting);
}

#[test]
fn both_ends_are_stops() {
    let mut replay = EVENTFUL.replay();
    assert_eq!(step(&mut replay, Direction::Backward, ThreadId::FIRST), Stop::Start);
    assert_eq!(run(&mut replay, Direction::Forward, &Probes::default()), Stop::End);
    assert_eq!(replay.position(), replay.end());
    let output: Vec<u8> = replay.take_output().into_iter().flat_map(|piece| piece.bytes).collect();
    assert_eq!(output, EVENTFUL.stdout.as_bytes());
    assert_eq!(step(&mut replay, Direction::Forward, ThreadId::FIRST), Stop::End);
    assert_eq!(run(&mut replay, Direction::Backward, &Probes::default()), Stop::Start);
    assert_eq!(replay.position(), replay.start());
}

#[test]
fn a_forked_image_goes_on_from_its_parents_memory() {
    let mut child = Replay::open(EVENTFUL.trace.clone(), ImageId(2)).unwrap();
    assert_eq!(read(&child, EVENTFUL.symbol("traps")), 1u64.to_le_bytes());
    step(&mut child, Direction::Forward, ThreadId::FIRST);
    assert_eq!(register(&child, backspool_trace_format::Gpr::Rax), 0);
    assert_eq!(run(&mut child, Direction::Forward, &Probes::default()), Stop::End);
    assert_eq!(run(&mut child, Direction::Backward, &Probes::default()), Stop::Start);
    assert!(child.position() > EVENTFUL.replay().start());
}

#[test]
fn reading_stops_at_the_first_unmapped_byte() {
    let replay = EVENTFUL.replay();
    let mappings = replay.mappings();
    let before_gap =
        mappings.windows(2).find(|pair| pair[0].span.end() < pair[1].span.start).unwrap()[0];
    let mut bytes = [0; 100];
    assert_eq!(replay.read_memory(before_gap.span.end() - 10, &mut bytes).unwrap(), 10);
    assert_eq!(replay.read_memory(Address(0), &mut bytes).unwrap(), 0);
    assert_eq!(replay.read_memory(Address(u64::MAX - 5), &mut bytes).unwrap(), 0);
}

#[test]
fn steps_back_nearby_need_no_fork() {
    let mut replay = EVENTFUL.replay_with(Settings { use_index: false, ..settings() });
    let visits = hits_forwards(&mut replay, &breaking_at(EVENTFUL.breakpoint("visit")));
    seek(&mut replay, visits[60].0);
    let thread = replay.running_thread();
    let mut states = Vec::new();
    for _ in 0..100 {
        states.push(State::of(&replay));
        step(&mut replay, Direction::Forward, thread);
    }
    let before = replay.statistics().forks;
    for state in states.iter().rev() {
        step(&mut replay, Direction::Backward, thread);
        state.assert_shown_by(&replay);
    }
    assert!(replay.statistics().forks - before < 30, "{:?}", replay.statistics());
}

#[test]
fn steps_back_just_after_a_change_of_mappings_need_no_fork() {
    let recorded = Recorded::new("remapping.c", &[]);
    let mut replay = recorded.replay_with(Settings { use_index: false, ..settings() });
    run(&mut replay, Direction::Forward, &breaking_at(recorded.breakpoint("arrive")));
    let (thread, before) = (replay.running_thread(), replay.statistics().forks);
    for _ in 0..100 {
        step(&mut replay, Direction::Backward, thread);
    }
    assert!(replay.statistics().forks - before < 30, "{:?}", replay.statistics());
}

#[test]
fn a_sibling_moves_by_itself() {
    let mut replay = EVENTFUL.replay();
    run(&mut replay, Direction::Forward, &breaking_at(EVENTFUL.breakpoint("descend")));
    let (mut sibling, state) = (replay.sibling(), State::of(&replay));
    run(&mut replay, Direction::Forward, &Probes::default());
    state.assert_shown_by(&sibling);
    assert_eq!(read(&sibling, Span::new(state.position.pc, 16)).len(), 16);
    run(&mut sibling, Direction::Forward, &Probes::default());
    State::of(&replay).assert_shown_by(&sibling);
}

#[test]
fn the_events_around_a_position_are_those_of_the_trace() {
    let (image, replay) = (Draft::of(&EVENTFUL.trace).images.remove(0), EVENTFUL.replay());
    let frame = image.find(|event| matches!(event.kind, EventKind::Signal(_)));
    let position = image.positions()[frame];
    let events = replay.events_around(position, 3).unwrap();
    assert_eq!(events.len(), 6);
    assert!(events[2].position < position && events[3].frame == frame as u64);
    assert_eq!(events[3].to_string(), "the handler of SIGSEGV");
    assert_eq!(events[4].to_string(), "system call mprotect = 0");
}
