// Kind: sleep as synchronisation
// The test gives a server 30 ms to start.
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

#[derive(Default)]
struct Server {
    port: AtomicU16,
}

impl Server {
    fn start(&self) {
        let routes: Vec<String> = (0..20).map(|number| format!("/page/{number}")).collect();
        self.port.store(8000 + routes.len() as u16, SeqCst); // FAULT
    }
}

fn main() {
    let server = Arc::new(Server::default());
    let starting = thread::spawn({
        let server = Arc::clone(&server);
        move || server.start()
    });
    if cfg!(corrected) {
        starting.join().unwrap();
    } else {
        thread::sleep(Duration::from_millis(30)); // FAULT
    }
    let port = server.port.load(SeqCst); // FAULT
    assert_ne!(port, 0, "the server is not up");
}
