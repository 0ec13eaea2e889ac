//! A dump with all that is needed to debug it, in one file.
//!
//! A pack is a trace with no images. Its first stored file is the dump; the others are stored under
//! the paths that the debugger will ask for.

use std::collections::HashSet;
use std::io::{self, BufWriter};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use backspool_trace_format::FileId;
use backspool_trace_format::file::{Description, Outcome, Role, Status, Writer};

use super::Dump;
use super::container::DUMP_ROLE;
use crate::symbols::SourceOrigin;

/// Why a pack could not be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct PackError {
    path: std::path::PathBuf,
    cause: io::Error,
}

impl Dump {
    /// Writes the dump, its binaries, their debug files, and the sources under `source_root` to
    /// `out`, which only its owner can read. Files that are missing are in [`Dump::warnings`].
    pub fn pack(&self, out: &Path, source_root: &Path) -> Result<(), PackError> {
        let write = || {
            let folder = std::path::absolute(out)?.with_file_name("");
            let file = tempfile::NamedTempFile::new_in(folder)?;
            self.write_pack(BufWriter::new(file.as_file()), &source_root.canonicalize()?)?;
            Ok(file.persist(out).map(drop)?)
        };
        write().map_err(|cause| PackError { path: out.to_owned(), cause })
    }

    fn write_pack(&self, out: impl io::Write, source_root: &Path) -> io::Result<()> {
        let description = Description {
            command: vec![self.process.command.clone().into()],
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            recorder_version: env!("CARGO_PKG_VERSION").to_owned(),
            ..Description::default()
        };
        let mut writer = Writer::new(out, &description)?;
        writer.file(DUMP_ROLE, b"", &self.container.bytes)?;
        let mut stored = HashSet::new();
        let mut store = |role: Role, path: &Path, bytes: &[u8]| {
            let is_new = stored.insert(path.to_owned());
            if is_new { writer.file(role, path.as_os_str().as_bytes(), bytes) } else { Ok(()) }
        };
        for ((_, module), id) in self.modules.available().zip((1..).map(FileId)) {
            store(Role::Mapped(id), module.path(), module.bytes())?;
            for file in module.debug_files() {
                store(Role::Debug(id), &file.name, &file.bytes)?;
            }
            let files = if module.is_runtime() { Vec::new() } else { module.source_files() };
            for file in files.iter().filter(|file| !file.is_toolchain()) {
                // Debug info can name any file, so a link out of the root does not count.
                let is_inside = |path: &Path| {
                    path.canonicalize().is_ok_and(|real| real.starts_with(source_root))
                };
                let source = module.local_source(file).filter(|source| {
                    source.origin == SourceOrigin::Stored
                        || source.path.as_deref().is_some_and(is_inside)
                });
                source
                    .iter()
                    .try_for_each(|source| store(Role::Source, &file.path, &source.text))?;
            }
        }
        let status = self
            .process
            .signal
            .as_ref()
            .map_or(Status::Exited(0), |signal| Status::Signalled(signal.number as _));
        writer.finish(Some(Outcome { status, duration: 0, features: Default::default() })).map(drop)
    }
}
