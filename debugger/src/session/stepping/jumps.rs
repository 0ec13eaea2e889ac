//! Motions to a place that the user names: the entry of a call, or a line.

use std::path::Path;
use std::sync::Arc;

use backspool_replayer::Direction::{Backward, Forward};
use backspool_trace_format::{Position, Ticks};

use super::sites::{Call, Meaning, Sites};
use super::{Halt, Stepped, arrived};
use crate::session::search::Audience;
use crate::session::{Error, Focus, Reason, Result, Stop, Timeline};
use crate::stack::{Frame, FrameKind};
use crate::target::{Address, Target, ThreadId};

/// A line is looked for in windows of so many ticks each way, so that a near pass is found soon.
const WINDOWS: [u64; 4] = [1 << 16, 1 << 22, 1 << 28, u64::MAX];

/// The first instruction of the compiled function of `frame`.
fn entry_of(frame: &Frame) -> Option<Address> {
    let entry = frame.function.as_ref().map(|function| function.physical().entry());
    let entry = entry.or_else(|| Some(frame.symbol()?.address))?;
    (frame.physical.kind == FrameKind::Call).then_some(frame.module()?.address(entry))
}

impl Timeline {
    pub(in crate::session) fn restart_frame(&mut self, frame: &Arc<Frame>) -> Result<Stop> {
        let thread = frame.physical.thread;
        let restart = |this: &mut Self| {
            if let Some(call) = Call::of(frame).filter(|call| call.function.is_inlined()) {
                this.back_to_inlined_entry(&call)?;
                return Ok(arrived(thread, Some(Focus { function: call.function, place: None })));
            }
            this.leave_by_entry(frame)?;
            this.step_instruction(thread, Forward)?;
            this.pass_prologue(thread)
        };
        let mut stop = self.following(Some(frame), restart)?;
        if matches!(stop.reason, Reason::Step) {
            stop.reason = Reason::Restart;
        }
        Ok(stop)
    }

    /// Goes back to the instruction that entered the compiled function of `frame`.
    pub(super) fn leave_by_entry(&mut self, frame: &Frame) -> Stepped<()> {
        let thread = frame.physical.thread;
        let (entry, cfa) = entry_of(frame).zip(frame.cfa()).ok_or(Error::NoEntry)?;
        let mut sites = Sites::new(thread);
        sites.add_in_calls(self.view(), entry, cfa..=cfa, Meaning::Boundary);
        loop {
            let top = self.top_frame(thread)?;
            if (top.pc(), top.cfa.map(|cfa| self.anchor(cfa))) != (entry, Some(cfa)) {
                self.hunt(Backward, &sites, Audience::Quiet)?;
            }
            if self.step_back_out_of(frame, cfa)? {
                return Ok(());
            }
        }
    }

    /// Undoes the instruction that led to the entry of the function of `frame`, and says whether it
    /// lies outside that call. It does not if a loop begins at the entry.
    pub(super) fn step_back_out_of(&mut self, frame: &Frame, cfa: Address) -> Stepped<bool> {
        self.step_instruction(frame.physical.thread, Backward)?;
        let top = Frame::expand(&Arc::new(self.top_frame(frame.physical.thread)?)).remove(0);
        Ok((entry_of(&top), top.cfa().map(|cfa| self.anchor(cfa))) != (entry_of(frame), Some(cfa)))
    }

    pub(in crate::session) fn goto_line(
        &mut self,
        thread: ThreadId,
        path: &Path,
        line: u32,
    ) -> Result<Stop> {
        let (origin, pc) = (self.position(), self.target.registers(thread)?.pc());
        let bound = self.modules.resolve_line(path, line, None);
        let mut sites = Sites::new(thread);
        for site in &bound {
            sites.add(site.address, Meaning::Goal);
        }
        if !bound.iter().any(|site| site.address == pc) {
            let nearest = self.nearest_hit(&sites, origin)?;
            self.seek(nearest)?;
        }
        let pc = self.target.registers(thread)?.pc();
        let site = bound.into_iter().find(|site| site.address == pc);
        let focus =
            site.and_then(|site| Some(Focus { function: site.function?, place: site.place }));
        Ok(Stop { focus, ..Stop::new(thread, Reason::Jump) })
    }

    fn nearest_hit(&mut self, sites: &Sites, origin: Position) -> Result<Position> {
        let now = origin.ticks.0;
        for window in WINDOWS {
            let (mut nearest, mut reach) = (None, window);
            for direction in [Backward, Forward] {
                let ticks = if direction == Forward {
                    now.saturating_add(reach)
                } else {
                    now.saturating_sub(reach)
                };
                let limit = Position { ticks: Ticks(ticks), pc: Address(0) };
                self.seek(origin)?;
                match self.hunt_until(direction, sites, Some(limit), Audience::Quiet) {
                    Ok(Some(_)) => {
                        nearest = Some(self.position());
                        reach = self.position().ticks.0.abs_diff(now);
                    }
                    Ok(None) | Err(Halt::At(_)) => {}
                    Err(Halt::Failed(error)) => return Err(error),
                }
            }
            if let Some(position) = nearest {
                return Ok(position);
            }
        }
        Err(Error::NeverRan)
    }
}
