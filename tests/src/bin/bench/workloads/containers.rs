//! Stops with containers of ten million elements among its locals.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hint::black_box;

const LENGTH: u32 = 10_000_000;

fn main() {
    let vector: Vec<u32> = (0..LENGTH).collect();
    let deque: VecDeque<u32> = (0..LENGTH).collect();
    let hash_map: HashMap<u32, u32> = (0..LENGTH).map(|key| (key, key)).collect();
    let tree_map: BTreeMap<u32, u32> = (0..LENGTH).map(|key| (key, key)).collect();
    let text = "some text".repeat(100);
    for round in 0..1000 {
        let name = format!("round {round}");
        black_box((&name, &text, &vector, &deque, &hash_map, &tree_map)); // @stop
    }
}
