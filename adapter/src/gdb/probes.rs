//! Breakpoints and watchpoints, of any number and size.

use backspool_debugger::session::{ProbeBreakpoint, ProbeId, WatchKind, Watchpoint};
use backspool_debugger::target::{Address, Span};
use gdbstub::target::TargetResult;
use gdbstub::target::ext::breakpoints::{
    self, Breakpoints, HwBreakpoint, HwBreakpointOps, HwWatchpoint, HwWatchpointOps, SwBreakpoint,
    SwBreakpointOps,
};

use super::{Inferior, support};

fn breakpoint(address: u64) -> ProbeBreakpoint {
    ProbeBreakpoint::new(ProbeId(address), Address(address))
}

/// Its id is its address, which is how gdb is told of a hit.
fn watchpoint(address: u64, length: u64, kind: breakpoints::WatchKind) -> Watchpoint {
    let kind = match kind {
        breakpoints::WatchKind::Write => WatchKind::Write,
        breakpoints::WatchKind::Read => WatchKind::Read,
        breakpoints::WatchKind::ReadWrite => WatchKind::ReadWrite,
    };
    Watchpoint::new(ProbeId(address), Span::new(Address(address), length), kind)
}

fn remove<T: PartialEq>(list: &mut Vec<T>, item: &T) -> bool {
    list.iter().position(|it| it == item).map(|index| list.remove(index)).is_some()
}

impl Breakpoints for Inferior {
    support! {
        support_sw_breakpoint: SwBreakpointOps<'_, Self>,
        support_hw_breakpoint: HwBreakpointOps<'_, Self>,
        support_hw_watchpoint: HwWatchpointOps<'_, Self>,
    }
}

impl SwBreakpoint for Inferior {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.probes.breakpoints.push(breakpoint(address));
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(remove(&mut self.probes.breakpoints, &breakpoint(address)))
    }
}

impl HwBreakpoint for Inferior {
    fn add_hw_breakpoint(&mut self, address: u64, kind: usize) -> TargetResult<bool, Self> {
        self.add_sw_breakpoint(address, kind)
    }

    fn remove_hw_breakpoint(&mut self, address: u64, kind: usize) -> TargetResult<bool, Self> {
        self.remove_sw_breakpoint(address, kind)
    }
}

impl HwWatchpoint for Inferior {
    fn add_hw_watchpoint(
        &mut self,
        address: u64,
        length: u64,
        kind: breakpoints::WatchKind,
    ) -> TargetResult<bool, Self> {
        let fits = address.checked_add(length).is_some();
        self.probes.watchpoints.extend(fits.then(|| watchpoint(address, length, kind)));
        Ok(fits)
    }

    fn remove_hw_watchpoint(
        &mut self,
        address: u64,
        length: u64,
        kind: breakpoints::WatchKind,
    ) -> TargetResult<bool, Self> {
        Ok(remove(&mut self.probes.watchpoints, &watchpoint(address, length, kind)))
    }
}
