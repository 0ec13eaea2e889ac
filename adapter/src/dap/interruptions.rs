//! What the reader and the answering thread both know of the requests in flight.
//!
//! Requests are answered one at a time, so the reader looks at each before it queues it. Some must
//! reach a search that is under way, and `threads` must not wait for one.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use backspool_debugger::session::Control;
use serde_json::Value;

use super::client::Request;

#[derive(Default)]
pub struct Interruptions {
    /// Stops the search that is under way.
    pub control: Control,
    state: Mutex<InFlight>,
}

#[derive(Default)]
struct InFlight {
    /// The request that the work in hand is for.
    current: Option<u32>,
    is_current_cancelled: bool,
    queued: HashSet<u32>,
    /// How many queued requests want every motion before them to stop.
    queued_stops: usize,
    /// How many queued requests change breakpoints.
    queued_edits: usize,
    /// Whether the work in hand can be put off for those, and taken up again.
    can_yield: bool,
    /// The answer to `threads`, while long work is in hand.
    threads: Option<Value>,
}

fn stops_motion(command: &str) -> bool {
    matches!(command, "pause" | "disconnect" | "terminate" | "restart")
}

fn edits_breakpoints(command: &str) -> bool {
    command.starts_with("set") && command.ends_with("Breakpoints")
}

impl Interruptions {
    fn state(&self) -> MutexGuard<'_, InFlight> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update<T>(&self, change: impl FnOnce(&mut InFlight) -> T) -> T {
        let mut state = self.state();
        let outcome = change(&mut state);
        let yields = state.can_yield && state.queued_edits > 0;
        if state.is_current_cancelled || state.queued_stops > 0 || yields {
            self.control.cancel();
        } else {
            self.control.reset();
        }
        outcome
    }

    pub fn arrived(&self, request: &Request) {
        self.update(|state| {
            state.queued.insert(request.seq);
            state.queued_stops += usize::from(stops_motion(&request.command));
            state.queued_edits += usize::from(edits_breakpoints(&request.command));
            if request.command == "cancel" {
                // A progress id is the number of the request that it reports on.
                let arguments = &request.arguments;
                let progress = arguments["progressId"].as_str().and_then(|id| id.parse().ok());
                let named = arguments["requestId"].as_u64().and_then(|id| id.try_into().ok());
                for seq in [progress, named].into_iter().flatten() {
                    state.queued.remove(&seq);
                    state.is_current_cancelled |= state.current == Some(seq);
                }
            }
        });
    }

    /// Takes `request` from the queue, and says whether it is still wanted.
    pub fn begin(&self, request: &Request) -> bool {
        self.update(|state| {
            state.queued_stops -= usize::from(stops_motion(&request.command));
            state.queued_edits -= usize::from(edits_breakpoints(&request.command));
            (state.current, state.is_current_cancelled) = (Some(request.seq), false);
            state.queued.remove(&request.seq)
        })
    }

    /// Takes up the work of an earlier request again.
    pub fn resume(&self, seq: u32) {
        self.update(|state| (state.current, state.is_current_cancelled) = (Some(seq), false));
    }

    pub fn current(&self) -> u32 {
        self.state().current.unwrap_or(0)
    }

    pub fn client_left(&self) {
        self.update(|state| state.queued_stops += 1);
    }

    pub fn allow_yielding(&self, can_yield: bool) {
        self.update(|state| state.can_yield = can_yield);
    }

    /// Whether a queued request will decide what becomes of a motion that was interrupted.
    pub fn has_successor(&self) -> bool {
        let state = self.state();
        !state.is_current_cancelled && state.queued_stops + state.queued_edits > 0
    }

    pub fn set_threads(&self, threads: Option<Value>) {
        self.state().threads = threads;
    }

    pub fn threads(&self) -> Option<Value> {
        self.state().threads.clone()
    }
}
