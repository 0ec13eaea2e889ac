// Kind: order violation
// The reply handler is registered after the request has gone, so a quick reply is dropped.
use std::collections::HashMap;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

type Pending = Mutex<HashMap<u32, mpsc::Sender<String>>>;

fn serve(requests: mpsc::Receiver<u32>, pending: &Pending) {
    for id in requests {
        thread::sleep(Duration::from_millis(4));
        let handler = pending.lock().unwrap().remove(&id); // FAULT
        handler.expect("a reply that nobody waits for").send(format!("reply {id}")).unwrap();
    }
}

fn main() {
    let pending = Arc::new(Pending::default());
    let (requests, incoming) = mpsc::channel();
    let server = thread::spawn({
        let pending = Arc::clone(&pending);
        move || serve(incoming, &pending)
    });
    let (handler, reply) = mpsc::channel();
    if cfg!(corrected) {
        pending.lock().unwrap().insert(7, handler);
        requests.send(7).unwrap();
    } else {
        requests.send(7).unwrap(); // FAULT
        pending.lock().unwrap().insert(7, handler); // FAULT
    }
    drop(requests);
    server.join().unwrap();
    assert_eq!(reply.recv().unwrap(), "reply 7");
}
