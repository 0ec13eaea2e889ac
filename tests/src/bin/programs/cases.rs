//! Reads the result of each case from what a test runner printed.

use std::collections::BTreeMap;

use backspool_tests::Outcome;

/// Results by the names of cases. How the command ended is a case too.
pub type Cases = BTreeMap<String, String>;

pub const ENDING: &str = "(exit status)";

/// The id in unittest's `test_name (package.Class.test_name)`.
fn unittest_id(line: &str) -> Option<&str> {
    let (name, rest) = line.split_once(" (")?;
    let (id, _) = rest.split_once(')')?;
    (id.contains('.') && id.ends_with(name)).then_some(id)
}

pub fn read(outcome: &Outcome) -> Cases {
    let (text, mut cases) = (outcome.stdout_text(), Cases::new());
    // The test binary that cargo runs, or the case that unittest has begun.
    let mut current = "";
    for line in text.lines().map(str::trim) {
        let (first, rest) = line.split_once(' ').unwrap_or_default();
        let mut add = |name: &str, result: &str| cases.insert(name.into(), result.into());
        match first {
            "case" => rest.split_once(": ").and_then(|(name, result)| add(name, result)),
            "Running" => {
                current = rest.split(" (").next().unwrap_or_default();
                continue;
            }
            "test" => (rest.split_once(" ... "))
                .and_then(|(name, result)| add(&format!("{current} {name}"), result)),
            "---" => (rest.split_once(": "))
                .and_then(|(result, name)| add(name.split(" (").next()?, result)),
            "FAIL:" | "ERROR:" => unittest_id(rest).and_then(|id| add(id, "failed")),
            _ => {
                if let Some(id) = unittest_id(line) {
                    current = id;
                    add(id, "ok");
                }
                line.contains("... skipped").then(|| add(current, "skipped")).flatten()
            }
        };
    }
    let ending = if outcome.timed_out { "timed out".into() } else { outcome.code().to_string() };
    cases.insert(ENDING.into(), ending);
    cases
}
