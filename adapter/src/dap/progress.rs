//! Progress events for work that turns out to be slow.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::json;

use super::adapter::Adapter;
use super::interruptions::Interruptions;

/// Work that is over sooner is never reported.
const INTERVAL: Duration = Duration::from_millis(250);

/// Long work is in hand for as long as this lives.
pub struct Progress {
    interruptions: Arc<Interruptions>,
    reporter: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Adapter {
    pub fn progress(&mut self, title: &'static str) -> Progress {
        self.stop_counting();
        let interruptions = self.interruptions.clone();
        interruptions.set_threads(Some(self.announced.threads()));
        let timeline = self.session.0.as_ref().and_then(|session| session.timeline().ok());
        let ticks =
            timeline.map(|it| [it.replay().start(), it.replay().end()].map(|it| it.ticks.0));
        let (client, control) = (self.client.clone(), interruptions.control.clone());
        let id = interruptions.current().to_string();
        let (working, done) = mpsc::channel();
        let report = move || {
            let is_working = || done.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout);
            let percentage = || {
                let [start, end] = ticks?;
                (control.reached().0.clamp(start, end) - start)
                    .checked_div((end - start).div_ceil(100))
            };
            if !is_working() {
                return;
            }
            let start = json!({"progressId": id, "title": title, "cancellable": true, "percentage": percentage()});
            client.event("progressStart", start);
            while is_working() {
                if let Some(percentage) = percentage() {
                    client.event(
                        "progressUpdate",
                        json!({"progressId": id, "percentage": percentage}),
                    );
                }
            }
            client.event("progressEnd", json!({"progressId": id}));
        };
        let reporter =
            self.dialect.supports_progress_reporting.then(|| (working, thread::spawn(report)));
        Progress { interruptions, reporter }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.interruptions.set_threads(None);
        if let Some((working, reporter)) = self.reporter.take() {
            drop(working);
            // The end of the progress comes before the result of the work.
            let _ = reporter.join();
        }
    }
}
