// Kind: published crate
// Package: releases
// oneshot 0.1.10 panics if a polled receiver is dropped while the sender wakes it. 0.1.11 fixed it.
// FAULT in oneshot-0.1.10/src/lib.rs: 282-305 1030-1053
use std::pin::Pin;
use std::task::{Context, Waker};
use std::thread;

fn main() {
    let (sender, mut receiver) = oneshot::channel::<String>();
    let poll = Pin::new(&mut receiver).poll(&mut Context::from_waker(Waker::noop()));
    assert!(poll.is_pending());
    let replier = thread::spawn(move || drop(sender.send("late reply".to_owned())));
    drop(receiver);
    replier.join().unwrap();
}
