//! What is shown of one position: from a worker that stands there, or straight from a snapshot.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use backspool_replay_engine::protocol::MAX_PIECE_SIZE;
use backspool_trace_format::file::{OpenSnapshot, Trace};
use backspool_trace_format::{
    Address, Mapping, PAGE_SIZE, Position, Protection, Registers, Span, ThreadId,
};

use crate::worker::Worker;
use crate::{Result, lock};

const MAX_PAGES: usize = 4096;

/// The threads and mappings at a position, and the pages that have been read there.
pub struct View {
    /// The position.
    pub position: Position,
    /// The thread that runs.
    pub running: ThreadId,
    /// Every live thread.
    pub threads: BTreeMap<ThreadId, Registers>,
    /// The mappings, in order of address.
    pub mappings: Vec<Mapping>,
    snapshot: Option<Arc<OpenSnapshot>>,
    /// One that is not mapped is empty.
    pages: Mutex<HashMap<Address, Box<[u8]>>>,
}

impl View {
    /// Where a worker stands.
    pub fn of_worker(worker: &Worker) -> Result<Self> {
        let state = worker.describe()?;
        Ok(Self {
            position: worker.position(),
            running: state.running,
            threads: state.threads.into_iter().collect(),
            mappings: state.mappings,
            snapshot: None,
            pages: Mutex::default(),
        })
    }

    /// The moment of a snapshot, which is read only as far as it is looked at.
    pub fn of_snapshot(snapshot: Arc<OpenSnapshot>, position: Position) -> Self {
        let state = &snapshot.contents().state;
        Self {
            position,
            running: state.running,
            threads: state.threads.iter().cloned().collect(),
            mappings: state.mappings.clone(),
            snapshot: Some(snapshot),
            pages: Mutex::default(),
        }
    }

    /// Reads up to the first byte that is not mapped, and returns how many bytes that was.
    /// `from_worker` gives the bytes of some pages in the same way.
    pub fn read(
        &self,
        trace: &Trace,
        address: Address,
        bytes: &mut [u8],
        from_worker: impl Fn(Span) -> Result<Vec<u8>>,
    ) -> Result<usize> {
        let mut known = lock(&self.pages);
        let wanted = Span::new(address, bytes.len() as u64);
        let mut done = 0;
        while address + (done as u64) < wanted.end() {
            let rest = Span::between(address + done as u64, wanted.end());
            let Span { start, length } = rest.pages();
            if !known.contains_key(&start) {
                let fetched = match &self.snapshot {
                    Some(_) if !self.is_readable(start) => Vec::new(),
                    Some(snapshot) => snapshot.page(trace, start)?.unwrap_or_default(),
                    None => from_worker(Span::new(start, length.min(MAX_PIECE_SIZE)))?,
                };
                if known.len() >= MAX_PAGES {
                    known.clear();
                }
                known.insert(start, Box::default());
                for (page, index) in fetched.chunks(PAGE_SIZE as usize).zip(0..) {
                    known.insert(start + index * PAGE_SIZE, page.into());
                }
            }
            let page = known[&start].get((rest.start.0 - start.0) as usize..).unwrap_or_default();
            let count = page.len().min(bytes.len() - done);
            if count == 0 {
                break;
            }
            bytes[done..][..count].copy_from_slice(&page[..count]);
            done += count;
        }
        Ok(done)
    }

    /// The bytes of memory in the snapshot that this is read from, if any.
    pub fn snapshot_size(&self) -> u64 {
        let runs = self.snapshot.iter().flat_map(|snapshot| &snapshot.contents().pages);
        runs.map(|run| run.span().length).fold(0, u64::saturating_add)
    }

    fn is_readable(&self, address: Address) -> bool {
        let next = self.mappings.get(self.mappings.partition_point(|it| it.span.end() <= address));
        next.is_some_and(|it| it.span.contains(address) && it.protection != Protection::NONE)
    }
}
