//! Shows on a terminal that a long command is at work. In a pipe it shows nothing.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// What is over sooner is never shown.
const DELAY: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// Runs `work`, which must print nothing, behind a spinner.
pub fn during<T>(activity: &'static str, work: impl FnOnce() -> T) -> T {
    let (working, done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
            let spinner = ProgressBar::new_spinner().with_message(activity);
            spinner.set_style(style.expect("the template is valid"));
            let mut wait = DELAY;
            while done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                spinner.tick();
                wait = TICK;
            }
            if wait == TICK {
                spinner.finish_and_clear();
            }
        });
        let _working = working;
        work()
    })
}
