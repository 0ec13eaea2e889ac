//! The files inside a trace or a packed dump.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use backspool_trace_format::file::{Error, StoredFile, Trace};

use super::{Bytes, FileStore};

/// Gives out the files of a trace by path, and unpacks each once.
pub struct StoredFiles {
    trace: Arc<Trace>,
    /// Indexes into the trace's files. Of several versions at one path, the last counts.
    by_path: HashMap<Vec<u8>, (usize, OnceLock<Option<Bytes>>)>,
}

impl StoredFiles {
    /// The files of `trace`.
    pub fn new(trace: Arc<Trace>) -> Self {
        let files = trace.files().iter().enumerate();
        let by_path =
            files.map(|(index, file)| (file.path.clone(), (index, OnceLock::new()))).collect();
        Self { trace, by_path }
    }

    /// The contents of one file of `trace`. Its holes take no memory.
    pub fn unpack(trace: &Trace, file: &StoredFile) -> Result<Bytes, Error> {
        let scratch = Bytes::scratch_file()?;
        trace.fill_file(file, &scratch)?;
        Ok(Bytes::map(&scratch)?)
    }
}

impl FileStore for StoredFiles {
    fn read(&self, path: &Path) -> Option<Bytes> {
        let (index, bytes) = self.by_path.get(OsStr::as_bytes(path.as_os_str()))?;
        bytes.get_or_init(|| Self::unpack(&self.trace, &self.trace.files()[*index]).ok()).clone()
    }
}
