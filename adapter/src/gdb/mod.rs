//! The GDB remote protocol. See `docs/gdb.md`.
//!
//! gdb reads the debug information itself and makes its steps out of breakpoints and single
//! instructions, so all that it gets here is registers, memory, files and motion in both directions.

mod files;
mod monitor;
mod motion;
mod port;
mod probes;
mod registers;
mod threads;
mod wire;

use std::io::{self, Read};

use backspool_debugger::session::{self, Control, Notice, Probes, Session, StopAt};
use backspool_debugger::target::{Architecture, Bytes, ThreadId};
use gdbstub::stub::state_machine::GdbStubStateMachine;
use gdbstub::stub::{GdbStub, GdbStubError};
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::{Target, ext};

use self::motion::Request;
pub use self::port::Port;
use self::registers::Amd64;
pub use self::wire::Wire;

/// gdb fetches files in packets of this size, or of its own limit.
const PACKET_SIZE: usize = 1 << 16;

/// Why gdb cannot be served.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is a dump of another architecture.
    #[error("only x86-64 can be served to gdb; give gdb the core file itself")]
    Architecture,
    /// The connection broke.
    #[error("the connection to gdb failed: {0}")]
    Connection(#[from] io::Error),
    /// gdb said something that cannot be understood.
    #[error(transparent)]
    Protocol(#[from] GdbStubError<session::Error, io::Error>),
}

/// A session as gdb sees it.
struct Inferior {
    session: Session,
    control: Control,
    wire: Wire,
    probes: Probes,
    request: Request,
    /// Where a monitor command has said that the next motion goes.
    destination: Option<StopAt>,
    /// The thread that gdb was last told of or asked about.
    selected: ThreadId,
    /// By descriptor.
    open_files: Vec<Option<Bytes>>,
}

/// Fails if gdb cannot be served this session.
pub fn check(session: &Session) -> Result<(), Error> {
    let is_supported = session.view().target.architecture() == Architecture::X86_64;
    is_supported.ok_or(Error::Architecture)
}

/// Serves one gdb until it leaves. `control` must be the one that the session was opened with.
pub fn serve(
    mut session: Session,
    control: Control,
    input: impl Read + Send + 'static,
    wire: Wire,
) -> Result<(), Error> {
    check(&session)?;
    if let Ok(timeline) = session.timeline_mut() {
        let wire = wire.clone();
        timeline.listen(move |notice| {
            if let Notice::Output(_, bytes) = notice {
                wire.print(bytes);
            }
        });
    }
    let packets = wire::packets(input, control.clone())?;
    let stub = GdbStub::builder(wire.clone()).packet_buffer_size(PACKET_SIZE).build();
    let mut inferior = Inferior {
        selected: session.stop().thread,
        session,
        control,
        wire,
        probes: Probes::default(),
        request: Request::default(),
        destination: None,
        open_files: Vec::new(),
    };
    let mut state = stub.map_err(io::Error::other)?.run_state_machine(&mut inferior)?;
    loop {
        inferior.wire.set_asked(false);
        let Ok(packet) = packets.recv() else { return Ok(()) };
        inferior.wire.set_asked(true);
        if let Some(answer) = inferior.answer_storage_query(&packet) {
            inferior.wire.send("+", &answer)?;
            continue;
        }
        for byte in packet {
            let GdbStubStateMachine::Idle(idle) = state else { return Ok(()) };
            state = match idle.incoming_data(&mut inferior, byte)? {
                GdbStubStateMachine::Running(running) => {
                    inferior.wire.set_asked(false);
                    let reason = inferior.travel();
                    running.report_stop(&mut inferior, reason)?
                }
                GdbStubStateMachine::Disconnected(_) => return Ok(()),
                other => other,
            };
        }
    }
}

/// Declares that [`Inferior`] has these extensions of the protocol.
macro_rules! support {
    ($($method:ident: $operations:ty,)*) => {
        $(fn $method(&mut self) -> Option<$operations> { Some(self) })*
    };
}
use support;

impl Target for Inferior {
    type Arch = Amd64;
    type Error = session::Error;

    fn base_ops(&mut self) -> BaseOps<'_, Amd64, Self::Error> {
        BaseOps::MultiThread(self)
    }

    /// Without binary packets, a byte 3 from gdb is always an interrupt.
    fn use_x_upcase_packet(&self) -> bool {
        false
    }

    support! {
        support_auxv: ext::auxv::AuxvOps<'_, Self>,
        support_breakpoints: ext::breakpoints::BreakpointsOps<'_, Self>,
        support_exec_file: ext::exec_file::ExecFileOps<'_, Self>,
        support_host_io: ext::host_io::HostIoOps<'_, Self>,
        support_libraries_svr4: ext::libraries::LibrariesSvr4Ops<'_, Self>,
        support_monitor_cmd: ext::monitor_cmd::MonitorCmdOps<'_, Self>,
    }
}
