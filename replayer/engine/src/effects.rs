//! Applying the effects of an event.

use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use backspool_runtime::AddressSpace;
use backspool_trace_format::{self as trace, Backing, Effect, FileId, Mapping, Span};
use syscalls::Errno;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::events::Entry;
use crate::image::{Checked, Image};
use crate::link::Link;
use crate::protocol::{Command, Invalid, MAX_PIECE_SIZE, Mismatch, Output, Reply};

/// A stated limit, far above what Linux allows a process by default.
const MAX_THREADS: usize = 1 << 16;

/// Output that is sent in one message, since a round trip costs more than a short write.
#[derive(Default)]
pub struct Outbox {
    pub is_wanted: bool,
    pieces: Vec<Output>,
    size: usize,
}

impl Outbox {
    fn push(&mut self, piece: Output, link: &Link) {
        self.size += piece.bytes.len() + size_of::<Output>();
        self.pieces.push(piece);
        if self.size as u64 >= MAX_PIECE_SIZE {
            self.flush(link);
        }
    }

    pub fn flush(&mut self, link: &Link) {
        if mem::take(&mut self.size) > 0 {
            link.send(&Reply::Output(mem::take(&mut self.pieces)));
        }
    }
}

fn unusable(span: Span) -> impl Fn(Errno) -> Mismatch {
    move |errno| Invalid::Memory { span, errno: errno.into_raw() }.into()
}

/// The bytes of `span` up to the first that cannot be read.
pub fn read(memory: &AddressSpace, span: Span) -> Vec<u8> {
    let mut bytes = vec![0; span.length.min(MAX_PIECE_SIZE) as usize];
    let length = memory.read(span.start, &mut bytes);
    bytes.truncate(length);
    bytes
}

/// All the bytes of `span`, a piece at a time.
fn pieces(memory: &AddressSpace, span: Span) -> impl Iterator<Item = Checked<Vec<u8>>> {
    (0..span.length).step_by(MAX_PIECE_SIZE as usize).map(move |offset| {
        let piece = Span::new(span.start + offset, MAX_PIECE_SIZE.min(span.length - offset));
        let bytes = read(memory, piece);
        if bytes.len() as u64 == piece.length {
            Ok(bytes)
        } else {
            Err(unusable(span)(Errno::EFAULT))
        }
    })
}

fn digest(memory: &AddressSpace, span: Span) -> Checked<u64> {
    if span.length <= MAX_PIECE_SIZE {
        return Ok(xxh3_64(&pieces(memory, span).next().transpose()?.unwrap_or_default()));
    }
    let mut hasher = Xxh3Default::new();
    for piece in pieces(memory, span) {
        hasher.update(&piece?);
    }
    Ok(hasher.digest())
}

impl Image {
    /// Applies the effects of the entry that was read last.
    pub fn apply_effects(&mut self, entry: &Entry) -> Checked {
        let mut written = 0;
        for effect in &entry.event.effects {
            self.leave_anchors_for(effect);
            let memory = &mut self.machine.memory;
            match effect {
                &Effect::Write(span) => {
                    self.will_write(span);
                    let rest = &self.events.payload(entry)[written..];
                    let bytes = rest.get(..span.length as usize).ok_or(Invalid::Payload)?;
                    self.machine.memory.write(span.start, bytes).map_err(unusable(span))?;
                    written += bytes.len();
                }
                Effect::Map(mapping) => self.map(**mapping)?,
                &Effect::Unmap(span) => memory.unmap(span).map_err(unusable(span))?,
                Effect::Protect(change) => {
                    memory.protect(change.0, change.1).map_err(unusable(change.0))?;
                }
                Effect::Remap(remap) => memory.remap(**remap).map_err(unusable(remap.from))?,
                &Effect::Discard(span) => {
                    self.will_write(span);
                    self.machine.memory.discard(span).map_err(unusable(span))?;
                }
                Effect::SetThread(thread) if self.running == Some(thread.0) => {
                    self.machine.load_registers(&thread.1);
                }
                Effect::SetThread(thread) => {
                    self.waiting.insert(thread.0, thread.1.clone());
                    if self.waiting.len() > MAX_THREADS {
                        return Err(Invalid::TooManyThreads.into());
                    }
                }
                Effect::RemoveThread(thread) => {
                    self.waiting.remove(thread).ok_or(Invalid::Thread(*thread))?;
                }
                &Effect::SetFsBase(base) => self.machine.set_fs_base(base),
                Effect::SetX87(result) => self.machine.set_x87_result(result),
                &Effect::SetGsBase(base) => self.machine.set_gs_base(base),
                Effect::Fork(_) => {}
                Effect::Output(output) => self.output(output)?,
                Effect::CheckMemory(check) => {
                    let (span, expected) = **check;
                    let actual = digest(memory, span)?;
                    if actual != expected {
                        return Err(Mismatch::Memory { span, expected, actual });
                    }
                }
            }
        }
        if written == self.events.payload(entry).len() {
            Ok(())
        } else {
            Err(Invalid::Payload.into())
        }
    }

    fn map(&mut self, mapping: Mapping) -> Checked {
        let file = match mapping.backing {
            Backing::File(place) => Some(self.open(place.file)),
            Backing::Anonymous | Backing::Shared => None,
        };
        self.machine.memory.map(mapping, file).map_err(unusable(mapping.span))?;
        if let Some(source) = self.machine.source_at(mapping.span.start) {
            self.link.send(&Reply::NeedBundle(source.place.file, source.key()));
            if let (Command::Bundle(size), Some(bundle)) = self.link.receive() {
                self.machine.add_bundle(source, bundle.number(), size);
            }
        }
        Ok(())
    }

    fn open(&mut self, id: FileId) -> i32 {
        self.open_file.take_if(|(open, _)| *open != id);
        let (_, descriptor) = self.open_file.get_or_insert_with(|| {
            self.link.send(&Reply::NeedFile(id));
            let (Command::File, Some(file)) = self.link.receive() else { panic!("a file was due") };
            (id, file)
        });
        descriptor.number()
    }

    fn output(&mut self, output: &trace::Output) -> Checked {
        let trace::Output { stream, sequence, span, digest: expected } = *output;
        let actual = digest(&self.machine.memory, span)? as u32;
        if actual != expected {
            return Err(Mismatch::Output {
                span,
                expected: expected.into(),
                actual: actual.into(),
            });
        }
        self.surveyor.has_output = true;
        if self.outbox.is_wanted {
            for bytes in pieces(&self.machine.memory, span) {
                self.outbox.push(Output { stream, sequence, bytes: bytes? }, &self.link);
            }
        }
        Ok(())
    }
}
