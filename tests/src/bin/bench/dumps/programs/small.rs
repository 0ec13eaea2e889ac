//! Aborts with as many GiB mapped as its argument says.

use std::collections::HashMap;
use std::hint::black_box;

fn settle(prices: &HashMap<String, u32>, customer: Option<&str>) {
    let names: Vec<&String> = prices.keys().collect();
    let total: u32 = prices.values().sum();
    black_box((&names, customer, total));
    std::process::abort();
}

fn main() {
    let gibibytes: usize = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(0);
    let mut ballast: Vec<Vec<u8>> = (0..gibibytes).map(|_| vec![0; 1 << 30]).collect();
    ballast.iter_mut().for_each(|block| block[1 << 29] = 1);
    black_box(&ballast);
    settle(
        &HashMap::from([("pears".to_owned(), 30), ("figs".to_owned(), 12)]),
        Some("corner shop"),
    );
}
