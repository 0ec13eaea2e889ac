//! The loop that every guest thread runs.

use backspool_runtime::Exit;
use backspool_trace_format::{Effect, EventKind};

use crate::cpu;
use crate::image::Running;

impl Running {
    pub fn run(&mut self) -> ! {
        loop {
            self.deliver_caught_signals();
            let limit = self.schedule.next_look;
            let exit = self.machine.run_until(limit);
            match exit {
                Exit::Syscall => self.system_call(),
                Exit::Arrived => self.look_around(),
                _ => self.handle(exit),
            }
        }
    }

    #[inline(never)]
    pub fn handle(&mut self, exit: Exit) {
        match exit {
            Exit::Arrived => {}
            Exit::Syscall => self.system_call(),
            Exit::Input(input) => {
                let values = cpu::read(input, &self.machine);
                self.commit(EventKind::Input(values));
                self.machine.finish_input(values);
            }
            Exit::Breakpoint => {
                self.note_mark();
                self.spring_traps();
            }
            Exit::Watch => self.survey_instruction(),
            Exit::Fault(fault) => {
                self.commit(EventKind::Fault);
                self.raise(fault.info(), fault.trap);
            }
            Exit::Unsupported(fault) => {
                self.warn("far jumps and transactional memory cannot be recorded: the program gets SIGILL");
                self.handle(Exit::Fault(fault));
            }
            Exit::Inexact => {
                let result = self.machine.x87_result();
                self.journal.effect(Effect::SetX87(result));
                self.commit_effects();
            }
            Exit::Shared => self.step_through_shared_memory(),
        }
    }
}
