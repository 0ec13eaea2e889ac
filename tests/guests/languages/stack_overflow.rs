// Rust's own handler recognises a stack overflow.
// status: 134
// varies: the thread's id

fn descend(depth: u64) -> u64 {
    let frame = std::hint::black_box([depth; 100]);
    if frame[0] == u64::MAX { 0 } else { descend(depth + 1) + frame[1] }
}

fn main() {
    descend(0);
}
