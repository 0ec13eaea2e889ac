//! Has the kernel perform a call, and logs what it wrote.

use alloc::vec::Vec;

use backspool_runtime::layout;
use backspool_runtime::sys::{Errno, Result};
use backspool_trace_format::{Address, OutputStream, Protection, Span};
use linux_raw_sys::general::{F_GETFL, O_DIRECT};

use super::output::Writer;
use super::placement::Place;
use crate::descriptors::is_non_blocking;
use crate::image::{Image, Running};
use crate::kernel;
use crate::plan::{Blocking, Plan, Pointer, Written};
use crate::threads::host::{HostThread, RESTART};

/// A call can write this far past its result: before it meets a bad page, or to fill a disk block.
const OVERRUN: u64 = 64 << 10;

/// A plan, and where each of its buffers is.
#[derive(Default)]
pub struct Call {
    pub(super) plan: Plan,
    pub(super) places: Vec<Place>,
}

impl Call {
    pub(super) fn clear(&mut self) {
        let plan = &mut self.plan;
        plan.buffers.clear();
        (plan.blocking, plan.sends_to, plan.wait_mask) = Default::default();
        self.places.clear();
    }
}

impl Running {
    /// Whether other threads must be let run during the call.
    #[inline(always)]
    pub(super) fn must_give_way(&self, blocking: Blocking) -> bool {
        match blocking {
            _ if self.threads.is_single() => false,
            Blocking::Never => false,
            Blocking::Maybe => true,
            // Giving up a token that nobody wants is cheaper than asking for the mode.
            Blocking::OnDescriptor(descriptor) => {
                !(self.thread().descriptors().is_on_disk(descriptor)
                    || self.is_contended() && is_non_blocking(descriptor))
            }
        }
    }

    /// Makes a call that may write `stream`. If others run meanwhile, that stays locked until the
    /// caller has logged what was sent.
    #[inline(always)]
    pub(super) fn call_kernel(
        &mut self,
        gives_way: bool,
        stream: Option<OutputStream>,
        perform: impl FnOnce() -> Result,
    ) -> (Option<Writer>, Result) {
        if gives_way { self.call_while_others_run(stream, perform) } else { (None, perform()) }
    }

    #[inline(never)]
    fn call_while_others_run(
        &mut self,
        stream: Option<OutputStream>,
        perform: impl FnOnce() -> Result,
    ) -> (Option<Writer>, Result) {
        self.blocking(|| match stream.map(Writer::wait) {
            Some(None) => (None, Err(RESTART)),
            writer => (writer.flatten(), perform()),
        })
    }

    pub(super) fn pass(&mut self, number: u32, arguments: &[u64; 6], call: &mut Call) -> Result {
        let output = |descriptor| self.thread().descriptors().output(descriptor);
        let stream = call.plan.sends_to.and_then(output);
        let gives_way = self.must_give_way(call.plan.blocking);
        if call.plan.blocking != Blocking::Never {
            self.publish_position();
        }
        self.locate(arguments, call);
        let mut hosts = *arguments;
        let reaches_runtime = || call.places.iter().any(|place| layout::is_reserved(place.span));
        let is_moved = (gives_way || !self.memory.shared.is_empty() || reaches_runtime())
            && self.move_buffers(call, &mut hosts, gives_way);
        for (buffer, place) in call.plan.buffers.iter().zip(&call.places) {
            if buffer.written != Written::Never && place.is_guests() {
                self.machine.memory.expect_writes(place.span);
            }
        }
        // Buffers that the kernel only reads are in no plan.
        let rebased = self.memory.shared.rebased(hosts);
        let perform = || {
            // SAFETY: the kernel writes only the plan's buffers, which are the guest's or scratch.
            let attempt =
                |arguments| unsafe { HostThread::current().call_by_number(number, arguments) };
            match (attempt(&hosts), &rebased) {
                (Err(Errno::EFAULT), Some(rebased)) => attempt(rebased),
                (result, _) => result,
            }
        };
        let (writer, mut result) = self.call_kernel(gives_way, stream, perform);
        if let Err(errno) = self.collect(call, result, is_moved) {
            result = Err(errno);
        }
        if let (Some(stream), Ok(length)) = (stream, result) {
            self.log_sent_buffers(stream, call, length);
        }
        drop(writer);
        if let Some((mask, _)) = call.plan.wait_mask {
            self.waited_with_mask(Address(mask), result);
        }
        call.places.clear();
        result
    }
}

impl Image {
    /// Finds each buffer in guest memory.
    fn locate(&self, arguments: &[u64; 6], Call { plan, places }: &mut Call) {
        for buffer in &plan.buffers {
            let address = match buffer.pointer {
                Pointer::Argument(index) => arguments[index],
                Pointer::Field(parent, offset) => {
                    self.read_value(places[parent.0].span.start + offset).unwrap_or(0)
                }
            };
            places.push(Place::at(Span::new(
                Address(address),
                if address == 0 { 0 } else { buffer.size },
            )));
        }
    }

    /// Logs what the kernel wrote in place, and stores what it wrote to scratch memory.
    fn collect(&mut self, call: &mut Call, result: Result, is_moved: bool) -> Result<()> {
        if is_moved {
            call.restore_pointers();
        }
        let (mut unshared, mut stored) = (result.unwrap_or(0), Ok(()));
        for (buffer, place) in call.plan.buffers.iter().zip(&call.places) {
            let size = place.span.length;
            let length = match (buffer.written, result) {
                (Written::Never, _) => continue,
                (Written::Always, _) | (Written::OnSuccess, Ok(_)) => size,
                (Written::ResultTimes(element), Ok(count)) => {
                    count.saturating_mul(element).min(size)
                }
                (Written::ShareOfResult, Ok(_)) => {
                    let share = unshared.min(size);
                    unshared -= share;
                    share
                }
                (Written::UpToLengthAt(holder, offset), Ok(_)) => {
                    call.places[holder.0].length_at(self, offset).min(size)
                }
                (_, Err(Errno::EFAULT)) if place.is_guests() => size,
                (_, Err(_)) => continue,
            };
            if place.is_guests() {
                let length = if length < size {
                    self.with_overrun(place.span, length, call.plan.blocking)
                } else {
                    length
                };
                self.journal
                    .wrote_in_place(&self.machine.memory, Span::new(place.span.start, length));
            } else {
                stored = stored.and(self.store_scratch(place, length));
            }
        }
        stored
    }

    /// How much of `span` the kernel may have changed, when it reports only `length` bytes.
    pub(super) fn with_overrun(&self, span: Span, length: u64, blocking: Blocking) -> u64 {
        const SECTOR: u64 = 512;
        let reach = Span::new(span.start, span.length.min(length + OVERRUN));
        let writable = self.machine.memory.accessible(reach, Protection::WRITE);
        let is_direct = |descriptor| {
            (span.start.0 | span.length).is_multiple_of(SECTOR)
                && self.thread().descriptors().is_on_disk(descriptor)
                && kernel::control(descriptor, F_GETFL, 0)
                    .is_ok_and(|flags| flags & u64::from(O_DIRECT) != 0)
        };
        let overruns = writable < reach.length
            || matches!(blocking, Blocking::OnDescriptor(descriptor) if is_direct(descriptor));
        if overruns { writable } else { length }
    }
}
