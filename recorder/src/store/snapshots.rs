//! Turns a frozen copy of an image into a snapshot in the trace.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use backspool_record_engine::protocol::Frozen;
use backspool_trace_format::file::{
    Block, Encoder, Paginator, SnapshotContents, SnapshotPlace, limits,
};
use backspool_trace_format::frame::decode;
use backspool_trace_format::{Address, Backing, ImageState, PAGE_SIZE};
use rkyv::util::AlignedVec;

use super::Sink;

/// A copy that says nothing for this long has been stopped.
const PATIENCE: Duration = Duration::from_secs(10);
/// About how fast memory is read and compressed, in bytes a microsecond.
const SPEED: u64 = 500;
const COMPRESSORS: usize = 2;

/// A frozen process, which ends when its socket is closed.
pub(crate) struct Copy {
    pub frozen: Frozen,
    pub socket: OwnedFd,
    pub begins_image: bool,
    /// Whether it is written however long that takes.
    pub is_needed: bool,
}

#[derive(Default)]
pub struct Snapshots(Paginator);

fn read_words<const N: usize>(stream: &mut impl Read) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    stream.read_exact(words.as_flattened_mut()).map(|()| words.map(u64::from_le_bytes))
}

fn read_state(stream: &mut impl Read) -> io::Result<ImageState> {
    let ([size], mut record) = (read_words(stream)?, AlignedVec::<16>::new());
    record.resize(size.min(limits::CHUNK_SIZE as u64) as usize, 0);
    stream.read_exact(&mut record)?;
    decode(&record).map_err(io::Error::other)
}

fn compress(blocks: &Mutex<Receiver<Block>>, sink: &Sink, frozen: &Frozen) {
    let mut encoder = Encoder::new();
    while let Some(block) = blocks.lock().ok().and_then(|blocks| blocks.recv().ok()) {
        sink.look_for_secrets(&block.bytes, Some(frozen.image));
        let chunk = encoder
            .as_mut()
            .map_err(|error| io::Error::from(error.kind()))
            .and_then(|encoder| encoder.block(&block));
        sink.write(|writer| writer.append(&chunk?));
    }
}

impl Snapshots {
    /// Writes the copies that are needed, and then others for as long as those leave of `allowance`.
    pub fn write(&mut self, sink: &Sink, copies: Vec<Copy>, mut allowance: Duration) {
        let mut estimate = None;
        for copy in copies.into_iter().take_while(|_| sink.is_open()) {
            let began = Instant::now();
            let whole = Duration::from_micros(copy.frozen.resident / SPEED);
            if !copy.is_needed && estimate.unwrap_or(whole) > allowance {
                return;
            }
            let (image, begins_image) = (copy.frozen.image, copy.begins_image);
            if let (Err(error), true) = (self.write_one(sink, copy), begins_image) {
                sink.note_gap(format!(
                    "the snapshot that process {image} begins with was lost: {error}"
                ));
            }
            // Most pages of a later one are known already.
            estimate = Some(if estimate.is_none() { whole / 4 } else { began.elapsed() });
            allowance = allowance.saturating_sub(began.elapsed());
        }
    }

    fn write_one(
        &mut self,
        sink: &Sink,
        Copy { frozen, socket, begins_image, .. }: Copy,
    ) -> io::Result<()> {
        let mut socket = UnixStream::from(socket);
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.write_all(&[1])?;
        let mut stream = BufReader::with_capacity(256 << 10, socket);
        let mut contents = SnapshotContents { state: read_state(&mut stream)?, pages: Vec::new() };
        let (queue, blocks) = mpsc::sync_channel(2 * COMPRESSORS);
        let blocks = Mutex::new(blocks);
        thread::scope(|scope| {
            for _ in 0..COMPRESSORS {
                thread::Builder::new().spawn_scoped(scope, || compress(&blocks, sink, &frozen))?;
            }
            let result = self.read_pages(&mut stream, &mut contents, &queue);
            // Later snapshots count on these pages even if this one is lost.
            self.0.close_block().into_iter().for_each(|block| drop(queue.send(block)));
            drop(queue);
            result
        })?;
        let chunk = Encoder::new()?.snapshot_contents(frozen.image, &contents)?;
        let Frozen { position, next_event, last_event_ticks, .. } = frozen;
        let place = SnapshotPlace { position, next_event, last_event_ticks };
        sink.write(|writer| writer.snapshot(&chunk, place, contents.size(), begins_image));
        Ok(())
    }

    fn read_pages(
        &mut self,
        stream: &mut impl Read,
        contents: &mut SnapshotContents,
        queue: &SyncSender<Block>,
    ) -> io::Result<()> {
        const PAGE: usize = PAGE_SIZE as usize;
        let (mut page, mappings) = ([0; PAGE], &contents.state.mappings);
        while let [start, length @ (1..)] = read_words(stream)? {
            let mapping =
                mappings.get(mappings.partition_point(|mapping| mapping.span.end().0 <= start));
            let starts_as_zeros =
                mapping.is_some_and(|mapping| !matches!(mapping.backing, Backing::File(_)));
            for offset in (0..length).step_by(PAGE) {
                stream.read_exact(&mut page)?;
                if starts_as_zeros && page == [0; PAGE] {
                    continue;
                }
                if let Some(block) = self.0.add(&mut contents.pages, Address(start) + offset, &page)
                {
                    queue.send(block).map_err(io::Error::other)?;
                }
            }
        }
        Ok(())
    }
}
