// A Rust panic is caught once, and then ends the program.
// status: 101
// varies: the thread's id

fn main() {
    assert!(std::panic::catch_unwind(|| panic!("caught")).is_err());
    panic!("not caught");
}
