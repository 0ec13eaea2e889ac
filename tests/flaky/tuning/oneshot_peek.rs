// Kind: published crate
// Package: releases
// In oneshot 0.1.4, `try_recv` on a polled receiver panics while the sender wakes it. 0.1.5 fixed it.
// FAULT in oneshot-0.1.4/src/lib.rs: 291-314 407-422
use std::pin::Pin;
use std::task::{Context, Waker};
use std::thread;

fn main() {
    let (sender, mut receiver) = oneshot::channel::<u32>();
    let poll = Pin::new(&mut receiver).poll(&mut Context::from_waker(Waker::noop()));
    assert!(poll.is_pending());
    let replier = thread::spawn(move || sender.send(7).unwrap());
    let early = receiver.try_recv();
    replier.join().unwrap();
    assert_eq!(early.or_else(|_| receiver.try_recv()), Ok(7));
}
