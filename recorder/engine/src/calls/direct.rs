//! A short way through `read` and `write`, for the usual case in which nothing else is involved.
//!
//! It does what the table and [`pass`](super::pass) would. A plain recording does without it.

use backspool_runtime::layout;
use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, OutputStream, Span};
use linux_raw_sys::general::{PIPE_BUF, RWF_NOWAIT};

use super::output::Writer;
use crate::descriptors::Kind;
use crate::image::Running;
use crate::plan::Blocking;
use crate::threads::host::{HostThread, RESTART};

const READ: u32 = Sysno::read as u32;
const WRITE: u32 = Sysno::write as u32;
const READ_AT: u32 = Sysno::pread64 as u32;
const WRITE_AT: u32 = Sysno::pwrite64 as u32;
/// With a larger buffer the kernel's own work hides what this saves.
const LARGEST_BUFFER: u64 = 128 << 10;
/// A buffer for direct I/O starts at a multiple of this, and may be filled past the result.
const SECTOR: u64 = 512;

impl Running {
    /// Writes a line to a pipe that has room, which spares a thread switch. `None` if it did nothing.
    #[inline(never)]
    fn write_at_once(
        &mut self,
        descriptor: i32,
        buffer: Span,
        stream: Option<OutputStream>,
    ) -> Option<(Option<Writer>, Result)> {
        let is_pipe = self.thread().descriptors().kind(descriptor) == Kind::Pipe;
        (is_pipe && buffer.length <= PIPE_BUF.into()).then_some(())?;
        // Its holder may only need the token. Queueing behind it would make every later line queue too.
        let mut after_others = |stream| {
            self.is_contended().then(|| self.give_way())?;
            Writer::take(stream)
        };
        let writer = match stream {
            Some(stream) => Some(Writer::take(stream).or_else(|| after_others(stream))?),
            None => None,
        };
        let (vector, no_offset) = ([buffer.start.0, buffer.length], u64::MAX);
        let arguments =
            [descriptor as u64, sys::input(&vector), 1, no_offset, 0, RWF_NOWAIT.into()];
        // SAFETY: the kernel writes no memory.
        match unsafe { HostThread::current().call(Sysno::pwritev2, arguments) } {
            // A broken pipe has raised its signal already.
            result @ (Ok(_) | Err(RESTART | Errno::EPIPE)) => return Some((writer, result)),
            Err(Errno::EAGAIN) => {}
            // Named pipes refuse the flag, as all pipes do before Linux 6.4.
            Err(_) => self.thread().descriptors().set_kind(descriptor, Kind::Other),
        }
        None
    }

    /// Performs and retires the call. Returns false, having done nothing, if it is not that simple.
    #[inline(always)]
    pub(super) fn transfer_directly(&mut self, number: u32, arguments: &[u64; 6]) -> bool {
        let reads = match number {
            READ | READ_AT => true,
            WRITE | WRITE_AT => false,
            _ => return false,
        };
        let (descriptor, buffer) =
            (arguments[0] as i32, Span::new(Address(arguments[1]), arguments[2]));
        let settings = &self.journal.tree().settings;
        let is_simple_buffer = self.machine.memory.is_plain_data(buffer)
            || !reads && self.memory.shared.is_empty() && !layout::is_reserved(buffer);
        if settings.plain_translation | settings.memory_check_interval != 0
            || buffer.length > LARGEST_BUFFER
            || !is_simple_buffer
        {
            return false;
        }
        let descriptors = self.thread().descriptors();
        if descriptors.is_reserved(descriptor) {
            return false;
        }
        let stream = if reads { None } else { descriptors.output(descriptor) };
        drop(descriptors);
        self.publish_position();
        let at_once = (number == WRITE && !self.threads.is_single())
            .then(|| self.write_at_once(descriptor, buffer, stream));
        let (writer, result) = match at_once.flatten() {
            Some(written) => written,
            None => match self.must_give_way(Blocking::OnDescriptor(descriptor)) {
                true if reads => return false,
                gives_way => self.call_kernel(
                    gives_way,
                    stream,
                    #[inline(always)]
                    // SAFETY: the kernel writes only the buffer, which is the guest's, and only under the token.
                    || unsafe { HostThread::current().call_by_number(number, arguments) },
                ),
            },
        };
        if let (Some(stream), Ok(length)) = (stream, result) {
            self.log_sent(stream, Span::new(buffer.start, length));
        }
        drop(writer);
        let written = match result {
            Err(RESTART) => return true,
            _ if !reads => 0,
            Ok(length) if length >= buffer.length => buffer.length,
            Ok(length) if !(buffer.start.0 | buffer.length).is_multiple_of(SECTOR) => length,
            Ok(length) => self.with_overrun(buffer, length, Blocking::OnDescriptor(descriptor)),
            Err(_) => 0,
        };
        let bytes = match written {
            0 => &[][..],
            // SAFETY: it is plain data, which only this thread can change or unmap meanwhile.
            _ => unsafe {
                core::slice::from_raw_parts(
                    core::ptr::with_exposed_provenance(arguments[1] as usize),
                    written as usize,
                )
            },
        };
        let result = sys::rax_of(result);
        self.commit_call_that_wrote(number, result, buffer.start, bytes);
        self.machine.finish_syscall(result);
        true
    }
}
