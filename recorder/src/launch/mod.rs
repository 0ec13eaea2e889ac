//! Turns this process into the command, running under the recording engine.

mod describe;
#[allow(unsafe_code, reason = "descriptors by number")]
mod descriptors;
#[allow(unsafe_code, reason = "fork")]
mod detach;
#[allow(unsafe_code, reason = "runs before main")]
mod inherited;
mod program;

use std::convert::Infallible;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use backspool_host_embedded::bundle_path;
use backspool_record_engine::protocol::{HANDOFF_MAGIC, HANDOFF_SEALS, Handoff, Message};
use backspool_trace_format::{ImageId, Origin};
use nix::fcntl::{AtFlags, FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::execveat;
use rkyv::rancor::Failure;

use self::inherited::Inherited;
use self::program::Program;
use crate::console::Console;
use crate::credentials::Environment;
use crate::output::Output;
use crate::store::Sink;
use crate::supervisor::{self, Setup, SharedTree};
use crate::system::Process;
use crate::{Error, Options};

/// Replaces this process with the command, and records it. Returns only if that cannot be done.
///
/// It forks, so the process must have no other thread.
pub fn record(options: &Options) -> Result<Infallible, Error> {
    let inherited = Inherited::take_over();
    let program = Program::find(&options.command)?;
    let environment = Environment::mask(inherited::environment(), &options.pass_env);
    let code_cache = crate::folders::code_cache();
    let prefix = code_cache.as_deref().map(|folder| bundle_path(folder, "")).unwrap_or_default();
    let (tree, tree_file) =
        SharedTree::create(std::process::id(), supervisor::settings(options), &prefix)
            .map_err(Error::during("share memory with the supervisor"))?;
    let (socket, engine_socket) =
        supervisor::socket_pair().map_err(Error::during("connect to the supervisor"))?;
    let root = Process::open(std::process::id()).map_err(Error::during("open a pidfd"))?;
    let [host, engine_socket, _tree, _handoff, _program] =
        hand_over(&program, &inherited, engine_socket, tree_file)?;

    let (output, file) = Output::create(options.output.as_deref(), &options.command[0])?;
    let stderr = Console::stderr();
    let mut kept = vec![socket.as_raw_fd(), root.0.as_raw_fd(), file.as_raw_fd()];
    kept.extend(stderr.as_ref().map(AsRawFd::as_raw_fd));
    let console = Console::new(stderr);
    if let Some(notice) = environment.notice() {
        console.say(notice);
    }
    // The first chunk is written now, so that a kill at any later moment leaves a trace.
    let sink = Sink::new(file, &describe::describe(options, &environment), environment.secrets);
    let cache = crate::folders::file_cache();
    let setup = Setup { options, socket, root, tree, output, sink, console, cache, code_cache };
    if let Err((setup, cause)) = detach::spawn(setup, &mut kept, supervisor::run) {
        setup.output.discard();
        return Err(Error::during("start the supervisor")(cause));
    }

    let arguments: Vec<CString> =
        program.arguments.iter().filter_map(|text| CString::new(text.as_bytes()).ok()).collect();
    inherited.restore();
    let Err(cause) = execveat(&host, c"", &arguments, &environment.entries, AtFlags::AT_EMPTY_PATH);
    // If the supervisor is gone too, there is nothing left to tell.
    let _ = supervisor::request(engine_socket.as_fd(), &Message::LaunchFailed(0));
    Err(Error::during("execute the engine from a memfd")(cause))
}

/// Puts all that the engine needs on the descriptors where it looks, in order.
fn hand_over(
    program: &Program,
    inherited: &Inherited,
    socket: OwnedFd,
    tree: File,
) -> Result<[OwnedFd; 5], Error> {
    let host = backspool_host_embedded::open().map_err(Error::during("load the engine"))?;
    let place = || {
        let first = descriptors::highest_free_run(5)?;
        let handoff = seal(&Handoff {
            image: ImageId::ROOT,
            origin: Origin::Command,
            path: program.path.as_os_str().as_bytes().to_vec(),
            host: first,
            socket: first + 1,
            tree: first + 2,
            program: first + 4,
            outputs: descriptors::outputs(inherited),
            signal_mask: None,
            inherited: Vec::new(),
        })?;
        let sources =
            [host.as_fd(), socket.as_fd(), tree.as_fd(), handoff.as_fd(), program.file.as_fd()];
        descriptors::copy_to(first, sources)
    };
    place().map_err(Error::during("set descriptors aside for the engine"))
}

fn seal(handoff: &Handoff) -> io::Result<File> {
    let record = rkyv::to_bytes::<Failure>(handoff).map_err(io::Error::other)?;
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let mut file = File::from(memfd_create(c"backspool-handoff", flags)?);
    file.write_all(&[&HANDOFF_MAGIC, &(record.len() as u64).to_le_bytes(), &record[..]].concat())?;
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::from_bits_retain(HANDOFF_SEALS as i32)))?;
    Ok(file)
}
