//! What the kernel did for an image towards its end: the lines that a trial's kernel speaks from.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem;

use backspool_trace_format::file::{self, Image, SnapshotPlace, Topics};
use backspool_trace_format::frame::decode;
use backspool_trace_format::{
    Address, Backing, Effect, Event, EventKind, NoteKind, Position, SignalDelivery, ThreadId, Ticks,
};
use nix::libc;
use syscalls::Sysno;

use crate::session::{Result, Timeline};

/// Only so many of the last events are kept, with so many bytes. Trials start no earlier.
const MAX_EVENTS: u64 = 200_000;
const MAX_BYTES: usize = 64 << 20;

/// The signals by which people and timeouts end a process.
pub const TERMINATORS: [i32; 4] = [libc::SIGTERM, libc::SIGINT, libc::SIGQUIT, libc::SIGALRM];

/// One event, with the thread that it happened to.
pub struct Line {
    pub position: Position,
    pub thread: ThreadId,
    pub kind: EventKind,
    pub check: u32,
    /// Those of its effects that change mappings.
    pub effects: Vec<Effect>,
    pub writes: Vec<(Address, Vec<u8>)>,
    /// Whether the thread was switched in just before.
    pub follows_switch: bool,
}

impl Line {
    /// The name and result of the system call that it is.
    pub fn call(&self) -> Option<(Sysno, i64)> {
        let EventKind::Syscall { number, result, .. } = self.kind else { return None };
        Some((Sysno::new(number as usize)?, result))
    }

    pub fn signal(&self) -> Option<&SignalDelivery> {
        if let EventKind::Signal(delivery) = &self.kind { Some(delivery) } else { None }
    }

    pub fn switches_to(&self) -> Option<ThreadId> {
        if let EventKind::Switch { to, .. } = self.kind { Some(to) } else { None }
    }

    fn maps_zeros(&self) -> bool {
        self.call().is_some_and(|(name, _)| name == Sysno::mmap)
            && self
                .effects
                .iter()
                .any(|it| matches!(it, Effect::Map(map) if map.backing == Backing::Anonymous))
    }

    fn size(&self) -> usize {
        self.writes.iter().map(|(_, bytes)| bytes.len()).sum()
    }
}

/// How a thread stands with a futex that it has begun to wait on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FutexWait {
    Queued(Address),
    Woken,
}

pub struct Script {
    /// No event from here on is missing.
    pub start: Position,
    /// Whether that is the start of the image.
    pub is_whole: bool,
    pub lines: Vec<Line>,
    /// The indexes of the lines of each system call.
    calls: HashMap<Sysno, Vec<usize>>,
    /// The indexes of the lines that read the machine.
    inputs: Vec<usize>,
    /// `None` is the end of a wait.
    waits: BTreeMap<ThreadId, Vec<(Position, Option<FutexWait>)>>,
}

/// The latest snapshot that leaves enough events, which saves reading those before it.
fn first_place(image: &Image) -> Option<SnapshotPlace> {
    let mut places = image.snapshots.iter().map(|snapshot| snapshot.place);
    let earliest = places.clone().next().filter(|_| image.is_shortened());
    places
        .rfind(|place| image.event_count().saturating_sub(place.next_event) >= MAX_EVENTS)
        .or(earliest)
}

impl Script {
    /// Reads the events up to where the trace is damaged, if it is.
    pub fn read(timeline: &mut Timeline) -> Result<Self> {
        let trace = timeline.trace().clone();
        let image = trace.image(timeline.image())?;
        let place = first_place(image);
        let start = place.map_or(timeline.replay().start(), |place| place.position);
        timeline.seek(start)?;
        let mut reader = Reader {
            start,
            ticks: place.map_or(Ticks(0), |place| place.last_event_ticks),
            thread: timeline.replay().running_thread(),
            ..Reader::default()
        };
        let first = place.map_or(0, |place| place.next_event);
        for batch in image.batches.iter().filter(|batch| batch.frames().end > first) {
            let frames = trace.read_batch(batch)?;
            for (_, frame) in batch.frames().zip(frames.iter()).filter(|it| it.0 >= first) {
                let damage =
                    file::Error::Damaged { offset: batch.offset(), cause: "an event is malformed" };
                reader.add(decode(frame.record).map_err(|_| damage)?, frame.payload);
            }
        }
        let mut script = Self {
            start: reader.start,
            is_whole: !image.is_shortened() && reader.start == timeline.replay().start(),
            lines: reader.lines.into(),
            calls: HashMap::new(),
            inputs: Vec::new(),
            waits: BTreeMap::new(),
        };
        script.index(timeline);
        Ok(script)
    }

    fn index(&mut self, timeline: &Timeline) {
        for note in timeline.history().notes().about(Topics::FUTEXES) {
            let (thread, wait) = match note.kind {
                NoteKind::Wait(word) => (note.thread, FutexWait::Queued(word)),
                NoteKind::Wake(thread) => (thread, FutexWait::Woken),
                _ => continue,
            };
            self.waits.entry(thread).or_default().push((note.position, Some(wait)));
        }
        for (index, line) in self.lines.iter().enumerate() {
            // A trial makes its own anonymous memory, and must not take that for a file.
            let name = line.call().map(|(name, _)| name).filter(|_| !line.maps_zeros());
            if name == Some(Sysno::futex) || line.signal().is_some() {
                self.waits.entry(line.thread).or_default().push((line.position, None));
            }
            self.inputs.extend(matches!(line.kind, EventKind::Input(_)).then_some(index));
            name.iter().for_each(|&name| self.calls.entry(name).or_default().push(index));
        }
        // A wait that ends where it began must stay before its end, so the sort is a stable one.
        self.waits.values_mut().for_each(|waits| waits.sort_by_key(|(position, _)| *position));
    }

    /// Drops all from where a handler took the signal that ended a hang, and says where that was.
    pub fn leave_out_termination(&mut self) -> Option<Position> {
        let is_last_word =
            |it: &SignalDelivery| matches!(it.info[0].into(), libc::SIGTERM | libc::SIGQUIT);
        let signal = self.lines.iter().rposition(|line| line.signal().is_some_and(is_last_word))?;
        let is_interrupted = |index: &usize| {
            self.lines[*index].call().is_some_and(|it| it.1 == -i64::from(libc::EINTR))
        };
        let first = signal.checked_sub(1).filter(is_interrupted).unwrap_or(signal);
        let position = self.lines.drain(first..).next()?.position;
        self.calls
            .values_mut()
            .chain([&mut self.inputs])
            .for_each(|all| all.retain(|&index| index < first));
        self.waits
            .values_mut()
            .for_each(|waits| waits.retain(|it| it.1.is_some() || it.0 < position));
        Some(position)
    }

    /// The index of the first line at or after `position`.
    pub fn index_at(&self, position: Position) -> usize {
        self.lines.partition_point(|line| line.position < position)
    }

    /// The line at this very position.
    pub fn line_at(&self, position: Position) -> Option<&Line> {
        self.lines.get(self.index_at(position)).filter(|line| line.position == position)
    }

    /// The indexes of the calls with this name: those before line `index`, and the rest.
    pub fn calls(&self, name: Sysno, index: usize) -> (&[usize], &[usize]) {
        let all = self.calls.get(&name).map_or(&[][..], Vec::as_slice);
        all.split_at(all.partition_point(|&other| other < index))
    }

    /// The indexes of the lines from `index` on that read the machine.
    pub fn inputs(&self, index: usize) -> &[usize] {
        &self.inputs[self.inputs.partition_point(|&other| other < index)..]
    }

    /// The wait that `thread` had begun and not left before `position`.
    pub fn futex_wait(&self, thread: ThreadId, position: Position) -> Option<FutexWait> {
        let waits = self.waits.get(&thread)?;
        waits[..waits.partition_point(|(since, _)| *since < position)].last()?.1
    }

    /// Where `thread` was last switched out before `position`.
    pub fn last_stop(&self, thread: ThreadId, position: Position) -> Option<Position> {
        let mut earlier = self.lines[..self.index_at(position)].iter();
        Some(earlier.rfind(|line| line.thread == thread && line.switches_to().is_some())?.position)
    }
}

#[derive(Default)]
struct Reader {
    start: Position,
    ticks: Ticks,
    thread: ThreadId,
    lines: VecDeque<Line>,
    bytes: usize,
    /// Of the next line, from its preludes.
    effects: Vec<Effect>,
    writes: Vec<(Address, Vec<u8>)>,
}

impl Reader {
    fn add(&mut self, event: Event, mut payload: &[u8]) {
        self.ticks.0 = self.ticks.0.saturating_add(event.ticks_since_last);
        let position = Position { ticks: self.ticks, pc: event.pc };
        for effect in event.effects {
            match effect {
                Effect::Write(span) => {
                    let bytes = payload.split_off(..span.length as usize).unwrap_or_default();
                    self.bytes += bytes.len();
                    self.make_room();
                    if self.bytes <= MAX_BYTES {
                        self.writes.push((span.start, bytes.to_vec()));
                    }
                }
                Effect::Map(_) | Effect::Unmap(_) | Effect::Protect(_) => self.effects.push(effect),
                _ => {}
            }
        }
        if event.kind == EventKind::Prelude {
            return;
        }
        let (effects, writes) = (mem::take(&mut self.effects), mem::take(&mut self.writes));
        let follows_switch = self.lines.back().is_some_and(|last| {
            last.switches_to().is_some() && last.position.ticks.0.wrapping_add(1) == self.ticks.0
        });
        let (thread, kind, check) = (self.thread, event.kind, event.check);
        let line = Line { position, thread, kind, check, effects, writes, follows_switch };
        self.thread = line.switches_to().unwrap_or(thread);
        if position < self.start || self.bytes > MAX_BYTES {
            // It is of the opening snapshot, or is too large even alone.
            self.start = self.start.max(after(position));
            self.bytes = 0;
            return self.lines.clear();
        }
        self.lines.push_back(line);
        self.make_room();
    }

    fn make_room(&mut self) {
        while (self.bytes > MAX_BYTES || self.lines.len() as u64 > MAX_EVENTS)
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= oldest.size();
            self.start = after(oldest.position);
        }
    }
}

/// Seeking this finds the position that follows `position`.
pub fn after(position: Position) -> Position {
    Position { pc: position.pc + 1, ..position }
}

/// Seeking this finds the first position with so many ticks.
pub fn at_ticks(ticks: u64) -> Position {
    Position { ticks: Ticks(ticks), pc: Address(0) }
}
