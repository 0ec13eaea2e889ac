// Long containers, and the elements at some indexes as the program itself sees them.
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, LinkedList};

const LENGTH: usize = 100_000;

fn print(name: &str, elements: impl Iterator<Item = u32>) {
    let shown = elements.enumerate().filter(|(index, _)| index % 9091 < 2 || index + 1 == LENGTH);
    shown.for_each(|(index, element)| println!("{name} {index} {element}"));
}

fn main() {
    let keys = || (0..LENGTH as u32).map(|index| index * 7919 % LENGTH as u32 * 2);
    let list: LinkedList<u32> = keys().collect();
    let hashed: HashSet<u32> = keys().collect();
    let mut ordered = BTreeSet::new();
    ordered.extend(keys());
    let named = || keys().take(1000).map(|key| (format!("key {key}"), key));
    let (hashed_names, ordered_names): (HashMap<_, _>, BTreeMap<_, _>) = (named().collect(), named().collect());
    // Too long to be searched.
    let huge: BTreeMap<u32, u32> = (0..1_100_000).map(|key| (key, key + 1)).collect();
    print("list", list.iter().copied());
    print("hashed", hashed.iter().copied());
    print("ordered", ordered.iter().copied());
    std::hint::black_box((&list, &hashed, &ordered, &hashed_names, &ordered_names, &huge));
    std::process::abort();
}
