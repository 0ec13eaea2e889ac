//! Starts the supervisor where the command cannot see it.
//!
//! A go-between is cloned with no exit signal, so its end raises no `SIGCHLD` and no ordinary `wait`
//! reports it. It starts a session, forks the supervisor and exits, and init adopts the supervisor.
//! When this process is itself init or a subreaper it would be the one to adopt it. Then the
//! go-between stays, as a child that `wait` overlooks.

use std::io;
use std::os::fd::RawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, clone};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork, setsid};

use super::descriptors::close_all_but;
use crate::system::set_ignored;

/// The go-between's stack, which becomes that of the supervisor's first thread.
const STACK_SIZE: usize = 8 << 20;

/// Runs `body(state)` in a detached process that has only the `kept` descriptors.
pub fn spawn<T>(state: T, kept: &mut [RawFd], body: fn(T)) -> Result<(), (Box<T>, io::Error)> {
    let adopts_orphans = std::process::id() == 1 || prctl::get_child_subreaper() == Ok(true);
    // One that only forks can borrow this memory, which spares a copy of the page tables.
    let flags = match adopts_orphans {
        true => CloneFlags::empty(),
        false => CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK,
    };
    let (mut state, mut stack) = (Some(state), vec![0; STACK_SIZE]);
    let start = Box::new(|| go_between(&mut state, kept, body, adopts_orphans));
    // SAFETY: this process has one thread, which waits while its memory is borrowed. The child's
    // libc has a stale thread id, which nothing uses before its own `fork` sets that right.
    let started = unsafe { clone(start, &mut stack, flags, None) };
    let cause = match started
        .map(|pid| (!adopts_orphans).then(|| waitpid(pid, Some(WaitPidFlag::__WCLONE))))
    {
        Ok(None | Some(Ok(WaitStatus::Exited(_, 0)))) => return Ok(()),
        Ok(Some(Ok(WaitStatus::Exited(_, errno)))) => Errno::from_raw(errno).into(),
        Ok(Some(_)) => io::Error::other("it was killed"),
        Err(errno) => errno.into(),
    };
    Err((Box::new(state.expect("only the supervisor takes it, from its own copy")), cause))
}

fn go_between<T>(state: &mut Option<T>, kept: &mut [RawFd], body: fn(T), stays: bool) -> isize {
    // SAFETY: this process has one thread.
    let status = match setsid().and_then(|_| unsafe { fork() }) {
        Ok(ForkResult::Child) => {
            // SAFETY: the frames that own the others are never returned to.
            unsafe { close_all_but(kept) };
            settle();
            i32::from(catch_unwind(AssertUnwindSafe(|| state.take().map(body))).is_err())
        }
        Ok(ForkResult::Parent { child }) if stays => {
            // SAFETY: as above.
            unsafe { close_all_but(&mut []) };
            i32::from(waitpid(child, None).is_err())
        }
        Ok(ForkResult::Parent { .. }) => 0,
        Err(errno) => errno as i32,
    };
    // SAFETY: it ends the process, and skips the exit handlers, which are the launcher's.
    unsafe { libc::_exit(status) }
}

fn settle() {
    // A panic is printed to descriptor 2, which must never come to be a trace or a cache entry.
    for _ in 0..3 {
        std::mem::forget(std::fs::File::open("/"));
    }
    // A CI runner may send these to every process. The command's end is what ends the supervisor.
    for signal in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM] {
        set_ignored(signal, true);
    }
    // Each live process costs a descriptor. If the limit cannot be raised, the old one serves.
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
    // Left to itself, glibc gives each batch back to the kernel, and faults the next one in again.
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets numbers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
    let _ = prctl::set_name(c"backspool-super");
}
