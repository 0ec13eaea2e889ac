//! A small trace with every kind of chunk.

use backspool_trace_format::file::*;
use backspool_trace_format::frame::Stream;
use backspool_trace_format::*;

pub const SHELL: FileId = FileId(10);
pub const PLUGIN: FileId = FileId(11);
pub const TEST: FileId = FileId(12);
pub const OUTCOME: Outcome = Outcome {
    status: Status::Exited(1),
    duration: 99,
    features: backspool_trace_format::Features(5),
};

pub fn position(ticks: u64) -> Position {
    Position { ticks: Ticks(ticks), pc: Address(0x1000) }
}

pub fn notes(notes: impl IntoIterator<Item = (u64, NoteKind)>) -> Vec<u8> {
    let mut frames = Vec::new();
    for (ticks, kind) in notes {
        let (sequence, thread) = (Sequence(ticks), ThreadId::FIRST);
        let note = Note { sequence, time: ticks, position: position(ticks), thread, kind };
        append_frame(&mut frames, Stream::Notes, &note, &[]).unwrap();
    }
    frames
}

pub fn started(origin: Origin, name: &str) -> NoteKind {
    let (executable, arguments) = (name.into(), vec![name.into()]);
    let (directory, auxiliary) = Default::default();
    NoteKind::Started(Start { origin, pid: 7, executable, arguments, directory, auxiliary }.into())
}

pub fn events(effects: impl IntoIterator<Item = Effect>) -> Vec<u8> {
    let mut frames = Vec::new();
    for effect in effects {
        let event = Event { effects: vec![effect], ..Event::default() };
        append_frame(&mut frames, Stream::Events, &event, b"payload").unwrap();
    }
    frames
}

pub fn map(file: FileId) -> Effect {
    let backing = Backing::File(FileOffset { file, offset: 0 });
    Effect::Map(Box::new(Mapping { span: Span::default(), protection: Protection::READ, backing }))
}

pub fn writer() -> Writer<Vec<u8>> {
    let description = Description { command: vec![b"sh".into()], ..Description::default() };
    Writer::new(Vec::new(), &description).unwrap()
}

/// A shell (1) forks a child (2) that becomes a test (3), and then forks a daemon (4).
pub fn trace() -> Vec<u8> {
    let [shell, child, test, daemon] = [1, 2, 3, 4].map(ImageId);
    let mut writer = writer();
    for (id, name) in [(SHELL, "sh"), (PLUGIN, "plugin"), (TEST, "test")] {
        writer.file(Role::Mapped(id), name.as_bytes(), name.repeat(50).as_bytes()).unwrap();
    }
    writer.file(Role::Debug(PLUGIN), b"plugin.debug", b"symbols").unwrap();
    writer.file(Role::Source, b"test.c", b"int main;").unwrap();
    writer.optional(7, b"from a later version").unwrap();
    let ended = |status| NoteKind::Ended(Ending::Exited(status));
    let streams = [
        (
            shell,
            events([map(SHELL), Effect::Fork(child), map(PLUGIN)]),
            notes([(0, started(Origin::Command, "sh")), (5, NoteKind::Spawned(child))]),
        ),
        (
            child,
            events([Effect::SetFsBase(2)]),
            notes([
                (5, started(Origin::Fork(shell), "sh")),
                (6, NoteKind::Ended(Ending::Executed(test))),
            ]),
        ),
        (
            test,
            events([map(TEST)]),
            notes([(0, started(Origin::Exec(child), "test")), (9, ended(3))]),
        ),
        (shell, events([Effect::Fork(daemon)]), notes([(20, NoteKind::Heartbeat), (30, ended(1))])),
        (daemon, Vec::new(), notes([(20, started(Origin::Fork(shell), "sh"))])),
    ];
    for (image, events, notes) in streams {
        writer.frames(image, Stream::Events, &events).unwrap();
        writer.frames(image, Stream::Notes, &notes).unwrap();
    }
    let (mut paginator, mut encoder) = (Paginator::default(), Encoder::new().unwrap());
    for (ticks, next_event) in [(25, 4), (2, 1)] {
        let registers = Registers { pc: position(ticks).pc, ..Registers::default() };
        let span = Span::new(Address(0x1000), 0x4000);
        let mappings =
            vec![Mapping { span, protection: Protection::READ_WRITE, backing: Backing::Anonymous }];
        let state = ImageState {
            mappings,
            running: ThreadId::FIRST,
            threads: vec![(ThreadId::FIRST, registers)],
        };
        let mut contents = SnapshotContents { state, pages: Vec::new() };
        for (address, byte) in [(0x1000, 0xee), (0x2000, ticks as u8), (0x4000, 0xee)] {
            assert!(paginator.add(&mut contents.pages, Address(address), &[byte; 4096]).is_none());
        }
        writer.append(&encoder.block(&paginator.close_block().unwrap()).unwrap()).unwrap();
        let place =
            SnapshotPlace { position: position(ticks), next_event, last_event_ticks: Ticks(1) };
        let chunk = encoder.snapshot_contents(shell, &contents).unwrap();
        writer.snapshot(&chunk, place, contents.size(), false).unwrap();
    }
    writer.loss(daemon, Loss::CutOff).unwrap();
    writer.warning("mind this").unwrap();
    writer.exposure(&Exposure { variable: b"TOKEN".into(), image: Some(test) }).unwrap();
    writer.finish(Some(OUTCOME)).unwrap()
}

/// All that can be read from a trace, one fact a line. What fails to be read is left out.
pub fn facts(trace: &Trace) -> Vec<String> {
    let mut facts = vec![format!("{:?}", trace.description())];
    facts.extend(trace.outcome().map(|outcome| format!("{outcome:?}")));
    facts.extend(trace.warnings().iter().cloned());
    facts.extend(trace.exposures().iter().map(|exposure| format!("{exposure:?}")));
    for file in trace.files() {
        let mut bytes = Vec::new();
        if trace.write_file(file, &mut bytes).is_ok() {
            facts.push(format!("{file:?} {bytes:?}"));
        }
    }
    for image in trace.images() {
        let id = image.id;
        facts.extend(image.ending.map(|ending| format!("{id} {ending:?}")));
        facts.extend(image.loss.map(|loss| format!("{id} {loss:?}")));
        facts.extend(trace.notes(id).flatten().map(|note| format!("{id} {note:?}")));
        facts.extend(image.batches.iter().filter_map(|batch| {
            Some(format!("{id} {:?} {:?}", batch.frames(), &trace.read_batch(batch).ok()?[..]))
        }));
        for snapshot in &image.snapshots {
            let Ok(open) = OpenSnapshot::new(trace, snapshot) else { continue };
            let events = (0..).map_while(|index| open.events(trace, index).ok()?);
            facts.extend(
                events.map(|frames| format!("{id} {:?} {:?}", snapshot.place, &frames[..])),
            );
        }
    }
    facts
}

/// Opens bytes by way of a file, which leaves most checksums until they are needed.
pub fn open(bytes: &[u8]) -> Result<Trace, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Trace::open(file.path())
}
