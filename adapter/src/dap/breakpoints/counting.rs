//! Counts the hits of breakpoints while the user is not waiting for anything.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use backspool_debugger::session::{Control, Totals};

use crate::dap::adapter::Adapter;

/// The client is idle once it has been quiet for so long.
pub const QUIET_TIME: Duration = Duration::from_millis(100);

/// A census that is under way. Dropping it cancels it.
pub struct Counting {
    control: Control,
    thread: Option<JoinHandle<Totals>>,
}

impl Drop for Counting {
    fn drop(&mut self) {
        self.control.cancel();
    }
}

impl Adapter {
    /// Starts or collects a census, and says whether one is under way.
    pub fn count_hits(&mut self) -> bool {
        let timeline = self.session.0.as_mut().and_then(|session| session.timeline_mut().ok());
        let Some(timeline) = timeline.filter(|_| self.announced.has_stopped) else { return false };
        let counting = &mut self.breakpoints.counting;
        let Some(Counting { thread, .. }) = counting else {
            *counting = timeline.census().map(|census| {
                let control = Control::default();
                Counting {
                    control: control.clone(),
                    thread: Some(thread::spawn(move || census.take(&control))),
                }
            });
            return counting.is_some();
        };
        let Some(finished) = thread.take_if(|thread| thread.is_finished()) else { return true };
        *counting = None;
        let Ok(totals) = finished.join() else { return false };
        timeline.add_totals(totals);
        self.announce_breakpoints();
        true
    }

    /// Leaves the cores to work that the user is waiting for.
    pub fn stop_counting(&mut self) {
        self.breakpoints.counting = None;
    }
}
