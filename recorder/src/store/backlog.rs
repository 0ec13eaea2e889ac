//! Bounds the memory that waits to be written.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

const LIMIT: usize = 256 << 20;

#[derive(Default)]
pub struct Backlog {
    size: Mutex<usize>,
    shrunk: Condvar,
}

/// A part of the backlog, which is given back when this is dropped.
pub struct Share {
    backlog: Arc<Backlog>,
    size: usize,
}

impl Backlog {
    /// Waits until the backlog is under its limit.
    pub fn reserve(self: &Arc<Self>, size: usize) -> Share {
        let total = self.size.lock().unwrap_or_else(PoisonError::into_inner);
        let total = self.shrunk.wait_while(total, |total| *total >= LIMIT);
        *total.unwrap_or_else(PoisonError::into_inner) += size;
        Share { backlog: Arc::clone(self), size }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        *self.backlog.size.lock().unwrap_or_else(PoisonError::into_inner) -= self.size;
        self.backlog.shrunk.notify_one();
    }
}
