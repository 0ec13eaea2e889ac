//! The controller's handle on one worker process.

mod family;
mod link;
mod local;
mod packing;
mod supply;
mod usage;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use backspool_replay_engine::detour::{Leg, LegEnd};
use backspool_replay_engine::protocol::{
    ANCHOR_REACH, BatchId, Command, Footprint, Halt, Output, Progress, Reply, Run, State, Survey,
};
use backspool_replay_engine::walk::{Trail, Walk};
use backspool_runtime::Estimates;
use backspool_trace_format::file::{OpenSnapshot, Trace};
use backspool_trace_format::{Features, FileId, ImageId, Position, Span};
use nix::unistd::Pid;

use self::family::Family;
use self::link::{Link, Patience, WAIT, check_memory, is_hangup, resident_size};
use self::packing::Parcel;
pub use self::supply::Purpose;
use self::supply::Supply;
pub use self::usage::{Roll, Usage};
use crate::{Control, Divergence, Error, Probes, Result, WorkerFault, lock};

/// What a running worker has to say.
pub enum Report {
    /// Output. There is more to come.
    Output(Vec<Output>),
    /// The answer to the command.
    Progress(Progress),
}

/// The bytes that a worker has in memory.
#[derive(Clone, Copy)]
pub struct Memory {
    /// Those that no other process has.
    pub private: u64,
    /// All.
    pub resident: u64,
}

/// One worker, which is killed when this is dropped. After an error it is of no more use.
pub struct Worker {
    link: Link,
    pid: Pid,
    family: Arc<Family>,
    supply: Arc<Supply>,
    probes: Arc<Probes>,
    position: Position,
    anchors: Vec<Position>,
    footprint: Footprint,
    /// The worker that loaded the image, and whose descendants share pages. A blank one has none.
    line: Option<Pid>,
    /// The pages that it has handed over. Whoever talks to a parked worker holds this.
    parcels: Mutex<Vec<Arc<Parcel>>>,
    /// Whether a command has gone unanswered.
    is_busy: AtomicBool,
}

impl Worker {
    /// Starts a new sandbox. Its one worker has no image yet, and forks of it can begin any.
    pub fn launch(trace: Arc<Trace>) -> Result<Self> {
        Self::launch_for(trace, Purpose::Debugging)
    }

    /// As [`Self::launch`], for any purpose.
    pub fn launch_for(trace: Arc<Trace>, purpose: Purpose) -> Result<Self> {
        let needed = trace.outcome().map(|outcome| outcome.features).unwrap_or_default();
        let lacked = needed.without(Features::of_host());
        if lacked != Features::default() {
            return Err(Error::MissingFeatures(lacked));
        }
        let (link, socket) = Link::pair()?;
        let (family, pid) = Family::start(socket)?;
        let worker = Self {
            link,
            pid,
            family: Arc::new(family),
            supply: Arc::new(Supply::new(trace, purpose)),
            probes: Arc::default(),
            position: Position::default(),
            anchors: Vec::new(),
            footprint: Footprint::default(),
            line: None,
            parcels: Mutex::default(),
            is_busy: AtomicBool::new(false),
        };
        let greeting = worker.link.receive_first(&mut Patience::new(Some(pid), None));
        match worker.explain(greeting)? {
            (Reply::Hello, credentials) => {
                if let Some(listener) = credentials.descriptor {
                    worker.family.listen(listener);
                }
                let estimates = &worker.trace().description().estimates;
                if !estimates.is_empty() && *estimates != Estimates::sample() {
                    worker.send_with(&Command::SetEstimates(estimates.clone()), None, &[], None)?;
                }
                if purpose == Purpose::Replaying {
                    worker.send_with(&Command::Hurry, None, &[], None)?;
                }
                Ok(worker)
            }
            (Reply::Refused(errno), _) => Err(Error::Sandbox(io::Error::from_raw_os_error(errno))),
            _ => Err(WorkerFault::Protocol.into()),
        }
    }

    /// The trace that it replays.
    pub fn trace(&self) -> &Arc<Trace> {
        &self.supply.trace
    }

    /// Whether it has answered all that it was asked, and so can be asked more.
    pub fn is_sound(&self) -> bool {
        !self.is_busy.load(Ordering::Relaxed)
    }

    /// Whether its process is still there.
    pub fn is_alive(&self) -> bool {
        self.family.is_alive(self.pid)
    }

    /// Ends it, and waits until its memory is free.
    pub fn kill_and_wait(&self) {
        self.family.autopsy(self.pid);
    }

    /// One of the trace's snapshots.
    pub fn snapshot(&self, image: ImageId, index: usize) -> Result<Arc<OpenSnapshot>> {
        self.supply.snapshot(image, index)
    }

    /// A file that the program mapped, as this worker's family gets it.
    pub fn mapped_file(&self, id: FileId) -> Result<File> {
        Ok(self.supply.file(id)?.file.try_clone()?)
    }

    /// The latest position that it can [rewind](Self::rewind) to, a short way before `target`.
    pub fn anchor_for(&self, target: Position) -> Option<Position> {
        let latest = self.anchors.iter().copied().rfind(|&anchor| anchor <= target)?;
        (target.ticks.0 - latest.ticks.0 <= ANCHOR_REACH).then_some(latest)
    }

    /// Takes it back to one of its anchors.
    pub fn rewind(&mut self, anchor: Position) -> Result<()> {
        self.position = anchor;
        self.load(&Command::Rewind(anchor), None)?;
        if self.position == anchor { Ok(()) } else { Err(WorkerFault::Protocol.into()) }
    }

    /// Where it last said that it stood.
    pub fn position(&self) -> Position {
        self.position
    }

    /// What it last said that it takes of the machine's memory.
    pub fn footprint(&self) -> Footprint {
        self.footprint
    }

    /// The bytes that it has in memory.
    pub fn resident_size(&self) -> u64 {
        resident_size(self.pid).unwrap_or(self.footprint.resident)
    }

    /// Its memory, if `/proc` tells.
    pub fn measure_memory(&self) -> Option<Memory> {
        let text = std::fs::read(format!("/proc/{}/smaps", self.pid)).ok()?;
        let text = String::from_utf8_lossy(&text);
        let sizes = |name: &'static str| {
            let lines = text.lines().filter_map(move |line| line.strip_prefix(name));
            lines
                .filter_map(|line| Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10))
        };
        // A page of a stored file also counts as private and dirty while one worker alone maps it.
        let private = sizes("Private_Dirty:").zip(sizes("Anonymous:"));
        let private = private.map(|(dirty, anonymous)| dirty.min(anonymous)).sum();
        Some(Memory { private, resident: sizes("Rss:").sum() })
    }

    /// Whether the two come from one loading of the image, and so may share pages.
    pub fn is_kin_of(&self, other: &Self) -> bool {
        self.line == other.line
    }

    /// Makes a copy of a worker that is standing still, and is not packed.
    pub fn fork(&self) -> Result<Self> {
        let (link, socket) = Link::pair()?;
        let mut patience = Patience::new(Some(self.pid), None);
        let turn = lock(&self.family.fork_turn);
        self.send_with(&Command::Fork, Some(socket.as_fd()), &[], None)?;
        drop(socket);
        patience.retry(|| match self.family.approve_fork(self.pid, &link.0, WAIT)? {
            true => Ok(()),
            false => Err(ErrorKind::WouldBlock.into()),
        })?;
        drop(turn);
        let (reply, credentials) = self.explain(link.receive_first(&mut patience))?;
        match (reply, credentials.pid) {
            (Reply::Hello, Some(pid)) if self.family.admit(pid) => Ok(Self {
                link,
                pid,
                family: Arc::clone(&self.family),
                supply: Arc::clone(&self.supply),
                probes: Arc::clone(&self.probes),
                position: self.position,
                anchors: self.anchors.clone(),
                footprint: Footprint { touched: 0, ..self.footprint },
                line: self.line.or(Some(pid)),
                parcels: Mutex::default(),
                is_busy: AtomicBool::new(false),
            }),
            (Reply::Refused(errno), _) => Err(io::Error::from_raw_os_error(errno).into()),
            _ => Err(WorkerFault::Protocol.into()),
        }
    }

    /// Gives it the probes for its next runs.
    pub fn set_probes(&mut self, probes: &Probes) -> Result<()> {
        if *self.probes != *probes {
            self.send(&Command::SetProbes(probes.clone()))?;
            self.is_busy.store(false, Ordering::Relaxed);
            self.probes = Arc::new(probes.clone());
        }
        Ok(())
    }

    /// Sends a command whose answers [`Self::report`] then reads.
    pub fn send(&self, command: &Command) -> Result<()> {
        self.is_busy.store(true, Ordering::Relaxed);
        self.send_with(command, None, &[], None)
    }

    /// Waits for the next output, or for the answer to the command that was sent.
    pub fn report(&mut self, control: Option<&Control>) -> Result<Report> {
        match self.receive(control)? {
            Reply::Output(output) => Ok(Report::Output(output)),
            Reply::Progress(progress) => {
                let is_stuck = progress.halt == Halt::Paused && progress.position <= self.position;
                if is_stuck || progress.position < self.position {
                    return Err(WorkerFault::Protocol.into());
                }
                if progress.halt == Halt::Paused {
                    check_memory(self.pid)?;
                }
                (self.position, self.footprint) = (progress.position, progress.footprint);
                self.anchors.clone_from(&progress.anchors);
                Ok(Report::Progress(progress))
            }
            _ => Err(WorkerFault::Protocol.into()),
        }
    }

    /// Has it load a snapshot, turn into a child, or do anything else that gives no output.
    pub fn load(&mut self, command: &Command, control: Option<&Control>) -> Result<()> {
        self.send(command)?;
        match self.report(control)? {
            Report::Progress(_) => Ok(()),
            Report::Output(_) => Err(WorkerFault::Protocol.into()),
        }
    }

    /// Runs one slice.
    pub fn run(
        &mut self,
        run: Run,
        control: &Control,
        output: &mut dyn FnMut(Output),
    ) -> Result<Progress> {
        self.send(&Command::Run(run))?;
        loop {
            match self.report(Some(control))? {
                Report::Output(pieces) => pieces.into_iter().for_each(&mut *output),
                Report::Progress(progress) => return Ok(progress),
            }
        }
    }

    /// Its threads and mappings.
    pub fn describe(&self) -> Result<State> {
        self.send(&Command::Describe)?;
        match self.receive(None)? {
            Reply::State(state) if state.threads.iter().any(|(id, _)| *id == state.running) => {
                Ok(state)
            }
            _ => Err(WorkerFault::Protocol.into()),
        }
    }

    /// What it has done since it was last asked.
    pub fn survey(&self) -> Result<Survey> {
        self.send(&Command::Survey)?;
        match self.receive(None)? {
            Reply::Survey(survey) => Ok(survey),
            _ => Err(WorkerFault::Protocol.into()),
        }
    }

    /// Takes one leg of a detour. From then on it is no replay, and has no position.
    pub fn take_leg(&self, leg: Leg) -> Result<LegEnd> {
        self.send(&Command::Detour(leg))?;
        match self.receive(None)? {
            Reply::LegEnd(end) => Ok(*end),
            _ => Err(WorkerFault::Protocol.into()),
        }
    }

    /// Guest memory, up to the first byte that is not mapped.
    pub fn read(&self, span: Span) -> Result<Vec<u8>> {
        self.send(&Command::Read(span))?;
        match self.receive(None)? {
            Reply::Memory(bytes) if bytes.len() as u64 <= span.length => Ok(bytes),
            _ => Err(WorkerFault::Protocol.into()),
        }
    }

    /// Has it make a walk through its memory.
    pub fn follow(&self, walk: &Walk) -> Result<Trail> {
        self.send(&Command::Walk(*walk))?;
        match self.receive(None)? {
            Reply::Trail(trail) if trail.marks.len() <= walk.marks as usize => Ok(trail),
            _ => Err(WorkerFault::Protocol.into()),
        }
    }

    fn send_with(
        &self,
        command: &Command,
        descriptor: Option<BorrowedFd<'_>>,
        payload: &[u8],
        control: Option<&Control>,
    ) -> Result<()> {
        let mut patience = Patience::new(Some(self.pid), control);
        self.explain(self.link.send(command, descriptor, payload, &mut patience))
    }

    /// The next reply that is neither a request, which is served here, nor a failure.
    fn receive(&self, control: Option<&Control>) -> Result<Reply> {
        let mut patience = Patience::new(Some(self.pid), control);
        let mut ahead = None;
        loop {
            match self.explain(self.link.receive(&mut patience))? {
                Reply::NeedBatch(id) => {
                    let ready = ahead.take().filter(|(ready, _)| *ready == id);
                    let frames =
                        ready.map_or_else(|| self.supply.batch(id), |(_, frames)| frames)?;
                    self.send_with(&Command::Batch(frames.len() as u32), None, &frames, control)?;
                    // The next is decompressed while the worker applies this one.
                    let next = BatchId { index: id.index.wrapping_add(1), ..id };
                    let is_next_due =
                        id.snapshot.is_some() || self.supply.purpose != Purpose::Debugging;
                    ahead = is_next_due.then(|| (next, self.supply.batch(next)));
                }
                Reply::NeedFile(id) => {
                    let file = self.supply.file(id)?;
                    self.send_with(&Command::File, Some(file.file.as_fd()), &[], control)?;
                }
                Reply::NeedBundle(id, key) => {
                    let (file, size) = self.supply.bundle(id, key).unzip();
                    let answer = Command::Bundle(size.unwrap_or(0));
                    self.send_with(&answer, file.as_ref().map(AsFd::as_fd), &[], control)?;
                }
                Reply::Failed(failure) => {
                    return Err(Error::Diverged(Box::new(Divergence::new(self.trace(), failure))));
                }
                reply => {
                    self.is_busy.store(matches!(reply, Reply::Output(_)), Ordering::Relaxed);
                    return Ok(reply);
                }
            }
            patience.served()?;
        }
    }

    /// Replaces a closed socket with its cause.
    fn explain<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match is_hangup(&error) {
            true => self.family.autopsy(self.pid).into(),
            false => error,
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.family.dismiss(self.pid);
    }
}
