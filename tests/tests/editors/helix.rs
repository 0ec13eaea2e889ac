//! Helix in a terminal, set up as the manual says.

use std::fs;
use std::time::{Duration, Instant};

use backspool_tests::{DEADLINE, Scratch, backspool, run, tests_folder};

use crate::{record_tally, source};

/// A tmux server of this test's own.
struct Terminal(Scratch);

impl Terminal {
    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.env("XDG_CONFIG_HOME", self.0.folder()).args(["-u", "-S", "tmux.socket"]);
        run(tmux.args(arguments)).stdout_text()
    }

    /// Types `keys`, and waits for a line of the screen with all these words.
    #[track_caller]
    fn expect(&self, keys: &str, words: &[&str]) {
        self.tmux(&["send-keys", "-l", keys]);
        let start = Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if screen.lines().any(|line| words.iter().all(|word| line.contains(word))) {
                return;
            }
            assert!(start.elapsed() < DEADLINE, "no {words:?} after {keys:?}:\n{screen}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs Helix; tests/editors/check-helix installs it and runs this"]
fn it_debugs_backwards() {
    let terminal = Terminal(Scratch::new());
    let scratch = &terminal.0;
    let manual = fs::read_to_string(tests_folder().join("../docs/editors.md")).unwrap();
    fs::create_dir(scratch.path("helix")).unwrap();
    for name in ["languages.toml", "config.toml"] {
        let text = manual.split_once(&format!("# ~/.config/helix/{name}\n")).unwrap().1;
        let text = text.split_once("```").unwrap().0.replace("\"rust\"", "\"c\"");
        let text = text.replace("command = \"backspool\"", &format!("command = {:?}", backspool()));
        fs::write(scratch.path("helix").join(name), text).unwrap();
    }
    fs::rename(record_tally(scratch, 4), scratch.path("run.spool")).unwrap();
    let source = source();
    terminal.tmux(&[
        "new-session",
        "-d",
        "-x",
        "160",
        "-y",
        "50",
        "hx",
        source.path.to_str().unwrap(),
    ]);
    terminal.expect("", &["NOR", "tally.c"]);
    terminal.expect(":debug-start trace run.spool\r", &["▶", "@fail"]);
    terminal.expect(&format!("{}gg Gb", source.line("add")), &["●", "@add"]);
    terminal.expect("C", &["▶", "@add"]);
    terminal.expect("v", &["term", "= 16"]);
    terminal.expect("N", &["▶", "@call"]);
    terminal.expect("C", &["▶", "@add"]);
    terminal.expect("v", &["term", "= 9"]);
}
