//! A trial's anonymous memory.

use backspool_replayer::detour::Invented;
use backspool_trace_format::{Address, Backing, Effect, Mapping, Protection, Remap, Span};
use nix::libc::{self, EINVAL, ENOMEM};
use syscalls::Sysno;

use super::Trial;
use super::calls::error;
use crate::explain::script::Script;

/// New mappings go here, far below those that a recording places from the top down.
const FRESH: Span = Span::new(Address(0x6000_0000_0000), 1 << 44);
const ARCH_SET_FS: u64 = 0x1002;

#[derive(Clone)]
pub struct Memory {
    /// All that is or was mapped.
    taken: Vec<Span>,
    next: Address,
    /// The end of the heap, if the script says.
    program_break: Option<Address>,
}

impl Memory {
    pub fn new(script: &Script, index: usize, mappings: &[Mapping]) -> Self {
        let (earlier, later) = script.calls(Sysno::brk, index);
        // With none before, the next one only asks.
        let call = earlier.last().or(later.first().filter(|_| script.is_whole));
        Self {
            taken: mappings.iter().map(|mapping| mapping.span).collect(),
            next: FRESH.start,
            program_break: call
                .and_then(|&it| script.lines[it].call())
                .map(|it| Address(it.1 as u64)),
        }
    }

    fn place(&mut self, hint: Span) -> Option<Span> {
        let is_free = |span: Span| self.taken.iter().all(|it| it.intersection(span).is_none());
        let mut span = hint;
        if hint.start.0 == 0 || !is_free(hint) {
            span = Span::new(self.next, hint.length);
            self.next = Some(span.end()).filter(|&end| FRESH.contains(end))?;
        }
        self.taken.push(span);
        Some(span)
    }

    fn move_break(&mut self, wanted: Address) -> (Option<Effect>, i64) {
        let Some(old) = self.program_break else { return (None, 0) };
        let new = if wanted.0 == 0 { old } else { wanted };
        self.program_break = Some(new);
        let [old_end, new_end] = [old, new].map(|end| Span::between(Address(0), end).pages().end());
        let effect = match old_end.cmp(&new_end) {
            std::cmp::Ordering::Less => {
                Some(zeros(Span::between(old_end, new_end), Protection::READ_WRITE))
            }
            std::cmp::Ordering::Greater => Some(Effect::Unmap(Span::between(new_end, old_end))),
            std::cmp::Ordering::Equal => None,
        };
        (effect, new.0 as i64)
    }
}

fn zeros(span: Span, protection: Protection) -> Effect {
    Effect::Map(Box::new(Mapping { span, protection, backing: Backing::Anonymous }))
}

impl Trial<'_> {
    pub(super) fn change_memory(
        &mut self,
        name: Sysno,
        &[start, length, third, fourth, ..]: &[u64; 6],
    ) {
        let (memory, span) = (&mut self.kernel.memory, Span::new(Address(start), length).pages());
        let protection = Protection(third as u8 & 7);
        let placed = |span: Option<Span>, effect: &dyn Fn(Span) -> Effect| {
            (span.map(effect), span.map_or(error(ENOMEM), |span| span.start.0 as i64))
        };
        let (effect, result) = match name {
            Sysno::brk => memory.move_break(Address(start)),
            _ if length == 0 => (None, if name == Sysno::mmap { error(EINVAL) } else { 0 }),
            Sysno::mmap => {
                let is_fixed = fourth as i32 & libc::MAP_FIXED != 0;
                placed(if is_fixed { Some(span) } else { memory.place(span) }, &|it| {
                    zeros(it, protection)
                })
            }
            Sysno::mremap if fourth as i32 == libc::MREMAP_MAYMOVE => {
                let remap =
                    |to| Effect::Remap(Box::new(Remap { from: span, to, keep_source: false }));
                placed(memory.place(Span::new(Address(0), third).pages()), &remap)
            }
            Sysno::mremap => (None, error(ENOMEM)),
            Sysno::munmap => (Some(Effect::Unmap(span)), 0),
            Sysno::mprotect => (Some(Effect::Protect(Box::new((span, protection)))), 0),
            _ => ((third as i32 == libc::MADV_DONTNEED).then_some(Effect::Discard(span)), 0),
        };
        self.kernel
            .events
            .push(Invented { effects: Vec::from_iter(effect), ..Invented::default() });
        self.retire(result);
    }

    pub(super) fn set_segment(&mut self, request: u64, base: u64) {
        let effects = Vec::from_iter((request == ARCH_SET_FS).then_some(Effect::SetFsBase(base)));
        let result = if effects.is_empty() { error(EINVAL) } else { 0 };
        self.kernel.events.push(Invented { effects, ..Invented::default() });
        self.retire(result);
    }
}
