// Kind: published crate
// Package: releases
// crossbeam-channel 0.5.14 can free an unbounded channel's first block twice, if the receiver goes
// while two threads send the first messages. 0.5.15 fixed it.
// FAULT in crossbeam-channel-0.5.14/src/flavors/list.rs: 249-255 604-614 641 670 697
use std::thread;
use std::time::Duration;

fn main() {
    let (sender, receiver) = crossbeam_channel::unbounded::<u64>();
    let reporters = [1, 2].map(|metric| {
        let sender = sender.clone();
        thread::spawn(move || sender.send(metric).is_ok())
    });
    thread::sleep(Duration::from_millis(1));
    drop(receiver);
    for reporter in reporters {
        reporter.join().unwrap();
    }
}
