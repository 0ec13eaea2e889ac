//! A replay as a [`Target`].

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use backspool_replayer::Replay;
use backspool_replayer::walk::{Trail, Walk};
use backspool_trace_format::{Backing, FileId, Protection};

use super::History;
use crate::target::{
    Address, Architecture, Bytes, FileMapping, MappedFile, MissingFile, Registers, Target,
    TargetError, Thread, ThreadId,
};

/// One image of a trace at the position where its replay stands.
pub(super) struct ReplayTarget {
    pub replay: Replay,
    pub history: Arc<History>,
}

impl Target for ReplayTarget {
    fn architecture(&self) -> Architecture {
        Architecture::X86_64
    }

    fn threads(&self) -> Vec<Thread> {
        let thread = |&id| Thread {
            id,
            tid: self.history.thread(id).and_then(|life| life.tid).unwrap_or(0),
            name: self.history.thread_name(id, self.replay.position()).map(str::to_owned),
        };
        self.replay.threads().keys().map(thread).collect()
    }

    fn registers(&self, thread: ThreadId) -> Result<Registers, TargetError> {
        self.replay.threads().get(&thread).map(Into::into).ok_or(TargetError::NoSuchThread(thread))
    }

    fn read(&self, address: Address, buffer: &mut [u8]) -> usize {
        self.replay.read_memory(address, buffer).unwrap_or(0)
    }

    fn follow(&self, walk: &Walk) -> Result<Trail, TargetError> {
        self.replay.follow(walk).map_err(|error| TargetError::Failed(error.to_string()))
    }

    fn text_from(&self, method: Address, object: Address, limit: usize) -> Option<Vec<u8>> {
        super::accessor::text_from(&self.replay, method, object, limit)
    }

    fn file_mappings(&self) -> Vec<FileMapping> {
        let mappings = self.replay.mappings().iter().filter_map(|mapping| {
            let Backing::File(backing) = mapping.backing else { return None };
            let path = OsStr::from_bytes(&self.replay.trace().file(backing.file)?.path).into();
            Some(FileMapping {
                span: mapping.span,
                offset: backing.offset,
                executable: Some(mapping.protection.allows(Protection::EXECUTE)),
                file: Arc::new(MappedFile { path, key: backing.file.0 }),
            })
        });
        mappings.collect()
    }

    fn file_bytes(&self, file: &MappedFile) -> Result<Bytes, MissingFile> {
        let missing = |cause: String| MissingFile {
            message: format!("cannot read {} from the trace: {cause}", file.path.display()),
            build_id: None,
        };
        let file = self.replay.mapped_file(FileId(file.key));
        let file = file.map_err(|error| missing(error.to_string()))?;
        Bytes::map(&file).map_err(|error| missing(error.to_string()))
    }

    fn auxiliary_vector(&self) -> Vec<[u64; 2]> {
        self.history.start().map(|start| start.auxiliary.clone()).unwrap_or_default()
    }
}
