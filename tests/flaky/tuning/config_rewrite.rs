// Kind: file race
// One process rewrites a file in place while another reads it, and may find it empty.
use std::process::{self, Command};
use std::time::Duration;
use std::{env, fs, thread};

fn save(path: &str, text: &str) {
    if cfg!(corrected) {
        let draft = format!("{path}.new");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, path).unwrap();
    } else {
        fs::write(path, text).unwrap(); // FAULT
    }
}

fn main() {
    if let Some(path) = env::args().nth(1) {
        return save(&path, "workers=8");
    }
    let path = format!("settings-{}.conf", process::id());
    save(&path, "workers=4");
    let mut updater = Command::new(env::current_exe().unwrap()).arg(&path).spawn().unwrap();
    thread::sleep(Duration::from_millis(8));
    let text = fs::read_to_string(&path).unwrap(); // FAULT
    updater.wait().unwrap();
    fs::remove_file(&path).unwrap();
    assert!(text.starts_with("workers="), "bad settings: {text:?}");
}
