//! Every call of a function, with its arguments and its result.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use backspool_replayer::{self as replayer, Direction, ProbeId};
use backspool_trace_format::Position;
use backspool_trace_format::file::Topics;

use super::{MOST_MOMENTS, Moment, QUESTION};
use crate::session::lifetime::Return;
use crate::session::search::{Audience, Found};
use crate::session::{Focus, Reason, Result, Timeline, Trigger};
use crate::stack::Frame;
use crate::symbols::FunctionInstance;
use crate::target::Target;
use crate::values::{Format, Scope};

impl Timeline {
    pub(super) fn calls(&mut self, name: &str) -> Result<Vec<Moment>> {
        self.begin_counting(Trigger::Function(name.to_owned()).into())?;
        let mut moments: Vec<Moment> = Vec::new();
        // The calls that have not returned, each with the index of its moment.
        let mut open: HashMap<Return, (usize, FunctionInstance)> = HashMap::new();
        let mut return_addresses = BTreeSet::new();
        while moments.len() <= MOST_MOMENTS || !open.is_empty() {
            let anywhere = |&pc| replayer::Breakpoint::new(ProbeId(0), pc);
            let (audience, sites): (_, Vec<_>) = match moments.len() > MOST_MOMENTS {
                true => (
                    Audience::Quiet,
                    open.keys().flat_map(|it| it.sites(Direction::Forward)).collect(),
                ),
                false => {
                    (Audience::Counting(QUESTION), return_addresses.iter().map(anywhere).collect())
                }
            };
            let found = self.search(Direction::Forward, &sites, None, audience)?;
            let thread = self.running_thread();
            let registers = self.target.registers(thread)?;
            let here = Return { thread, pc: registers.pc(), stack: registers.stack_pointer() };
            if let Some((index, function)) = open.remove(&here)
                && !self.was_unwound(here, moments[index].position.position)?
                && let Some((_, value)) = self.returned_by(&function, thread)
            {
                let result = value.summary(&self.view().inspector(), Format::default());
                moments[index].text.push_str(&format!(" → {result}"));
            }
            let Found::Stop(stop) = found else { continue };
            if !matches!(stop.reason, Reason::Breakpoints { .. }) {
                break;
            }
            let Some((frame, text)) = self.describe_call(stop.focus.as_ref()) else { continue };
            if let Some(function) = frame.function.clone().filter(|function| !function.is_inlined())
                && let Ok(caller) = frame.physical.caller(&self.target, &self.modules)
            {
                let exit = Return::to(&caller);
                return_addresses.insert(exit.pc);
                open.insert(exit, (moments.len(), function));
            }
            moments.push(self.moment(self.position(), thread, text));
        }
        self.check_bound(name)?;
        Ok(moments)
    }

    /// Whether the call that was running at `began` was left by unwinding, and not by this return.
    fn was_unwound(&mut self, here: Return, began: Position) -> Result<bool> {
        let now = self.position();
        let notes = self.history().notes();
        if !notes.between(Topics::MARKS, began, now).any(|note| note.thread == here.thread) {
            return Ok(false);
        }
        let calls = here.sites(Direction::Backward);
        let found = self.search(Direction::Backward, &calls, Some(began), Audience::Quiet)?;
        self.seek(now)?;
        // A handler may also jump to the instruction after the call.
        self.drive(|replay, control| {
            replay.step_instruction(Direction::Backward, here.thread, control)
        })?;
        let is_return = self.target.registers(here.thread)?.stack_pointer() < here.stack;
        self.seek(now)?;
        Ok(!is_return || matches!(found, Found::Sites(_)))
    }

    fn describe_call(&self, focus: Option<&Focus>) -> Option<(Arc<Frame>, String)> {
        let (frame, inspector) = (self.frame_in_focus(focus)?, self.view().inspector());
        let arguments = inspector.variables(&frame, Scope::Arguments).into_iter().map(|argument| {
            format!(
                "{} = {}",
                argument.name,
                argument.value.describe(&inspector, Format::default()).summary
            )
        });
        let text = format!("{}({})", frame.name(), arguments.collect::<Vec<_>>().join(", "));
        Some((frame, text))
    }
}
