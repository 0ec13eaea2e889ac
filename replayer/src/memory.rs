//! The pages of guest memory that have been read at one position.

use std::collections::HashMap;

use backspool_replay_engine::protocol::MAX_PIECE_SIZE;
use backspool_trace_format::{Address, PAGE_SIZE, Span};

use crate::Result;
use crate::worker::Worker;

const MAX_PAGES: usize = 4096;

/// Pages by address. One that is not mapped is empty.
#[derive(Default)]
pub struct PageCache(HashMap<Address, Box<[u8]>>);

impl PageCache {
    /// Reads up to the first byte that is not mapped, and returns how many bytes that was.
    pub fn read(&mut self, worker: &Worker, address: Address, bytes: &mut [u8]) -> Result<usize> {
        let wanted = Span::new(address, bytes.len() as u64);
        let mut done = 0;
        while address + (done as u64) < wanted.end() {
            let rest = Span::between(address + done as u64, wanted.end());
            let pages = rest.pages();
            if !self.0.contains_key(&pages.start) {
                self.fetch(worker, Span::new(pages.start, pages.length.min(MAX_PIECE_SIZE)))?;
            }
            let offset = (rest.start.0 - pages.start.0) as usize;
            let page = self.0.get(&pages.start).and_then(|page| page.get(offset..));
            let page = page.unwrap_or_default();
            let count = page.len().min(bytes.len() - done);
            if count == 0 {
                break;
            }
            bytes[done..][..count].copy_from_slice(&page[..count]);
            done += count;
        }
        Ok(done)
    }

    fn fetch(&mut self, worker: &Worker, pages: Span) -> Result<()> {
        if self.0.len() >= MAX_PAGES {
            self.0.clear();
        }
        let bytes = worker.read(pages)?;
        self.0.insert(pages.start, Box::default());
        for (index, page) in bytes.chunks(PAGE_SIZE as usize).enumerate() {
            self.0.insert(pages.start + index as u64 * PAGE_SIZE, page.into());
        }
        Ok(())
    }
}
