// Kind: lost update
// Identifiers come from an atomic counter, but by a load and a store.
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

static NEXT: AtomicU64 = AtomicU64::new(1);

fn new_ticket() -> u64 {
    if cfg!(corrected) {
        return NEXT.fetch_add(1, SeqCst);
    }
    let ticket = NEXT.load(SeqCst); // FAULT
    NEXT.store(ticket + 1, SeqCst); // FAULT
    ticket
}

fn main() {
    let desks: Vec<_> = (0..3).map(|_| thread::spawn(|| [new_ticket(), new_ticket()])).collect();
    let tickets: BTreeSet<u64> = desks.into_iter().flat_map(|desk| desk.join().unwrap()).collect();
    assert_eq!(tickets.len(), 6, "a ticket was given out twice");
}
