//! Guest threads: who runs, who waits, and how they begin and end.

mod clone;
mod exit;
mod futex;
mod futex2;
pub mod host;
mod owned_futex;
mod ptrace;
mod schedule;
mod spinning;
pub mod token;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::{RefCell, RefMut};
use core::ops::{Index, IndexMut};

use backspool_runtime::stacks::Slot;
use backspool_runtime::sys::{Errno, Result};
use backspool_runtime::{Parked, Resting};
use backspool_trace_format::{Address, Registers, ThreadId};
pub use futex::{Deadline, Futexes, sleep_until_granted};
pub use schedule::Schedule;
pub use token::hold_token_alone;

use crate::calls::{Filters, Limits, Strings};
use crate::chaos::ThreadChaos;
use crate::descriptors::Descriptors;
use crate::signals::{Actions, ThreadSignals};
use host::HostThread;

/// One guest thread. A `CLONE_VM` child that is a process of its own counts as one too.
pub struct Thread {
    pub id: ThreadId,
    pub tid: u32,
    pub pid: u32,
    /// Its registers, while another thread's are in the machine.
    pub parked: Parked,
    /// All its registers, until it first runs.
    pub first_registers: Option<Box<Registers>>,
    /// All its registers as of when it last gave up the token, for a snapshot.
    pub resting: Resting,
    pub has_ended: bool,
    /// Whether it waits for the token because its turn was up.
    pub is_preempted: bool,
    /// Whether its last turn ended because it was spinning.
    pub has_spun: bool,
    pub signals: ThreadSignals,
    pub actions: Rc<RefCell<Actions>>,
    pub descriptors: Rc<RefCell<Descriptors>>,
    pub filters: Filters,
    pub limits: Rc<RefCell<Limits>>,
    /// The word to clear and wake when it ends.
    pub tid_word: Address,
    pub robust_list: Address,
    /// The futexes that it is queued on.
    pub waits_on: Vec<Address>,
    /// Which of those ended its last wait.
    pub woken_by: usize,
    pub chaos: ThreadChaos,
    pub tracing: ptrace::Tracing,
    pub exec_strings: Strings,
}

impl Thread {
    /// The thread that an exec starts with.
    pub fn first(
        pid: u32,
        signals: ThreadSignals,
        actions: Actions,
        descriptors: Descriptors,
        filters: Filters,
        limits: Limits,
    ) -> Self {
        Self {
            id: ThreadId::FIRST,
            tid: pid,
            pid,
            parked: Parked::default(),
            first_registers: None,
            resting: Resting::default(),
            has_ended: false,
            is_preempted: false,
            has_spun: false,
            signals,
            actions: Rc::new(RefCell::new(actions)),
            descriptors: Rc::new(RefCell::new(descriptors)),
            filters,
            limits: Rc::new(RefCell::new(limits)),
            tid_word: Address(0),
            robust_list: Address(0),
            waits_on: Vec::new(),
            woken_by: 0,
            chaos: Default::default(),
            tracing: ptrace::Tracing::default(),
            exec_strings: Strings::default(),
        }
    }

    pub fn descriptors(&self) -> RefMut<'_, Descriptors> {
        self.descriptors.borrow_mut()
    }

    pub fn unshare_descriptors(&mut self) {
        Rc::make_mut(&mut self.descriptors);
    }
}

/// The threads of an image, by the slots of their host threads.
pub struct Threads {
    by_slot: Vec<Option<Box<Thread>>>,
    /// Slots whose guest threads have ended, oldest first. Their host threads may not have yet.
    retired: VecDeque<Slot>,
    count: usize,
    last_id: ThreadId,
}

impl Threads {
    pub fn new(first: Thread) -> Self {
        let by_slot = alloc::vec![Some(Box::new(first))];
        Self { by_slot, retired: VecDeque::new(), count: 1, last_id: ThreadId::FIRST }
    }

    pub fn is_single(&self) -> bool {
        self.count == 1
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Thread)> {
        let slots = self.by_slot.iter().enumerate();
        slots.filter_map(|(slot, thread)| Some((Slot(slot as u32), thread.as_deref()?)))
    }

    pub fn with_tid(&self, tid: u32) -> Option<Slot> {
        self.iter().find(|(_, thread)| thread.tid == tid && !thread.has_ended).map(|(slot, _)| slot)
    }

    pub fn get(&self, slot: Slot) -> Option<&Thread> {
        self.by_slot[slot.0 as usize].as_deref()
    }

    fn new_id(&mut self) -> ThreadId {
        self.last_id.0 += 1;
        self.last_id
    }

    /// Gives a thread a slot whose stacks are mapped and free.
    fn add(&mut self, thread: Thread) -> Result<Slot> {
        let reusable = self.retired.iter().position(|&slot| HostThread::of(slot).is_gone());
        let slot = match reusable.and_then(|index| self.retired.remove(index)) {
            Some(slot) => slot,
            None => {
                let slot = Slot(self.by_slot.len() as u32);
                if slot.0 == Slot::COUNT {
                    return Err(Errno::EAGAIN);
                }
                // SAFETY: no thread has had this slot.
                unsafe { slot.map() }.map_err(|_| Errno::EAGAIN)?;
                self.by_slot.push(None);
                slot
            }
        };
        HostThread::of(slot).reset(thread.pid);
        self.by_slot[slot.0 as usize] = Some(Box::new(thread));
        self.count += 1;
        Ok(slot)
    }

    fn remove(&mut self, slot: Slot) {
        self.by_slot[slot.0 as usize] = None;
        self.retired.push_back(slot);
        self.count -= 1;
    }

    /// Forgets every other thread, in the child of a fork.
    fn keep_only(&mut self, kept: Slot) {
        self.retired.clear();
        for slot in (0..self.by_slot.len() as u32).map(Slot).filter(|&slot| slot != kept) {
            self.by_slot[slot.0 as usize] = None;
            HostThread::of(slot).mark_gone();
            self.retired.push_back(slot);
        }
        self.count = 1;
    }
}

impl Index<Slot> for Threads {
    type Output = Thread;

    fn index(&self, slot: Slot) -> &Thread {
        self.get(slot).expect("the slot has a thread")
    }
}

impl IndexMut<Slot> for Threads {
    fn index_mut(&mut self, slot: Slot) -> &mut Thread {
        self.by_slot[slot.0 as usize].as_deref_mut().expect("the slot has a thread")
    }
}
