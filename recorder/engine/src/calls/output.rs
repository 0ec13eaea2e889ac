//! What goes to the stdout and stderr of `record`.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering};

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{
    Address, Backing, Effect, Mapping, NoteKind, Output, OutputStream, PAGE_SIZE, Protection, Span,
};
use linux_raw_sys::general::{
    FUTEX_WAIT_PRIVATE, FUTEX_WAKE_PRIVATE, O_CLOEXEC, S_IFIFO, SEEK_CUR, SPLICE_F_NONBLOCK,
};
use xxhash_rust::xxh3::xxh3_64;

use super::Call;
use crate::image::{Image, Running};
use crate::kernel::{self, File};
use crate::threads::host::HostThread;

/// Output is logged in pieces no larger, so that a note fits in a frame.
const LONGEST_PIECE: u64 = 128 << 10;
/// How much of an image's output its notes repeat: this much at first, more as a log would grow, and
/// no more than the most. Any other must be replayed before it can be shown.
const NOTED_AT_FIRST: u64 = 1 << 20;
const NANOSECONDS_PER_NOTED_BYTE: u64 = 2000;
const MOST_NOTED: u64 = 32 << 20;

/// For each stream: 0 if no thread writes it, 1 if one does, 2 if others may be asleep.
static WRITERS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];

/// The right to write a stream without the run token, which keeps the log in the kernel's order.
pub struct Writer(&'static AtomicU32);

impl Writer {
    /// `None` if another thread has it.
    pub fn take(stream: OutputStream) -> Option<Self> {
        let lock = &WRITERS[stream as usize];
        lock.compare_exchange(0, 1, Ordering::Acquire, Ordering::Relaxed).ok().map(|_| Self(lock))
    }

    /// `None` if a signal must be delivered first.
    pub fn wait(stream: OutputStream) -> Option<Self> {
        if let Some(writer) = Self::take(stream) {
            return Some(writer);
        }
        let lock = &WRITERS[stream as usize];
        while lock.swap(2, Ordering::Acquire) != 0 {
            // SAFETY: the kernel only reads the word.
            let woken = unsafe {
                HostThread::current()
                    .call(Sysno::futex, [sys::input(lock), FUTEX_WAIT_PRIVATE.into(), 2])
            };
            woken.or_else(|errno| if errno == Errno::EAGAIN { Ok(0) } else { Err(errno) }).ok()?;
        }
        Some(Self(lock))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.0.swap(0, Ordering::Release) == 2 {
            let _ = kernel::futex(self.0, FUTEX_WAKE_PRIVATE, i32::MAX as u32, None);
        }
    }
}

/// In the child of a fork, where the threads that were writing do not exist.
pub fn forget_writers() {
    WRITERS.iter().for_each(|lock| lock.store(0, Ordering::Relaxed));
}

impl Image {
    /// Logs that `bytes`, which a replay holds at `address`, were output.
    fn log_output(&mut self, stream: OutputStream, address: Address, bytes: Vec<u8>) {
        let (sequence, length) = (self.journal.new_sequence(), bytes.len() as u64);
        let output = Output {
            stream,
            sequence,
            span: Span::new(address, length),
            digest: xxh3_64(&bytes) as u32,
        };
        self.journal.effect(Effect::Output(Box::new(output)));
        let text = if self.may_note_text() { bytes } else { Vec::new() };
        self.journal.output_noted += length;
        self.note_as(self.thread().id, sequence, NoteKind::Output { stream, length, text });
    }

    /// Once it has said no, it always does, so that the text in notes has no gaps.
    fn may_note_text(&mut self) -> bool {
        let noted = self.journal.output_noted;
        if (NOTED_AT_FIRST..MOST_NOTED).contains(&noted) {
            let age = self.clock.now().saturating_sub(self.journal.tree().start_time);
            if noted - NOTED_AT_FIRST > age / NANOSECONDS_PER_NOTED_BYTE {
                self.journal.output_noted = MOST_NOTED;
            }
        }
        self.journal.output_noted < MOST_NOTED
    }

    /// Logs the first `length` bytes of the buffers that a call sent.
    pub(super) fn log_sent_buffers(&mut self, stream: OutputStream, call: &Call, mut length: u64) {
        for (_, place) in
            call.plan.buffers.iter().zip(&call.places).filter(|(buffer, _)| buffer.sent)
        {
            let sent = place.span.length.min(length);
            length -= sent;
            self.log_sent(stream, Span::new(place.span.start, sent));
        }
    }

    #[inline(never)]
    pub(super) fn log_sent(&mut self, stream: OutputStream, sent: Span) {
        for offset in (0..sent.length).step_by(LONGEST_PIECE as usize) {
            let piece = Span::new(sent.start + offset, LONGEST_PIECE.min(sent.length - offset));
            let bytes = self.read_as_replayed(piece);
            self.log_output(stream, piece.start, bytes);
        }
    }

    /// Logs output that never was in guest memory. A replay gets it in pages that it then drops.
    fn log_foreign_output(
        &mut self,
        stream: OutputStream,
        length: u64,
        mut read: impl FnMut(&mut [u8]) -> Result<usize>,
    ) {
        let Ok(span) =
            self.find_room(Address(0), length.min(LONGEST_PIECE).next_multiple_of(PAGE_SIZE), 0)
        else {
            return;
        };
        self.journal.effect(Effect::Map(Box::new(Mapping {
            span,
            protection: Protection::READ_WRITE,
            backing: Backing::Anonymous,
        })));
        let mut left = length;
        while left > 0 {
            let mut bytes = vec![0; left.min(LONGEST_PIECE) as usize];
            let Ok(count @ 1..) = read(&mut bytes) else { break };
            bytes.truncate(count);
            left -= count as u64;
            self.journal.wrote(span.start, &bytes);
            self.log_output(stream, span.start, bytes);
        }
        self.journal.effect(Effect::Unmap(span));
    }
}

impl Running {
    /// The calls that move data from one descriptor to another.
    pub(super) fn transfer(&mut self, name: Sysno, arguments: &[u64; 6]) -> Result {
        let (source, target, offset) = match name {
            Sysno::sendfile => (arguments[1], arguments[0], arguments[2]),
            Sysno::tee => (arguments[0], arguments[1], 0),
            _ => (arguments[0], arguments[2], arguments[1]),
        };
        let (source, stream) = (source as i32, self.thread().descriptors().output(target as i32));
        let Some(stream) = stream else { return self.perform(name as u32, arguments) };
        if kernel::file_type(&kernel::status(source)?) == S_IFIFO
            && matches!(name, Sysno::splice | Sysno::tee)
        {
            return self.transfer_from_pipe(name, *arguments, stream);
        }
        let mut start = match offset {
            // Every caller falls back to reading and writing when a source is unsuitable.
            0 => kernel::plain(Sysno::lseek, [source as u64, 0, SEEK_CUR.into()])
                .map_err(|_| Errno::EINVAL)?,
            _ => self.read_value(Address(offset))?,
        };
        if !self.thread().descriptors().is_on_disk(source) {
            return Err(Errno::EINVAL);
        }
        let length = self.perform(name as u32, arguments)?;
        if length > 0 {
            self.log_foreign_output(stream, length, |bytes| {
                kernel::read_at(source, start, bytes).inspect(|count| start += *count as u64)
            });
        }
        Ok(length)
    }

    /// Keeps a copy of the data in a pipe of the engine's own, and lets no more than that go out.
    fn transfer_from_pipe(
        &mut self,
        name: Sysno,
        mut arguments: [u64; 6],
        stream: OutputStream,
    ) -> Result {
        let [reader, writer] = File::pair(|ends| {
            // SAFETY: the kernel writes only the two descriptors.
            unsafe { sys::call(Sysno::pipe2, [ends, O_CLOEXEC.into()]) }
        })?;
        let size = if name == Sysno::tee { 2 } else { 4 };
        let flags = arguments[size + 1] & u64::from(SPLICE_F_NONBLOCK);
        arguments[size] = self.perform(
            Sysno::tee as u32,
            &[arguments[0], writer.0 as u64, arguments[size], flags, 0, 0],
        )?;
        drop(writer);
        let length = self.perform(name as u32, &arguments)?;
        if length > 0 {
            self.log_foreign_output(stream, length, |bytes| reader.read(bytes));
        }
        Ok(length)
    }
}
