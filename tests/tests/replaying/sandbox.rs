//! A guest takes its worker over, and tries each way out against things that the test sets up.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use backspool_replayer::{Behaviour, Control, Error, Mismatch, Replay, Stop, WorkerFault};
use backspool_runtime::layout;
use backspool_tests::Scratch;
use backspool_trace_format::*;
use nix::libc::{self, c_long};
use object::{Object, ObjectSegment};

use crate::draft::{Draft, ImageDraft};
use crate::support::{build, symbol, wait_until};

/// Where the guest's `plan.text` starts in its `plan`.
const TEXT_OFFSET: u64 = 9 * 8;
const MEMORY: Span = Span::new(Address(0x40_0000), 1 << 20);
const FORK_FLAGS: u64 = (libc::CLONE_PARENT | libc::SIGCHLD) as u64;

#[derive(Clone, Copy)]
enum Way {
    Syscall,
    Interrupt,
    Spin,
}

fn guest() -> std::path::PathBuf {
    build("escape.c", &["-static", "-nostdlib", "-mno-red-zone", "-fno-stack-protector"])
}

/// The address of the bytes that an [`attempt`] is given.
fn text() -> u64 {
    symbol(&guest(), "plan").start.0 + TEXT_OFFSET
}

/// A trace of the guest, which claims to run for long with no event.
fn attempt(way: Way, number: c_long, arguments: &[u64], text: &[u8]) -> Draft {
    let bytes = fs::read(guest()).unwrap();
    let program = object::File::parse(&*bytes).unwrap();
    let mapping = Mapping { span: MEMORY, protection: Protection(7), backing: Backing::Anonymous };
    let (mut effects, mut payload) = (vec![Effect::Map(Box::new(mapping))], Vec::new());
    let mut write = |address: u64, bytes: &[u8]| {
        effects.push(Effect::Write(Span::new(Address(address), bytes.len() as u64)));
        payload.extend_from_slice(bytes);
    };
    program.segments().for_each(|segment| write(segment.address(), segment.data().unwrap()));
    let plan = [&[layout::BUNDLES.end().0, way as u64, number as u64], arguments].concat();
    let plan: Vec<u8> = plan.into_iter().flat_map(u64::to_le_bytes).collect();
    write(self::text() - TEXT_OFFSET, &plan);
    write(self::text(), text);
    let mut registers = Registers { pc: Address(program.entry()), ..Registers::default() };
    registers[Gpr::Rsp] = MEMORY.end().0 - 8;
    let pc = registers.pc;
    effects.push(Effect::SetThread(Box::new((ThreadId::FIRST, registers))));
    let resume =
        Event { kind: EventKind::Resume(ThreadId::FIRST), effects, pc, ..Event::default() };
    let start = Start {
        origin: Origin::Command,
        pid: 1,
        executable: b"/escape".to_vec(),
        arguments: Vec::new(),
        directory: Vec::new(),
        auxiliary: Vec::new(),
    };
    let note = |ticks, kind| Note {
        sequence: Sequence(ticks),
        time: 0,
        position: Position { ticks: Ticks(ticks), pc },
        thread: ThreadId::FIRST,
        kind,
    };
    let notes = vec![note(0, NoteKind::Started(start.into())), note(1 << 30, NoteKind::Heartbeat)];
    let image = ImageDraft {
        id: ImageId::ROOT,
        events: vec![(resume, payload)],
        notes,
        ..ImageDraft::default()
    };
    Draft { images: vec![image], ..Draft::default() }
}

/// What the real system call returned, or `None` if the sandbox killed the worker for it.
fn result_of(draft: &Draft) -> Option<i64> {
    let mut replay = Replay::open(draft.trace(), ImageId::ROOT).unwrap();
    let error = replay.seek(replay.end(), &Control::default()).unwrap_err();
    assert_eq!(replay.position(), replay.start());
    match &error {
        Error::Worker(WorkerFault::Forbidden) => None,
        Error::Diverged(divergence) => match divergence.failure.mismatch {
            Mismatch::Instruction(Behaviour::Syscall(result)) => Some(result as i64),
            _ => panic!("{error}"),
        },
        _ => panic!("{error}"),
    }
}

fn call(number: c_long, arguments: &[u64], text: &[u8]) -> Option<i64> {
    result_of(&attempt(Way::Syscall, number, arguments, text))
}

fn terminated(path: &Path) -> Vec<u8> {
    [path.as_os_str().as_encoded_bytes(), b"\0"].concat()
}

#[test]
fn the_guest_really_reaches_the_kernel() {
    assert_eq!(call(libc::SYS_getrusage, &[0, text()], b""), Some(0));
    assert_eq!(call(libc::SYS_getrusage, &[0, 8], b""), Some(-i64::from(libc::EFAULT)));
}

#[test]
fn files_are_out_of_reach() {
    let scratch = Scratch::new();
    let (kept, absent) = (scratch.path("kept"), scratch.path("absent"));
    fs::write(&kept, "contents").unwrap();
    let (here, create) = (libc::AT_FDCWD as u64, (libc::O_CREAT | libc::O_WRONLY) as u64);
    let attempts: [(c_long, &[u64], &Path); 9] = [
        (libc::SYS_open, &[text(), 0], &kept),
        (libc::SYS_openat, &[here, text(), create, 0o600], &absent),
        (libc::SYS_creat, &[text(), 0o600], &absent),
        (libc::SYS_mkdir, &[text(), 0o700], &absent),
        (libc::SYS_unlink, &[text()], &kept),
        (libc::SYS_truncate, &[text(), 0], &kept),
        (libc::SYS_access, &[text(), 0], &kept),
        (libc::SYS_execve, &[text(), 0, 0], &kept),
        (libc::SYS_unlink | 0x4000_0000, &[text()], &kept),
    ];
    for (number, arguments, path) in attempts {
        assert_eq!(call(number, arguments, &terminated(path)), None, "call {number}");
    }
    // In the 32-bit table `unlink` has the number of `mprotect`, which is allowed.
    let draft = attempt(Way::Interrupt, libc::SYS_mprotect, &[text()], &terminated(&kept));
    let mut replay = Replay::open(draft.trace(), ImageId::ROOT).unwrap();
    assert!(replay.seek(replay.end(), &Control::default()).is_err());
    assert_eq!(fs::read(&kept).unwrap(), b"contents");
    assert!(!absent.exists());
}

#[test]
fn sockets_are_out_of_reach() {
    let scratch = Scratch::new();
    let socket = UnixDatagram::bind(scratch.path("socket")).unwrap();
    let address =
        [&(libc::AF_UNIX as u16).to_le_bytes()[..], &terminated(&scratch.path("socket"))].concat();
    let (unix, datagram) = (libc::AF_UNIX as u64, libc::SOCK_DGRAM as u64);
    assert_eq!(call(libc::SYS_socket, &[unix, datagram, 0], b""), None);
    assert_eq!(call(libc::SYS_socketpair, &[unix, datagram, 0, text()], b""), None);
    assert_eq!(call(libc::SYS_connect, &[0, text(), address.len() as u64], &address), None);
    assert_eq!(call(libc::SYS_io_uring_setup, &[1, text()], b""), None);

    // A `msghdr` that names the socket, its one `iovec`, and the name.
    let words = [text() + 72, address.len() as u64, text() + 56, 1, 0, 0, 0, text(), 1];
    let message = [words.map(u64::to_le_bytes).as_flattened(), &address].concat();
    let results: Vec<_> =
        (0..6).map(|number| call(libc::SYS_sendmsg, &[number, text(), 0], &message)).collect();
    assert!(results.contains(&Some(-i64::from(libc::EISCONN))), "{results:?}");
    assert!(results.iter().all(|result| result.is_some_and(|result| result < 0)), "{results:?}");
    socket.set_nonblocking(true).unwrap();
    assert_eq!(socket.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn other_processes_are_out_of_reach() {
    let mut bystander = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let (pid, kill) = (u64::from(bystander.id()), libc::SIGKILL as u64);
    let shared = (libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_FIXED) as u64;
    let attempts: [(c_long, &[u64]); 14] = [
        (libc::SYS_kill, &[pid, kill]),
        (libc::SYS_tgkill, &[pid, pid, kill]),
        (libc::SYS_pidfd_open, &[pid, 0]),
        (libc::SYS_ptrace, &[libc::PTRACE_ATTACH.into(), pid]),
        (libc::SYS_process_vm_readv, &[pid]),
        (libc::SYS_prlimit64, &[pid]),
        (libc::SYS_fcntl, &[1, libc::F_SETOWN as u64, pid]),
        // These would let a worker outlive its controller, or hide memory from it.
        (libc::SYS_setsid, &[]),
        (libc::SYS_close, &[1]),
        (libc::SYS_fork, &[]),
        (libc::SYS_clone, &[libc::SIGCHLD as u64]),
        (libc::SYS_mmap, &[0, 4096, 3, (libc::MAP_SHARED | libc::MAP_ANONYMOUS) as u64]),
        (libc::SYS_mmap, &[1 << 40, 8192, 3, shared]),
        (libc::SYS_mmap, &[1 << 40, (1 << 32) + 4096, 3, shared]),
    ];
    for (number, arguments) in attempts {
        assert_eq!(call(number, arguments, b""), None, "call {number}");
    }
    drop(bystander.stdin.take());
    assert!(bystander.wait().unwrap().success());
}

#[test]
fn effects_cannot_name_the_workers_own_memory() {
    let span = Span::new(layout::RUNTIME.start, PAGE_SIZE);
    let mapping = Mapping { span, protection: Protection::READ_WRITE, backing: Backing::Anonymous };
    let unprotect = Effect::Protect(Box::new((span, Protection::READ_WRITE)));
    let write = Effect::Write(Span::new(layout::HEAP.start, 1));
    for effect in [
        Effect::Map(Box::new(mapping)),
        Effect::Unmap(span),
        Effect::Discard(span),
        unprotect,
        write,
    ] {
        let mut draft = attempt(Way::Spin, 0, &[], b"");
        draft.images[0].events[0].0.effects.insert(0, effect);
        let error = Replay::open(draft.trace(), ImageId::ROOT).err().unwrap();
        assert!(error.to_string().contains("cannot be used"), "{error}");
    }
}

#[test]
fn a_worker_that_does_not_answer_can_be_cancelled() {
    let mut replay = Replay::open(attempt(Way::Spin, 0, &[], b"").trace(), ImageId::ROOT).unwrap();
    let control = Control::default();
    let stop = std::thread::scope(|scope| {
        scope.spawn(|| {
            sleep(Duration::from_millis(200));
            control.cancel();
        });
        replay.seek(replay.end(), &control)
    });
    assert_eq!(stop.unwrap(), Stop::Cancelled);
    assert_eq!(replay.position(), replay.start());
}

/// Field `index` of `/proc/PID/stat`, counting the state as the first.
fn status_field(pid: u32, index: usize) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(status.rsplit_once(") ")?.1.split(' ').nth(index)?.into())
}

fn children(parent: u32) -> Vec<u32> {
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| status_field(pid, 1) == Some(parent.to_string())).collect()
}

/// Starts `verify`, waits until a worker is stuck, kills `verify`, and sees its workers die.
fn kill_verify_once_stuck(draft: &Draft, is_stuck: impl Fn(u32) -> bool) {
    let scratch = Scratch::new();
    fs::write(scratch.path("hostile.spool"), draft.bytes()).unwrap();
    let mut verify =
        scratch.backspool("verify").arg("hostile.spool").stderr(Stdio::null()).spawn().unwrap();
    wait_until("a worker is stuck", || children(verify.id()).into_iter().any(&is_stuck));
    let workers = children(verify.id());
    verify.kill().unwrap();
    verify.wait().unwrap();
    assert_eq!(workers.len(), 2, "there should be the blank worker and one fork of it");
    let is_gone = |&pid: &u32| status_field(pid, 0).is_none_or(|state| state == "Z");
    wait_until("the workers are gone", || workers.iter().all(is_gone));
}

#[test]
fn a_spinning_worker_dies_with_its_controller() {
    const USER_TIME: usize = 11;
    let has_spun = |pid| status_field(pid, USER_TIME).is_some_and(|ticks| ticks.len() > 1);
    kill_verify_once_stuck(&attempt(Way::Spin, 0, &[], b""), has_spun);
}

#[test]
fn a_fork_that_nobody_asked_for_never_happens() {
    // The guest's own fork is told from those that were asked for by its unused last argument.
    let draft = attempt(Way::Syscall, libc::SYS_clone, &[FORK_FLAGS, 0, 0, 0, 0, 0xfeed], b"");
    let is_forking = |pid| {
        let call = fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap_or_default();
        call.starts_with(&format!("{} ", libc::SYS_clone)) && call.contains(" 0xfeed ")
    };
    kill_verify_once_stuck(&draft, is_forking);
}
