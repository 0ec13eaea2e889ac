//! Work that is done on another thread while the user is not waiting for anything.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use backspool_debugger::session::Control;

/// The client is idle once it has been quiet for so long.
pub const QUIET_TIME: Duration = Duration::from_millis(100);

/// Work that is under way. Dropping it cancels it.
pub struct Errand<T> {
    control: Control,
    thread: Option<JoinHandle<T>>,
}

impl<T: Send + 'static> Errand<T> {
    pub fn start(control: Control, work: impl FnOnce(&Control) -> T + Send + 'static) -> Self {
        Self { control: control.clone(), thread: Some(thread::spawn(move || work(&control))) }
    }

    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Its result, unless it panicked.
    pub fn finish(mut self) -> Option<T> {
        self.thread.take()?.join().ok()
    }
}

impl<T> Drop for Errand<T> {
    fn drop(&mut self) {
        self.control.cancel();
    }
}
