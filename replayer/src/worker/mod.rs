//! The controller's handle on one worker process.

mod family;
mod link;
mod supply;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use backspool_replay_engine::protocol::{
    Command, Footprint, Halt, Output, Progress, Reply, Run, State, Survey,
};
use backspool_trace_format::file::Trace;
use backspool_trace_format::{Position, Span};
use nix::unistd::Pid;

use self::family::Family;
use self::link::{Link, Patience, WAIT, check_memory, is_hangup};
use self::supply::Supply;
use crate::{Control, Divergence, Error, Probes, Result, WorkerFault, lock};

/// What a running worker has to say.
pub enum Report {
    /// Output. There is more to come.
    Output(Vec<Output>),
    /// The answer to the command.
    Progress(Progress),
}

/// One worker, which is killed when this is dropped. After an error it is of no more use.
pub struct Worker {
    link: Link,
    pid: Pid,
    family: Arc<Family>,
    supply: Arc<Supply>,
    probes: Arc<Probes>,
    position: Position,
    footprint: Footprint,
    /// Whether a command has gone unanswered.
    is_busy: AtomicBool,
}

impl Worker {
    /// Starts a new sandbox. Its one worker has no image yet, and forks of it can begin any.
    pub fn launch(trace: Arc<Trace>) -> Result<Self> {
        let (link, socket) = Link::pair()?;
        let (family, pid) = Family::start(socket)?;
        let worker = Self {
            link,
            pid,
            family: Arc::new(family),
            supply: Arc::new(Supply::new(trace)),
            probes: Arc::default(),
            position: Position::default(),
            footprint: Footprint::default(),
            is_busy: AtomicBool::new(false),
        };
        let greeting = worker.link.receive_first(&mut Patience::new(Some(pid), None));
        match worker.explain(greeting)? {
            (Reply::Hello, credentials) => {
                if let Some(listener) = credentials.descriptor {
                    worker.family.listen(listener);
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

    /// Where it last said that it stood.
    pub fn position(&self) -> Position {
        self.position
    }

    /// What it last said that it takes of the machine's memory.
    pub fn footprint(&self) -> Footprint {
        self.footprint
    }

    /// Its fair share of the memory that it has in common with other workers, if `/proc` tells.
    pub fn measure_memory(&self) -> Option<u64> {
        let sizes = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid)).ok()?;
        let share = sizes.lines().find_map(|line| line.strip_prefix("Pss:"))?;
        Some(share.split_whitespace().next()?.parse::<u64>().ok()? << 10)
    }

    /// Makes a copy of a worker that is standing still.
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
                footprint: Footprint { touched: 0, ..self.footprint },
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
                Ok(Report::Progress(progress))
            }
            _ => Err(WorkerFault::Protocol.into()),
        }
    }

    /// Has it load a snapshot or turn into a child.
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

    /// What it has done since it last forked, and its page tables if `/proc` shows them.
    pub fn survey(&self) -> Result<(Survey, Option<File>)> {
        self.send(&Command::Survey)?;
        match self.receive(None)? {
            Reply::Survey(survey) => {
                Ok((survey, File::open(format!("/proc/{}/pagemap", self.pid)).ok()))
            }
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
        loop {
            match self.explain(self.link.receive(&mut patience))? {
                Reply::NeedBatch(id) => {
                    let frames = self.supply.batch(id)?;
                    self.send_with(&Command::Batch(frames.len() as u32), None, &frames, control)?;
                }
                Reply::NeedFile(id) => {
                    let file = self.supply.file(id)?;
                    self.send_with(&Command::File, Some(file.as_fd()), &[], control)?;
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
