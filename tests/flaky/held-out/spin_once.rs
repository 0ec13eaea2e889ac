// Kind: published crate
// Package: releases
// In spin 0.9.7, a thread that waits for another's `try_call_once` reaches unreachable code if that
// one fails. 0.9.8 fixed it.
// FAULT in spin-0.9.7/src/once.rs: 213-246 292-294 351-352
use std::thread;

static PORT: spin::Once<u16> = spin::Once::new();

fn port(setting: &str) -> Option<u16> {
    PORT.try_call_once(|| setting.parse()).ok().copied()
}

fn main() {
    let from_environment = thread::spawn(|| port("auto"));
    assert_eq!(port("8080"), Some(8080));
    from_environment.join().unwrap();
}
