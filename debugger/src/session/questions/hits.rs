//! Every pass over a line, and every call of a function.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use backspool_replayer::{self as replayer, Direction, ProbeId};

use super::{MOST_MOMENTS, Moment, QUESTION};
use crate::session::search::{Audience, Found};
use crate::session::{BreakpointSpec, Error, Focus, Reason, Result, Timeline, Trigger};
use crate::stack::Frame;
use crate::symbols::FunctionInstance;
use crate::target::{Address, Target, ThreadId};
use crate::values::{Format, Scope};

impl Timeline {
    fn begin_counting(&mut self, spec: BreakpointSpec) -> Result<()> {
        self.set_breakpoint(QUESTION, BreakpointSpec { hit_condition: None, ..spec })?;
        self.seek(self.replay().start())
    }

    fn check_bound(&self, name: &str) -> Result<()> {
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

    pub(super) fn calls(&mut self, name: &str) -> Result<Vec<Moment>> {
        self.begin_counting(Trigger::Function(name.to_owned()).into())?;
        let mut moments: Vec<Moment> = Vec::new();
        // The calls that have not returned, by their thread and the stack pointer that they return to.
        let mut open: HashMap<_, (usize, FunctionInstance)> = HashMap::new();
        let mut return_addresses = BTreeSet::new();
        while moments.len() <= MOST_MOMENTS || !open.is_empty() {
            let audience = if moments.len() > MOST_MOMENTS {
                Audience::Quiet
            } else {
                Audience::Counting(QUESTION)
            };
            let sites: Vec<_> = if audience == Audience::Quiet {
                open.keys().map(|&(thread, pc, stack)| return_site(thread, pc, stack)).collect()
            } else {
                return_addresses
                    .iter()
                    .map(|&at| replayer::Breakpoint::new(ProbeId(0), at))
                    .collect()
            };
            let found = self.search(Direction::Forward, &sites, None, audience)?;
            let thread = self.running_thread();
            let registers = self.target.registers(thread)?;
            if let Some((index, function)) =
                open.remove(&(thread, registers.pc(), registers.stack_pointer()))
                && let Some((_, value)) = self.returned_by(&function, thread)
            {
                let result = value.describe(&self.view().inspector(), Format::default()).summary;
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
                return_addresses.insert(caller.pc());
                open.insert(
                    (thread, caller.pc(), caller.registers.stack_pointer()),
                    (moments.len(), function),
                );
            }
            moments.push(self.moment(self.position(), thread, text));
        }
        self.check_bound(name)?;
        Ok(moments)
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

pub(super) fn return_site(thread: ThreadId, pc: Address, stack: Address) -> replayer::Breakpoint {
    let site = replayer::Breakpoint::new(ProbeId(0), pc);
    replayer::Breakpoint { thread: Some(thread), lowest_stack: stack, highest_stack: stack, ..site }
}
