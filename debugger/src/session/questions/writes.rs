//! Who wrote to memory, and what.

use std::sync::Arc;

use backspool_replayer::{self as replayer, Direction, ProbeId, Probes, WatchKind, Watchpoint};
use backspool_trace_format::Position;

use super::{MOST_MOMENTS, Moment};
use crate::session::search::Audience;
use crate::session::{Result, Timeline, Watched};
use crate::stack::Frame;
use crate::symbols::SourcePlace;
use crate::target::Span;

/// A leaf function may keep its variables this far below the stack pointer.
const RED_ZONE: u64 = 128;

pub(super) fn writes_to(span: Span) -> Probes {
    Probes {
        watchpoints: vec![Watchpoint::new(ProbeId(1), span, WatchKind::Write)],
        ..Probes::default()
    }
}

impl Timeline {
    pub(super) fn writes(
        &mut self,
        watched: &Watched,
        direction: Direction,
        limit: Option<Position>,
        most: usize,
    ) -> Result<Vec<Moment>> {
        let probes = writes_to(watched.span);
        let mut moments = Vec::new();
        while moments.len() < most
            && let replayer::Stop::Hit(hit) =
                self.drive(|replay, control| replay.run(direction, &probes, limit, control))?
        {
            for access in &hit.accesses {
                let [before, after] = watched.change(self.view(), access);
                let mut moment =
                    self.moment(access.position, access.thread, format!("{before} → {after}"));
                // Going forward, the thread is past the write and may be on the next line.
                let writer = self.modules.place_at(access.position.pc);
                let is_same_file = |it: &SourcePlace| {
                    moment.place.as_ref().is_some_and(|shown| shown.file == it.file)
                };
                moment.place = writer.filter(is_same_file).or(moment.place.take());
                moments.push(moment);
            }
        }
        Ok(moments)
    }

    pub(super) fn value_history(
        &mut self,
        watched: &Watched,
        frame: &Arc<Frame>,
    ) -> Result<Vec<Moment>> {
        let stack = frame.registers().stack_pointer() - RED_ZONE;
        let is_local = frame.cfa().is_some_and(|cfa| (stack..cfa).contains(&watched.span.start));

        let (mut start, mut end) = (self.replay().start(), None);
        if let Some(exit) = self.return_of(frame).filter(|_| is_local) {
            let origin = self.position();
            self.search(Direction::Forward, &[exit.site()], None, Audience::Quiet)?;
            end = Some(self.position());
            self.seek(origin)?;
            self.restart_frame(frame)?;
            start = self.position();
        }
        self.seek(start)?;
        self.writes(watched, Direction::Forward, end, MOST_MOMENTS + 1)
    }
}
