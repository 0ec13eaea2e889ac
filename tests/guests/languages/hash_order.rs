// The random order of a Rust hash set replays.
// varies: the order

fn main() {
    println!("{:?}", (0..20).collect::<std::collections::HashSet<u32>>());
}
