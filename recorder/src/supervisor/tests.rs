//! The supervisor against an engine that the tests play, which can misbehave at will.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use backspool_record_engine::protocol::{LogHeader, Message, RING_OFFSET, RING_SIZE};
use backspool_trace_format::file::{Condition, Description, Loss, Status, Trace, append_frame};
use backspool_trace_format::frame::Stream;
use backspool_trace_format::*;
use nix::sys::memfd::{MFdFlags, memfd_create};
use tempfile::TempDir;

use super::{Setup, SharedTree, channel, request, run, socket_pair};
use crate::console::Console;
use crate::credentials::Secrets;
use crate::output::Output;
use crate::store::{Sink, Version};
use crate::system::Process;
use crate::{Keep, Options};

const SECRET: &[u8] = b"correct-horse-9";

/// A process that lives until it is killed or dropped.
fn idle_process() -> Child {
    Command::new("cat").stdin(Stdio::piped()).spawn().unwrap()
}

struct Recording {
    folder: TempDir,
    trace: PathBuf,
    root: Child,
    socket: OwnedFd,
    stderr: File,
    supervisor: JoinHandle<()>,
}

struct FakeLog {
    id: ImageId,
    memfd: File,
    written: u64,
}

impl Recording {
    fn start(mut options: Options, prepare: impl FnOnce(&Path)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let trace = options.output.clone().unwrap_or(folder.path().join("trace.spool"));
        prepare(&trace);
        options.command = vec!["guest".into()];
        let (output, file) = Output::create(Some(&trace), &options.command[0]).unwrap();
        let mut secrets = Secrets::default();
        secrets.add(b"MY_TOKEN", SECRET);
        let sink = Sink::new(file, &Description::default(), secrets);
        let (child, stderr) = (idle_process(), tempfile::tempfile().unwrap());
        let (tree, _) = SharedTree::create(child.id(), options.settings, "".as_ref()).unwrap();
        let root = Process::open(child.id()).unwrap();
        let console = Console::new(Some(stderr.try_clone().unwrap().into()));
        let (socket, ours) = socket_pair().unwrap();
        let supervisor = thread::spawn(move || {
            let options = &options;
            run(Setup {
                options,
                socket,
                root,
                tree,
                output,
                sink,
                console,
                cache: None,
                code_cache: None,
            });
        });
        Self { folder, trace, root: child, socket: ours, stderr, supervisor }
    }

    fn plain() -> Self {
        Self::start(Options::default(), |_| {})
    }

    fn image(&self, id: u32, origin: Origin, pid: u32) -> FakeLog {
        let memfd = File::from(memfd_create(c"log", MFdFlags::MFD_CLOEXEC).unwrap());
        memfd.set_len(RING_OFFSET + RING_SIZE).unwrap();
        let (id, process) = (ImageId(id), Process::open(pid).unwrap());
        let descriptors = [memfd.as_fd(), process.0.as_fd()];
        channel::send(self.socket.as_fd(), &Message::Image(id), &descriptors).unwrap();
        let mut log = FakeLog { id, memfd, written: 0 };
        let (executable, arguments, directory, auxiliary) = Default::default();
        let start = Start { origin, pid, executable, arguments, directory, auxiliary };
        log.note(self, NoteKind::Started(start.into()));
        log
    }

    fn command(&self) -> FakeLog {
        self.image(1, Origin::Command, self.root.id())
    }

    fn map(&self, path: &Path) -> FileId {
        let file = File::open(path).unwrap();
        let id = Version::of(&file.metadata().unwrap()).id();
        let message = Message::File { id, path: path.as_os_str().as_bytes().to_vec() };
        channel::send(self.socket.as_fd(), &message, &[file.as_fd()]).unwrap();
        id
    }

    fn ask(&self, message: Message) -> Option<u8> {
        request(self.socket.as_fd(), &message).unwrap()
    }

    fn exit(&self, log: &mut FakeLog, status: u8) -> Option<u8> {
        log.note(self, NoteKind::Ended(Ending::Exited(status)));
        self.ask(Message::Finish(Ending::Exited(status)))
    }

    /// Waits for the supervisor, and returns its stderr and what is at the trace's path.
    fn end(mut self) -> (String, Option<Vec<u8>>) {
        self.supervisor.join().unwrap();
        self.root.wait().unwrap();
        let mut said = String::new();
        self.stderr.rewind().and_then(|()| self.stderr.read_to_string(&mut said)).unwrap();
        let mut names =
            fs::read_dir(self.folder.path()).unwrap().flatten().map(|it| it.file_name());
        assert!(!names.any(|name| name.as_bytes().starts_with(b"partial")), "a file was left");
        (said, self.trace.is_file().then(|| fs::read(&self.trace).unwrap()))
    }

    fn end_with_trace(self) -> (String, Trace) {
        let (said, bytes) = self.end();
        (said, Trace::from_bytes(bytes.unwrap()).unwrap())
    }
}

impl FakeLog {
    fn drained(&self) -> u64 {
        let mut word = [0; 8];
        self.memfd
            .read_exact_at(&mut word, std::mem::offset_of!(LogHeader, drained) as u64)
            .unwrap();
        u64::from_le_bytes(word)
    }

    fn await_drain(&self, recording: &Recording) {
        channel::send(recording.socket.as_fd(), &Message::Drain(self.id), &[]).unwrap();
        while self.drained() != self.written {
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn write(&mut self, recording: &Recording, bytes: &[u8]) {
        if self.written + bytes.len() as u64 - self.drained() > RING_SIZE {
            self.await_drain(recording);
        }
        let start = self.written % RING_SIZE;
        let (first, second) = bytes.split_at(bytes.len().min((RING_SIZE - start) as usize));
        self.memfd.write_all_at(first, RING_OFFSET + start).unwrap();
        self.memfd.write_all_at(second, RING_OFFSET).unwrap();
        self.written += bytes.len() as u64;
        let header = memmap2::MmapRaw::map_raw(&self.memfd).unwrap();
        #[allow(unsafe_code, reason = "a write call could be seen half done")]
        // SAFETY: the mapping starts with the header, and lives through the store.
        let header = unsafe { &*header.as_ptr().cast::<LogHeader>() };
        header.written.store(self.written, std::sync::atomic::Ordering::Release);
    }

    fn note(&mut self, recording: &Recording, kind: NoteKind) {
        let position = Position { ticks: Ticks(self.written), pc: Address(1) };
        let note = Note { sequence: Sequence(0), time: 0, position, thread: ThreadId::FIRST, kind };
        let mut frame = Vec::new();
        append_frame(&mut frame, Stream::Notes, &note, &[]).unwrap();
        self.write(recording, &frame);
    }

    fn event(&mut self, recording: &Recording, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        append_frame(&mut frame, Stream::Events, &Event::default(), payload).unwrap();
        self.write(recording, &frame);
        frame
    }
}

fn events(trace: &Trace, id: ImageId) -> Vec<u8> {
    let batches = &trace.image(id).unwrap().batches;
    batches
        .iter()
        .map(|batch| trace.read_batch(batch).unwrap().to_vec())
        .collect::<Vec<_>>()
        .concat()
}

fn stored(trace: &Trace, id: FileId) -> Vec<u8> {
    let mut bytes = Vec::new();
    trace.write_file(trace.file(id).unwrap(), &mut bytes).unwrap();
    bytes
}

fn keeping_failures() -> Options {
    Options { keep: Keep::Failed, ..Options::default() }
}

#[test]
fn frames_reach_the_trace_unchanged_as_the_ring_wraps() {
    let recording = Recording::plain();
    let (mut log, mut expected) = (recording.command(), Vec::new());
    for round in 0..100 {
        expected.extend(log.event(&recording, &vec![round as u8; 100_003 + round]));
        log.note(&recording, NoteKind::Warning(format!("kind {}\x1b", round % 2)));
    }
    assert_eq!(recording.exit(&mut log, 3), None);
    let (said, trace) = recording.end_with_trace();
    assert_eq!(said, "backspool: kind 0\\u{1b}\nbackspool: kind 1\\u{1b}\n");
    assert_eq!(trace.condition(), Condition::Whole);
    assert_eq!(trace.outcome().unwrap().status, Status::Exited(3));
    assert!(events(&trace, ImageId::ROOT) == expected);
    assert_eq!(trace.notes(ImageId::ROOT).count(), 102);
}

#[test]
fn each_image_is_accounted_for() {
    let recording = Recording::plain();
    let mut log = recording.command();
    let (mut victim, mut daemon) = (idle_process(), idle_process());
    recording.image(2, Origin::Fork(log.id), victim.id());
    recording.image(3, Origin::Fork(log.id), daemon.id());
    victim.kill().and_then(|()| victim.wait()).unwrap();
    for id in 4..2000 {
        let mut short = recording.image(id, Origin::Exec(log.id), daemon.id());
        short.note(&recording, NoteKind::Ended(Ending::Exited(7)));
    }
    recording.exit(&mut log, 0);
    let (_, trace) = recording.end_with_trace();
    assert!(daemon.wait().unwrap().success());
    let fates: Vec<_> = trace.images().map(|image| (image.ending, image.loss)).collect();
    assert_eq!(fates[1..3], [(None, Some(Loss::Killed)), (None, Some(Loss::CutOff))]);
    assert_eq!(fates[3..], [(Some(Ending::Exited(7)), None); 1996]);
}

#[test]
fn a_killed_command_leaves_all_that_it_logged() {
    let mut recording = Recording::start(keeping_failures(), |_| {});
    let frame = recording.command().event(&recording, b"last words");
    recording.root.kill().unwrap();
    let (_, trace) = recording.end_with_trace();
    assert_eq!(trace.outcome().unwrap().status, Status::Killed);
    assert_eq!(events(&trace, ImageId::ROOT), frame);
}

#[test]
fn a_file_is_stored_before_its_first_use_and_before_it_is_written() {
    let recording = Recording::start(keeping_failures(), |_| {});
    let mut log = recording.command();
    let path = recording.folder.path().join("sparse");
    let file = File::create(&path).unwrap();
    file.write_all_at(b"start", 0).and_then(|()| file.write_all_at(b"middle", 40 << 20)).unwrap();
    file.set_len(70 << 20).unwrap();
    let (before, metadata) = (fs::read(&path).unwrap(), file.metadata().unwrap());
    let id = recording.map(&path);
    log.event(&recording, b"maps it");
    recording.ask(Message::BeforeWrite { device: metadata.dev(), inode: metadata.ino() });
    fs::write(&path, "new").unwrap();
    recording.exit(&mut log, 1);
    let (said, bytes) = recording.end();
    assert_eq!(said, "");
    let mut bytes = bytes.unwrap();
    let trace = Trace::from_bytes(bytes.clone()).unwrap();
    bytes.truncate(trace.image(ImageId::ROOT).unwrap().batches[0].offset() as usize);
    assert!(stored(&Trace::from_bytes(bytes).unwrap(), id) == before);
}

#[test]
fn a_change_from_outside_is_reported_and_an_unlink_is_not() {
    let recording = Recording::plain();
    let mut log = recording.command();
    let [changed, unlinked] =
        ["changed", "unlinked"].map(|name| recording.folder.path().join(name));
    let ids = [&changed, &unlinked].map(|path| {
        fs::write(path, "old").unwrap();
        recording.map(path)
    });
    recording.ask(Message::BeforeWrite { device: 0, inode: 0 });
    fs::write(&changed, "longer").and_then(|()| fs::remove_file(&unlinked)).unwrap();
    recording.exit(&mut log, 0);
    let (said, trace) = recording.end_with_trace();
    assert!(said.contains("/changed changed after it was mapped") && !said.contains("unlinked"));
    assert!(trace.warnings().iter().any(|warning| warning.contains("changed after")));
    assert_eq!(stored(&trace, ids[1]), b"old");
}

#[test]
fn an_overwritten_log_fails_a_pass_and_keeps_what_came_before() {
    for rubbish in [vec![0xff; 16], vec![1, 8, 0, 0, 0, 0, 0, 0, 9, 9, 9, 9, 9, 9, 9, 9]] {
        let recording = Recording::plain();
        let mut log = recording.command();
        let frame = log.event(&recording, b"sound");
        log.write(&recording, &rubbish);
        // The guest must not be left waiting for room.
        (0..10).for_each(|_| drop(log.event(&recording, &[0; 900_000])));
        assert_eq!(recording.exit(&mut log, 0), Some(125));
        let (said, trace) = recording.end_with_trace();
        assert!(said.contains("process 1 overwrote its own log"), "{said}");
        assert!(matches!(trace.condition(), Condition::CutShort { .. }));
        assert_eq!(events(&trace, ImageId::ROOT), frame);
    }
}

#[test]
fn a_full_disk_fails_a_pass_and_leaves_a_failure_its_status() {
    for (keep, status, answer) in
        [(Keep::Always, 0, Some(125)), (Keep::Always, 3, None), (Keep::Failed, 0, None)]
    {
        let options = Options { output: Some("/dev/full".into()), keep, ..Options::default() };
        let recording = Recording::start(options, |_| {});
        assert_eq!(recording.exit(&mut recording.command(), status), answer);
        let said = recording.end().0;
        let lines = usize::from(keep == Keep::Always);
        assert_eq!((said.lines().count(), said.matches("No space left").count()), (lines, lines));
    }
}

#[test]
fn an_earlier_file_is_replaced_only_by_a_trace_that_is_kept() {
    let earlier = |path: &Path| fs::write(path, "earlier").unwrap();
    let recording = Recording::start(Options::default(), earlier);
    assert_eq!(recording.ask(Message::LaunchFailed(nix::libc::ENOEXEC)), Some(126));
    let (said, bytes) = recording.end();
    assert!(said.contains("cannot run \"guest\": Exec format error"), "{said}");
    assert_eq!(bytes.unwrap(), b"earlier");

    for (status, is_replaced) in [(0, false), (1, true)] {
        let recording = Recording::start(keeping_failures(), earlier);
        recording.exit(&mut recording.command(), status);
        assert_eq!(Trace::from_bytes(recording.end().1.unwrap()).is_ok(), is_replaced);
    }

    let recording = Recording::start(keeping_failures(), |_| {});
    recording.exit(&mut recording.command(), 0);
    assert_eq!(recording.end().1, None);
}

#[test]
fn a_timeout_ends_the_tree() {
    let options = Options { timeout: Some(Duration::from_millis(300)), ..Options::default() };
    let mut recording = Recording::start(options, |_| {});
    recording.command();
    let _input = recording.root.stdin.take();
    assert!(recording.root.wait().unwrap().signal().is_some());
    let (said, trace) = recording.end_with_trace();
    assert_eq!(said, "backspool: the command timed out after 300ms\n");
    assert_eq!(trace.outcome().unwrap().status, Status::TimedOut);
    assert_eq!(trace.image(ImageId::ROOT).unwrap().loss, Some(Loss::TimedOut));
}

#[test]
fn a_masked_value_that_is_read_from_elsewhere_is_noted() {
    let recording = Recording::plain();
    let mut log = recording.command();
    log.event(&recording, &[b"MY_TOKEN=", SECRET].concat());
    recording.exit(&mut log, 0);
    let findings = crate::credentials::scan(&recording.end_with_trace().1).unwrap();
    let findings: Vec<_> = findings.iter().map(|it| (&*it.source, &*it.kind)).collect();
    assert_eq!(findings, [("process 1", "the value of the masked variable MY_TOKEN")]);
}
