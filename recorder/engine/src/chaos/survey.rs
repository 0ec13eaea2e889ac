//! Watches every memory access for a while, to find the instructions that threads share data at.
//!
//! Only spawns and joins count as order here. A lock orders accesses too, but could have been taken
//! the other way round, and that is just what a hunt wants to try.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use backspool_runtime::{Access, Watch};
use backspool_trace_format::{Address, Gpr, PAGE_SIZE, Span, ThreadId, Ticks};
use hashbrown::HashMap;

use super::callers::may_be_code;
use crate::image::{Image, Running};
use crate::kernel::Plain;
use crate::protocol::Message;
use crate::strategy::{Operation, Sighting, Site, Subject};

const TOUCHES_KEPT: usize = 4;
const MOST_PARTNERS: usize = 6;
const MOST_SUBJECTS: usize = 8;
const STACK_WORDS: usize = 384;
/// Of a long string operation, only so many words are looked at.
const MOST_WORDS: u64 = 8;
const SIGHTINGS_IN_MESSAGE: usize = 12;

/// For each other thread, how many of its spawns are known to precede this thread's present.
#[derive(Clone, Default)]
pub struct Order {
    spawns: u32,
    after: BTreeMap<ThreadId, u32>,
}

impl Order {
    /// The order of a child of this thread.
    pub fn spawn(&mut self, own: ThreadId) -> Self {
        self.spawns += 1;
        let mut after = self.after.clone();
        after.insert(own, self.spawns);
        Self { spawns: 0, after }
    }
}

/// An earlier access to some bytes of a word.
#[derive(Clone, Copy, Default)]
struct Touch {
    site: u32,
    thread: ThreadId,
    spawns: u32,
    bytes: u8,
    writes: bool,
    is_in_handler: bool,
}

struct Seen {
    sighting: Sighting,
    /// Words of the stack that may be return addresses.
    callers: Vec<Address>,
}

#[derive(Default)]
pub struct Survey {
    /// When it begins, once that is known.
    start: Option<Ticks>,
    accesses: u64,
    is_watching: bool,
    /// The latest touches of each word, the latest first.
    words: HashMap<u64, [Touch; TOUCHES_KEPT]>,
    indexes: HashMap<Site, u32>,
    sites: Vec<Seen>,
    /// The threads that have ended, by the word that a join reads.
    ended: HashMap<Address, (ThreadId, Order)>,
}

impl Survey {
    fn pair(&mut self, one: u32, other: u32) {
        for (own, other) in [(one, other), (other, one)] {
            let partner = self.sites[other as usize].sighting.site;
            let partners = &mut self.sites[own as usize].sighting.partners;
            if partners.len() < MOST_PARTNERS && !partners.contains(&partner) {
                partners.push(partner);
            }
        }
    }

    /// Returns whether the touch conflicts with an earlier one.
    fn touch(&mut self, word: u64, touch: Touch, order: &Order) -> bool {
        let is_same_actor =
            |old: &Touch| (old.thread, old.is_in_handler) == (touch.thread, touch.is_in_handler);
        let touches = self.words.entry(word).or_default();
        let earlier = *touches;
        // One busy thread must not push out what the others did.
        let stale = (earlier.iter().position(|old| is_same_actor(old) && old.site == touch.site))
            .or_else(|| earlier.iter().position(|old| old.bytes == 0))
            .or_else(|| {
                earlier.iter().rposition(|old| is_same_actor(old) && (touch.writes || !old.writes))
            });
        touches[..=stale.unwrap_or(TOUCHES_KEPT - 1)].rotate_right(1);
        touches[0] = touch;
        let conflicts = earlier.into_iter().filter(|old| {
            let is_ordered =
                order.after.get(&old.thread).is_some_and(|&spawns| old.spawns < spawns);
            old.bytes & touch.bytes != 0
                && (old.writes || touch.writes)
                && !is_same_actor(old)
                && !is_ordered
        });
        conflicts.map(|old| self.pair(old.site, touch.site)).count() > 0
    }
}

impl Image {
    /// Begins to watch, if there is by now anything for the running thread to race with.
    pub(super) fn survey_if_due(&mut self) {
        let is_concurrent =
            !self.threads.is_single() || !self.memory.shared.is_empty() || self.has_handlers();
        let (ticks, chaos) = (self.machine.ticks, self.chaos());
        let survey = &mut chaos.survey;
        if !is_concurrent || survey.is_watching || survey.accesses >= chaos.strategy.survey_length {
            return;
        }
        if ticks >= *survey.start.get_or_insert(Ticks(ticks.0 + chaos.strategy.survey_delay)) {
            survey.is_watching = true;
            self.machine.set_watches(&[Watch {
                span: Span::new(Address(0), 1 << 47),
                reads: true,
                writes: true,
            }]);
        }
    }

    /// The index of the site at the pc, with one more hit counted.
    fn visit(&mut self, operation: Operation) -> u32 {
        let site = self.site();
        let known = self.chaos().survey.indexes.get(&site).copied();
        let index = known.unwrap_or_else(|| {
            let mut stack = [0u64; STACK_WORDS];
            if self.chaos().strategy.reports {
                self.read_some(Address(self.machine[Gpr::Rsp]), stack.bytes_mut());
            }
            let callers =
                stack.into_iter().filter(|&word| may_be_code(word)).map(Address).collect();
            let sighting = Sighting {
                site,
                operation,
                is_in_handler: self.thread().chaos.handlers > 0,
                ..Sighting::default()
            };
            let survey = &mut self.chaos().survey;
            survey.indexes.insert(site, survey.sites.len() as u32);
            survey.sites.push(Seen { sighting, callers });
            survey.sites.len() as u32 - 1
        });
        self.chaos().survey.sites[index as usize].sighting.hits += 1;
        index
    }

    fn add_subject(&mut self, site: u32, name: u32, writes: bool) {
        let subject =
            Subject { name, actor: self.journal.image().0 << 12 ^ self.thread().id.0, writes };
        let subjects = &mut self.chaos().survey.sites[site as usize].sighting.subjects;
        if !subjects.contains(&subject) {
            subjects.truncate(MOST_SUBJECTS - 1);
            subjects.push(subject);
        }
    }

    /// Notes that the system call at the pc uses a file.
    pub(super) fn survey_file(&mut self, name: u32, writes: bool) {
        let site = self.visit(Operation::Call);
        self.add_subject(site, name, writes);
    }

    pub(super) fn survey_exit(&mut self) {
        let thread = self.thread();
        let (word, ended) = (thread.tid_word, (thread.id, thread.chaos.order.clone()));
        let survey = &mut self.chaos().survey;
        if survey.is_watching {
            survey.ended.insert(word, ended);
        }
    }

    /// Returns whether others have used the memory too.
    fn survey_access(&mut self, site: u32, Access { span, writes, .. }: Access) -> bool {
        if self.memory.shared.touches(span) {
            self.add_subject(site, (span.start.0 % PAGE_SIZE / 8) as u32, writes);
            return true;
        }
        let (Some(chaos), thread) = (&mut self.chaos, &mut self.threads[self.current]) else {
            return false;
        };
        let (survey, order) = (&mut chaos.survey, &mut thread.chaos.order);
        if let Some((id, ended)) = survey.ended.remove(&span.start) {
            for (other, spawns) in ended.after.into_iter().chain([(id, u32::MAX)]) {
                order
                    .after
                    .entry(other)
                    .and_modify(|known| *known = spawns.max(*known))
                    .or_insert(spawns);
            }
        }
        let (first, mut conflicts) = (span.start.0 / 8, false);
        for word in first..span.end().0.div_ceil(8).min(first + MOST_WORDS) {
            let Some(part) = span.intersection(Span::new(Address(8 * word), 8)) else { continue };
            let bytes = (((1u16 << part.length) - 1) << (part.start.0 % 8)) as u8;
            let touch = Touch {
                site,
                thread: thread.id,
                spawns: order.spawns,
                bytes,
                writes,
                is_in_handler: thread.chaos.handlers > 0,
            };
            conflicts |= survey.touch(word, touch, order);
        }
        conflicts
    }

    /// Tells the supervisor what the survey saw, as the image ends.
    pub fn report_survey(&mut self) {
        let (Some(chaos), Some(channel)) =
            (self.chaos.as_mut().filter(|chaos| chaos.strategy.reports), self.journal.channel())
        else {
            return;
        };
        let sites = core::mem::take(&mut chaos.survey).sites.into_iter();
        let shared = sites.filter(|Seen { sighting, .. }| {
            !sighting.partners.is_empty() || !sighting.subjects.is_empty()
        });
        let sightings = shared.map(|Seen { sighting, callers }| Sighting {
            code: self.guess_callers(sighting.site.pc, &callers),
            ..sighting
        });
        for sightings in sightings.collect::<Vec<_>>().chunks(SIGHTINGS_IN_MESSAGE) {
            let _ = channel.send(&Message::Sightings(sightings.into()), &[]);
        }
    }
}

impl Running {
    /// Called before each instruction that uses memory, while the survey lasts.
    pub fn survey_instruction(&mut self) {
        // A `vfork` child is over before its parent goes on.
        if self.was_just_resumed() || self.is_lodger() {
            return;
        }
        let Some(accesses) = self.machine.accesses() else { return };
        let (is_atomic, length) = (accesses.atomic, accesses.length as usize);
        let list = [0, 1].map(|index| accesses.list.get(index).copied());
        let mut code = [0; 15];
        let operation = match is_atomic && self.read(self.machine.pc, &mut code[..length]).is_ok() {
            false => Operation::Plain,
            true if code
                .windows(2)
                .take(4)
                .any(|bytes| matches!(bytes, [0x0f, 0xb0 | 0xb1 | 0xc7])) =>
            {
                Operation::CompareAndSwap
            }
            true => Operation::Atomic,
        };
        let site = self.visit(operation);
        let is_shared =
            list.into_iter().flatten().filter(|&access| self.survey_access(site, access)).count()
                > 0;
        let chaos = self.chaos();
        chaos.survey.accesses += 1;
        let is_known = !chaos.survey.sites[site as usize].sighting.partners.is_empty();
        if chaos.survey.accesses >= chaos.strategy.survey_length {
            (chaos.survey.is_watching, chaos.survey.words) = Default::default();
            self.machine.set_watches(&[]);
        }
        if is_atomic || is_shared || is_known {
            self.pause_after_load(Self::point);
        }
    }
}
