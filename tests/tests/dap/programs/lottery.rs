//! A crate whose threaded test fails on a random value, between tests that would mislead.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::mpsc::Sender;

pub fn draw_tickets(count: u32, sender: Sender<u64>) {
    for round in 0..count {
        let random = RandomState::new().build_hasher().finish();
        let ticket = random % 1_000_000 + 1; // @draw
        println!("ticket {round} {ticket}"); // @print
        sender.send(ticket).unwrap(); // @send
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::thread;
    use std::time::Duration;

    #[test]
    #[should_panic]
    fn an_expected_panic() {
        panic!("this one is expected");
    }

    #[test]
    fn tickets_add_up() {
        let (sender, receiver) = channel();
        let worker = thread::spawn(move || super::draw_tickets(5, sender));
        let total: u64 = receiver.iter().sum();
        worker.join().unwrap(); // @join
        assert_eq!(total, 0, "the total is {total}"); // @assert
    }

    #[test]
    fn was_slow() {
        thread::sleep(Duration::from_millis(200));
    }
}
