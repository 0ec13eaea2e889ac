use std::collections::HashSet;
use std::hash::{Hash, Hasher};

#[derive(PartialEq, Eq)]
struct Key(u8);

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u8(self.0); // @hash
    }
}

fn main() {
    let mut keys = HashSet::new();
    keys.insert(Key(1)); // @insert
    println!("{}", keys.len());
}
