// Kind: tokio tasks
// Package: tokio
// `notify_waiters` wakes only those that wait already, and a task checks the flag before it waits.
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::Notify;

#[derive(Default)]
struct Shutdown {
    requested: AtomicBool,
    notify: Notify,
}

impl Shutdown {
    fn request(&self) {
        self.requested.store(true, SeqCst); // FAULT
        self.notify.notify_waiters(); // FAULT
    }

    async fn wait(&self) {
        let early = cfg!(feature = "corrected").then(|| self.notify.notified());
        let requested = self.requested.load(SeqCst); // FAULT
        if !requested {
            early.unwrap_or_else(|| self.notify.notified()).await; // FAULT
        }
    }
}

fn main() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(2).enable_time().build().unwrap().block_on(async {
        let shutdown = Arc::new(Shutdown::default());
        let listener = tokio::spawn({
            let shutdown = Arc::clone(&shutdown);
            async move { shutdown.wait().await }
        });
        tokio::time::sleep(Duration::from_millis(1)).await;
        shutdown.request();
        listener.await.unwrap();
    });
}
