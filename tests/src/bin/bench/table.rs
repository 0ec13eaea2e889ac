//! Prints figures as a Markdown table, a row as soon as it is measured.

use std::time::Duration;

pub fn header<T: AsRef<str>>(titles: &[T]) {
    row(titles);
    println!("|{}", "---|".repeat(titles.len()));
}

pub fn row<T: AsRef<str>>(cells: &[T]) {
    println!("| {} |", cells.iter().map(T::as_ref).collect::<Vec<_>>().join(" | "));
}

pub fn milliseconds(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

pub fn ratio(ratio: f64) -> String {
    format!("{ratio:.2}")
}
