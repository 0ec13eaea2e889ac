//! A test that fails now and then: two threads pay into one account, and a payment can get lost.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

fn pay(balance: &AtomicU64, amount: u64) {
    let before = balance.load(Ordering::SeqCst);
    balance.store(before + amount, Ordering::SeqCst);
}

#[test]
fn every_payment_arrives() {
    let balance = AtomicU64::new(0);
    thread::scope(|scope| {
        scope.spawn(|| pay(&balance, 30));
        scope.spawn(|| pay(&balance, 12));
    });
    assert_eq!(balance.load(Ordering::SeqCst), 42);
}
