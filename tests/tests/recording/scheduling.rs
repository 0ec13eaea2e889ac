//! How threads share the one turn to run.

use std::path::Path;

use backspool_tests::{Scratch, compile_text};
use backspool_trace_format::ImageId;
use backspool_trace_format::file::Trace;

use crate::info;

fn ticks_of(trace: &Path) -> u64 {
    Trace::open(trace).unwrap().image(ImageId::ROOT).unwrap().last_position.ticks.0
}

const HAND_OFFS: u64 = 2000;
const SPINNING: &str = r#"
#include <pthread.h>
static _Atomic long count;
static void *take_turns(void *first) {
    for (long next = (long)first; next < HAND_OFFS; next += 2) {
        while (count != next) {}
        count++;
    }
    return 0;
}
int main(void) {
    pthread_t other;
    pthread_create(&other, 0, take_turns, (void *)1);
    take_turns(0);
    return pthread_join(other, 0);
}
"#;

#[test]
fn a_thread_that_spins_gives_way_long_before_its_turn_is_over() {
    for level in ["-O0", "-O2"] {
        let flags = [level, "-pthread", &format!("-DHAND_OFFS={HAND_OFFS}")];
        let scratch = Scratch::new();
        let recording = scratch.record(&[], [compile_text("spinning.c", SPINNING, &flags)]);
        recording.outcome.assert_code(0);
        scratch.assert_replays(&recording);
        let ticks = ticks_of(&recording.trace);
        // A whole turn is millions of ticks. The first spin lasts until the other thread has started.
        assert!(ticks / HAND_OFFS < 200_000, "{level}: {ticks} ticks");
    }
}

const REPEATING: &str = r#"
#include <pthread.h>
static void descend(int depth) {
    volatile char frame[200] = {0};
    if (depth > 0) descend(depth - 1);
    else for (int step = 0; step < 20; step++) frame[step] = 1;
}
static void *repeat(void *unused) {
    for (long round = 0; round < 1000000; round++) descend(4);
    return 0;
}
int main(void) {
    pthread_t other;
    pthread_create(&other, 0, repeat, 0);
    repeat(0);
    return pthread_join(other, 0);
}
"#;

#[test]
fn a_thread_that_repeats_the_same_work_keeps_its_turn() {
    let scratch = Scratch::new();
    let recording = scratch.record(&[], [compile_text("repeating.c", REPEATING, &["-pthread"])]);
    recording.outcome.assert_code(0);
    let events = info(&scratch, &recording.trace)["processes"][0]["events"].as_u64().unwrap();
    // No turn ends in fewer ticks than lie between two looks, unless it is taken for a spin.
    let ticks = ticks_of(&recording.trace);
    assert!(ticks / events > 15_000, "{events} events in {ticks} ticks");
}
