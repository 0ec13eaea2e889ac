//! What to store beside a program so that it can be debugged on another machine.

use std::path::PathBuf;

use super::Module;
use crate::target::Bytes;

/// A file of debug info that is separate from its module.
#[derive(Clone, Debug)]
pub struct DebugFile {
    /// The path to store it under, for a [`crate::target::FileStore`] to give it back.
    pub name: PathBuf,
    /// Where it is now.
    pub path: PathBuf,
    /// Its contents.
    pub bytes: Bytes,
}

impl Module {
    /// Its separate debug file, and the dwz, `.dwo` and `.dwp` files that go with it.
    pub fn debug_files(&self) -> Vec<DebugFile> {
        let mut files: Vec<_> = self.separate_debug_file().into_iter().cloned().collect();
        // No distribution splits its C library, and to look would inflate all of its debug info.
        if !self.is_runtime() {
            self.units().for_each(drop);
        }
        files.extend(self.debug_info().into_iter().flat_map(|debug_info| debug_info.companions()));
        let files = files.into_iter();
        files
            .map(|found| DebugFile {
                bytes: found.elf.bytes.clone(),
                name: found.name,
                path: found.path,
            })
            .collect()
    }

    /// The absolute paths of the sources that its line tables name. The C library and its like have
    /// none that are worth storing.
    pub fn source_paths(&self) -> Vec<PathBuf> {
        let files = if self.is_runtime() { Vec::new() } else { self.source_files() };
        files.iter().map(|file| file.path.clone()).filter(|path| path.is_absolute()).collect()
    }
}
