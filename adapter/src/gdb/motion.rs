//! Continuing and stepping, in both directions.

use std::mem;
use std::ops::Range;

use backspool_debugger::session::{
    self, Direction, Exception, Hit, Motion, Reason, ReplayStop, StopAt, Timeline,
};
use backspool_debugger::target::ThreadId;
use gdbstub::common::{Signal, Tid};
use gdbstub::stub::MultiThreadStopReason;
use gdbstub::target::ext::base::multithread::{
    MultiThreadRangeStepping, MultiThreadRangeSteppingOps, MultiThreadResume,
    MultiThreadSchedulerLocking, MultiThreadSchedulerLockingOps, MultiThreadSingleStep,
    MultiThreadSingleStepOps,
};
use gdbstub::target::ext::base::reverse_exec::{
    ReplayLogPosition, ReverseCont, ReverseContOps, ReverseStep, ReverseStepOps,
};
use gdbstub::target::ext::breakpoints::WatchKind;

use super::threads::{thread, tid};
use super::{Inferior, support};

type StopReason = MultiThreadStopReason<u64>;

/// gdb's number for each of Linux's signals, from 1 to 31.
#[rustfmt::skip]
const SIGNALS: [u8; 31] = [
    1, 2, 3, 4, 5, 6, 10, 8, 9, 30, 11, 31, 13, 14, 15, 143,
    20, 19, 17, 18, 21, 22, 16, 24, 25, 26, 27, 28, 23, 32, 12,
];

/// The motion that gdb is asking for.
#[derive(Default)]
pub struct Request {
    is_backward: bool,
    /// The thread to step, and the addresses in which it goes on stepping.
    step: Option<(ThreadId, Range<u64>)>,
    /// The last thread that was told to continue.
    continued: Option<ThreadId>,
    /// Whether gdb expects no other thread to stop. The others run all the same, as they did.
    is_alone: bool,
}

fn signal_of(exception: &Exception) -> Signal {
    let index = exception.signal.as_ref().and_then(|signal| signal.number.checked_sub(1));
    index.and_then(|index| SIGNALS.get(index as usize)).map_or(Signal::SIGTRAP, |&it| Signal(it))
}

fn trap(thread: ThreadId) -> StopReason {
    StopReason::SignalWithThread { tid: tid(thread), signal: Signal::SIGTRAP }
}

fn boundary(thread: ThreadId, direction: Direction) -> StopReason {
    let pos = match direction {
        Direction::Forward => ReplayLogPosition::End,
        Direction::Backward => ReplayLogPosition::Begin,
    };
    StopReason::ReplayLog { tid: Some(tid(thread)), pos }
}

fn reason_of_hit(hit: &Hit, timeline: &Timeline) -> StopReason {
    let replay = timeline.replay();
    let Some(access) = hit.accesses.first() else { return trap(replay.running_thread()) };
    let kind = if access.wrote { WatchKind::Write } else { WatchKind::Read };
    let thread = Some(access.thread).filter(|thread| replay.threads().contains_key(thread));
    StopReason::Watch {
        tid: tid(thread.unwrap_or(replay.running_thread())),
        kind,
        addr: access.id.0,
    }
}

impl Inferior {
    /// Makes the motion that was asked for. One that fails says why, and ends gdb's command.
    pub(super) fn travel(&mut self) -> StopReason {
        let request = mem::take(&mut self.request);
        let direction = if request.is_backward { Direction::Backward } else { Direction::Forward };
        let outcome = match self.destination.take() {
            Some(destination) => self.jump(destination),
            None => self.go(direction, request),
        };
        let running =
            self.session.timeline().map_or(self.selected, |it| it.replay().running_thread());
        match outcome {
            Ok(reason) => reason,
            Err(session::Error::Cancelled) => {
                self.control.reset();
                StopReason::SignalWithThread { tid: tid(running), signal: Signal::SIGINT }
            }
            Err(error) => {
                self.wire.print(format!("backspool: {error}\n").as_bytes());
                boundary(running, direction)
            }
        }
    }

    fn jump(&mut self, destination: StopAt) -> session::Result<StopReason> {
        let timeline = self.session.timeline_mut()?;
        timeline.travel(&Motion::Jump(destination))?;
        let stop = timeline.stop();
        match &stop.reason {
            Reason::Paused => Err(session::Error::Cancelled),
            Reason::Exception(exception) => {
                self.wire.print(format!("backspool: {exception}\n").as_bytes());
                Ok(StopReason::SignalWithThread {
                    tid: tid(stop.thread),
                    signal: signal_of(exception),
                })
            }
            _ => Ok(trap(stop.thread)),
        }
    }

    fn go(&mut self, direction: Direction, request: Request) -> session::Result<StopReason> {
        let failure = self.session.failure().and_then(|failure| failure.position);
        let timeline = self.session.timeline_mut()?;
        let mut probes = self.probes.clone();
        let mover = request.step.as_ref().map(|(thread, _)| *thread).or(request.continued);
        let only = mover.filter(|_| request.is_alone);
        probes.breakpoints.iter_mut().for_each(|breakpoint| breakpoint.thread = only);
        let ahead = failure.filter(|&it| !request.is_backward && it > timeline.position());
        let stop = match &request.step {
            None => timeline.run_to_probe(direction, &probes, ahead)?,
            Some((thread, range)) => loop {
                let stop = timeline.step_to_probe(direction, *thread, &probes)?;
                let pc = timeline.replay().threads().get(thread).map(|registers| registers.pc);
                let is_marked = probes.breakpoints.iter().any(|it| Some(it.address) == pc);
                if stop != ReplayStop::Arrived
                    || is_marked
                    || !pc.is_some_and(|pc| range.contains(&pc.0))
                {
                    break stop;
                }
            },
        };
        let replay = timeline.replay();
        let living = mover.filter(|thread| replay.threads().contains_key(thread));
        let is_at_failure = ahead == Some(replay.position());
        match (stop, living) {
            (ReplayStop::Hit(hit), _) => Ok(reason_of_hit(&hit, timeline)),
            _ if is_at_failure => self.jump(StopAt::Failure),
            (ReplayStop::Arrived, Some(thread)) => Ok(trap(thread)),
            _ => Ok(boundary(living.unwrap_or(replay.running_thread()), direction)),
        }
    }
}

impl MultiThreadResume for Inferior {
    fn resume(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> Result<(), Self::Error> {
        self.request = Request::default();
        Ok(())
    }

    /// The recording says which signals arrive, so the one that gdb would pass is ignored.
    fn set_resume_action_continue(
        &mut self,
        tid: Tid,
        _: Option<Signal>,
    ) -> Result<(), Self::Error> {
        self.request.continued = Some(thread(tid));
        Ok(())
    }

    support! {
        support_single_step: MultiThreadSingleStepOps<'_, Self>,
        support_range_step: MultiThreadRangeSteppingOps<'_, Self>,
        support_reverse_step: ReverseStepOps<'_, Tid, Self>,
        support_reverse_cont: ReverseContOps<'_, Tid, Self>,
        support_scheduler_locking: MultiThreadSchedulerLockingOps<'_, Self>,
    }
}

impl MultiThreadSingleStep for Inferior {
    fn set_resume_action_step(&mut self, tid: Tid, _: Option<Signal>) -> Result<(), Self::Error> {
        self.set_resume_action_range_step(tid, 0, 0)
    }
}

impl MultiThreadRangeStepping for Inferior {
    fn set_resume_action_range_step(
        &mut self,
        tid: Tid,
        start: u64,
        end: u64,
    ) -> Result<(), Self::Error> {
        self.request.step = Some((thread(tid), start..end));
        Ok(())
    }
}

impl MultiThreadSchedulerLocking for Inferior {
    fn set_resume_action_scheduler_lock(&mut self) -> Result<(), Self::Error> {
        self.request.is_alone = true;
        Ok(())
    }
}

impl ReverseStep<Tid> for Inferior {
    fn reverse_step(&mut self, tid: Tid) -> Result<(), Self::Error> {
        self.request.is_backward = true;
        self.set_resume_action_step(tid, None)
    }
}

impl ReverseCont<Tid> for Inferior {
    fn reverse_cont(&mut self) -> Result<(), Self::Error> {
        self.request.is_backward = true;
        Ok(())
    }
}
