//! Counts the hits of breakpoints while the user is not waiting for anything.

use backspool_debugger::session::Control;

use crate::dap::adapter::Adapter;
use crate::dap::errand::Errand;

impl Adapter {
    /// Starts or collects a census, and says whether one is under way.
    pub fn count_hits(&mut self) -> bool {
        let timeline = self.session.0.as_mut().and_then(|session| session.timeline_mut().ok());
        let Some(timeline) = timeline.filter(|_| self.announced.has_stopped) else { return false };
        let counting = &mut self.breakpoints.counting;
        if counting.is_none() {
            let control = Control::default();
            let census = timeline.census(control.clone());
            *counting = census.map(|census| Errand::start(control, |_| census.take()));
            return counting.is_some();
        }
        let Some(finished) = counting.take_if(|errand| errand.is_finished()) else { return true };
        let Some(totals) = finished.finish() else { return false };
        timeline.add_totals(totals);
        self.announce_breakpoints();
        true
    }

    /// Leaves the cores to work that the user is waiting for.
    pub fn stop_counting(&mut self) {
        self.breakpoints.counting = None;
    }
}
