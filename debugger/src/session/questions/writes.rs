//! Who wrote to memory, and what.

use backspool_replayer::{self as replayer, Direction, ProbeId, Probes, WatchKind, Watchpoint};
use backspool_trace_format::Position;

use super::{MOST_MOMENTS, Moment};
use crate::session::lifetime::Lifetime;
use crate::session::{Result, Timeline, Watched};
use crate::symbols::SourcePlace;
use crate::target::Span;

pub(super) fn writes_to(span: Span) -> Probes {
    Probes {
        watchpoints: vec![Watchpoint::new(ProbeId(1), span, WatchKind::Write)],
        ..Probes::default()
    }
}

impl Timeline {
    fn writes(
        &mut self,
        watched: &Watched,
        direction: Direction,
        limit: Option<Position>,
        most: usize,
        lifetime: Option<Lifetime>,
    ) -> Result<Vec<Moment>> {
        let probes = writes_to(watched.span);
        let mut moments = Vec::new();
        while moments.len() < most
            && let replayer::Stop::Hit(hit) =
                self.drive(|replay, control| replay.run(direction, &probes, limit, control))?
        {
            if lifetime.is_some_and(|lifetime| self.is_off_the_stack(&lifetime)) {
                break;
            }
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

    pub(super) fn last_write(&mut self, watched: &Watched) -> Result<Vec<Moment>> {
        let lifetime = self.lifetime_at(watched.span.start);
        let write = self.writes(watched, Direction::Backward, None, 1, None)?;
        let is_alive = lifetime.map(|mut lifetime| self.is_alive(&mut lifetime)).transpose()?;
        Ok(if is_alive == Some(false) { Vec::new() } else { write })
    }

    pub(super) fn value_history(&mut self, watched: &Watched) -> Result<Vec<Moment>> {
        let (mut start, mut end) = (None, None);
        let lifetime = self.lifetime_at(watched.span.start);
        if let Some(lifetime) = lifetime {
            end = self.end_of(&lifetime, Direction::Forward, None)?;
            start = self.end_of(&lifetime, Direction::Backward, None)?;
        }
        self.seek(start.unwrap_or(self.replay().start()))?;
        self.writes(watched, Direction::Forward, end, MOST_MOMENTS + 1, lifetime)
    }
}
