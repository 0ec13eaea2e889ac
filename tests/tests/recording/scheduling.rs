//! How threads share the one turn to run.

use backspool_tests::{Scratch, compile_text};
use backspool_trace_format::ImageId;
use backspool_trace_format::file::Trace;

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
        let trace = Trace::open(&recording.trace).unwrap();
        let ticks = trace.image(ImageId::ROOT).unwrap().last_position.ticks.0;
        // A whole turn is millions of ticks. The first spin lasts until the other thread has started.
        assert!(ticks / HAND_OFFS < 200_000, "{level}: {ticks} ticks");
    }
}
