// Rust's standard library runs a command and collects its output.

fn main() {
    let script = ["-c", "echo out; echo err >&2; exit 3"];
    let output = std::process::Command::new("sh").args(script).output().unwrap();
    println!("{output:?} {:?}", std::env::current_exe().unwrap().file_name());
}
