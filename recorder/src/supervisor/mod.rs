//! The process that drains every engine's log, and decides when the trace is finished.
//!
//! One thread does this, and leaves compressing and writing to the [`Store`]. An engine sends a file
//! before it logs a frame that names it. So a flush first reads the socket to its end, and the file
//! is then ahead of the frame in the store's queue.

mod channel;
mod copies;
mod deadlock;
mod end;
mod held;
mod history;
mod hunted;
mod images;
mod log;
mod mapped;
#[allow(unsafe_code, reason = "shared memory")]
mod shared;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use backspool_record_engine::protocol::Message;
use backspool_runtime::Source;
use backspool_trace_format::ImageId;
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::signal::Signal;

use self::channel::Received;
pub use self::channel::{request, socket_pair};
use self::end::{End, Reason};
use self::history::History;
use self::images::Images;
use self::mapped::MappedFiles;
pub use self::shared::SharedTree;
use crate::console::Console;
use crate::output::Output;
use crate::store::bundles::Bundler;
use crate::store::{Item, Sink, Store};
use crate::system::Process;
use crate::{Findings, Keep, Options, Settings};

const DRAIN_INTERVAL: Duration = Duration::from_millis(10);
/// The supervisor's own death loses this much. Flushing more often makes chunks compress worse.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);
const FLUSH_SIZE: usize = 1 << 20;
/// What a tree that is out of time is sent, and how long after the timeout.
const ESCALATION: [(Signal, Duration); 3] = [
    (Signal::SIGTERM, Duration::ZERO),
    (Signal::SIGABRT, Duration::from_secs(2)),
    (Signal::SIGKILL, Duration::from_secs(3)),
];
const MAX_WARNINGS: usize = 1000;

/// What the poller reports, beside the ids of images.
const SOCKET: u64 = 1 << 32;
const ROOT: u64 = SOCKET + 1;

/// All that the supervisor starts with.
pub(crate) struct Setup<'a> {
    pub options: &'a Options,
    pub socket: OwnedFd,
    /// The process that becomes the command.
    pub root: Process,
    pub tree: SharedTree,
    pub output: Output,
    pub sink: Sink,
    pub console: Console,
    /// The folder of the file cache.
    pub cache: Option<PathBuf>,
    /// The folder for bundles of translated code.
    pub code_cache: Option<PathBuf>,
}

struct Supervisor<'a> {
    options: &'a Options,
    socket: OwnedFd,
    root: Process,
    tree: SharedTree,
    output: Output,
    console: Console,
    poller: Epoll,
    store: Store,
    images: Images,
    history: History,
    files: MappedFiles,
    findings: Findings,
    detector: deadlock::Detector,
    bundler: Bundler,
    /// The images that have asked for room.
    filling: Vec<ImageId>,
    warned: HashSet<String>,
    /// How many steps of the [`ESCALATION`] have been taken.
    escalation: usize,
    /// A deadlock counts as a timeout, from the moment that it is seen.
    deadlocked_at: Option<Duration>,
    end: Option<End>,
}

/// What the engines are told.
pub(crate) fn settings(options: &Options) -> Settings {
    let anchor_period = options.last.map_or(0, |last| (last / history::ANCHORS).as_nanos() as u64);
    Settings { anchor_period, ..options.settings }
}

/// Supervises one recording to its end.
pub(crate) fn run(setup: Setup<'_>) {
    let Setup { options, socket, root, tree, output, sink, console, cache, code_cache } = setup;
    let start = || -> io::Result<_> {
        let poller = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        poller.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, SOCKET))?;
        poller
            .add(&root.0, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, ROOT))?;
        Ok(poller)
    };
    let poller = match start() {
        Ok(poller) => poller,
        Err(error) => {
            console.say(format_args!("cannot start the supervisor: {error}"));
            return tree.close();
        }
    };
    let store = Store::start(sink, cache, options, console.clone());
    let mut supervisor = Supervisor {
        options,
        socket,
        root,
        tree,
        output,
        console,
        poller,
        store,
        images: Images::default(),
        history: History::new(options.last),
        files: MappedFiles::default(),
        findings: Findings::default(),
        detector: deadlock::Detector::default(),
        bundler: Bundler::new(code_cache),
        filling: Vec::new(),
        warned: HashSet::new(),
        escalation: 0,
        deadlocked_at: None,
        end: None,
    };
    supervisor.images.leaving = options.exchange.as_ref().map(|_| Vec::new());
    let end = supervisor.watch();
    supervisor.finish(end);
}

impl Supervisor<'_> {
    fn watch(&mut self) -> End {
        let mut events = [EpollEvent::empty(); 256];
        let (mut last_drain, mut last_flush) = (Instant::now(), Instant::now());
        loop {
            let wait =
                DRAIN_INTERVAL.saturating_sub(last_drain.elapsed()).as_micros().div_ceil(1000);
            let wait = if self.filling.is_empty() { wait as u16 } else { 0 };
            let count = self.poller.wait(&mut events, wait).unwrap_or(0);
            // A process's messages count before its death does.
            self.read_messages();
            self.filling.drain(..).for_each(|id| self.images.make_room(id));
            for event in &events[..count] {
                match event.data() {
                    SOCKET => {}
                    ROOT => self.begin_end(Reason::Died, None),
                    image => self.images.process_ended(ImageId(image as u32), self.tree.elapsed()),
                }
            }
            if last_drain.elapsed() >= DRAIN_INTERVAL {
                last_drain = Instant::now();
                self.images.drain_all();
                self.look_for_deadlock();
                self.enforce_timeout();
                if self.images.has_started && self.options.keep == Keep::Always {
                    // If this fails, it is tried again at the end and reported there.
                    let _ = self.output.commit();
                }
            }
            self.report();
            let any_running = self.images.any_running();
            if let Some(end) = self.end.take_if(|end| end.is_due(any_running)) {
                return end;
            }
            let is_due = last_flush.elapsed() >= FLUSH_INTERVAL;
            let is_full = self.images.pending_size >= FLUSH_SIZE;
            if is_full
                && !is_due
                && let Some(events) = self.images.take_events()
            {
                self.write(events);
            } else if is_full || is_due {
                last_flush = Instant::now();
                self.flush();
            }
        }
    }

    fn read_messages(&mut self) {
        loop {
            match channel::receive(self.socket.as_fd()) {
                Received::Message(message, descriptors) => self.handle(message, descriptors),
                Received::Failed(error) => {
                    return self.store.fail(format!("a message from a process was lost: {error}"));
                }
                Received::Nothing => return,
                Received::Closed => {
                    // It would be reported as readable for ever. It is fine if it is already gone.
                    let _ = self.poller.delete(&self.socket);
                    return;
                }
            }
        }
    }

    fn handle(&mut self, message: Message, mut descriptors: Vec<OwnedFd>) {
        let missing = || io::Error::from(Errno::EBADF);
        match message {
            Message::Image(id) => {
                let pair = descriptors.try_into().map_err(|_| missing());
                if let Err(error) = pair.and_then(|pair| self.images.add(id, pair, &self.poller)) {
                    self.store.fail(format!("cannot follow process {id}: {error}"));
                }
            }
            Message::File { id, path } => {
                let descriptor = descriptors.pop().ok_or_else(missing);
                match descriptor.and_then(|descriptor| self.files.add(id, path, descriptor)) {
                    Ok(file) => self.store.submit(file.map(Item::File)),
                    Err(error) => self.store.fail(format!("cannot store a mapped file: {error}")),
                }
            }
            Message::Frozen(frozen) => descriptors
                .pop()
                .into_iter()
                .for_each(|socket| self.history.add_copy(frozen, socket)),
            Message::Sightings(sightings) => self.add_sightings(sightings),
            Message::Claim(name) => self.add_claim(name),
            Message::BeforeWrite { device, inode } => {
                let socket = descriptors.pop();
                if socket.is_some_and(|socket| self.files.before_write((device, inode), socket)) {
                    self.store.stop_deferring();
                }
            }
            Message::NewCode { span, place, fast_loop } => {
                if let Some((path, starts)) = self.files.path(place.file).zip(descriptors.pop()) {
                    self.bundler.report(Source { span, place, fast_loop }, path, starts);
                }
            }
            // Engines that got room at once could keep the socket from ever being empty.
            Message::Drain(id) => self.filling.push(id),
            Message::Finish(ending) => self.begin_end(Reason::Finished(ending), descriptors.pop()),
            Message::LaunchFailed(errno) => {
                self.begin_end(Reason::LaunchFailed(errno), descriptors.pop());
            }
        }
    }

    fn begin_end(&mut self, reason: Reason, socket: Option<OwnedFd>) {
        if self.end.is_none() {
            self.images.drain_all();
            let time = self.tree.elapsed();
            self.end = Some(End::new(reason, socket, time, self.escalation > 0));
        }
    }

    fn enforce_timeout(&mut self) {
        let Some(timeout) = self.deadlocked_at.or(self.options.timeout) else { return };
        let Some(&(signal, delay)) = ESCALATION.get(self.escalation) else { return };
        let ended_in_time = self.escalation == 0 && self.end.is_some();
        if ended_in_time
            || Duration::from_nanos(self.tree.elapsed()) < timeout.saturating_add(delay)
        {
            return;
        }
        if self.escalation == 0 && self.deadlocked_at.is_none() {
            self.console.say(format_args!("the command timed out after {timeout:?}"));
        }
        self.escalation += 1;
        self.images.time_out(signal);
        // The command may have no log: before its first image, or as a program that is not recorded.
        if self.end.is_none() && (signal == Signal::SIGKILL || !self.images.any_running()) {
            self.root.signal(signal);
        }
    }

    fn report(&mut self) {
        for id in self.images.overwritten.drain(..) {
            self.store.fail(format!("process {id} overwrote its own log"));
        }
        for warning in self.images.warnings.drain(..) {
            if self.warned.len() < MAX_WARNINGS && self.warned.insert(warning.clone()) {
                self.console.say(warning);
            }
        }
    }

    fn flush(&mut self) {
        let items = self.images.take();
        self.write(items);
    }

    fn write(&mut self, items: Vec<Item>) {
        self.read_messages();
        let (finished, now) = (std::mem::take(&mut self.images.finished), self.tree.elapsed());
        self.store.submit(self.history.pass(items, finished, now));
    }
}
