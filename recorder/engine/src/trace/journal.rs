//! Events and notes.
//!
//! Effects gather as the engine makes them, and the next event that is committed carries them. So
//! none may be left gathered when the guest runs again, or when the run token changes hands.

use alloc::string::String;
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::Ordering;

use backspool_runtime::AddressSpace;
use backspool_runtime::sys::Result;
use backspool_trace_format::frame::Stream;
use backspool_trace_format::{
    Address, Effect, Event, EventKind, ImageId, Note, NoteKind, Position, Sequence, Span, ThreadId,
    Ticks, register_check,
};
use hashbrown::HashSet;
use rkyv::api::high::{HighSerializer, to_bytes_in_with_alloc};
use rkyv::rancor::Panic;
use rkyv::ser::allocator::{Arena, ArenaHandle};
use xxhash_rust::xxh3::xxh3_64;

use super::Channel;
use super::quick::{Retirement, Templates};
use super::ring::{self, Ring};
use crate::image::Image;
use crate::protocol::{Tree, wait_words};

/// These keep a frame well under its limit.
const MOST_EFFECTS: usize = 512;
const MOST_PAYLOAD: usize = 256 << 10;
/// Past this many subjects some are noted again, so that memory stays bounded.
const MOST_REMEMBERED: usize = 50_000;

pub struct Journal {
    pub(super) ring: Ring,
    /// The event being gathered.
    event: Event,
    payload: Vec<u8>,
    record: Vec<u8>,
    arena: Arena,
    templates: Templates,
    last_ticks: Ticks,
    frames: u64,
    /// The position of the last fault, and the count of frames and the `last_ticks` before it.
    last_fault: Option<(Position, u64, Ticks)>,
    /// Digests of what is noted only once in an image.
    said: HashSet<u64>,
    /// How many bytes of output the notes hold.
    pub output_noted: u64,
}

impl Journal {
    /// Starts the journal of an image that began with an exec.
    pub fn open(image: ImageId, tree: i32, channel: Channel) -> Result<Self> {
        Ok(Self::over(Ring::open(image, ring::map_tree(tree)?, channel)))
    }

    /// Starts again, in the child of a fork.
    pub fn reopen(&mut self, image: ImageId) {
        *self = Self::over(Ring::open(image, self.ring.tree, self.ring.channel));
    }

    fn over(ring: Ring) -> Self {
        let (event, payload, record, arena, last_ticks, frames, last_fault, said, output_noted) =
            Default::default();
        Self {
            ring,
            templates: Templates::default(),
            event,
            payload,
            record,
            arena,
            last_ticks,
            frames,
            last_fault,
            said,
            output_noted,
        }
    }

    pub fn image(&self) -> ImageId {
        self.ring.image
    }

    pub fn tree(&self) -> &'static Tree {
        self.ring.tree
    }

    /// The channel, while the supervisor listens.
    pub fn channel(&self) -> Option<Channel> {
        self.ring.is_open.then_some(self.ring.channel)
    }

    pub fn set_channel(&mut self, channel: Channel) {
        self.ring.channel = channel;
    }

    pub fn new_image_id(&self) -> ImageId {
        ImageId(self.tree().next_image.fetch_add(1, Ordering::Relaxed))
    }

    pub fn new_sequence(&self) -> Sequence {
        Sequence(self.tree().next_sequence.fetch_add(1, Ordering::Relaxed))
    }

    /// Whether this is the first time that this image asks about `subject`.
    pub fn is_news(&mut self, subject: &[u8]) -> bool {
        if self.said.len() == MOST_REMEMBERED {
            self.said.clear();
        }
        self.said.insert(xxh3_64(subject))
    }

    /// Where the events go on for a replay that starts at `position`, which is the present one: the
    /// number of the next frame, and the ticks that it counts from. A fault there is still to come.
    pub fn place_before(&self, position: Position) -> (u64, Ticks) {
        match self.last_fault {
            Some((fault, frames, ticks)) if fault == position => (frames, ticks),
            _ => (self.frames, self.last_ticks),
        }
    }

    pub fn publish_sleep(&self, until: u64) {
        self.ring.set_sleep(until);
    }

    pub fn has_effects(&self) -> bool {
        !self.event.effects.is_empty()
    }

    pub fn is_forking(&self) -> bool {
        self.event.effects.iter().any(|effect| matches!(effect, Effect::Fork(_)))
    }

    pub fn effect(&mut self, effect: Effect) {
        if self.event.effects.len() == MOST_EFFECTS {
            self.flush(EventKind::Prelude);
        }
        self.event.effects.push(effect);
    }

    /// Logs that guest memory at `address` now holds `bytes`.
    pub fn wrote(&mut self, mut address: Address, bytes: &[u8]) {
        for part in bytes.chunks(MOST_PAYLOAD) {
            if self.payload.len() >= MOST_PAYLOAD {
                self.flush(EventKind::Prelude);
            }
            self.effect(Effect::Write(Span::new(address, part.len() as u64)));
            self.payload.extend_from_slice(part);
            address = address + part.len() as u64;
        }
    }

    /// Logs what the kernel has left in `span`, as far as that can be read.
    pub fn wrote_in_place(&mut self, memory: &AddressSpace, mut span: Span) {
        while span.length > 0 {
            if self.payload.len() >= MOST_PAYLOAD || self.event.effects.len() == MOST_EFFECTS {
                self.flush(EventKind::Prelude);
            }
            let (start, wanted) = (self.payload.len(), MOST_PAYLOAD.min(span.length as usize));
            self.payload.resize(start + wanted, 0);
            let length = memory.read(span.start, &mut self.payload[start..]);
            self.payload.truncate(start + length);
            if length > 0 {
                self.event.effects.push(Effect::Write(Span::new(span.start, length as u64)));
            }
            span = Span::between(
                if length < wanted { span.end() } else { span.start + length as u64 },
                span.end(),
            );
        }
    }

    fn flush(&mut self, kind: EventKind) {
        self.event.kind = kind;
        self.frames += 1;
        serialize(&self.event, &mut self.record, &mut self.arena);
        self.ring.append(Stream::Events, &self.record, &self.payload);
        self.event.effects.clear();
        self.payload.clear();
        (self.event.ticks_since_last, self.event.pc, self.event.check) = Default::default();
    }
}

fn serialize<T>(value: &T, record: &mut Vec<u8>, arena: &mut Arena)
where
    T: for<'a> rkyv::Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, Panic>>,
{
    record.clear();
    let Ok(bytes) = to_bytes_in_with_alloc(value, mem::take(record), arena.acquire());
    *record = bytes;
}

impl Image {
    /// Logs an event at the present position, with the effects gathered since the last.
    pub fn commit(&mut self, kind: EventKind) {
        let journal = &mut self.journal;
        if matches!(kind, EventKind::Fault) {
            journal.last_fault =
                Some((self.machine.position(), journal.frames, journal.last_ticks));
        }
        journal.event.ticks_since_last = self.machine.ticks.0 - journal.last_ticks.0;
        journal.event.pc = self.machine.pc;
        journal.event.check = register_check(self.machine.general());
        journal.last_ticks = self.machine.ticks;
        journal.flush(kind);
    }

    /// Logs that the `syscall` at the pc retires, with the effects gathered since the last event.
    pub fn commit_call(&mut self, number: u32, result: i64) {
        let address = match self.journal.event.effects[..] {
            [] => Some(Address(0)),
            [Effect::Write(span)] if span.length > 0 => Some(span.start),
            _ => None,
        };
        let payload = mem::take(&mut self.journal.payload);
        let is_logged =
            address.is_some_and(|address| self.log_quickly(number, result, address, &payload));
        self.journal.payload = payload;
        if is_logged {
            self.journal.event.effects.clear();
            self.journal.payload.clear();
        } else {
            self.commit(EventKind::Syscall { flags: self.machine.flags as u16, number, result });
        }
    }

    /// As [`Self::commit_call`], for a call whose one effect was to write `bytes`.
    #[inline(always)]
    pub fn commit_call_that_wrote(
        &mut self,
        number: u32,
        result: i64,
        address: Address,
        bytes: &[u8],
    ) {
        if self.journal.has_effects() || !self.log_quickly(number, result, address, bytes) {
            self.journal.wrote(address, bytes);
            self.commit_call(number, result);
        }
    }

    #[inline(always)]
    fn log_quickly(&mut self, number: u32, result: i64, address: Address, bytes: &[u8]) -> bool {
        let (journal, machine) = (&mut self.journal, &self.machine);
        let call = Retirement {
            ticks_since_last: machine.ticks.0 - journal.last_ticks.0,
            pc: machine.pc,
            check: register_check(machine.general()),
            flags: machine.flags as u16,
            number,
            result,
        };
        let is_logged = journal.templates.log(&mut journal.ring, call, address, bytes);
        if is_logged {
            (journal.last_ticks, journal.frames) = (machine.ticks, journal.frames + 1);
        }
        is_logged
    }

    /// Logs the effects gathered so far, if there are any, as an event of their own.
    pub fn commit_effects(&mut self) {
        if self.journal.has_effects() {
            self.commit(EventKind::Effects);
        }
    }

    /// Lets the supervisor see how far the image has come, should it be killed while it waits.
    #[inline(always)]
    pub fn publish_position(&self) {
        let words = wait_words(self.machine.ticks.0, self.machine.pc.0, self.thread().id.0);
        self.journal.ring.set_last_wait(words);
    }

    pub fn note(&mut self, kind: NoteKind) {
        self.note_as(self.thread().id, self.journal.new_sequence(), kind);
    }

    pub fn note_as(&mut self, thread: ThreadId, sequence: Sequence, kind: NoteKind) {
        let journal = &mut self.journal;
        let time = self.clock.now().saturating_sub(journal.tree().start_time);
        let note = Note { sequence, time, position: self.machine.position(), thread, kind };
        serialize(&note, &mut journal.record, &mut journal.arena);
        journal.ring.append(Stream::Notes, &journal.record, &[]);
    }

    /// Tells the user, once.
    pub fn warn(&mut self, text: impl AsRef<str> + Into<String>) {
        if self.journal.is_news(text.as_ref().as_bytes()) {
            self.note(NoteKind::Warning(text.into()));
        }
    }
}
