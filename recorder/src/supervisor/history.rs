//! What is written of each image's past: its snapshots, and with `--last` only its final stretch.
//!
//! With `--last`, frames are held here and not written until the end. Each image takes an *anchor*,
//! a frozen copy, several times in that period, and what precedes an old enough anchor is dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::time::Duration;

use backspool_record_engine::protocol::Frozen;
use backspool_trace_format::frame::Stream;
use backspool_trace_format::{ImageId, Origin};

use super::copies::Copies;
use super::held::Held;
use crate::store::Item;

/// How many anchors an image takes in the time that `--last` keeps.
pub const ANCHORS: u32 = 4;

/// An image that is over.
#[derive(Clone, Copy)]
pub struct Finished {
    pub image: ImageId,
    pub has_failed: bool,
    /// When it began, in nanoseconds since the recording did.
    pub began: u64,
}

#[derive(Default)]
struct Past {
    copies: Copies,
    held: Held,
    /// How and when it ended.
    end: Option<(Finished, u64)>,
    /// Whether its beginning has been dropped.
    is_shortened: bool,
}

pub struct History {
    /// How far back things are kept, in nanoseconds.
    reach: Option<u64>,
    images: BTreeMap<ImageId, Past>,
}

impl History {
    pub fn new(last: Option<Duration>) -> Self {
        // A child that was forked just before its parent's anchor has its own one period later.
        let reach = last.map(|last| (last + last / ANCHORS).as_nanos() as u64);
        Self { reach, images: BTreeMap::new() }
    }

    pub fn add_copy(&mut self, frozen: Frozen, socket: OwnedFd) {
        self.images.entry(frozen.image).or_default().copies.add(frozen, socket);
    }

    /// Takes what has been drained, and returns what to write now.
    pub fn pass(&mut self, mut items: Vec<Item>, finished: Vec<Finished>, now: u64) -> Vec<Item> {
        let Some(reach) = self.reach else {
            items.extend(finished.into_iter().filter_map(
                |Finished { image, has_failed, began }| {
                    self.images
                        .remove(&image)?
                        .copies
                        .into_item(has_failed, now.saturating_sub(began))
                },
            ));
            return items;
        };
        let mut others = Vec::new();
        for item in items {
            match item {
                Item::Frames { image, stream, frames } => {
                    self.images.entry(image).or_default().held.add(stream, &frames)
                }
                Item::Loss(image, loss) => {
                    self.images.entry(image).or_default().held.loss = Some(loss)
                }
                other => others.push(other),
            }
        }
        for finished in finished {
            self.images.entry(finished.image).or_default().end = Some((finished, now));
        }
        self.forget_before(now.saturating_sub(reach));
        others
    }

    fn forget_before(&mut self, time: u64) {
        self.images.retain(|_, past| past.end.is_none_or(|(_, ended)| ended >= time));
        for past in self.images.values_mut() {
            if let Some(anchor) = past.copies.forget_before(time) {
                past.held.forget_before(anchor);
                past.is_shortened = true;
            }
        }
    }

    /// All that is still held, once every image is over.
    pub fn finish(&mut self) -> impl Iterator<Item = Item> + use<> {
        // Where each image that is written begins, if not at its own start.
        let mut beginnings = BTreeMap::new();
        let mut at_copy = BTreeSet::new();
        for (&image, past) in &self.images {
            let Some((origin, position)) = past.held.origin() else { continue };
            let has_fork = |parent| {
                beginnings.get(&parent).is_some_and(|&beginning| beginning <= Some(position))
            };
            if !past.is_shortened && !matches!(origin, Origin::Fork(parent) if !has_fork(parent)) {
                beginnings.insert(image, None);
            } else if let Some(first) = past.copies.first() {
                beginnings.insert(image, Some(first.position));
                at_copy.insert(image);
            }
        }
        let kept = std::mem::take(&mut self.images)
            .into_iter()
            .filter(move |(image, _)| beginnings.contains_key(image));
        kept.flat_map(move |(image, Past { mut copies, held, end, .. })| {
            let first = copies.first().copied().filter(|_| at_copy.contains(&image));
            if first.is_some() {
                copies.begin_image();
            }
            let snapshots = end.and_then(|(end, time)| {
                copies.into_item(end.has_failed, time.saturating_sub(end.began))
            });
            let (loss, [events, notes]) = (held.loss, held.into_batches(first));
            let frames = |stream| move |frames| Item::Frames { image, stream, frames };
            let frames = events
                .map(frames(Stream::Events))
                .chain(snapshots)
                .chain(notes.map(frames(Stream::Notes)));
            frames.chain(loss.map(|loss| Item::Loss(image, loss)))
        })
    }
}
