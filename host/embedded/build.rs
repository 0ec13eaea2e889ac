//! Builds the host binary with a cargo of its own.
//!
//! The host is freestanding, so it needs its own profile and must not share the `std` features
//! that the rest of the workspace turns on. `cargo install` offers no other way to ask for that.

use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "x86_64-unknown-linux-gnu";
const SOURCES: &[&str] = &[
    "Cargo.lock",
    "Cargo.toml",
    "host/Cargo.toml",
    "host/build.rs",
    "host/host.ld",
    "host/src",
    "recorder/engine",
    "replayer/engine",
    "runtime",
    "trace-format",
    "translator",
];

fn variable(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}")).into()
}

fn main() {
    let workspace = variable("CARGO_MANIFEST_DIR").join("../..");
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    let profile = if variable("PROFILE").ends_with("release") { "host" } else { "host-dev" };
    // Cargo has an `OUT_DIR` for each set of features. They all share one build of the host.
    let target_folder = variable("OUT_DIR").join("../../backspool-host");
    let status = Command::new(variable("CARGO"))
        .current_dir(&workspace)
        .args(["build", "--locked", "--package", "backspool-host", "--features", "freestanding"])
        .args(["--profile", profile, "--target", TARGET, "--target-dir"])
        .arg(&target_folder)
        // A user's `-C target-cpu` would let the engine clobber vector state that it does not save.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Crelocation-model=pie")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo runs");
    assert!(status.success(), "the host binary did not build");
    let binary = target_folder.join(TARGET).join(profile).join("backspool-host");
    let mut digest = DefaultHasher::new();
    digest.write(&fs::read(&binary).expect("the host binary was built"));
    println!("cargo::rustc-env=BACKSPOOL_HOST_BUILD={:016x}", digest.finish());
    println!("cargo::rustc-env=BACKSPOOL_HOST_BINARY={}", binary.display());
}
