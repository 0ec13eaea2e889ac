//! A recording that a user moves through.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use backspool_replayer::{Control, Direction, Replay, Stop as ReplayStop};
use backspool_trace_format::file::{Condition, Topics, Trace};
use backspool_trace_format::{Gpr, ImageId, Note, NoteKind, OutputStream, Position, ThreadId};
use nix::libc;
use syscalls::Sysno;

use super::breakpoints::Breakpoints;
use super::hooks::Hooks;
use super::replay_target::ReplayTarget;
use super::stepping::{Goroutine, Plans};
use super::{Error, Failure, History, Notes, Place, Reason, Result, Stop, StopAt, Stride, View};
use crate::stack::Frame;
use crate::symbols::{Locator, ModuleLoader, Modules};
use crate::target::{Address, StoredFiles, Target};
use crate::values::Cache;

/// The instruction before which a blocked thread stands.
const SYSCALL: [u8; 2] = [0x0f, 0x05];
const FUTEX_WAITS: [i32; 5] = [
    libc::FUTEX_WAIT,
    libc::FUTEX_WAIT_BITSET,
    libc::FUTEX_WAIT_REQUEUE_PI,
    libc::FUTEX_LOCK_PI,
    libc::FUTEX_LOCK_PI2,
];

/// A way to move through a recording.
#[derive(Clone)]
pub enum Motion {
    /// To the nearest hit of a breakpoint, the failure or an end.
    Continue(Direction),
    /// One step of one thread.
    Step(ThreadId, Direction, Stride),
    /// Into the call that the instruction at this address makes.
    StepInto(ThreadId, Address),
    /// Back to the entry of this very call.
    Restart(Arc<Frame>),
    /// To the nearest time at which the thread ran a line.
    GotoLine(ThreadId, PathBuf, u32),
    /// To a moment that has a name or a position.
    Jump(StopAt),
    /// To where the last motion began.
    Undo,
}

/// Something that a motion passed on its way.
pub enum Notice<'a> {
    /// The program wrote this.
    Output(OutputStream, &'a [u8]),
    /// A logpoint says this.
    Log(&'a str),
}

type Listener = Box<dyn FnMut(Notice<'_>) + Send>;

/// One image of a trace, standing at one position, with the user's breakpoints.
pub struct Timeline {
    pub(super) target: ReplayTarget,
    pub(super) control: Control,
    pub(super) breakpoints: Breakpoints,
    pub(super) plans: Plans,
    pub(super) hooks: Hooks,
    /// The goroutine that the step under way follows.
    pub(super) goroutine: Option<Goroutine>,
    pub(super) listener: Listener,
    /// Empty until the failure has been looked for.
    pub(super) failure_note: Option<Option<Note>>,
    pub(super) failure: Option<Failure>,
    pub(super) modules: Modules,
    loader: Arc<ModuleLoader>,
    cache: Cache,
    stop: Stop,
    earlier_stops: Vec<(Position, Stop)>,
    /// The moments that the user has named.
    pub bookmarks: BTreeMap<String, Position>,
}

impl Timeline {
    /// Opens an image at its start. `control` interrupts this and every later motion.
    pub fn open(
        trace: Arc<Trace>,
        image: ImageId,
        locator: Locator,
        control: Control,
    ) -> Result<Self> {
        let history = Arc::new(History::new(Notes::new(trace.clone(), image)));
        let files = Arc::new(StoredFiles::new(trace.clone()));
        let loader = ModuleLoader::new(Arc::new(Locator { store: Some(files), ..locator }));
        let target = ReplayTarget { replay: Replay::open(trace, image)?, history };
        Ok(Self::over(target, Arc::new(loader), control))
    }

    /// Another that stands here, and shares all that is costly.
    pub(super) fn sibling(&self, control: Control) -> Self {
        let (replay, history) = (self.replay().sibling(), self.target.history.clone());
        Self::over(ReplayTarget { replay, history }, self.loader.clone(), control)
    }

    fn over(target: ReplayTarget, loader: Arc<ModuleLoader>, control: Control) -> Self {
        Self {
            modules: loader.load(&target),
            stop: Stop::new(target.replay.running_thread(), Reason::Start),
            target,
            control,
            loader,
            breakpoints: Breakpoints::default(),
            plans: Plans::default(),
            hooks: Hooks::default(),
            goroutine: None,
            listener: Box::new(|_| {}),
            failure_note: None,
            failure: None,
            cache: Cache::default(),
            earlier_stops: Vec::new(),
            bookmarks: BTreeMap::new(),
        }
    }

    /// Tells `listener` of what motions pass.
    pub fn listen(&mut self, listener: impl FnMut(Notice<'_>) + Send + 'static) {
        self.listener = Box::new(listener);
    }

    /// The present moment.
    pub fn view(&self) -> View<'_> {
        View { target: &self.target, modules: &self.modules, cache: &self.cache }
    }

    /// Why it stands here.
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// The failure, once it has been visited.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// The trace.
    pub fn trace(&self) -> &Arc<Trace> {
        self.target.replay.trace()
    }

    /// The image.
    pub fn image(&self) -> ImageId {
        self.target.replay.image()
    }

    /// The notes of the image.
    pub fn history(&self) -> &History {
        &self.target.history
    }

    /// The replay, for a client that has its own idea of source lines.
    pub fn replay(&self) -> &Replay {
        &self.target.replay
    }

    /// Where it stands.
    pub fn position(&self) -> Position {
        self.target.replay.position()
    }

    /// A position of this image, in the form that is right anywhere in the trace.
    pub fn place(&self, position: Position) -> Place {
        Place { image: Some(self.image()), position }
    }

    /// About how far into the recording a position is.
    pub fn seconds_at(&self, position: Position) -> f64 {
        Duration::from_nanos(self.history().time_at(position).unwrap_or(0)).as_secs_f64()
    }

    /// The futex that a thread is blocked on, by name if it has one.
    pub fn awaited(&self, thread: ThreadId) -> Option<String> {
        let registers = self.replay().threads().get(&thread)?;
        let (futex, command) = (Address(registers[Gpr::Rdi]), registers[Gpr::Rsi] as i32);
        let mut code = [0; 2];
        self.target.read(registers.pc, &mut code);
        let is_blocked = code == SYSCALL
            && registers[Gpr::Rax] == Sysno::futex as u64
            && FUTEX_WAITS.contains(&(command & libc::FUTEX_CMD_MASK));
        is_blocked.then(|| {
            self.modules.symbol_at(futex).map_or(futex.to_string(), |(it, _)| it.demangled())
        })
    }

    pub(super) fn running_thread(&self) -> ThreadId {
        self.target.replay.running_thread()
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.trace().warnings().to_vec();
        let condition = self.trace().condition();
        warnings
            .extend((condition != Condition::Whole).then(|| format!("the trace is {condition}")));
        warnings.extend(self.history().notes().about(Topics::WARNINGS).filter_map(|note| {
            match &note.kind {
                NoteKind::Warning(warning) => Some(warning.clone()),
                _ => None,
            }
        }));
        warnings.extend(self.modules.problems());
        warnings
    }

    /// Makes a motion. An interrupted one ends in [`Reason::Paused`], and one that fails goes back
    /// to where it began.
    pub fn travel(&mut self, motion: &Motion) -> Result<()> {
        let origin = self.position();
        let stop = match self.make(motion) {
            Ok(stop) => stop,
            Err(Error::Cancelled) => Stop::new(self.running_thread(), Reason::Paused),
            Err(error) => {
                if self.return_to(origin).is_err() {
                    self.stop = Stop::new(self.running_thread(), Reason::Paused);
                }
                return Err(error);
            }
        };
        let left = std::mem::replace(&mut self.stop, stop);
        if !matches!(motion, Motion::Undo) {
            self.earlier_stops.push((origin, left));
        }
        if self.target.registers(self.stop.thread).is_err() {
            self.stop.thread = self.running_thread();
        }
        self.bind_breakpoints();
        Ok(())
    }

    fn make(&mut self, motion: &Motion) -> Result<Stop> {
        if matches!(motion, Motion::Continue(_) | Motion::Step(..) | Motion::StepInto(..)) {
            let origin = self.position();
            self.failure_note()?;
            self.seek(origin)?;
        }
        match motion {
            Motion::Continue(direction) => self.run(*direction),
            Motion::Step(thread, direction, stride) => self.step(*thread, *direction, *stride),
            Motion::StepInto(thread, call) => self.step_into_call(*thread, *call),
            Motion::Restart(frame) => self.restart_frame(frame),
            Motion::GotoLine(thread, path, line) => self.goto_line(*thread, path, *line),
            Motion::Jump(moment) => self.jump(*moment),
            Motion::Undo => {
                let (position, stop) = self.earlier_stops.pop().ok_or(Error::NothingToUndo)?;
                self.seek(position)?;
                Ok(stop)
            }
        }
    }

    fn jump(&mut self, moment: StopAt) -> Result<Stop> {
        let (position, reason) = match moment {
            StopAt::Entry => (self.replay().start(), Reason::Start),
            StopAt::End => (self.replay().end(), Reason::End),
            StopAt::Failure => {
                let Some(note) = self.failure_note()? else { return self.jump(StopAt::End) };
                self.seek(note.position)?;
                let exception = self.exception_of(&note).ok_or(Error::NoFailure)?;
                return Ok(Stop::new(self.thread_to_blame(&note), Reason::Exception(exception)));
            }
            StopAt::Place(Place { image: Some(image), .. }) if image != self.image() => {
                return Err(Error::OtherProcess(image));
            }
            StopAt::Place(place) => (place.position, Reason::Jump),
        };
        self.seek(position)?;
        Ok(Stop::new(self.running_thread(), reason))
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.control.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Moves the replay, and keeps the modules true to where it ends up.
    pub(crate) fn drive(
        &mut self,
        motion: impl FnOnce(&mut Replay, &Control) -> backspool_replayer::Result<ReplayStop>,
    ) -> Result<ReplayStop> {
        let mappings = self.replay().mappings().to_vec();
        self.target.replay.take_output();
        let outcome = motion(&mut self.target.replay, &self.control);
        if mappings != self.replay().mappings() {
            self.modules = self.loader.load(&self.target);
        }
        match outcome? {
            ReplayStop::Cancelled => Err(Error::Cancelled),
            stop => Ok(stop),
        }
    }

    pub(crate) fn seek(&mut self, position: Position) -> Result<()> {
        if position != self.position() {
            self.drive(|replay, control| replay.seek(position, control))?;
        }
        Ok(())
    }

    /// A seek that is not interrupted, to put things back as they were.
    pub(super) fn return_to(&mut self, position: Position) -> Result<()> {
        self.drive(|replay, _| replay.seek(position, &Control::default())).map(drop)
    }
}
