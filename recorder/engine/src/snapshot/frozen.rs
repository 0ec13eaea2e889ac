//! The process that holds a copy of the image, and sleeps until the supervisor wants it.
//!
//! It must hold none of the guest's descriptors or locks, and be no child that the guest could wait
//! for. So a helper that shares our memory closes everything, forks it and exits, with no signal.

use alloc::vec::Vec;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{ImageState, Registers, Span};
use linux_raw_sys::general::{__WCLONE, CLONE_VFORK, CLONE_VM, SIGCHLD};
use linux_raw_sys::net::{MSG_NOSIGNAL, SOCK_STREAM};
use linux_raw_sys::prctl::{PR_GET_CHILD_SUBREAPER, PR_SET_NAME};
use rkyv::rancor::Failure;

use crate::image::Image;
use crate::kernel::{self, File, Plain};
use crate::protocol::{Frozen, Message, Occasion};
use crate::signals;

/// Room for this function's own frame, above the stack that the helper and the copy use.
const STACK_GAP: u64 = 1024;

struct Task<'a> {
    image: &'a Image,
    running: Registers,
    socket: &'a File,
}

fn would_adopt_orphans() -> bool {
    let mut is_subreaper = 0i32;
    // SAFETY: the kernel writes only the flag.
    let _ = unsafe {
        sys::call(Sysno::prctl, [PR_GET_CHILD_SUBREAPER.into(), sys::output(&mut is_subreaper)])
    };
    is_subreaper != 0 || kernel::pid() == 1
}

impl Image {
    /// Returns the nanoseconds of CPU time that the fork took, which a busy machine does not add to.
    pub(super) fn freeze(&self, occasion: Occasion, resident: u64) -> Result<u64> {
        let channel =
            self.journal.channel().filter(|_| !would_adopt_orphans()).ok_or(Errno::EPERM)?;
        let [ours, theirs] = File::socket_pair(SOCK_STREAM)?;
        // A caught signal blocks all others until it is delivered, so the mask may not be the guest's.
        let mask = signals::set_host_mask(signals::EVERYTHING);
        let task = Task { image: self, running: self.machine.registers(), socket: &ours };
        let cost = self.memory.shared.without_live_views(|| run_helper(&task));
        signals::set_host_mask(mask);
        let cost = cost?;
        let (image, position) = (self.journal.image(), self.machine.position());
        let (next_event, last_event_ticks) = self.journal.place_before(position);
        let time = self.clock.now().saturating_sub(self.journal.tree().start_time);
        let frozen =
            Frozen { image, occasion, position, next_event, last_event_ticks, time, resident };
        channel.send(&Message::Frozen(frozen), &[theirs.0]).map(|()| cost)
    }

    fn state(&self, running: &Registers) -> ImageState {
        let threads = self.threads.iter().map(|(slot, thread)| {
            let registers = if slot == self.current {
                running.clone()
            } else {
                thread
                    .first_registers
                    .as_deref()
                    .cloned()
                    .unwrap_or_else(|| thread.resting.registers())
            };
            (thread.id, registers)
        });
        ImageState {
            mappings: self.machine.memory.mappings().collect(),
            running: self.thread().id,
            threads: threads.collect(),
        }
    }
}

/// Returns the helper's CPU time in nanoseconds.
fn run_helper(task: &Task<'_>) -> Result<u64> {
    let helper: i64;
    // SAFETY: this thread sleeps until the helper exits, so that may use the stack below it.
    unsafe {
        core::arch::asm!(
            "lea rsi, [rsp - {gap}]", "and rsi, -16", "syscall", "test rax, rax", "jnz 2f",
            "mov rdi, r12", "call {help}", "2:",
            gap = const STACK_GAP, help = sym help,
            inlateout("rax") Sysno::clone.id() as i64 => helper,
            in("rdi") CLONE_VM | CLONE_VFORK, in("r12") task,
            out("rsi") _, out("rcx") _, out("r11") _,
        );
    }
    let (helper, mut status, mut usage) = (sys::result_of(helper)?, 0i32, [0u64; 18]);
    let arguments = [helper, sys::output(&mut status), __WCLONE.into(), sys::output(&mut usage)];
    // SAFETY: the kernel writes only the status and a `rusage`.
    while unsafe { sys::call(Sysno::wait4, arguments) } == Err(Errno::EINTR) {}
    let [user_seconds, user_micros, system_seconds, system_micros, ..] = usage;
    let micros = (user_seconds + system_seconds) * 1_000_000 + user_micros + system_micros;
    if status == 0 { Ok(micros * 1000) } else { Err(Errno::EAGAIN) }
}

extern "C" fn help(task: &Task<'_>) -> ! {
    let socket = task.socket.0 as u64;
    let fork = || {
        if socket > 0 {
            kernel::plain(Sysno::close_range, [0, socket - 1])?;
        }
        kernel::plain(Sysno::close_range, [socket + 1, u32::MAX.into()])?;
        // That keeps it from the signals of the guest's group and terminal.
        kernel::plain(Sysno::setsid, [])?;
        // SAFETY: the kernel reads only the strings.
        unsafe {
            sys::call(Sysno::chdir, [sys::input(c"/")])?;
            sys::call(Sysno::prctl, [PR_SET_NAME.into(), sys::input(c"backspool-copy")])?;
        }
        kernel::plain(Sysno::clone, [SIGCHLD.into()])
    };
    match fork() {
        Ok(0) => sys::exit(hold(task).is_err().into()),
        result => sys::exit(result.is_err().into()),
    }
}

fn send(socket: &File, mut bytes: Span) -> Result<()> {
    while bytes.length > 0 {
        // SAFETY: the kernel only reads.
        let sent = unsafe {
            sys::call(
                Sysno::sendto,
                [socket.0 as u64, bytes.start.0, bytes.length, MSG_NOSIGNAL.into()],
            )
        }?;
        bytes = Span::between(bytes.start + sent, bytes.end());
    }
    Ok(())
}

/// The life of the copy. See [`Frozen`] for what it sends.
fn hold(Task { image, running, socket }: &Task<'_>) -> Result<()> {
    if socket.read(&mut [0])? == 0 {
        return Ok(());
    }
    let send_own = |bytes: &[u8]| {
        send(
            socket,
            Span::new(backspool_trace_format::Address(sys::input(bytes)), bytes.len() as u64),
        )
    };
    let state = rkyv::to_bytes::<Failure>(&image.state(running)).map_err(|_| Errno::ENOMEM)?;
    send_own((state.len() as u64).bytes())?;
    send_own(&state)?;
    let changed: Vec<_> = image.changed_pages()?;
    for (span, source) in changed {
        send_own([span.start.0, span.length].bytes())?;
        send(socket, Span::new(source, span.length))?;
    }
    send_own([0u64; 2].bytes())
}
