//! Panics deep inside the standard library.

fn pick(next: usize) -> u32 {
    let numbers = vec![1, 2, 3];
    numbers[next] // @index
}

fn main() {
    pick(7);
}
