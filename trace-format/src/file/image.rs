//! What a trace knows of one image without reading its events.

use super::source::Located;
use super::{Loss, Snapshot, Topics};
use crate::{Ending, ImageId, Origin, Position, Start};

/// One image of the process tree.
#[derive(Clone, Debug)]
pub struct Image {
    /// Its id, which is greater than its parent's.
    pub id: ImageId,
    /// How it began.
    pub start: Start,
    /// The position of its first note.
    pub first_position: Position,
    /// When it began, in nanoseconds since the recording did.
    pub start_time: u64,
    /// How it ended, if it could say.
    pub ending: Option<Ending>,
    /// Why it did not end by itself. With neither this nor an ending, the trace stops before it did.
    pub loss: Option<Loss>,
    /// The position of its last note. Every event before that is in the trace, and later ones may be.
    pub last_position: Position,
    /// The time of its last note.
    pub last_time: u64,
    /// The images that came from it by fork or exec, in order.
    pub children: Vec<ImageId>,
    /// Its event stream, in order.
    pub batches: Vec<Batch>,
    /// Its snapshots, earliest first. The one that opens the events of an exec is not among them.
    pub snapshots: Vec<Snapshot>,
    /// Its notes, in order.
    pub notes: Vec<NoteBatch>,
}

impl Image {
    /// The image that it came from. A trace that was cut or packed may lack that one.
    pub fn parent(&self) -> Option<ImageId> {
        match self.start.origin {
            Origin::Command => None,
            Origin::Exec(parent) | Origin::Fork(parent) => Some(parent),
        }
    }

    /// How many frames its event stream has.
    pub fn event_count(&self) -> u64 {
        frame_count(&self.batches)
    }

    /// The index of the batch that holds the frame with this number, if there is such a frame.
    pub fn batch_of(&self, frame: u64) -> Option<usize> {
        let index = self.batches.partition_point(|batch| batch.frames().end <= frame);
        (index < self.batches.len()).then_some(index)
    }

    /// Whether it begins at its first snapshot, because what came before was left out.
    pub fn is_shortened(&self) -> bool {
        self.snapshots.first().is_some_and(|snapshot| snapshot.begins_image)
    }

    /// The room that its events and notes take in the file.
    pub fn stored_size(&self) -> u64 {
        let chunks = self.batches.iter().map(|it| it.0).chain(self.notes.iter().map(|it| it.0));
        chunks.map(|chunk| chunk.header.chunk_size()).sum()
    }
}

/// Frames that are stored together. [`Trace::read_batch`](super::Trace::read_batch) reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch(pub(super) Located);

impl Batch {
    /// The numbers of its frames in their stream, which counts from zero.
    pub fn frames(&self) -> std::ops::Range<u64> {
        let label = self.0.header.label;
        label.start..label.start + u64::from(label.count)
    }

    /// Its size once it is read.
    pub fn size(&self) -> usize {
        self.0.header.size as usize
    }

    /// Where it is in the file.
    pub fn offset(&self) -> u64 {
        self.0.offset
    }
}

/// Notes that are stored together. [`Trace::read_notes`](super::Trace::read_notes) reads them.
#[derive(Clone, Copy, Debug)]
pub struct NoteBatch(pub(super) Located);

impl NoteBatch {
    /// How many notes it has.
    pub fn count(&self) -> usize {
        self.0.header.label.count as usize
    }

    /// False if none of its notes is about any of these topics.
    pub fn may_cover(&self, topics: Topics) -> bool {
        self.0.header.label.topics().intersects(topics)
    }
}

pub(super) fn frame_count(batches: &[Batch]) -> u64 {
    batches.last().map_or(0, |batch| batch.frames().end)
}
