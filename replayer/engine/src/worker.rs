//! The worker's life: enter the sandbox, then obey commands until the socket closes.

use core::mem;

use backspool_runtime::{Machine, Mode, sys};
use backspool_trace_format::PAGE_SIZE;
use linux_raw_sys::general::{RUSAGE_SELF, rusage};
use syscalls::{Sysno, syscall};

use crate::descriptor::Descriptor;
use crate::hurry::Hurry;
use crate::image::{Checked, Image};
use crate::link::Link;
use crate::protocol::{Command, FIRST_SOCKET, Footprint, Halt, Progress, Reply};
use crate::slice::Outcome;
use crate::walk::Guest;
use crate::{effects, packing, sandbox, slice};

struct Worker {
    image: Image,
    /// Whether the last slice stopped before a fork.
    is_at_fork: bool,
}

/// Runs a replay worker. Only the host binary may call it, and only once.
pub fn main() -> ! {
    // SAFETY: the controller leaves this descriptor for the worker.
    let link = Link(unsafe { Descriptor::own(FIRST_SOCKET) });
    // SAFETY: it is the only machine, and the sandbox is up before any of the trace is read.
    let machine = unsafe { Machine::new(Mode::Replay) }.expect("no memory for the code cache");
    match sandbox::enter() {
        Ok(listener) => link.send_with(&Reply::Hello, listener),
        Err(errno) => {
            link.send(&Reply::Refused(errno.into_raw()));
            sys::exit(1);
        }
    }
    let mut worker = Worker { image: Image::new(link, machine), is_at_fork: false };
    loop {
        let (command, descriptor) = worker.image.link.receive();
        let result = worker.obey(command, descriptor);
        let image = &mut worker.image;
        image.outbox.flush(&image.link);
        match result {
            Ok(None) => {}
            Ok(Some(reply)) => image.link.send(&reply),
            Err(mismatch) => {
                image.link.send(&Reply::Failed(image.failure(mismatch)));
                sys::exit(1);
            }
        }
    }
}

/// What the worker takes of the machine's memory, and its CPU time in microseconds.
fn usage() -> (Footprint, i64) {
    // SAFETY: `rusage` is plain integers, and the kernel writes no more than one.
    let usage = unsafe {
        let mut usage: rusage = mem::zeroed();
        let _ = syscall!(Sysno::getrusage, RUSAGE_SELF, &raw mut usage);
        usage
    };
    let (touched, resident) = (usage.ru_minflt as u64 * PAGE_SIZE, (usage.ru_maxrss as u64) << 10);
    let times = [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec * 1_000_000 + time.tv_usec);
    (Footprint { touched, resident }, times[0] + times[1])
}

impl Worker {
    fn obey(&mut self, command: Command, descriptor: Option<Descriptor>) -> Checked<Option<Reply>> {
        let image = &mut self.image;
        let (_, began) = usage();
        let loaded = Outcome::from(Halt::Limit);
        let Outcome { halt, found, hits } = match command {
            Command::Begin(id) => image.begin(id).map(|()| loaded)?,
            Command::Restore(restoration) => image.restore(restoration).map(|()| loaded)?,
            Command::EnterChild => image.enter_child().map(|()| loaded)?,
            Command::Anchor => {
                image.set_anchor();
                loaded
            }
            Command::Rewind(position) => {
                image.rewind(position);
                loaded
            }
            Command::Run(run) => slice::run(image, run, self.is_at_fork)?,
            Command::Fork => return Ok(self.fork(Link(descriptor.expect("a socket was due")))),
            Command::SetProbes(probes) => {
                image.prober.replace(probes);
                return Ok(None);
            }
            Command::SetEstimates(sample) => {
                image.machine.emulate_estimates(&sample);
                return Ok(None);
            }
            Command::Hurry => {
                image.hurry = Hurry::begin(&mut image.machine);
                return Ok(None);
            }
            Command::Describe => return Ok(Some(Reply::State(image.state()))),
            Command::Survey => {
                return Ok(Some(Reply::Survey(image.surveyor.take(&mut image.machine))));
            }
            Command::Read(span) => {
                return Ok(Some(Reply::Memory(effects::read(&image.machine.memory, span))));
            }
            Command::Walk(walk) => {
                return Ok(Some(Reply::Trail(walk.follow(&Guest::new(&image.machine.memory)))));
            }
            Command::Detour(leg) => return Ok(Some(Reply::LegEnd(image.take_leg(leg).into()))),
            Command::Surrender(runs) => {
                packing::surrender(&mut image.machine.memory, &runs, &image.link);
                return Ok(None);
            }
            Command::Refill(runs) => {
                packing::refill(&mut image.machine.memory, &runs, &image.link);
                return Ok(None);
            }
            Command::Batch(_) | Command::File | Command::Bundle(_) => {
                panic!("nothing was asked for")
            }
        };
        self.is_at_fork = matches!(halt, Halt::Fork(_));
        let (footprint, now) = usage();
        Ok(Some(Reply::Progress(Progress {
            position: image.position(),
            halt,
            found,
            hits: hits.into_iter().collect(),
            anchors: image.anchors(),
            last_irreversible: image.last_irreversible,
            cpu_time: u32::try_from(now - began).unwrap_or(u32::MAX),
            footprint,
        })))
    }

    /// Returns twice: with a greeting in the copy, which now talks on `link`.
    fn fork(&mut self, link: Link) -> Option<Reply> {
        self.image.machine.memory.close_bypass();
        // SAFETY: the worker has one thread and shares no memory, so the copy is whole.
        match unsafe { syscall!(Sysno::clone, sandbox::FORK_FLAGS, 0, 0, 0, 0) } {
            Ok(0) => {
                self.image.link = link;
                return Some(Reply::Hello);
            }
            Ok(_) => {}
            Err(errno) => link.send(&Reply::Refused(errno.into_raw())),
        }
        None
    }
}
