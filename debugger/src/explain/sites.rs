//! Putting a thread's moment into words, whether it is in the recording or on a detour.

use backspool_replayer::detour::Detour;
use backspool_replayer::{
    Access, Breakpoint, Direction, ProbeId, Probes, Stop, WatchKind, Watchpoint,
};
use backspool_trace_format::{Position, Span};

use super::{Call, Site};
use crate::report::Redact;
use crate::session::{Result, Timeline};
use crate::stack::{Frame, Stack};
use crate::symbols::SourceFreshness;
use crate::target::{
    Address, Architecture, Bytes, FileMapping, MappedFile, MissingFile, Registers, Target,
    TargetError, Thread, ThreadId,
};

const STACK_DEPTH: usize = 48;
const SOURCE_WIDTH: usize = 200;
/// How many hits are looked at for the one that is wanted.
const HITS: usize = 64;

/// Makes [`Site`]s.
#[derive(Clone, Copy)]
pub struct Scribe<'a> {
    /// Whether the lines of a package that the program depends on are to be named, and not its calls.
    pub blames_packages: bool,
    pub redact: Redact<'a>,
}

/// Whether `thread` is in the code of a package that the program depends on.
pub fn is_in_package(timeline: &Timeline, thread: ThreadId) -> bool {
    let view = timeline.view();
    Stack::new(view.target, view.modules, thread).is_ok_and(|mut stack| {
        let own = stack.frames(view.target, STACK_DEPTH).iter().find(|frame| !frame.is_runtime());
        own.and_then(|frame| frame.place.as_ref()).is_some_and(|place| place.file.is_dependency())
    })
}

impl Scribe<'_> {
    /// `thread` where the timeline stands.
    pub fn here(self, timeline: &Timeline, thread: ThreadId, role: String) -> Site {
        self.site(timeline, timeline.view().target, thread, role)
    }

    pub fn at(
        self,
        timeline: &mut Timeline,
        position: Position,
        thread: ThreadId,
        role: String,
    ) -> Result<Site> {
        timeline.seek(position)?;
        Ok(self.here(timeline, thread, role))
    }

    /// `thread` on a detour from where the timeline stands. It counts as not reached.
    pub fn on_detour(self, timeline: &Timeline, detour: &Detour, thread: ThreadId) -> Result<Site> {
        let target =
            OnDetour { detour, threads: detour.threads()?, origin: timeline.view().target };
        Ok(Site { reached: false, ..self.site(timeline, &target, thread, String::new()) })
    }

    /// Gives `site` the first position from `start` on at which the recording has it, if any does.
    pub fn find_in_recording(
        self,
        timeline: &mut Timeline,
        start: Position,
        site: &mut Site,
    ) -> Result<()> {
        let (thread, (pc, stack)) = (ThreadId(site.thread), site.registers);
        let breakpoints = vec![Breakpoint {
            thread: Some(thread),
            lowest_stack: stack,
            highest_stack: stack,
            ..Breakpoint::new(ProbeId(0), pc)
        }];
        let probes = Probes { breakpoints, ..Probes::default() };
        timeline.seek(start)?;
        for _ in 0..HITS {
            let is_there =
                timeline.position().pc == pc && timeline.replay().running_thread() == thread;
            if is_there && self.here(timeline, thread, String::new()).is_on_line_of(site) {
                (site.position, site.reached) =
                    (timeline.place(timeline.position()).to_string(), true);
                break;
            }
            let stop =
                timeline.drive(|it, control| it.run(Direction::Forward, &probes, None, control))?;
            if !matches!(stop, Stop::Hit(_)) {
                break;
            }
        }
        Ok(())
    }

    fn site(
        self,
        timeline: &Timeline,
        target: &dyn Target,
        thread: ThreadId,
        role: String,
    ) -> Site {
        let registers = target.registers(thread).map(|it| (it.pc(), it.stack_pointer()));
        let site = Site {
            role,
            process: timeline.image().0,
            thread: thread.0,
            position: timeline.place(timeline.position()).to_string(),
            reached: true,
            registers: registers.unwrap_or_default(),
            ..Site::default()
        };
        let Ok(mut stack) = Stack::new(target, timeline.view().modules, thread) else {
            return site;
        };
        let mut frames = stack.frames(target, STACK_DEPTH).iter();
        let innermost = frames.position(|frame| !frame.is_runtime() && frame.place.is_some());
        let shown = innermost.filter(|_| self.blames_packages).or(stack.first_user_frame(target));
        let calls = stack.frames(target, STACK_DEPTH).iter().map(|frame| call(frame)).collect();
        let Some(frame) = stack.frame(target, shown.unwrap_or(0)) else { return site };
        let Call { function, file, line, .. } = call(&frame);
        let code = frame.physical.location().and_then(|(module, address)| {
            Some((module.path().to_owned(), module.line_at(address)?.address))
        });
        Site {
            function: Some(function),
            file,
            line,
            source: self.source(&frame),
            stack: calls,
            code,
            ..site
        }
    }

    fn source(self, frame: &Frame) -> Option<String> {
        let place = frame.place.as_ref()?;
        let source = frame.module()?.module()?.source(&place.file)?;
        let line =
            source.text.split(|&byte| byte == b'\n').nth((place.line as usize).checked_sub(1)?)?;
        let text = (self.redact)(String::from_utf8_lossy(line).trim());
        (source.freshness != SourceFreshness::Different)
            .then(|| text.chars().take(SOURCE_WIDTH).collect())
    }
}

fn call(frame: &Frame) -> Call {
    Call {
        function: frame.name(),
        file: frame.place.as_ref().map(|place| place.file.path.display().to_string()),
        line: frame.place.as_ref().map(|place| place.line),
        runtime: frame.is_runtime(),
    }
}

/// The variable at `address` if it has a symbol, or else the address.
pub fn memory_name(timeline: &Timeline, address: Address) -> String {
    match timeline.view().modules.symbol_at(address) {
        Some((symbol, 0)) => format!("`{}`", symbol.demangled()),
        Some((symbol, offset)) => format!("`{}`+{offset}", symbol.demangled()),
        None => format!("the memory at {address}"),
    }
}

/// Goes back, no further than `limit`, to just before the last use of `spans` that is `wanted`.
pub fn last_access(
    timeline: &mut Timeline,
    spans: &[Span],
    kind: WatchKind,
    limit: Option<Position>,
    wanted: impl Fn(&Access) -> bool,
) -> Result<Option<Access>> {
    let watchpoints = spans.iter().map(|&span| Watchpoint::new(ProbeId(0), span, kind)).collect();
    let probes = Probes { watchpoints, ..Probes::default() };
    for _ in 0..HITS {
        let stop =
            timeline.drive(|it, control| it.run(Direction::Backward, &probes, limit, control))?;
        let Stop::Hit(hit) = stop else { break };
        if let Some(access) = hit.accesses.into_iter().find(&wanted) {
            return Ok(Some(access));
        }
    }
    Ok(None)
}

/// The threads and memory of a detour, with the files of the moment that it left from.
struct OnDetour<'a> {
    detour: &'a Detour,
    threads: Vec<(ThreadId, backspool_trace_format::Registers)>,
    origin: &'a dyn Target,
}

impl Target for OnDetour<'_> {
    fn architecture(&self) -> Architecture {
        self.origin.architecture()
    }

    fn threads(&self) -> Vec<Thread> {
        self.threads.iter().map(|&(id, _)| Thread { id, tid: 0, name: None }).collect()
    }

    fn registers(&self, thread: ThreadId) -> std::result::Result<Registers, TargetError> {
        let found = self.threads.iter().find(|(id, _)| *id == thread);
        found.map(|(_, registers)| registers.into()).ok_or(TargetError::NoSuchThread(thread))
    }

    fn read(&self, address: Address, buffer: &mut [u8]) -> usize {
        self.detour.read_memory(address, buffer).unwrap_or(0)
    }

    fn file_mappings(&self) -> Vec<FileMapping> {
        self.origin.file_mappings()
    }

    fn file_bytes(&self, file: &MappedFile) -> std::result::Result<Bytes, MissingFile> {
        self.origin.file_bytes(file)
    }

    fn auxiliary_vector(&self) -> Vec<[u64; 2]> {
        self.origin.auxiliary_vector()
    }
}
