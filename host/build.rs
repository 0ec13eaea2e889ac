//! Links the host with no C library, at its place in the address map.

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/host.ld");
    println!("cargo::rerun-if-changed={script}");
    for argument in ["-nostartfiles", "-nostdlib", "-static", "-Wl,--no-pie", "-T", script] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}
