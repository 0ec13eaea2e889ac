//! Tests that fail in ways that hide the first cause. Each run picks some of them by name.

use std::panic::{catch_unwind, resume_unwind};
use std::thread;

#[test]
fn caught_first() {
    assert!(catch_unwind(|| panic!("caught")).is_err());
    panic!("not caught"); // @caught_first
}

#[test]
fn joined() {
    let worker = thread::spawn(|| {
        panic!("in the worker"); // @joined
    });
    worker.join().unwrap();
}

#[test]
fn scoped() {
    thread::scope(|scope| {
        scope.spawn(|| {
            panic!("in the scope"); // @scoped
        });
    });
}

#[test]
fn resumed() {
    let caught = catch_unwind(|| {
        panic!("to be resumed"); // @resumed
    });
    resume_unwind(caught.unwrap_err());
}

#[test]
fn worker_expected_to_die() {
    assert!(thread::spawn(|| panic!("expected")).join().is_err());
    panic!("on its own account"); // @worker_expected_to_die
}

#[test]
#[should_panic]
fn names_that_begin_alike_1() {
    panic!("expected");
}

#[test]
fn names_that_begin_alike_2() {
    panic!("the real one"); // @names_that_begin_alike
}

#[test]
#[should_panic]
fn names_that_begin_alike_3() {
    panic!("expected");
}

#[test]
fn noisy_and_failing() {
    for line in 0..30_000 {
        println!("line {line} {:200}", "");
    }
    panic!("after all that"); // @noisy
}

#[test]
#[should_panic]
fn noisy_then_expected() {
    panic!("expected");
}

#[test]
fn hangs() {
    let lock = std::sync::Mutex::new(0);
    let _first = lock.lock();
    let _second = lock.lock(); // @hangs
}
