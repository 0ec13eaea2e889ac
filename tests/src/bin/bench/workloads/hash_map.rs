//! Many small calls, as in a test that was built without optimisation.

use std::collections::HashMap;

fn main() {
    let scale: u64 = std::env::args().nth(1).and_then(|text| text.parse().ok()).expect("a scale");
    let mut total = 0;
    for round in 0..20 * scale {
        let mut counts: HashMap<u64, u64> = HashMap::new();
        for key in (0..100_000).map(|number| (number * 7919 + round) % 20_011) {
            *counts.entry(key).or_default() += key;
        }
        let even: Vec<u64> = counts.values().copied().filter(|value| value % 2 == 0).collect();
        total += even.iter().zip(1..).map(|(value, weight)| value % weight).sum::<u64>();
    }
    println!("{}", total > 0);
}
