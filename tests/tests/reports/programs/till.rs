//! Fails in the way that its first argument names, with its second as a label.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;

fn pay(tendered: u32, label: &str) {
    let owed: u32 = tendered - 42;
    println!("paying \x1b[31m{owed}\x1b[0m");
    panic!("no change for {label}"); // @panic
}

fn even(depth: u64) -> u64 {
    if black_box(true) { odd(depth + 1) } else { 0 }
}

fn odd(depth: u64) -> u64 {
    even(depth + 1)
}

fn queue(count: usize) {
    let barrier: &Barrier = Box::leak(Box::new(Barrier::new(count + 1)));
    for _ in 0..count {
        let wait = move || {
            barrier.wait();
            loop {
                thread::park();
            }
        };
        thread::Builder::new().stack_size(64 << 10).spawn(wait).unwrap();
    }
    barrier.wait();
    let is_asleep = |task: std::fs::DirEntry| {
        std::fs::read_to_string(task.path().join("stat")).unwrap().contains(") S ")
    };
    let tasks = || std::fs::read_dir("/proc/self/task").unwrap().flatten();
    while tasks().map(is_asleep).filter(|&asleep| asleep).count() < count {
        thread::yield_now();
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    match arguments[1].as_str() {
        "succeed" => return println!("thank you"),
        "overflow" => {
            thread::Builder::new().stack_size(128 << 10).spawn(|| even(0)).unwrap().join().unwrap();
        }
        "hang" => thread::sleep(std::time::Duration::MAX),
        "queue" => queue(12),
        "chatter" => (0..4000).for_each(|line| println!("{line:<1000}.")),
        _ => {}
    }
    pay(50, &arguments[2]);
}
