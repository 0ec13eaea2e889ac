// Rust threads pass values through a bounded channel.
// build: -Copt-level=0
// build: -O
// build: -Ctarget-feature=+crt-static

use std::{sync::mpsc, thread};

fn main() {
    let (sender, receiver) = mpsc::sync_channel(2);
    for worker in 0..4u32 {
        let sender = sender.clone();
        thread::spawn(move || (0..25).for_each(|n| sender.send(worker * 25 + n).unwrap()));
    }
    drop(sender);
    assert_eq!(receiver.iter().sum::<u32>(), 4950);
}
