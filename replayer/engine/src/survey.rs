//! Which code has run and which bytes were written, for the history index.

use alloc::vec::Vec;
use core::mem;

use backspool_runtime::{Machine, RangeMap};
use backspool_trace_format::Span;

use crate::protocol::Survey;

/// Adds what the engine does by itself to the marks that translated code leaves.
#[derive(Default)]
pub struct Surveyor {
    /// The instructions that were stepped or acted out, while a survey is going on.
    attempted: Option<RangeMap<()>>,
    pub has_output: bool,
}

impl Surveyor {
    /// Starts a survey or gives one up, unless that is as it is.
    pub fn set_surveying(&mut self, machine: &mut Machine, is_surveying: bool) {
        machine.set_surveying(is_surveying);
        self.attempted = is_surveying.then(|| self.attempted.take().unwrap_or_default());
    }

    /// Notes that the instruction at the pc is attempted.
    pub fn attempts(&mut self, machine: &Machine) {
        if let Some(attempted) = &mut self.attempted
            && attempted.at(machine.pc).is_none()
        {
            attempted.insert(Span::new(machine.pc, 1), ());
        }
    }

    /// What has happened since the survey began or this was last called.
    pub fn take(&mut self, machine: &mut Machine) -> Survey {
        let [mut code, written]: [Vec<Span>; 2] =
            machine.take_survey().expect("a survey was begun");
        let attempted = self.attempted.as_mut().map(mem::take).unwrap_or_default();
        code.extend(attempted.iter().map(|(span, ())| span));
        Survey { code, written, has_output: mem::take(&mut self.has_output) }
    }
}
