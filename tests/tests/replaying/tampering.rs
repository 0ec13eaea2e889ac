//! A trace whose events were changed is reported as diverged, and one that was cut still opens.

use std::fs;

use backspool_replayer::{
    Behaviour, Control, Error, Failure, Invalid, Mismatch, Replay, replay_tree,
};
use backspool_tests::Scratch;
use backspool_trace_format::file::{Loss, SnapshotPlace};
use backspool_trace_format::*;
use fastrand::Rng;

use crate::draft::{Draft, ImageDraft};
use crate::support::{EVENTFUL, State, read, seek};

fn is_getrandom(event: &Event) -> bool {
    let entropy = Effect::Write(EVENTFUL.symbol("entropy"));
    matches!(event.kind, EventKind::Syscall { .. }) && event.effects.contains(&entropy)
}

/// The draft, changed at the first event that is `wanted`, with that event's frame.
fn tampered(
    wanted: fn(&Event) -> bool,
    change: impl FnOnce(&mut ImageDraft, usize),
) -> (Draft, u64) {
    let mut draft = Draft::of(&EVENTFUL.trace);
    let frame = draft.images[0].find(wanted);
    change(&mut draft.images[0], frame);
    (draft, frame as u64)
}

fn failure_of(draft: &Draft) -> Failure {
    match replay_tree(draft.trace(), None) {
        Err(Error::Diverged(divergence)) => divergence.failure,
        other => panic!("no divergence: {other:?}"),
    }
}

#[test]
fn a_trace_that_is_only_rewritten_is_faithful() {
    replay_tree(Draft::of(&EVENTFUL.trace).trace(), None).unwrap();
}

#[test]
fn a_wrong_check_position_or_kind_is_found_at_its_event() {
    let (draft, frame) = tampered(is_getrandom, |image, frame| image.events[frame].0.check ^= 1);
    let failure = failure_of(&draft);
    assert!(failure.frame == frame && matches!(failure.mismatch, Mismatch::Registers { .. }));

    let (draft, frame) =
        tampered(is_getrandom, |image, frame| image.events[frame].0.ticks_since_last += 1);
    let failure = failure_of(&draft);
    assert_eq!(
        (failure.frame, failure.mismatch),
        (frame, Mismatch::Instruction(Behaviour::Syscall(318)))
    );

    let (draft, frame) =
        tampered(is_getrandom, |image, frame| image.events[frame].0.kind = EventKind::Fault);
    assert_eq!(failure_of(&draft).frame, frame);

    let is_switch = |event: &Event| matches!(event.kind, EventKind::Switch { .. });
    let (draft, _) = tampered(is_switch, |image, frame| {
        image.events[frame].0.kind = EventKind::Switch { to: ThreadId(99), exited: false };
    });
    assert_eq!(failure_of(&draft).mismatch, Mismatch::Invalid(Invalid::Thread(ThreadId(99))));
}

#[test]
fn changed_input_is_caught_before_it_is_shown_as_output() {
    let mut draft = Draft::of(&EVENTFUL.trace);
    for (_, payload) in draft.images[0].events.iter_mut().filter(|frame| is_getrandom(&frame.0)) {
        payload[0] ^= 1;
    }
    let scratch = Scratch::new();
    let path = scratch.path("changed.spool");
    fs::write(&path, draft.bytes()).unwrap();
    let report = scratch.verify(&path).assert_code(1).stderr_text();
    for part in ["process 1 diverged at", "expected:", "actual:", "system call write"] {
        assert!(report.contains(part), "{report}");
    }
    assert_eq!(scratch.replay(&path).assert_code(125).stdout, b"");
}

#[test]
fn what_precedes_a_divergence_can_still_be_seen() {
    let (draft, frame) = tampered(is_getrandom, |image, frame| image.events[frame].0.check ^= 1);
    let bad = draft.images[0].positions()[frame as usize];
    let (mut replay, mut original) =
        (Replay::open(draft.trace(), ImageId::ROOT).unwrap(), EVENTFUL.replay());
    let before = Position { ticks: Ticks(bad.ticks.0 - 1), pc: Address(0) };
    seek(&mut replay, before);
    seek(&mut original, before);
    for target in [bad, replay.end()] {
        assert!(matches!(replay.seek(target, &Control::default()), Err(Error::Diverged(_))));
        State::of(&original).assert_shown_by(&replay);
    }
}

#[test]
fn a_snapshot_that_differs_from_the_replay_is_named() {
    let (mut draft, frame) = tampered(is_getrandom, |_, _| {});
    let (positions, mut replay) = (draft.images[0].positions(), EVENTFUL.replay());
    let position = positions[frame as usize];
    seek(&mut replay, position);
    let place = SnapshotPlace {
        position,
        next_event: frame,
        last_event_ticks: positions[frame as usize - 1].ticks,
    };
    let state = ImageState {
        running: replay.running_thread(),
        threads: Vec::from_iter(replay.threads().clone()),
        mappings: replay.mappings().to_vec(),
    };
    let span = EVENTFUL.symbol("visits").pages();
    let page: [u8; 4096] = read(&replay, span).try_into().unwrap();
    let mut verdict = |state: &ImageState, page| {
        draft.images[0].snapshot = Some((place, state.clone(), span.start, page));
        replay_tree(draft.trace(), None).map_err(|error| error.to_string())
    };
    assert_eq!(verdict(&state, page), Ok(()));
    assert!(
        verdict(&state, [1; 4096]).unwrap_err().ends_with(&format!("the page at {}", span.start))
    );
    let mut wrong = state.clone();
    wrong.threads[0].1[Gpr::Rbx] ^= 1;
    assert!(verdict(&wrong, page).unwrap_err().ends_with("its threads"));
}

#[test]
fn a_killed_image_ends_at_its_last_event() {
    let (draft, frame) = tampered(is_getrandom, |image, frame| {
        let last = image.positions()[frame];
        image.events.truncate(frame + 1);
        image.notes.retain(|note| note.position < last);
        image.loss = Some(Loss::Killed);
    });
    let mut replay = Replay::open(draft.trace(), ImageId::ROOT).unwrap();
    let end = replay.end();
    assert_eq!(end, draft.images[0].positions()[frame as usize]);
    seek(&mut replay, end);
    replay_tree(draft.trace(), None).unwrap();
}

#[test]
fn random_changes_to_events_never_crash_a_worker() {
    let (original, mut random) = (Draft::of(&EVENTFUL.trace), Rng::with_seed(2));
    let mut diverged = 0;
    for _ in 0..60 {
        let mut draft = original.clone();
        let events = &mut draft.images[0].events;
        let [frame, other] = [(); 2].map(|()| random.usize(..events.len()));
        let span = Span::new(Address(1 << random.u64(..64)), 1 << random.u64(..64));
        match random.u64(..7) {
            0 => drop(events.remove(frame)),
            1 => events.swap(frame, other),
            2 => events[frame].0.kind = events[other].0.kind.clone(),
            3 => events[frame].0.pc = events[frame].0.pc + (1 << random.u64(..64)),
            4 => events[frame].0.effects.push(Effect::Write(span)),
            5 => events[frame].0.effects.push(Effect::Unmap(span)),
            _ => events[frame].1.push(0),
        }
        match replay_tree(draft.trace(), None) {
            Err(Error::Diverged(_) | Error::MissingStart(_)) => diverged += 1,
            result => result.unwrap(),
        }
    }
    assert!(diverged > 30, "{diverged}");
}
