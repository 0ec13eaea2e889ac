//! A trace taken apart, so that a test can change it and write it again with good checksums.

use std::sync::Arc;

use backspool_trace_format::file::{
    Description, Encoder, Loss, Outcome, Paginator, SnapshotContents, SnapshotPlace, Trace, Writer,
    append_frame,
};
use backspool_trace_format::frame::{Stream, decode};
use backspool_trace_format::{
    Address, Event, EventKind, ImageId, ImageState, Note, Position, Ticks,
};

/// Few, so that replays cross many boundaries between batches.
const FRAMES_PER_BATCH: usize = 7;

/// An event and its payload.
pub type Frame = (Event, Vec<u8>);

#[derive(Clone, Default)]
pub struct ImageDraft {
    pub id: ImageId,
    pub events: Vec<Frame>,
    pub notes: Vec<Note>,
    /// A snapshot that stores one page.
    pub snapshot: Option<(SnapshotPlace, ImageState, Address, [u8; 4096])>,
    pub loss: Option<Loss>,
}

impl ImageDraft {
    /// The position of each frame's event.
    pub fn positions(&self) -> Vec<Position> {
        let mut ticks = 0;
        let position = |(event, _): &Frame| {
            ticks += event.ticks_since_last;
            Position { ticks: Ticks(ticks), pc: event.pc }
        };
        self.events.iter().map(position).collect()
    }

    /// The first frame after the opening snapshot whose event is `wanted`.
    pub fn find(&self, wanted: impl Fn(&Event) -> bool) -> usize {
        let resume =
            self.events.iter().position(|frame| matches!(frame.0.kind, EventKind::Resume(_)));
        let first = resume.map_or(0, |frame| frame + 1);
        (first..self.events.len())
            .find(|&frame| wanted(&self.events[frame].0))
            .expect("such an event")
    }
}

#[derive(Clone, Default)]
pub struct Draft {
    pub images: Vec<ImageDraft>,
    pub description: Description,
    pub outcome: Option<Outcome>,
    /// The trace whose stored files it has.
    pub files: Option<Arc<Trace>>,
}

fn batches(frames: &[Frame]) -> impl Iterator<Item = Vec<u8>> {
    frames.chunks(FRAMES_PER_BATCH).map(|frames| {
        let mut batch = Vec::new();
        for (event, payload) in frames {
            append_frame(&mut batch, Stream::Events, event, payload).unwrap();
        }
        batch
    })
}

impl Draft {
    pub fn of(trace: &Arc<Trace>) -> Self {
        let images = trace.images().map(|image| {
            let mut events = Vec::new();
            for batch in &image.batches {
                let frames = trace.read_batch(batch).unwrap();
                events
                    .extend(frames.iter().map(|f| (decode(f.record).unwrap(), f.payload.to_vec())));
            }
            let notes = trace.notes(image.id).map(Result::unwrap).collect();
            ImageDraft { id: image.id, events, notes, snapshot: None, loss: image.loss }
        });
        Self {
            images: images.collect(),
            description: trace.description().clone(),
            outcome: trace.outcome(),
            files: Some(Arc::clone(trace)),
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), &self.description).unwrap();
        if let Some(trace) = &self.files {
            for file in trace.files() {
                for piece in &file.contents.pieces {
                    writer.append(&trace.piece_chunk(piece).unwrap()).unwrap();
                }
                writer.file_record(file.clone()).unwrap();
            }
        }
        for image in &self.images {
            for batch in batches(&image.events) {
                writer.frames(image.id, Stream::Events, &batch).unwrap();
            }
            let mut notes = Vec::new();
            for note in &image.notes {
                append_frame(&mut notes, Stream::Notes, note, &[]).unwrap();
            }
            writer.frames(image.id, Stream::Notes, &notes).unwrap();
            if let Some((place, state, address, page)) = &image.snapshot {
                let (mut paginator, mut encoder) = (Paginator::default(), Encoder::new().unwrap());
                let mut contents = SnapshotContents { state: state.clone(), pages: Vec::new() };
                paginator.add(&mut contents.pages, *address, page);
                writer.append(&encoder.block(&paginator.close_block().unwrap()).unwrap()).unwrap();
                let chunk = encoder.snapshot_contents(image.id, &contents).unwrap();
                writer.snapshot(&chunk, *place, contents.size(), false).unwrap();
            }
            if let Some(loss) = image.loss {
                writer.loss(image.id, loss).unwrap();
            }
        }
        writer.finish(self.outcome).unwrap()
    }

    pub fn trace(&self) -> Arc<Trace> {
        Arc::new(Trace::from_bytes(self.bytes()).unwrap())
    }
}
