//! Breakpoints, watches and surveys.

use alloc::vec::Vec;

use backspool_trace_format::{Address, Span};
use backspool_translator::Options;
use backspool_translator::abi::{self, TABLE_ENTRIES, WATCH_REACH};
use hashbrown::HashMap;

use super::{Machine, Mode};
use crate::survey::Stores;
use crate::watches::{Watch, Watches};
use crate::{code_cache, layout};

impl Machine {
    /// Adds a breakpoint.
    pub fn add_breakpoint(&mut self, address: Address) {
        if self.cache.directory.breakpoints.insert(address) {
            self.cache.invalidate(Span::new(address, 1));
        }
    }

    /// Removes the breakpoints that `is_gone` picks.
    pub fn remove_breakpoints(&mut self, is_gone: impl Fn(Address) -> bool) {
        let breakpoints = &mut self.cache.directory.breakpoints;
        for address in breakpoints.extract_if(|&address| is_gone(address)).collect::<Vec<_>>() {
            self.cache.invalidate(Span::new(address, 1));
        }
    }

    /// Replaces all breakpoints. One at the pc is reported, even if it was before.
    pub fn set_breakpoints(&mut self, addresses: &[Address]) {
        let wanted: hashbrown::HashSet<Address> = addresses.iter().copied().collect();
        self.remove_breakpoints(|address| !wanted.contains(&address));
        for &address in addresses {
            self.add_breakpoint(address);
        }
        self.passed = None;
    }

    /// Replaces all watches. The first, and the removal of the last, drop all translated code.
    pub fn set_watches(&mut self, watches: &[Watch]) {
        if watches != self.watches.list {
            let watches = Watches::new(watches);
            watches.fill_filter(self.fixed::<[u8; TABLE_ENTRIES]>(abi::WATCH_FILTER), WATCH_REACH);
            watches.fill_filter(self.fixed::<[u8; TABLE_ENTRIES + 8]>(abi::WATCHED_BYTES), 0);
            self.cache.set_options(Options {
                watch_reads: watches.list.iter().any(|watch| watch.reads),
                watch_writes: watches.list.iter().any(|watch| watch.writes),
                watches_are_guarded: watches.are_guarded(self.ticks),
                busy_page: None,
                ..self.cache.options()
            });
            self.cache.directory.write_busy_page.clear();
            self.memory.close_bypass();
            self.watches = watches;
        }
        self.passed = None;
    }

    /// Puts back the guards that writes and new mappings have lifted, or changes to the filter.
    #[inline(never)]
    pub(super) fn guard_watches(&mut self) {
        let watches_are_guarded = self.watches.are_guarded(self.ticks);
        // A recording forks whenever its guest does, and has another use for the addresses.
        let busy_page = self.watches.busy_page.filter(|_| self.mode == Mode::Replay);
        let busy_page = busy_page.filter(|&page| self.memory.open_bypass(page));
        self.cache.set_options(Options { watches_are_guarded, busy_page, ..self.cache.options() });
        if watches_are_guarded {
            self.watches.written_pages().for_each(|pages| self.memory.guard(pages));
        }
    }

    /// Notes that the instruction at the pc faulted on the guard at `address`.
    pub(super) fn count_guard_fault(&mut self, address: Address) {
        let page = Span::new(address, 1).pages().start;
        if self.cache.options().busy_page == Some(page)
            && self.cache.directory.write_busy_page.insert(self.pc)
        {
            self.cache.invalidate(Span::new(self.pc, 1));
        } else if self.watches.written_pages().any(|pages| pages.contains(address)) {
            self.watches.count_fault(self.ticks, page);
        }
    }

    /// Whether a watch is for what the instruction at the pc would touch.
    pub(super) fn is_caught(&mut self) -> bool {
        let watches = core::mem::take(&mut self.watches);
        let is_caught = self.accesses().is_some_and(|accesses| watches.catch(&accesses.list));
        self.watches = watches;
        is_caught
    }

    /// Puts `code` at the start of [`layout::SIEVES`], and has the breakpoint at each address
    /// [weighed](backspool_translator::Program::sieve) at its offset there. A fault in that code
    /// goes to its first byte.
    ///
    /// # Safety
    /// The code must keep the contract of a sieve.
    pub unsafe fn set_sieves(&mut self, code: &[u8], entries: &[(Address, u32)]) {
        code_cache::write_code(layout::SIEVES.start.0, code);
        let new: HashMap<Address, u32> = entries.iter().copied().collect();
        let old = core::mem::replace(&mut self.cache.directory.sieves, new.clone());
        for &address in old.keys().chain(new.keys()) {
            if old.get(&address) != new.get(&address) {
                self.cache.invalidate(Span::new(address, 1));
            }
        }
    }

    /// Starts a survey or gives one up. Either drops all translated code.
    pub fn set_surveying(&mut self, survey: bool) {
        if survey != self.stores.is_some() {
            self.stores = survey.then(Stores::new);
            self.cache.set_options(Options { survey, ..self.cache.options() });
        }
    }

    /// Tells the survey, if there is one, of a write that it cannot see.
    pub fn mark_written(&mut self, span: Span) {
        if let Some(stores) = &mut self.stores {
            stores.mark(span);
        }
    }

    /// Tells the survey, if there is one, what the instruction at the pc may write. Returns
    /// whether there is.
    pub fn mark_next_writes(&mut self) -> bool {
        let Some(mut stores) = self.stores.take() else { return false };
        let accesses = self.accesses().into_iter().flat_map(|all| &all.list);
        accesses.filter(|access| access.writes).for_each(|access| stores.mark(access.span));
        self.stores = Some(stores);
        true
    }

    /// Where the instructions start that have run since the last call, and the bytes that they
    /// wrote, give or take multiples of [`SURVEY_PERIOD`](crate::SURVEY_PERIOD). It leaves out what
    /// [`Self::step`] did.
    pub fn take_survey(&mut self) -> Option<[Vec<Span>; 2]> {
        let written = self.stores.take()?.finish();
        self.stores = Some(Stores::new());
        Some([self.cache.directory.coverage.get_mut().take(), written])
    }
}
