//! The start of an image: from the host's first instruction to the guest's.

pub mod busy;
mod foreign;
mod handoff;
mod loader;
pub mod program;
mod stack;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ptr::NonNull;

use backspool_runtime::stacks::Slot;
use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_runtime::{Machine, Mode, faults, startup};
use backspool_trace_format::{
    Effect, Ending, EventKind, Gpr, NoteKind, Origin, Registers, Start, ThreadId,
};
pub use handoff::{Inheritance, seal};
use linux_raw_sys::general::SIGSEGV;
use linux_raw_sys::prctl::PR_SET_NAME;

use crate::clock::Clock;
use crate::descriptors::{self, Descriptors, Reserved};
use crate::image::{Image, Running};
use crate::kernel::{self, File};
use crate::protocol::{Handoff, Message, RECORDER_FAILED};
use crate::signals::{self, Actions, ThreadSignals};
use crate::threads::{self, Schedule, Thread, Threads};
use crate::trace::{Channel, Journal};
use program::{Program, Verdict};

/// Who the image is.
#[derive(Default)]
pub struct Identity {
    pub pid: u32,
    /// Whether it is the process that `record` became.
    pub is_root: bool,
    pub auxiliary: Vec<[u64; 2]>,
    executable: Vec<u8>,
    arguments: Vec<Vec<u8>>,
}

impl Identity {
    pub fn executable(&self) -> &[u8] {
        &self.executable
    }
}

/// Records the image that the handoff describes.
pub fn main() -> ! {
    let host_mask = signals::set_host_mask(signals::EVERYTHING);
    let Some((handoff, inheritance)) = handoff::receive() else {
        sys::complain(format_args!("this is a part of backspool, and does not run by itself"));
        sys::exit(RECORDER_FAILED)
    };
    let mask = handoff.signal_mask.unwrap_or(host_mask);
    let mut running = create(&handoff, inheritance, mask).unwrap_or_else(|errno| {
        sys::complain(format_args!("the recorder cannot start: {errno}"));
        sys::exit(RECORDER_FAILED)
    });
    if let Err(errno) = running.start(&handoff) {
        running.fail_to_start(handoff.origin, errno);
    }
    drop(handoff);
    running.maybe_delay_process();
    running.run()
}

fn create(handoff: &Handoff, inheritance: Inheritance, mask: u64) -> Result<Running> {
    let mut actions = Actions::inherited();
    let journal = Journal::open(handoff.image, handoff.tree, Channel(handoff.socket))?;
    let settings = journal.tree().settings;
    // SAFETY: this is the host binary's one machine.
    let mut machine = unsafe {
        Machine::new(if settings.plain_translation == 0 {
            Mode::Record
        } else {
            Mode::RecordPlainly
        })
    }?;
    machine.use_bundles(journal.tree().bundle_prefix.bytes());
    faults::listen(threads::host::catch);
    actions.catch_fatal();
    threads::hold_token_alone();
    let (clock, pid) = (Clock::new(), kernel::pid());
    machine.memory.avoid(clock.vdso);
    let Handoff { host, socket, tree, program, .. } = *handoff;
    let reserved = Reserved { host, socket, tree, program };
    reserved.set_inherited(false);
    let descriptors = Descriptors::new(reserved, &handoff.outputs);
    let Inheritance { is_root, limits, filters } = inheritance;
    let image = Image {
        machine,
        memory: Default::default(),
        threads: Threads::new(Thread::first(
            pid,
            ThreadSignals::new(mask),
            actions,
            descriptors,
            filters.into(),
            limits,
        )),
        current: Slot(0),
        schedule: Schedule::new(clock.now()),
        chaos: None,
        futexes: Default::default(),
        snapshots: crate::snapshot::Snapshots::new(&clock),
        journal,
        clock,
        marks: Default::default(),
        identity: Identity {
            pid,
            is_root: is_root || handoff.origin == Origin::Command,
            ..Default::default()
        },
        spare_calls: Vec::new(),
    };
    // SAFETY: the image is leaked, and this thread holds the token.
    Ok(unsafe { Running::new(NonNull::from(Box::leak(Box::new(image)))) })
}

impl Running {
    /// Loads the program, and logs the snapshot that the image's events open with.
    fn start(&mut self, handoff: &Handoff) -> Result<()> {
        let arguments: Vec<Vec<u8>> =
            startup::arguments().map(|text| text.to_bytes().into()).collect();
        let program = match Program::inspect(File(handoff.program), &handoff.path)? {
            Verdict::Recordable(program) => program,
            Verdict::Unrecordable(reason) => {
                sys::complain(format_args!("{reason} cannot be recorded"));
                return Err(Errno::ENOEXEC);
            }
        };
        self.identity.arguments = program.arguments(arguments);
        self.identity.executable = kernel::path_of(program.elf.file.0);
        let loaded = self.load(&program)?;
        self.start_chaos();
        self.vary_addresses();
        let mut registers = Registers {
            pc: loaded.first_instruction,
            flags: self.machine.flags,
            ..Registers::default()
        };
        registers[Gpr::Rsp] = self.build_stack(&loaded, &handoff.path)?.0;
        self.machine.load_registers(&registers);
        self.journal.effect(Effect::SetThread(Box::new((ThreadId::FIRST, registers))));
        self.commit(EventKind::Resume(ThreadId::FIRST));
        self.note_start(handoff.origin);
        self.name_after(&handoff.path);
        self.thread().descriptors().reserved.program =
            descriptors::set_aside(busy::mark_running(program.elf.file), handoff.host)?;
        self.restore_signal_mask();
        Ok(())
    }

    fn name_after(&mut self, path: &[u8]) {
        let base = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let mut name = [0; 16];
        let length = base.len().min(name.len() - 1);
        name[..length].copy_from_slice(&base[..length]);
        // SAFETY: the kernel reads only the name.
        let _ = unsafe { sys::call(Sysno::prctl, [PR_SET_NAME.into(), sys::input(&name)]) };
        self.note(NoteKind::ThreadNamed { thread: ThreadId::FIRST, name: name[..length].into() });
    }

    fn fail_to_start(&mut self, origin: Origin, errno: Errno) -> ! {
        if origin == Origin::Command {
            let channel = self.journal.channel();
            let answer = channel
                .and_then(|channel| channel.ask(&Message::LaunchFailed(errno.into_raw())).ok()?);
            sys::exit(answer.unwrap_or(RECORDER_FAILED));
        }
        // The kernel too kills a process whose exec fails once its old memory is gone.
        sys::complain(format_args!(
            "process {} cannot load its program: {errno}",
            self.identity.pid
        ));
        self.finish_recording(Ending::Exited(RECORDER_FAILED));
        signals::die_of(SIGSEGV as u8)
    }
}

impl Image {
    pub fn note_start(&mut self, origin: Origin) {
        /// A note must fit in a frame, and a command line need not.
        const MOST_ARGUMENT_BYTES: usize = 256 << 10;
        let Identity { pid, executable, arguments, auxiliary, .. } = &self.identity;
        let mut size = 0;
        let fits = |argument: &&Vec<u8>| {
            size += argument.len() + 16;
            size <= MOST_ARGUMENT_BYTES
        };
        self.note(NoteKind::Started(Box::new(Start {
            origin,
            pid: *pid,
            executable: executable.clone(),
            arguments: arguments.iter().take_while(fits).cloned().collect(),
            directory: kernel::working_folder(),
            auxiliary: auxiliary.clone(),
        })));
    }
}
