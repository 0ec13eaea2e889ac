//! The traces and dumps that are kept open, and whose turn it is to have workers.
//!
//! When memory is short, spare workers go first, then files that no client has open, least recently
//! used first. After that clients wait, in the order of their coming. One can always work.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use backspool_debugger::session::Control;

use super::entry::{Entry, Key};
use super::ledger::Ledger;
use super::{lock, own_memory};
use crate::dap::Library;

/// Each costs processes and descriptors, however small it is.
const MOST_IDLE: usize = 32;
/// How often a client that waits looks again, and at whether it is cancelled.
const LOOK_INTERVAL: Duration = Duration::from_millis(25);
/// A wait that is over sooner is not worth telling of.
const SILENT_WAIT: Duration = Duration::from_secs(2);

/// While a client holds this, its file stays open.
pub type Lease = Arc<Entry>;

fn has_clients(entry: &Lease) -> bool {
    Arc::strong_count(entry) > 1
}

/// Why a client gets no turn.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("cancelled while waiting for memory")]
    Cancelled,
    #[error(
        "what other clients have open fills the daemon's budget of {0} MiB; close some of it, or \
         give `backspool serve` more with --memory"
    )]
    Full(u64),
}

#[derive(Default)]
struct State {
    /// The most recently used last.
    entries: Vec<Lease>,
    waiting: VecDeque<ThreadId>,
    own_memory: u64,
}

pub struct Pool {
    pub library: Arc<dyn Library>,
    pub budget: u64,
    /// How many clients have a turn and are not quiet.
    pub at_work: AtomicUsize,
    state: Mutex<State>,
    turn_ended: Condvar,
    is_short: AtomicBool,
    is_indexing: AtomicBool,
    committed: AtomicU64,
}

impl Pool {
    pub fn new(library: Arc<dyn Library>, budget: u64) -> Self {
        let (at_work, state, turn_ended, is_short, is_indexing, committed) = Default::default();
        Self { library, budget, at_work, state, turn_ended, is_short, is_indexing, committed }
    }

    pub fn lease(&self, key: Key) -> Lease {
        let entries = &mut lock(&self.state).entries;
        let entry = match entries.iter().position(|entry| entry.key == key) {
            Some(index) => entries.remove(index),
            None => Arc::new(Entry::new(key)),
        };
        entries.push(entry.clone());
        entry
    }

    /// Whether clients should make way for each other.
    pub fn is_short(&self) -> bool {
        self.is_short.load(Relaxed)
    }

    /// Whether memory may be growing.
    pub fn is_busy(&self) -> bool {
        self.at_work.load(Relaxed) > 0 || self.is_short() || self.is_indexing.load(Relaxed)
    }

    /// What it needs with no checkpoints, if that is more than the budget.
    pub fn excess(&self) -> Option<u64> {
        Some(self.committed.load(Relaxed)).filter(|&needed| needed > self.budget)
    }

    /// Waits until there is room for one more client's workers. `on_delay` is called if that takes long.
    pub fn begin_turn(
        &self,
        entry: &Entry,
        control: &Control,
        on_delay: impl FnOnce(),
    ) -> Result<(), Refusal> {
        let (me, began, mut on_delay) = (thread::current().id(), Instant::now(), Some(on_delay));
        let mut state = lock(&self.state);
        state.waiting.push_back(me);
        let outcome = loop {
            if state.waiting.front() == Some(&me)
                && let Some(outcome) = self.admit(&mut state, entry)
            {
                break outcome;
            }
            if control.is_cancelled() {
                break Err(Refusal::Cancelled);
            }
            self.is_short.store(true, Relaxed);
            if let Some(on_delay) = on_delay.take_if(|_| began.elapsed() > SILENT_WAIT) {
                on_delay();
            }
            let woken = self.turn_ended.wait_timeout(state, LOOK_INTERVAL);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        };
        state.waiting.retain(|&waiting| waiting != me);
        self.is_short.store(!state.waiting.is_empty(), Relaxed);
        self.turn_ended.notify_all();
        outcome
    }

    /// Gives a turn or refuses it, unless the client is to wait.
    fn admit(&self, state: &mut State, entry: &Entry) -> Option<Result<(), Refusal>> {
        let is_alone = state.entries.iter().all(|entry| entry.turns.load(Relaxed) == 0);
        entry.turns.fetch_add(1, Relaxed);
        let ledger = self.make_room(state);
        let is_crowded_out = !entry.is_open()
            && ledger.committed() > self.budget
            && state.entries.iter().any(|other| other.is_open() && has_clients(other));
        if ledger.fits() || is_alone && !is_crowded_out {
            self.share_out(state, &ledger);
            return Some(Ok(()));
        }
        entry.turns.fetch_sub(1, Relaxed);
        is_alone.then_some(Err(Refusal::Full(self.budget >> 20)))
    }

    pub fn end_turn(&self, entry: &Entry) {
        let _state = lock(&self.state);
        entry.turns.fetch_sub(1, Relaxed);
        self.turn_ended.notify_all();
    }

    /// Measures everything, closes what has to go, and shares out the rest.
    pub fn balance(&self) {
        let own_memory = own_memory::measure();
        let mut state = lock(&self.state);
        state.own_memory = own_memory;
        let ledger = self.make_room(&mut state);
        self.share_out(&state, &ledger);
        let turns: u64 = ledger.accounts.iter().map(|account| account.turns).sum();
        self.is_short.store(!state.waiting.is_empty() || turns > 1 && !ledger.fits(), Relaxed);
    }

    fn ledger(&self, state: &State) -> Ledger {
        let accounts = state.entries.iter().map(|it| it.account(self.budget, has_clients(it)));
        Ledger { budget: self.budget, own: state.own_memory, accounts: accounts.collect() }
    }

    fn make_room(&self, state: &mut State) -> Ledger {
        let mut ledger = self.ledger(state);
        if !ledger.fits() {
            for entry in state.entries.iter().filter(|entry| entry.turns.load(Relaxed) == 0) {
                entry.with_timeline(|timeline| timeline.replay().end_spares());
            }
            ledger = self.ledger(state);
        }
        loop {
            let idle = || state.entries.iter().enumerate().filter(|(_, it)| !has_clients(it));
            let is_full = !ledger.fits() || idle().count() > MOST_IDLE;
            let Some((index, _)) = idle().find(|(_, entry)| is_full || entry.is_useless()) else {
                return ledger;
            };
            drop(state.entries.remove(index));
            own_memory::trim();
            state.own_memory = own_memory::measure();
            ledger = self.ledger(state);
        }
    }

    fn share_out(&self, state: &State, ledger: &Ledger) {
        let share = ledger.checkpoint_share();
        for (entry, _) in state.entries.iter().zip(&ledger.accounts).filter(|(_, it)| it.is_active)
        {
            entry.with_timeline(|timeline| timeline.replay().limit_checkpoints(share));
        }
        self.committed.store(ledger.committed(), Relaxed);
        self.is_indexing.store(ledger.accounts.iter().any(|it| it.is_indexing), Relaxed);
    }
}
