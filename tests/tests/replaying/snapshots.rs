//! Snapshots that were taken while recording hold what a replay from the start would reach.

use std::sync::Arc;

use backspool_replayer::{Control, Direction, Replay, Settings};
use backspool_tests::{Recording, Scratch, run};
use backspool_trace_format::file::{OpenSnapshot, Trace};
use backspool_trace_format::*;

use crate::support::{State, build, read, seek};

fn record(
    scratch: &Scratch,
    options: &[&str],
    how: &str,
    milliseconds: &str,
) -> (Recording, Arc<Trace>) {
    let program = build("stateful.c", &["-pthread"]);
    let recording = scratch.record(options, [program.to_str().unwrap(), how, milliseconds]);
    let trace = Arc::new(Trace::open_checked(&recording.trace).unwrap());
    (recording, trace)
}

fn assert_snapshots_match_replay(trace: &Arc<Trace>, image: ImageId) {
    let open = |use_snapshots| {
        Replay::open_with(
            Arc::clone(trace),
            image,
            Settings { use_snapshots, use_index: false, ..Settings::default() },
        )
        .unwrap()
    };
    backspool_replayer::replay_tree(Arc::clone(trace), None).unwrap();
    let mut plain = open(false);
    for snapshot in &trace.image(image).unwrap().snapshots {
        let (stored, mut loaded) = (OpenSnapshot::new(trace, snapshot).unwrap(), open(true));
        seek(&mut plain, snapshot.place.position);
        seek(&mut loaded, snapshot.place.position);
        let state = &stored.contents().state;
        assert_eq!(state.mappings, plain.mappings());
        assert_eq!(state.threads, Vec::from_iter(plain.threads().clone()));
        assert_eq!(loaded.threads(), plain.threads());
        assert_eq!(loaded.statistics().ticks_replayed, 0);
        let is_data = |it: &&Mapping| !it.protection.allows(Protection::EXECUTE);
        for mapping in state.mappings.iter().filter(is_data) {
            // One read fetches many pages at once.
            read(&plain, mapping.span);
            for start in (mapping.span.start.0..mapping.span.end().0)
                .step_by(PAGE_SIZE as usize)
                .map(Address)
            {
                let (page, expected) = (
                    stored.page(trace, start).unwrap().unwrap(),
                    read(&plain, Span::new(start, PAGE_SIZE)),
                );
                assert!(expected.is_empty() || page == expected, "the page at {start} differs");
                assert!(
                    read(&loaded, Span::new(start, PAGE_SIZE)) == expected,
                    "the page at {start} loads wrongly"
                );
            }
        }
        // A step either way takes a worker, where the snapshot was only looked at.
        for direction in [Direction::Forward, Direction::Backward] {
            for replay in [&mut plain, &mut loaded] {
                seek(replay, snapshot.place.position);
                replay.step_instruction(direction, state.running, &Control::default()).unwrap();
            }
            State::of(&plain).assert_shown_by(&loaded);
        }
        let end = loaded.end();
        seek(&mut loaded, end);
    }
    assert!(
        trace.snapshot_pages().any(|pages| pages
            .unwrap()
            .chunks(4096)
            .any(|page| page.starts_with(b"out of reach\0")))
    );
}

#[test]
fn a_failed_assertion_has_a_snapshot_at_it_and_one_before() {
    assert_snapshots_match_replay(&record_with_both_snapshots("assert"), ImageId::ROOT);
}

#[test]
fn brief_turns_and_long_instructions_get_snapshots_too() {
    for how in ["turns", "copies"] {
        backspool_replayer::replay_tree(record_with_both_snapshots(how), None).unwrap();
    }
}

fn record_with_both_snapshots(how: &str) -> Arc<Trace> {
    let (recording, trace) = record(&Scratch::new(), &[], how, "900");
    recording.outcome.assert_code(134);
    let mark = trace
        .notes(ImageId::ROOT)
        .flatten()
        .find(|note| note.kind == NoteKind::Mark(Mark::Assertion))
        .unwrap();
    let snapshots = &trace.image(ImageId::ROOT).unwrap().snapshots;
    assert!(matches!(
        snapshots.iter().position(|snapshot| snapshot.place.position == mark.position),
        Some(1..)
    ));
    trace
}

#[test]
fn a_fault_has_a_snapshot_at_it() {
    let (recording, trace) = record(&Scratch::new(), &[], "fault", "400");
    recording.outcome.assert_code(139);
    let image = trace.image(ImageId::ROOT).unwrap();
    assert_eq!(image.snapshots.last().unwrap().place.position, image.last_position);
    assert_snapshots_match_replay(&trace, ImageId::ROOT);
}

#[test]
fn a_short_run_has_none() {
    let (_, trace) = record(&Scratch::new(), &[], "assert", "0");
    assert_eq!(trace.sizes().snapshots, 0);
}

#[test]
fn last_keeps_the_end_of_a_run_and_it_replays() {
    for (how, image) in [("assert", ImageId::ROOT), ("fork", ImageId(2))] {
        let scratch = Scratch::new();
        let (recording, trace) = record(&scratch, &["--last", "400ms"], how, "1200");
        let kept = trace.image(image).unwrap();
        assert!(kept.is_shortened());
        let mut times = trace
            .notes(image)
            .flatten()
            .filter(|note| note.position > kept.first_position)
            .map(|note| note.time);
        assert!(kept.last_time - times.next().unwrap() >= 390_000_000);

        let packed = scratch.path("packed.spool");
        run(scratch
            .backspool("pack")
            .arg(&recording.trace)
            .args(["--process", &image.to_string(), "-o"])
            .arg(&packed))
        .assert_code(0);
        for path in [&recording.trace, &packed] {
            scratch.verify(path).assert_code(0);
            let (all, end) = (recording.outcome.stdout_text(), scratch.replay(path).stdout_text());
            assert!(
                all.ends_with(&end) && end.starts_with("round") && !end.starts_with("round 0\n"),
                "{end}"
            );
        }
    }
}
