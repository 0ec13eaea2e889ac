//! The end of a thread, and of a process.

use alloc::vec::Vec;

use backspool_runtime::stacks::Slot;
use backspool_runtime::sys::{self, Result, Sysno};
use backspool_trace_format::{Ending, NoteKind};

use super::futex::ANY;
use super::token;
use crate::image::{Image, Running};
use crate::{kernel, signals};

impl Image {
    /// Does to memory what the kernel does when a thread stops using it.
    pub(super) fn leave_memory(&mut self, slot: Slot) {
        let thread = &self.threads[slot];
        let (robust_list, tid_word, tid) = (thread.robust_list, thread.tid_word, thread.tid);
        // The kernel too gives up at a bad address.
        let _ = self.release_robust_locks(robust_list, tid);
        if tid_word.0 != 0 && self.store_value(tid_word, 0u32).is_ok() {
            self.wake(tid_word, 1, ANY);
        }
    }

    /// Frees the locks that other processes may be waiting for, as the image goes away.
    pub fn release_shared_locks(&mut self) {
        if self.memory.shared.is_empty() {
            return;
        }
        let lists: Vec<_> =
            self.threads.iter().map(|(_, thread)| (thread.robust_list, thread.tid)).collect();
        for (list, tid) in lists {
            let _ = self.release_robust_locks(list, tid);
        }
    }

    /// Whether the running thread's process has other threads.
    pub fn has_companions(&self) -> bool {
        self.threads
            .iter()
            .any(|(slot, thread)| slot != self.current && thread.pid == self.thread().pid)
    }

    /// Whether the running thread belongs to a `CLONE_VM` child, and not to the image's own process.
    pub fn is_lodger(&self) -> bool {
        self.thread().pid != self.identity.pid
    }
}

impl Running {
    /// Ends the running thread in the trace, and gives up the token for good.
    fn retire(&mut self) {
        let slot = self.current;
        self.leave_memory(slot);
        self.release_tracees();
        self.note(NoteKind::ThreadEnded);
        self.thread_mut().has_ended = true;
        self.chaotic_exit();
        self.release();
    }

    pub fn exit_thread(&mut self, status: u8) -> Result {
        if !self.has_companions() {
            return self.exit_process(status);
        }
        signals::block_everything()?;
        self.retire();
        loop {
            let _ = kernel::plain(Sysno::exit, [status.into()]);
        }
    }

    pub fn exit_process(&mut self, status: u8) -> Result {
        signals::block_everything()?;
        self.end_process(Ending::Exited(status));
        sys::exit(status)
    }

    /// Ends the running thread's process in the trace. The caller must then really end it, and may
    /// no longer touch the image.
    pub fn end_process(&mut self, ending: Ending) {
        if self.is_lodger() {
            return self.retire();
        }
        self.close_log(ending);
        self.release_shared_locks();
        self.finish_recording(ending);
        self.abandon_image();
    }

    /// Lets any `CLONE_VM` child run on, unrecorded, once this process is gone from the image.
    pub fn abandon_image(&mut self) {
        let pid = self.identity.pid;
        if self.threads.iter().any(|(_, thread)| thread.pid != pid) {
            token::exclude(pid);
            token::release();
        }
    }
}
