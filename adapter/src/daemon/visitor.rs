//! The daemon as one client sees it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use backspool_debugger::session::{self, Control, Options, Session};

use super::entry::Key;
use super::lock;
use super::pool::{Lease, Pool, Refusal};
use crate::dap::{Library, Turns};

/// While others wait, a turn ends with the first request that is over after this long.
const TURN_LENGTH: Duration = Duration::from_millis(500);

/// A turn, which ends when this is dropped.
struct Turn {
    pool: Arc<Pool>,
    entry: Lease,
    began: Instant,
    is_at_work: bool,
}

impl Turn {
    fn begin(
        pool: &Arc<Pool>,
        entry: &Lease,
        control: &Control,
        on_delay: impl FnOnce(),
    ) -> Result<Self, Refusal> {
        pool.begin_turn(entry, control, on_delay)?;
        pool.at_work.fetch_add(1, Relaxed);
        Ok(Self {
            pool: pool.clone(),
            entry: entry.clone(),
            began: Instant::now(),
            is_at_work: true,
        })
    }

    fn set_at_work(&mut self, is_at_work: bool) {
        match (std::mem::replace(&mut self.is_at_work, is_at_work), is_at_work) {
            (false, true) => drop(self.pool.at_work.fetch_add(1, Relaxed)),
            (true, false) => drop(self.pool.at_work.fetch_sub(1, Relaxed)),
            _ => {}
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.set_at_work(false);
        self.pool.end_turn(&self.entry);
    }
}

#[derive(Default)]
struct Stay {
    turn: Option<Turn>,
    /// Keeps what the client has open from being closed.
    lease: Option<Lease>,
    knows_of_excess: bool,
}

pub struct Visitor {
    pool: Arc<Pool>,
    /// What it must show, if the way that it came says nothing of who it is.
    token: Option<String>,
    stay: Mutex<Stay>,
}

impl Visitor {
    pub fn new(pool: Arc<Pool>, token: Option<String>) -> Self {
        Self { pool, token, stay: Mutex::default() }
    }
}

impl Library for Visitor {
    fn admits(&self, token: Option<&str>) -> bool {
        let Some(wanted) = &self.token else { return true };
        // The time taken must not tell how much of a guess was right.
        let difference =
            |given: &str| wanted.bytes().zip(given.bytes()).fold(0, |any, (a, b)| any | (a ^ b));
        token.is_some_and(|given| given.len() == wanted.len() && difference(given) == 0)
    }

    fn turns(&self) -> Option<&dyn Turns> {
        Some(self)
    }

    fn find(&self, name: &Path) -> io::Result<PathBuf> {
        self.pool.library.find(name)
    }

    fn next_failure(&self, control: &Control) -> io::Result<Option<PathBuf>> {
        *lock(&self.stay) = Stay::default();
        self.pool.library.next_failure(control)
    }

    fn open(&self, path: &Path, options: &Options) -> session::Result<Session> {
        let library = &*self.pool.library;
        let Some(key) = Key::of(path, options) else { return library.open(path, options) };
        let (mut stay, lease) = (lock(&self.stay), self.pool.lease(key));
        stay.turn = None;
        let turn = Turn::begin(&self.pool, &lease, &options.control, || {})
            .map_err(|refusal| session::Error::Open { path: path.into(), cause: refusal.into() })?;
        let was_open = lease.is_open();
        let session = lease.open(library, path, options)?;
        if !was_open {
            self.pool.balance();
        }
        stay.turn = lease.needs_workers().then_some(turn);
        stay.lease = Some(lease);
        Ok(session)
    }
}

impl Turns for Visitor {
    fn take(&self, control: &Control, tell: &dyn Fn(&str)) -> bool {
        let Stay { turn, lease, knows_of_excess } = &mut *lock(&self.stay);
        let budget = self.pool.budget >> 20;
        match (turn.as_mut(), lease.as_ref().filter(|lease| lease.needs_workers())) {
            (Some(turn), _) => turn.set_at_work(true),
            (None, Some(lease)) => {
                let text =
                    format!("Waiting for other clients: the daemon has {budget} MiB for all.");
                let Ok(new) = Turn::begin(&self.pool, lease, control, || tell(&text)) else {
                    return false;
                };
                *turn = Some(new);
            }
            (None, None) => {}
        }
        if let Some(needed) = self.pool.excess().filter(|_| !*knows_of_excess) {
            *knows_of_excess = true;
            tell(&format!(
                "warning: what is open can take {} MiB, and the daemon's budget is {budget} MiB. It \
                 keeps no checkpoints and serves one client at a time. Raise `serve --memory`.",
                needed.div_ceil(1 << 20)
            ));
        }
        true
    }

    fn is_held(&self) -> bool {
        lock(&self.stay).turn.is_some()
    }

    fn is_over(&self, is_quiet: bool) -> bool {
        lock(&self.stay).turn.as_mut().is_some_and(|turn| {
            turn.set_at_work(!is_quiet);
            self.pool.is_short() && (is_quiet || turn.began.elapsed() > TURN_LENGTH)
        })
    }

    fn give_up(&self) {
        lock(&self.stay).turn = None;
    }
}
