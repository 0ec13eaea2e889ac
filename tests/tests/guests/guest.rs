//! Finds the guests, and reads what their comments ask for.

use std::fs;
use std::path::{Path, PathBuf};

use backspool_tests::{compile, tests_folder};

const C_FLAGS: &[&str] = &["-O2", "-pthread", "-Wall", "-Wno-unused", "-Werror=trampolines"];

/// One build of a guest, run in one way.
#[derive(Clone, Debug)]
pub struct Guest {
    /// Such as `start/hello:-static`.
    pub name: String,
    source: PathBuf,
    flags: String,
    /// Whether its `TEST` runs in a second thread.
    pub in_second_thread: bool,
    /// How it ends, as a shell shows it.
    pub status: i32,
    /// Whether its output differs from run to run.
    pub varies: bool,
    /// The features that the recorder must say it refused.
    pub refused: Vec<String>,
}

impl Guest {
    /// Builds it, or finds it built.
    pub fn build(&self) -> PathBuf {
        let is_rust = self.source.extension().is_some_and(|extension| extension == "rs");
        let mut flags = if is_rust { Vec::new() } else { C_FLAGS.to_vec() };
        flags.extend(self.flags.split_whitespace());
        compile(&self.source, &flags)
    }
}

/// Every guest in every variant.
pub fn all() -> Vec<Guest> {
    let families = entries(&tests_folder().join("guests")).into_iter().filter(|path| path.is_dir());
    let files = families.flat_map(|family| entries(&family));
    let sources = files.filter(|path| path.extension().is_some_and(|extension| extension != "h"));
    sources.flat_map(|source| variants(&source)).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).expect("the guests are readable");
    let mut paths: Vec<_> = listing.map(|entry| entry.expect("an entry").path()).collect();
    paths.sort();
    paths
}

fn variants(source: &Path) -> Vec<Guest> {
    let text = fs::read_to_string(source).expect("a guest is text");
    let values = |key: &str| -> Vec<String> {
        let prefix = format!("// {key}:");
        let lines = text.lines().filter_map(|line| line.strip_prefix(&prefix));
        lines.map(|value| value.trim().to_owned()).collect()
    };
    let path = source.strip_prefix(tests_folder().join("guests")).expect("it was found there");
    let plain = Guest {
        name: path.with_extension("").display().to_string(),
        source: source.to_owned(),
        flags: String::new(),
        in_second_thread: false,
        status: values("status").first().map_or(0, |code| code.parse().expect("a number")),
        varies: !values("varies").is_empty(),
        refused: values("refused"),
    };
    let mut guests: Vec<_> = (values("build").into_iter())
        .map(|flags| Guest {
            name: format!("{}:{}", plain.name, flags.replace(' ', ",")),
            flags,
            ..plain.clone()
        })
        .collect();
    if guests.is_empty() {
        guests.push(plain);
    }
    if text.lines().any(|line| line.starts_with("TEST {")) {
        let name = format!("{}:thread", guests[0].name);
        guests.push(Guest { name, in_second_thread: true, ..guests[0].clone() });
    }
    guests
}
