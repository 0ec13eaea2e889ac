//! New threads and processes.
//!
//! A child that shares memory becomes a thread of this image, even if it is a process of its own,
//! as after `vfork`. Any other child is a new image. The engine itself writes the tids that the
//! guest asks for, since the kernel would do that without the run token.

use alloc::boxed::Box;
use alloc::rc::Rc;
use core::cell::RefCell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use backspool_runtime::stacks::Slot;
use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{
    Address, Effect, EventKind, Gpr, NoteKind, Origin, Registers, ThreadId,
};
use linux_raw_sys::general::*;

use super::host::{HostThread, RESTART};
use super::{Futexes, Thread, ptrace, token};
use crate::calls::{self, Strings};
use crate::image::{Image, Running};
use crate::kernel::{self, Plain};
use crate::signals;

/// `struct clone_args`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Request {
    flags: u64,
    pidfd: u64,
    child_tid: u64,
    parent_tid: u64,
    exit_signal: u64,
    stack: u64,
    stack_size: u64,
    tls: u64,
    set_tid: u64,
    set_tid_size: u64,
    cgroup: u64,
}

// SAFETY: it is all words.
unsafe impl Plain for Request {}

/// What the engine does itself, and keeps from the kernel.
const EMULATED: u64 =
    (CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID) as u64
        | CLONE_CLEAR_SIGHAND;

impl Request {
    fn has(&self, flag: impl Into<u64>) -> bool {
        self.flags & flag.into() != 0
    }

    fn address_if(&self, flag: u32, address: u64) -> Address {
        Address(if self.has(flag) { address } else { 0 })
    }

    /// Makes the call. A child that shares memory starts in `begin`, on the stack of its slot.
    ///
    /// # Safety
    /// Every signal must be blocked, and the slot must be free.
    unsafe fn perform(&self, child: Option<(Slot, &Birth)>, pidfd: &mut i32) -> Result {
        let mut host = Self { flags: self.flags & !EMULATED, pidfd: sys::output(pidfd), ..*self };
        (host.stack, host.stack_size) = (0, 0);
        if let Some((slot, _)) = child {
            host.flags |= u64::from(CLONE_CHILD_CLEARTID);
            host.child_tid = sys::input(&HostThread::of(slot).present);
            (host.stack, host.stack_size) = (slot.stack_top().0 - 4096, 4096);
        }
        // Containers often forbid `clone3`, so it is used only for what `clone` cannot do.
        let needs_clone3 =
            host.flags >> 32 != 0 || host.has(CLONE_NEWTIME) || host.set_tid_size != 0;
        let (call, arguments) = if needs_clone3 {
            (Sysno::clone3, [sys::input(&host), size_of::<Self>() as u64, 0, 0])
        } else {
            (
                Sysno::clone,
                [
                    host.flags | host.exit_signal,
                    host.stack + host.stack_size,
                    host.pidfd,
                    host.child_tid,
                ],
            )
        };
        let result: i64;
        // SAFETY: a child on a new stack never comes back from `begin`, and any other is a copy.
        unsafe {
            core::arch::asm!(
                "syscall", "test rax, rax", "jnz 2f", "test r12, r12", "jz 2f",
                "mov rdi, r12", "call {begin}", "2:",
                begin = sym begin,
                inlateout("rax") call.id() as i64 => result,
                in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2], in("r10") arguments[3],
                in("r12") child.map_or(0, |(_, birth)| sys::input(birth)),
                lateout("rcx") _, lateout("r11") _,
            );
        }
        sys::result_of(result)
    }
}

/// What a new thread needs before it first holds the token. It frees this once it does.
struct Birth {
    image: NonNull<Image>,
    request: Request,
    creator: ThreadId,
}

extern "C" fn begin(birth: *mut Birth) -> ! {
    // SAFETY: the creator mapped this slot and leaked the box for this thread, which acquires the
    // token before it uses the image or the heap.
    let (mut running, birth) = unsafe {
        Slot::current().take_signals().expect("a signal stack can be set");
        let mut running = Running::new((*birth).image);
        if !(*birth).request.has(CLONE_THREAD) {
            HostThread::current().pid.store(kernel::pid(), Ordering::Relaxed);
        }
        running.acquire();
        (running, *Box::from_raw(birth))
    };
    let slot = running.current;
    running.announce(slot, kernel::tid(), &birth.request, birth.creator);
    running.enter_child(&birth.request);
    running.commit_effects();
    running.run()
}

impl Image {
    /// Gives a new thread its ids. The creator or the thread does it, whichever runs first.
    fn announce(&mut self, slot: Slot, tid: u32, request: &Request, creator: ThreadId) {
        let thread = &mut self.threads[slot];
        if thread.tid != 0 {
            return;
        }
        thread.tid = tid;
        if !request.has(CLONE_THREAD) {
            thread.pid = tid;
        }
        let started = NoteKind::ThreadStarted { thread: thread.id, tid };
        self.note_as(creator, self.journal.new_sequence(), started);
        let _ = self
            .store_unless_null(request.address_if(CLONE_PARENT_SETTID, request.parent_tid), tid);
    }

    /// What any child does before its first instruction.
    fn enter_child(&mut self, request: &Request) {
        let tid = self.thread().tid;
        let _ =
            self.store_unless_null(request.address_if(CLONE_CHILD_SETTID, request.child_tid), tid);
        if request.has(CLONE_CLEAR_SIGHAND) {
            self.thread().actions.borrow_mut().reset_handlers();
        }
        self.restore_signal_mask();
    }

    /// Changes the registers of the caller, as they are after the call, to those of its child.
    fn adjust_for_child(registers: &mut Registers, request: &Request) {
        if request.stack != 0 {
            registers[Gpr::Rsp] = request.stack.wrapping_add(request.stack_size);
        }
        if request.has(CLONE_SETTLS) {
            registers.fs_base = request.tls;
        }
    }

    fn new_thread(&mut self, request: &Request) -> Thread {
        let mut registers = self.machine.registers();
        registers.pc = registers.pc + 2;
        (registers[Gpr::Rax], registers[Gpr::Rcx], registers[Gpr::R11]) =
            (0, registers.pc.0, registers.flags);
        Self::adjust_for_child(&mut registers, request);
        fn share_or_copy<T: Clone>(shares: bool, table: &Rc<RefCell<T>>) -> Rc<RefCell<T>> {
            if shares { Rc::clone(table) } else { Rc::new(RefCell::clone(table)) }
        }
        let id = self.threads.new_id();
        let creator = self.thread();
        Thread {
            id,
            tid: 0,
            pid: creator.pid,
            parked: creator.parked,
            first_registers: Some(Box::new(registers)),
            resting: Default::default(),
            has_ended: false,
            is_preempted: false,
            has_spun: false,
            signals: creator.signals.for_child(request.has(CLONE_VFORK)),
            actions: share_or_copy(request.has(CLONE_SIGHAND), &creator.actions),
            descriptors: share_or_copy(request.has(CLONE_FILES), &creator.descriptors),
            filters: creator.filters.clone(),
            limits: share_or_copy(request.has(CLONE_THREAD), &creator.limits),
            tid_word: request.address_if(CLONE_CHILD_CLEARTID, request.child_tid),
            robust_list: Address(0),
            waits_on: Default::default(),
            woken_by: 0,
            chaos: Default::default(),
            tracing: ptrace::Tracing::default(),
            exec_strings: Strings::default(),
        }
    }

    fn read_request(&self, address: Address, size: u64) -> Result<Request> {
        if size > 4096 {
            return Err(Errno::E2BIG);
        }
        let mut bytes = alloc::vec![0; size_of::<Request>().max(size as usize)];
        if size < CLONE_ARGS_SIZE_VER0.into() {
            return Err(Errno::EINVAL);
        }
        self.read(address, &mut bytes[..size as usize])?;
        let (known, rest) = bytes.split_at(size_of::<Request>());
        if rest.iter().any(|&byte| byte != 0) {
            return Err(Errno::E2BIG);
        }
        let mut request = Request::default();
        request.bytes_mut().copy_from_slice(known);
        let is_valid = (request.stack == 0) == (request.stack_size == 0)
            && request.exit_signal <= 64
            && !request.has(CLONE_DETACHED | CSIGNAL & !CLONE_NEWTIME)
            && !(request.has(CLONE_SIGHAND) && request.has(CLONE_CLEAR_SIGHAND))
            && !(request.has(CLONE_THREAD | CLONE_PARENT) && request.exit_signal != 0);
        if is_valid { Ok(request) } else { Err(Errno::EINVAL) }
    }
}

impl Running {
    pub fn clone_call(&mut self, call: Sysno, arguments: &[u64; 6]) -> Result {
        let plain = Request { exit_signal: SIGCHLD.into(), ..Request::default() };
        let [flags, stack, parent_tid, child_tid, tls, _] = *arguments;
        let request = match call {
            Sysno::fork => plain,
            Sysno::vfork => Request { flags: (CLONE_VM | CLONE_VFORK).into(), ..plain },
            Sysno::clone3 => self.read_request(Address(arguments[0]), arguments[1])?,
            _ if flags as u32 & (CLONE_PIDFD | CLONE_PARENT_SETTID)
                == CLONE_PIDFD | CLONE_PARENT_SETTID =>
            {
                return Err(Errno::EINVAL);
            }
            _ => {
                let (exit_signal, flags) =
                    (flags & u64::from(CSIGNAL), u64::from(flags as u32 & !CSIGNAL));
                Request {
                    flags,
                    exit_signal,
                    stack,
                    parent_tid,
                    pidfd: parent_tid,
                    child_tid,
                    tls,
                    ..plain
                }
            }
        };
        signals::block_everything()?;
        let mut pidfd = -1;
        let result = if request.has(CLONE_VM) {
            self.start_thread(&request, &mut pidfd)
        } else {
            self.fork(&request, &mut pidfd)
        };
        if result.is_ok() {
            let _ = self.store_unless_null(request.address_if(CLONE_PIDFD, request.pidfd), pidfd);
        }
        self.restore_signal_mask();
        result
    }

    fn start_thread(&mut self, request: &Request, pidfd: &mut i32) -> Result {
        let (thread, creator) = (self.new_thread(request), self.thread().id);
        let (id, registers) =
            (thread.id, thread.first_registers.as_deref().cloned().unwrap_or_default());
        let slot = self.threads.add(thread)?;
        self.journal.effect(Effect::SetThread(Box::new((id, registers))));
        self.prepare_thread(slot);
        let birth =
            Box::into_raw(Box::new(Birth { image: self.pointer(), request: *request, creator }));
        // SAFETY: signals are blocked, the slot is new, and the box is freed only by its thread.
        let mut perform = || unsafe { request.perform(Some((slot, &*birth)), pidfd) };
        let (result, died_running) = match request.has(CLONE_VFORK) {
            true => self.blocking(|| {
                let result = perform();
                (result, result.is_ok_and(|pid| token::take_from_dead(slot, pid as u32)))
            }),
            false => (perform(), false),
        };
        if died_running {
            self.warn("a vfork child was killed while it ran, so its last writes are not recorded");
        }
        let is_there = self.threads.get(slot).is_some_and(|thread| thread.id == id);
        if let (Ok(tid), true) = (result, is_there) {
            self.announce(slot, tid as u32, request, creator);
            // Its priority decides when it first runs, and not how long the kernel takes to start it.
            if self.chaos.is_some() && request.has(CLONE_THREAD) && !request.has(CLONE_VFORK) {
                token::enqueue(slot);
            }
        } else if result.is_err() {
            // SAFETY: no thread was made to free it.
            drop(unsafe { Box::from_raw(birth) });
            HostThread::of(slot).mark_gone();
        }
        // A `vfork` child that is still listed has left by `execve`.
        if is_there && (result.is_err() || request.has(CLONE_VFORK)) {
            if result.is_ok() {
                self.leave_memory(slot);
                self.stop_waiting(slot);
                let sequence = self.journal.new_sequence();
                self.note_as(id, sequence, NoteKind::ThreadEnded);
            }
            self.journal.effect(Effect::RemoveThread(id));
            self.threads.remove(slot);
        }
        result
    }

    fn fork(&mut self, request: &Request, pidfd: &mut i32) -> Result {
        if request.has(CLONE_FILES) {
            self.warn(
                "a child that shares descriptors but not memory may have its output misattributed",
            );
        }
        let (parent, child) = (self.journal.image(), self.journal.new_image_id());
        let sequence = self.journal.new_sequence();
        // SAFETY: signals are blocked.
        let pid = unsafe { request.perform(None, pidfd) }?;
        if pid != 0 {
            self.journal.effect(Effect::Fork(child));
            let thread = self.thread().id;
            self.note_as(thread, sequence, NoteKind::Spawned(child));
            let _ = self.store_unless_null(
                request.address_if(CLONE_PARENT_SETTID, request.parent_tid),
                pid as u32,
            );
            return Ok(pid);
        }
        let (image, pid) = (&mut **self, kernel::pid());
        token::hold_token_alone();
        calls::forget_writers();
        image.threads.keep_only(image.current);
        image.futexes = Futexes::default();
        (image.identity.pid, image.identity.is_root) = (pid, false);
        let thread = image.thread_mut();
        (thread.pid, thread.tid, thread.robust_list) = (pid, pid, Address(0));
        thread.tid_word = request.address_if(CLONE_CHILD_CLEARTID, request.child_tid);
        image.journal.reopen(child);
        image.snapshots.forked(&image.clock);
        image.machine.skip_new_starts();
        image.note_start(Origin::Fork(parent));
        image.start_chaos();
        image.apply_fork_advice();
        image.enter_child(request);
        image.commit(EventKind::Syscall {
            flags: image.machine.flags as u16,
            number: image.machine[Gpr::Rax] as u32,
            result: 0,
        });
        image.machine.finish_syscall(0);
        if request.stack != 0 || request.has(CLONE_SETTLS) {
            let mut registers = image.machine.registers();
            Image::adjust_for_child(&mut registers, request);
            image
                .journal
                .effect(Effect::SetThread(Box::new((image.thread().id, registers.clone()))));
            image.commit_effects();
            image.machine.load_registers(&registers);
        }
        // The call has retired already, so nothing is left for the caller to finish.
        Err(RESTART)
    }
}
