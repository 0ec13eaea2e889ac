//! The recorder's own words, on stderr.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError};

/// Text from a program or a trace, with whatever could steer a terminal escaped.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let is_bidirectional = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut text = String::new();
    for character in String::from_utf8_lossy(bytes.as_ref()).chars() {
        if character.is_control() || is_bidirectional(character) {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

/// A copy of stderr that can be let go of, so that whoever reads it sees its end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Console(Arc<Mutex<Option<File>>>);

impl Console {
    pub fn new(descriptor: Option<OwnedFd>) -> Self {
        Self(Arc::new(Mutex::new(descriptor.map(File::from))))
    }

    pub fn stderr() -> Option<OwnedFd> {
        io::stderr().as_fd().try_clone_to_owned().ok()
    }

    pub fn say(&self, text: impl Display) {
        let line = format!("backspool: {}\n", printable(text.to_string()));
        if let Some(file) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            // There is nowhere to complain of a broken stderr.
            let _ = file.write_all(line.as_bytes());
        }
    }

    pub fn close(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}
