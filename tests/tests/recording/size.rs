//! How much room a trace takes.

use backspool_tests::{Scratch, compile_text};

use crate::info;

const CHATTY: &str = r#"
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **arguments) {
    int null = open("/dev/null", O_WRONLY);
    for (int round = 0; round < 20000; round++) {
        if (arguments[1][0] == 'p') dprintf(1, "%d\n", round);
        else lseek(null, round, SEEK_SET), write(null, &round, round % 4);
    }
}
"#;

#[test]
fn a_system_call_averages_under_16_bytes() {
    let (scratch, guest) = (Scratch::new(), compile_text("chatty.c", CHATTY, &[]));
    for manner in ["quiet", "printing"] {
        let recording = scratch.record(&[], [guest.to_str().unwrap(), manner]);
        let summary = info(&scratch, &recording.trace);
        let size = |part: &str| summary["sizes"][part].as_u64().unwrap();
        let calls = summary["processes"][0]["events"].as_u64().unwrap();
        // The text that notes repeat is data, and no cost of the call.
        let text = recording.outcome.assert_code(0).stdout.len() as u64 / 4;
        let bytes = size("events") + size("notes") - text;
        assert!(calls > 20_000 && bytes < 16 * calls, "{manner}: {bytes} for {calls}");
    }
}
