//! Logs the commonest event, a system call that wrote one span or none, without the serializer.
//!
//! A record that was serialized once is copied to the ring, and its numbers are filled in there.

use core::ptr;

use backspool_trace_format::frame::{HEADER_SIZE, Header, Stream};
use backspool_trace_format::{
    Address, ArchivedEffect, ArchivedEvent, ArchivedEventKind, Effect, Event, EventKind, Span,
};
use rkyv::rancor::Panic;

use super::ring::Ring;

const EVENT_SIZE: usize = size_of::<ArchivedEvent>();
const EFFECT_SIZE: usize = size_of::<ArchivedEffect>();

/// The numbers of such an event.
#[derive(Clone, Copy)]
pub struct Retirement {
    pub ticks_since_last: u64,
    pub pc: Address,
    pub check: u32,
    pub flags: u16,
    pub number: u32,
    pub result: i64,
}

pub struct Templates {
    bare: [u8; EVENT_SIZE],
    writing: [u8; EFFECT_SIZE + EVENT_SIZE],
}

fn template<const SIZE: usize>(effects: &[Effect]) -> [u8; SIZE] {
    let kind = EventKind::Syscall { flags: 0, number: 0, result: 0 };
    let Ok(record) =
        rkyv::to_bytes::<Panic>(&Event { kind, effects: effects.into(), ..Event::default() });
    record[..].try_into().expect("a record is its effects, then the event")
}

impl Default for Templates {
    fn default() -> Self {
        Self { bare: template(&[]), writing: template(&[Effect::Write(Span::default())]) }
    }
}

impl Templates {
    /// Logs a call that wrote `bytes` at `address`. Returns false if the ring needs more care.
    #[inline(always)]
    pub fn log(&self, ring: &mut Ring, call: Retirement, address: Address, bytes: &[u8]) -> bool {
        let record_size = if bytes.is_empty() { EVENT_SIZE } else { EFFECT_SIZE + EVENT_SIZE };
        let header = Header { stream: Stream::Events, record_size, payload_size: bytes.len() };
        let Some(frame) = ring.reserve(header.frame_size()) else { return false };
        // SAFETY: the frame is aligned and ours, and each part is a valid template before it is used.
        unsafe {
            let record = frame.add(HEADER_SIZE);
            frame.cast::<[u8; HEADER_SIZE]>().write(header.to_bytes());
            if bytes.is_empty() {
                record.cast::<[u8; EVENT_SIZE]>().write(self.bare);
            } else {
                record.cast::<[u8; EFFECT_SIZE + EVENT_SIZE]>().write(self.writing);
                if let ArchivedEffect::Write(span) = &mut *record.cast() {
                    (span.start.0, span.length) = (address.0.into(), (bytes.len() as u64).into());
                }
                frame.add(header.frame_size() - 8).cast::<u64>().write(0);
                ptr::copy_nonoverlapping(bytes.as_ptr(), record.add(record_size), bytes.len());
            }
            let event: &mut ArchivedEvent = &mut *record.add(record_size - EVENT_SIZE).cast();
            (event.ticks_since_last, event.pc.0) = (call.ticks_since_last.into(), call.pc.0.into());
            event.check = call.check.into();
            if let ArchivedEventKind::Syscall { flags, number, result } = &mut event.kind {
                (*flags, *number, *result) =
                    (call.flags.into(), call.number.into(), call.result.into());
            }
        }
        ring.advance(header.frame_size());
        true
    }
}
