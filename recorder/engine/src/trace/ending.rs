//! The end of an image's log, and of the whole recording.

use core::sync::atomic::Ordering;

use backspool_runtime::sys;
use backspool_trace_format::{Ending, EventKind, NoteKind};

use crate::image::Image;
use crate::protocol::{Message, RECORDER_FAILED};

impl Image {
    /// Logs how the image ends. Nothing is logged after that.
    pub fn close_log(&mut self, ending: Ending) {
        self.commit_effects();
        self.snapshot_at_end(ending);
        self.report_survey();
        self.commit(EventKind::End(ending));
        self.note(NoteKind::Ended(ending));
        self.publish_features();
        self.report_new_code();
        self.journal.ring.is_open = false;
    }

    pub fn publish_features(&self) {
        self.journal.tree().features.fetch_or(self.machine.features().0, Ordering::Relaxed);
    }

    /// If this is the process that `record` became, waits until the trace is finished.
    ///
    /// It exits here if the recording timed out, or failed while the program succeeded.
    pub fn finish_recording(&mut self, ending: Ending) {
        if !self.identity.is_root {
            return;
        }
        match self.journal.ring.channel.ask(&Message::Finish(ending)) {
            Ok(None) => {}
            Ok(Some(status)) => sys::exit(status),
            Err(_) => {
                if self.journal.tree().closed.load(Ordering::Relaxed) == 0 {
                    sys::complain(format_args!(
                        "the supervisor is gone, so the trace is cut short"
                    ));
                }
                if ending == Ending::Exited(0) {
                    sys::exit(RECORDER_FAILED);
                }
            }
        }
    }
}
