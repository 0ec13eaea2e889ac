//! The processes of one sandbox: starting the first, rationing forks, and ending them all.
//!
//! Every worker is a child of this process, so its pid stays its own until it is reaped here.

#![allow(unsafe_code, reason = "std has no execveat, and nix no seccomp listener")]

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, IoSliceMut, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;
use std::{mem, ptr, thread};

use backspool_replay_engine::protocol::WORKER_NAME;
use nix::fcntl::OFlag;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{Pid, getpgid, pipe2};

use crate::{WorkerFault, lock};

const MAX_LAST_WORDS: u64 = 1024;
const WANTED_DESCRIPTORS: u64 = 16384;

/// A first worker and all its forks. Dropping it kills whatever is left of them.
pub struct Family {
    group: Pid,
    members: Arc<Mutex<HashSet<Pid>>>,
    listener: OnceLock<OwnedFd>,
    /// Held from asking for a fork until it is approved.
    pub fork_turn: Mutex<()>,
    diagnostics: File,
    /// Tearing down a large address space takes milliseconds, so a thread of its own waits for it.
    reaper: Option<(mpsc::Sender<Pid>, thread::JoinHandle<()>)>,
    _lifeline: PipeWriter,
}

impl Family {
    /// Starts the first worker, which talks on `socket`. Returns its pid too.
    pub fn start(socket: UnixStream) -> io::Result<(Self, Pid)> {
        // Each checkpoint takes a descriptor, and the usual soft limit allows for few.
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(WANTED_DESCRIPTORS)), hard)?;
        let host = backspool_host_embedded::open()?;
        let (lifeline_end, lifeline) = io::pipe()?;
        let (diagnostics, diagnostics_end) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        let members = Arc::new(Mutex::new(HashSet::new()));
        let (dead, to_reap) = mpsc::channel::<Pid>();
        let reaped_members = Arc::clone(&members);
        let reaper = thread::Builder::new().name("backspool-reaper".into()).spawn(move || {
            for pid in to_reap {
                // The pid is given up under the lock, so that a new member can have it at once.
                let wait = || waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
                while wait() == Err(nix::Error::EINTR) {}
                let mut members = lock(&reaped_members);
                let _ = waitpid(pid, Some(WaitPidFlag::WNOHANG));
                members.remove(&pid);
            }
        })?;

        let mut command = Command::new("backspool-host");
        command.stdin(OwnedFd::from(socket)).stdout(lifeline_end).stderr(diagnostics_end);
        let execute = move || {
            let arguments = [WORKER_NAME.as_ptr(), ptr::null()];
            let environment = [ptr::null::<libc::c_char>()];
            // SAFETY: both arrays end in a null pointer, and the strings are static.
            unsafe {
                libc::syscall(
                    libc::SYS_execveat,
                    host.as_raw_fd(),
                    c"".as_ptr(),
                    arguments.as_ptr(),
                    environment.as_ptr(),
                    libc::AT_EMPTY_PATH,
                );
            }
            Err(io::Error::last_os_error())
        };
        // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
        unsafe { command.process_group(0).pre_exec(execute) };
        let pid = Pid::from_raw(command.spawn()?.id().cast_signed());
        lock(&members).insert(pid);
        let family = Self {
            group: pid,
            members,
            listener: OnceLock::new(),
            fork_turn: Mutex::new(()),
            diagnostics: diagnostics.into(),
            reaper: Some((dead, reaper)),
            _lifeline: lifeline,
        };
        Ok((family, pid))
    }

    /// Takes the seccomp listener that the first worker sent.
    pub fn listen(&self, listener: OwnedFd) {
        self.listener.get_or_init(|| listener);
    }

    /// Accepts `pid` as a new worker, if it is one of this sandbox and is not known yet.
    pub fn admit(&self, pid: Pid) -> bool {
        let mut members = lock(&self.members);
        getpgid(Some(pid)) == Ok(self.group) && members.insert(pid)
    }

    /// Every member that has not been reaped.
    pub fn members(&self) -> Vec<Pid> {
        lock(&self.members).iter().copied().collect()
    }

    /// Whether a member has not ended.
    pub fn is_alive(&self, pid: Pid) -> bool {
        let look = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::WNOHANG;
        waitid(Id::Pid(pid), look) == Ok(WaitStatus::StillAlive)
    }

    /// Kills a member.
    pub fn dismiss(&self, pid: Pid) {
        // It may have ended by itself, and the reaper outlives every member.
        let _ = kill(pid, Signal::SIGKILL);
        if let Some((dead, _)) = &self.reaper {
            let _ = dead.send(pid);
        }
    }

    /// Lets `parent` fork once, and refuses anyone else. Returns false if nothing of `parent`, or
    /// of the child that is to talk on `socket`, was heard within `timeout`.
    pub fn approve_fork(
        &self,
        parent: Pid,
        socket: &UnixStream,
        timeout: Duration,
    ) -> nix::Result<bool> {
        let Some(listener) = self.listener.get() else { return Ok(true) };
        let mut waiting =
            [listener.as_fd(), socket.as_fd()].map(|end| PollFd::new(end, PollFlags::POLLIN));
        poll(&mut waiting, PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX))?;
        if !waiting[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN)) {
            return Ok(waiting[1].any() == Some(true));
        }
        let listener = listener.as_raw_fd();
        // SAFETY: the request is plain integers, which the kernel wants zeroed, and each ioctl is
        // given the structure that its number encodes.
        unsafe {
            let mut request: libc::seccomp_notif = mem::zeroed();
            if libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request) != 0 {
                return Ok(false);
            }
            let is_parent = request.pid.cast_signed() == parent.as_raw();
            let (error, flags) = match is_parent {
                true => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                false => (-libc::EPERM, 0),
            };
            let answer = libc::seccomp_notif_resp { id: request.id, val: 0, error, flags };
            let sent = libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer);
            Ok(is_parent && sent == 0)
        }
    }

    /// What became of a member whose socket has closed.
    pub fn autopsy(&self, pid: Pid) -> WorkerFault {
        // One that merely closed its socket is killed. One that is dying keeps its own status.
        let _ = kill(pid, Signal::SIGKILL);
        let how = match waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) {
            Ok(WaitStatus::Signaled(_, Signal::SIGSYS, _)) => return WorkerFault::Forbidden,
            Ok(WaitStatus::Signaled(_, signal, _)) => format!("was killed by {signal}"),
            Ok(WaitStatus::Exited(_, status)) => format!("exited with status {status}"),
            _ => "died".into(),
        };
        let mut said = Vec::new();
        // The pipe never blocks, so this ends in an error, with all that there was.
        let _ = (&self.diagnostics).take(MAX_LAST_WORDS).read_to_end(&mut said);
        WorkerFault::Died { how, said: String::from_utf8_lossy(&said).trim().into() }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        if let Some((dead, reaper)) = self.reaper.take() {
            drop(dead);
            let _ = reaper.join();
        }
        // A fork that was killed before it could speak is in the group, and was never a member.
        let wait = |flags| waitid(Id::PGid(self.group), WaitPidFlag::WEXITED | flags);
        while wait(WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT).is_ok() {
            let _ = killpg(self.group, Signal::SIGKILL);
            let _ = wait(WaitPidFlag::empty());
        }
    }
}

/// What comes with a worker's first bytes.
#[derive(Default)]
pub struct Credentials {
    /// The sender, as the kernel vouches for it.
    pub pid: Option<Pid>,
    /// A descriptor that it sent.
    pub descriptor: Option<OwnedFd>,
}

/// Reads like `read`, and notes who wrote.
pub fn read_with_credentials(
    socket: &UnixStream,
    bytes: &mut [u8],
    credentials: &mut Credentials,
) -> io::Result<usize> {
    let mut space = nix::cmsg_space!(libc::ucred, libc::c_int);
    let mut buffers = [IoSliceMut::new(bytes)];
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), flags)?;
    for control in message.cmsgs()? {
        match control {
            ControlMessageOwned::ScmCredentials(sender) => {
                credentials.pid = Some(Pid::from_raw(sender.pid()));
            }
            ControlMessageOwned::ScmRights(numbers) => {
                for number in numbers {
                    // SAFETY: the kernel has just made this descriptor for us.
                    credentials.descriptor = Some(unsafe { OwnedFd::from_raw_fd(number) });
                }
            }
            _ => {}
        }
    }
    Ok(message.bytes)
}
