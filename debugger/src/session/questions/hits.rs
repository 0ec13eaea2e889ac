//! Every pass over a line or into a function.

use backspool_replayer::Direction;

use super::{MOST_MOMENTS, Moment, QUESTION};
use crate::session::search::{Audience, Found};
use crate::session::{BreakpointSpec, Error, Reason, Result, Timeline};

impl Timeline {
    pub(super) fn begin_counting(&mut self, spec: BreakpointSpec) -> Result<()> {
        self.set_breakpoint(QUESTION, BreakpointSpec { hit_condition: None, ..spec })?;
        self.seek(self.replay().start())
    }

    pub(super) fn check_bound(&self, name: &str) -> Result<()> {
        match self.breakpoint(QUESTION) {
            Some(breakpoint) if breakpoint.is_pending() => Err(Error::NoCode(name.to_owned())),
            _ => Ok(()),
        }
    }

    pub(super) fn hits(&mut self, name: &str, spec: &BreakpointSpec) -> Result<Vec<Moment>> {
        self.begin_counting(spec.clone())?;
        let mut moments = Vec::new();
        while moments.len() <= MOST_MOMENTS
            && let Found::Stop(stop) =
                self.search(Direction::Forward, &[], None, Audience::Counting(QUESTION))?
            && let Reason::Breakpoints { detail, .. } = stop.reason
        {
            let frame = self.frame_in_focus(stop.focus.as_ref());
            let message = spec.log_message.as_ref().zip(frame);
            let message =
                message.map(|(text, frame)| self.view().inspector().log_message(text, &frame));
            let text = detail.or(message).unwrap_or_else(|| format!("hit {}", moments.len() + 1));
            moments.push(self.moment(self.position(), stop.thread, text));
        }
        self.check_bound(name)?;
        Ok(moments)
    }
}
