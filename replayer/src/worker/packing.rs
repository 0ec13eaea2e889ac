//! Compressing the pages that only one parked worker holds.
//!
//! A program that keeps rewriting the same memory costs a copy of it for each checkpoint. The worker
//! hands those pages over and frees them, and each fork of it is given them back.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use backspool_replay_engine::protocol::{Command, MAX_PIECE_SIZE};
use backspool_trace_format::{PAGE_SIZE, Protection, Span};
use zstd::bulk::{Compressor, Decompressor};

use super::Worker;
use super::link::Patience;
use crate::{Control, Result, WorkerFault, lock};

const LEVEL: i32 = 1;
/// Looking through this much address space takes some 20 ms. A sanitiser reserves terabytes.
const MOST_SCANNED: u64 = 16 << 30;
/// It gives up if so many bytes have not shrunk by a quarter.
const SAMPLE: u64 = 2 << 20;

/// Some pages of a worker, compressed.
pub struct Parcel {
    runs: Vec<Span>,
    bytes: Box<[u8]>,
}

fn size_of_all(runs: &[Span]) -> u64 {
    runs.iter().map(|run| run.length).sum()
}

impl Worker {
    /// The written pages that it shares with no process, in runs, for one parcel after another.
    fn own_pages(&self) -> Result<Vec<Vec<Span>>> {
        const IS_PRESENT: u64 = 1 << 63;
        const IS_FILE: u64 = 1 << 61;
        const IS_EXCLUSIVE: u64 = 1 << 56;
        let Ok(pagemap) = File::open(format!("/proc/{}/pagemap", self.pid)) else {
            return Ok(Vec::new());
        };
        let mappings = {
            // A fork must not be asked for in the middle of this.
            let _turn = lock(&self.parcels);
            self.describe()?.mappings
        };
        let (mut pages, mut left) = (Vec::new(), MOST_SCANNED);
        for mapping in mappings.iter().filter(|it| it.protection.allows(Protection::WRITE)) {
            let Span { start, length } = mapping.span;
            let Some(rest) = left.checked_sub(length) else { continue };
            let mut entries = vec![[0; 8]; (length / PAGE_SIZE) as usize];
            pagemap.read_exact_at(entries.as_flattened_mut(), start.0 / PAGE_SIZE * 8)?;
            let flags = IS_PRESENT | IS_FILE | IS_EXCLUSIVE;
            let is_own = |entry| u64::from_le_bytes(entry) & flags == IS_PRESENT | IS_EXCLUSIVE;
            let own = entries.into_iter().zip(0..).filter(|&(entry, _)| is_own(entry));
            pages.extend(own.map(|(_, index)| start + index * PAGE_SIZE));
            left = rest;
        }
        let parcels = pages.chunks((MAX_PIECE_SIZE / PAGE_SIZE) as usize).map(|pages| {
            let runs = pages.chunk_by(|&low, &high| low + PAGE_SIZE == high);
            runs.map(|run| Span::new(run[0], run.len() as u64 * PAGE_SIZE)).collect()
        });
        Ok(parcels.collect())
    }

    /// Whether [`Self::pack`] may be called. Anchors count on the pages staying as they are.
    pub fn can_be_packed(&self) -> bool {
        self.anchors.is_empty()
    }

    /// Packs a parked worker, for as long as `goes_on` says so. Returns the bytes that this saves.
    pub fn pack(&self, goes_on: &dyn Fn() -> bool) -> Result<u64> {
        let mut compressor = Compressor::new(LEVEL)?;
        let (mut taken, mut kept, mut pages) = (0, 0, Vec::new());
        for runs in self.own_pages()? {
            if taken >= SAMPLE && kept > taken / 4 * 3 || !goes_on() {
                break;
            }
            let mut parcels = lock(&self.parcels);
            pages.resize(size_of_all(&runs) as usize, 0);
            let mut patience = Patience::new(Some(self.pid), None);
            let bytes = (self.send_with(&Command::Surrender(runs.clone()), None, &[], None))
                .and_then(|()| self.link.receive_bytes(&mut pages, &mut patience))
                .and_then(|()| Ok(compressor.compress(&pages)?))
                // It may have lost pages that nobody has.
                .inspect_err(|_| self.kill_and_wait())?;
            (taken, kept) = (taken + pages.len() as u64, kept + bytes.len() as u64);
            parcels.push(Arc::new(Parcel { runs, bytes: bytes.as_slice().into() }));
        }
        Ok(taken.saturating_sub(kept))
    }

    /// The bytes that its packed pages take here.
    pub fn packed_size(&self) -> u64 {
        lock(&self.parcels).iter().map(|parcel| parcel.bytes.len() as u64).sum()
    }

    /// Makes a copy of a parked worker, with the pages that it has handed over.
    pub fn fork_unless_cancelled(&self, control: &Control) -> Result<Self> {
        let turn = lock(&self.parcels);
        let (copy, parcels) = (self.fork()?, turn.clone());
        drop(turn);
        let (mut decompressor, mut pages) = (Decompressor::new()?, Vec::new());
        for parcel in parcels {
            if control.is_cancelled() {
                return Err(WorkerFault::Abandoned.into());
            }
            pages.reserve(MAX_PIECE_SIZE as usize - pages.len());
            decompressor.decompress_to_buffer(&parcel.bytes, &mut pages)?;
            copy.send_with(&Command::Refill(parcel.runs.clone()), None, &pages, None)?;
        }
        Ok(copy)
    }
}
