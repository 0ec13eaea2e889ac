//! Two futures of one function take turns, and every poll is in a new thread.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

fn pause() -> impl Future<Output = ()> {
    let mut polls = 0;
    poll_fn(move |_| {
        polls += 1;
        if polls > 2 { Poll::Ready(()) } else { Poll::Pending }
    })
}

async fn double(number: u64) -> u64 {
    let mut result = number; // @first
    pause().await; // @pause
    result += number; // @add
    pause().await; // @pause_again
    result // @result
}

async fn task(number: u64) {
    let doubled = double(number).await; // @call
    println!("{doubled}"); // @print
}

fn main() {
    let mut tasks = vec![Box::pin(task(1)), Box::pin(task(20))];
    while !tasks.is_empty() {
        tasks.retain_mut(|task| {
            let poll = || task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            std::thread::scope(|scope| scope.spawn(poll).join().unwrap().is_pending())
        });
    }
}
