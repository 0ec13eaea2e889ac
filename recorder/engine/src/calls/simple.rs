//! The short way for a call that lets no other thread run, and writes one plain buffer or none.
//!
//! The kernel's own calls overwrite the predictions of returns. So such a call is planned first, and
//! then made from the run loop itself, where no return is pending.

use backspool_runtime::sys::{Errno, Result};
use backspool_trace_format::{Address, Span};

use crate::image::Running;
use crate::plan::{Blocking, Buffer, Plan, Pointer, Written};
use crate::threads::host::HostThread;

/// A call that is ready for the kernel.
#[derive(Clone, Copy)]
pub struct Simple {
    buffer: Span,
    /// Whether the result says how much of the buffer was written.
    is_counted: bool,
}

/// How far a call has come.
pub enum Step {
    Done(Result),
    Ready(Simple),
}

impl Running {
    #[inline]
    pub(super) fn simplify(&mut self, plan: &Plan, arguments: &[u64; 6]) -> Option<Simple> {
        if plan.sends_to.is_some() || plan.wait_mask.is_some() {
            return None;
        }
        if plan.blocking != Blocking::Never {
            (self.threads.is_single() && plan.buffers.is_empty())
                .then(|| self.publish_position())?;
        }
        let (index, size, written) = match plan.buffers[..] {
            [] => return Some(Simple { buffer: Span::default(), is_counted: false }),
            [Buffer { pointer: Pointer::Argument(index), size, written, .. }] => {
                (index, size, written)
            }
            _ => return None,
        };
        let buffer = Span::new(Address(arguments[index]), size);
        let is_counted = written == Written::ResultTimes(1);
        let is_simple = (is_counted || written == Written::OnSuccess)
            && self.journal.tree().settings.plain_translation == 0
            && self.machine.memory.is_plain_data(buffer);
        is_simple.then(|| {
            self.machine.memory.expect_writes(buffer);
            Simple { buffer, is_counted }
        })
    }

    /// Makes the call, unless it has been made.
    #[inline(always)]
    pub(super) fn complete(&mut self, step: Step, number: u32, arguments: &[u64; 6]) -> Result {
        let Simple { buffer, is_counted } = match step {
            Step::Done(result) => return result,
            Step::Ready(simple) => simple,
        };
        // SAFETY: the kernel writes only the buffer, which is the guest's, and only under the token.
        let mut result = unsafe { HostThread::current().call_by_number(number, arguments) };
        // What the kernel only reads may lie in shared memory.
        if result == Err(Errno::EFAULT)
            && let Some(rebased) = self.memory.shared.rebased(*arguments)
        {
            // SAFETY: as above.
            result = unsafe { HostThread::current().call_by_number(number, &rebased) };
        }
        let length = match result {
            Ok(count) if is_counted => count.min(buffer.length),
            Ok(_) | Err(Errno::EFAULT) => buffer.length,
            Err(_) => 0,
        };
        if length > 0 {
            let image = &mut **self;
            let bytes = image.machine.memory.plain_bytes(Span::new(buffer.start, length));
            image.journal.wrote(buffer.start, bytes.expect("it was plain data just now"));
        }
        result
    }
}
