//! A test whose threads rewrite 16 MiB of a 500 MiB heap each second. It does something rare after
//! a sixth of `$SECONDS`, and fails at the end.

use std::sync::{Mutex, mpsc};

const PAGE_WORDS: usize = 512;
const PAGES: usize = 500 * 256;
const PAGES_PER_SECOND: f64 = 16.0 * 256.0;
const STEPS: u64 = 200_000;

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static mut rarely_written: u64 = 0;

/// The CPU time so far, so that a busy machine does not shorten the recording.
fn elapsed() -> f64 {
    unsafe extern "C" {
        safe fn clock() -> i64;
    }
    clock() as f64 / 1e6
}

fn compute(mut state: u64, steps: u64) -> u64 {
    let mut step = 0;
    while step < steps {
        state = state.wrapping_mul(6_364_136_223_846_793_005) ^ step; // @busy
        step += 1;
    }
    state
}

#[test]
fn workers_agree() {
    let seconds: f64 = std::env::var("SECONDS").unwrap().parse().unwrap();
    let first_page: Vec<u64> = (0..PAGE_WORDS as u64).map(|word| word * word).collect();
    let mut heap = first_page.repeat(PAGES);
    heap.chunks_mut(PAGE_WORDS).zip(0..).for_each(|(page, number)| page[1] = number);
    let heap = Mutex::new((heap, 0));
    let (sender, results) = mpsc::sync_channel(4);
    let (mut total, mut rounds, mut has_counted) = (0, 0, false);
    std::thread::scope(|scope| {
        for (mut state, sender) in (1..4).zip(std::iter::repeat_n(sender, 3)) {
            let heap = &heap;
            scope.spawn(move || {
                while elapsed() < seconds {
                    state = compute(state, STEPS);
                    let (words, written) = &mut *heap.lock().unwrap();
                    let due = (elapsed() * PAGES_PER_SECOND) as usize;
                    while *written < due {
                        words[*written % PAGES * PAGE_WORDS] = state;
                        *written += 1;
                    }
                    sender.send(state).unwrap();
                }
            });
        }
        for state in &results {
            total ^= state;
            rounds += 1;
            if elapsed() > seconds / 30.0 && !has_counted {
                println!("passes {}", rounds * STEPS);
                has_counted = true; // @counted
            }
            if elapsed() > seconds / 6.0 && unsafe { rarely_written } == 0 {
                unsafe { rarely_written = 1 }; // @rare
            }
        }
    });
    println!("rounds {rounds}");
    for last in 0..100 {
        total = compute(total, STEPS / 10);
        heap.lock().unwrap().0[last] = total;
    }
    assert_eq!(total, 0);
}
