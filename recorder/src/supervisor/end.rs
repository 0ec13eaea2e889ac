//! The end of a recording: what is kept, what is said, and the status that the command gets.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use backspool_record_engine::protocol::RECORDER_FAILED;
use backspool_trace_format::Ending;
use backspool_trace_format::file::{Outcome, Status};

use super::{ESCALATION, Supervisor};
use crate::store::{Item, Store};
use crate::{Error, Keep};

const TIMED_OUT: u8 = 124;
/// A signal that ends the command often went to its whole group. The others get this long to die.
const STRAGGLER_GRACE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub enum Reason {
    Finished(Ending),
    /// With zero for an `errno`, the launcher reports the failure itself.
    LaunchFailed(i32),
    Died,
}

pub struct End {
    reason: Reason,
    /// The command waits until this is closed.
    socket: Option<OwnedFd>,
    time: u64,
    timed_out: bool,
    deadline: Instant,
}

impl End {
    pub fn new(reason: Reason, socket: Option<OwnedFd>, time: u64, timed_out: bool) -> Self {
        let grace = match reason {
            _ if timed_out => ESCALATION[ESCALATION.len() - 1].1 + STRAGGLER_GRACE,
            Reason::Died | Reason::Finished(Ending::Signalled(_)) => STRAGGLER_GRACE,
            _ => Duration::ZERO,
        };
        Self { reason, socket, time, timed_out, deadline: Instant::now() + grace }
    }

    pub fn is_due(&self, any_running: bool) -> bool {
        !any_running || Instant::now() >= self.deadline
    }
}

impl Supervisor<'_> {
    pub(super) fn finish(mut self, end: End) {
        self.read_messages();
        self.images.drain_all();
        self.read_messages();
        self.tree.close();
        self.images.cut_off(self.tree.elapsed());
        self.report();
        self.answer_hunt();
        let exit_status = match end.reason {
            Reason::LaunchFailed(errno) => Some(self.give_up(errno)),
            Reason::Finished(ending) => self.conclude(Some(ending), &end),
            Reason::Died => self.conclude(self.images.command_ending(), &end),
        };
        // All that anyone can be waiting for is let go before the cache is tidied.
        self.console.close();
        drop(self.socket);
        if let (Some(socket), Some(status)) = (&end.socket, exit_status) {
            // The command may have been killed while it waited.
            let _ = nix::unistd::write(socket, &[status]);
        }
        drop(end);
        self.store.tidy();
        self.bundler.finish();
    }

    fn give_up(&mut self, errno: i32) -> u8 {
        self.store.abandon();
        self.output.discard();
        let program = self.options.command.first().cloned().unwrap_or_default().into();
        let error = Error::Program { program, cause: io::Error::from_raw_os_error(errno) };
        if errno != 0 {
            self.console.say(&error);
        }
        error.exit_status()
    }

    /// Keeps or discards the trace. Returns a status for the command, if not its own.
    fn conclude(&mut self, ending: Option<Ending>, end: &End) -> Option<u8> {
        let status = match ending {
            _ if end.timed_out => Status::TimedOut,
            Some(Ending::Exited(status)) => Status::Exited(status),
            Some(Ending::Signalled(signal)) => Status::Signalled(signal.number),
            Some(Ending::ExecutedUnrecorded) => Status::Unrecorded,
            Some(Ending::Executed(_)) | None => Status::Killed,
        };
        let passed = status == Status::Exited(0);
        if passed && self.options.keep == Keep::Failed {
            self.store.abandon();
            self.output.discard();
            return None;
        }
        self.flush();
        self.history.finish().for_each(|item| self.store.submit([item]));
        self.store.submit(self.files.changed().map(|path| Item::Warning(Store::changed(path))));
        let result =
            self.keep(Outcome { status, duration: end.time, features: self.tree.features() });
        let path = self.output.path.display();
        match &result {
            Err(cause) => self.console.say(format_args!("the trace {path} is incomplete: {cause}")),
            Ok(()) if self.output.is_chosen => self.console.say(format_args!("recorded {path}")),
            Ok(()) => {}
        }
        end.timed_out
            .then_some(TIMED_OUT)
            .or((passed && result.is_err()).then_some(RECORDER_FAILED))
    }

    fn keep(&mut self, outcome: Outcome) -> Result<(), String> {
        if self.output.is_gone() {
            self.store.abandon();
            return Err("it was deleted or replaced while the command ran".to_owned());
        }
        let named = self.output.commit();
        self.store
            .finish(outcome)
            .and(named.map_err(|error| format!("it cannot take that name: {error}")))
    }
}
