//! Minidumps, made here from real cores in the layout that Breakpad writes.

use backspool_debugger::dump::{CrashKind, Dump, Format};
use backspool_debugger::symbols::Locator;
use backspool_debugger::target::{Architecture, Bytes, Registers, Target};

use crate::support::{frames, open, run};
use crate::{build, null_stack, user_stack};

#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    directory: Vec<u8>,
}

/// `size` zeros, with `fields` put at their offsets.
fn record(size: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fields
        .iter()
        .for_each(|(offset, field)| bytes[*offset..][..field.len()].copy_from_slice(field));
    bytes
}

impl Writer {
    /// Appends `data`, and returns its size and offset.
    fn add(&mut self, data: &[u8]) -> Vec<u8> {
        let location = [data.len() as u32, self.bytes.len() as u32].map(u32::to_le_bytes).concat();
        self.bytes.extend(data);
        location
    }

    /// Appends a string, and returns its offset.
    fn string(&mut self, text: &str) -> Vec<u8> {
        let units: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        self.add(&[&(units.len() as u32).to_le_bytes()[..], &units].concat())[4..].to_vec()
    }

    fn stream(&mut self, kind: u32, data: &[u8]) {
        let location = self.add(data);
        self.directory.extend([&kind.to_le_bytes()[..], &location].concat());
    }

    fn list(&mut self, kind: u32, entries: &[Vec<u8>]) {
        self.stream(
            kind,
            &[(entries.len() as u32).to_le_bytes().to_vec(), entries.concat()].concat(),
        );
    }
}

fn context(registers: &Registers) -> Vec<u8> {
    let words = |names: &str| -> Vec<u8> {
        names.split(' ').flat_map(|name| registers.named(name).unwrap().bytes).collect()
    };
    match registers.architecture() {
        Architecture::X86_64 => {
            let general =
                words("rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15 rip");
            record(1232, &[(48, &0x10_0003_u32.to_le_bytes()), (120, &general)])
        }
        Architecture::Aarch64 => {
            let general: Vec<u8> =
                (0..=32).flat_map(|number| registers.bytes(number).unwrap()).collect();
            record(912, &[(0, &0x40_0003_u32.to_le_bytes()), (8, &general)])
        }
    }
}

/// A minidump with the threads, stacks and modules of `core`.
pub fn minidump_of(core: &Dump) -> Vec<u8> {
    let mut writer = Writer { bytes: vec![0; 32], ..Writer::default() };
    let machine: u16 = if core.architecture() == Architecture::X86_64 { 9 } else { 12 };
    writer.stream(7, &record(56, &[(0, &machine.to_le_bytes()), (20, &0x8201_u32.to_le_bytes())]));
    let (mut threads, mut names, mut modules) = (Vec::new(), Vec::new(), Vec::new());
    for thread in core.threads().into_iter().rev() {
        let (registers, tid) = (core.registers(thread.id).unwrap(), thread.tid.to_le_bytes());
        let (start, mut stack) = (registers.stack_pointer() - 128, vec![0; 8 << 10]);
        let length = core.read(start, &mut stack);
        let (stack, context) = (writer.add(&stack[..length]), writer.add(&context(&registers)));
        threads.push(record(
            48,
            &[(0, &tid), (24, &start.0.to_le_bytes()), (32, &stack), (40, &context)],
        ));
        names.push(record(
            12,
            &[(0, &tid), (4, &writer.string(&format!("thread é {}", thread.id)))],
        ));
        if let Some(signal) =
            core.crash().signal.as_ref().filter(|_| thread.id == core.crash().thread)
        {
            let (code, address) = (
                signal.code.unwrap_or(0).to_le_bytes(),
                signal.address.unwrap_or_default().0.to_le_bytes(),
            );
            let fields: [(usize, &[u8]); 5] = [
                (0, &tid),
                (8, &signal.number.to_le_bytes()),
                (12, &code),
                (24, &address),
                (160, &context),
            ];
            writer.stream(6, &record(168, &fields));
        }
    }
    for (loaded, module) in
        core.modules().available().filter(|(loaded, _)| loaded.name() != "[vdso]")
    {
        // Crashpad gives a library's name alone, and Breakpad its path.
        let is_bare = loaded.path().starts_with("/usr/lib") && loaded.name().starts_with("libc.");
        let name = writer.string(&if is_bare {
            loaded.name()
        } else {
            loaded.path().display().to_string()
        });
        let id = writer.add(&[b"LEpB", &*module.build_id().unwrap().0].concat());
        let (start, size) =
            (loaded.span.start.0.to_le_bytes(), (loaded.span.length as u32).to_le_bytes());
        modules.push(record(108, &[(0, &start), (8, &size), (20, &name), (76, &id)]));
    }
    writer.list(3, &threads);
    writer.list(24, &names);
    writer.list(4, &modules);
    let directory = std::mem::take(&mut writer.directory);
    let (count, offset) = ((directory.len() as u32 / 12).to_le_bytes(), writer.add(&directory));
    writer.bytes[..32]
        .copy_from_slice(&record(32, &[(0, b"MDMP\x93\xa7"), (8, &count), (12, &offset[4..])]));
    writer.bytes
}

pub fn assert_same_stacks(core: &Dump, locator: Locator) -> Dump {
    let minidump = Dump::from_bytes(Bytes::new(minidump_of(core)), locator).unwrap();
    for (original, copy) in core.threads().iter().zip(minidump.threads().iter().rev()) {
        let stack = |dump: &Dump, thread| {
            frames(dump, thread).iter().map(|frame| (frame.pc(), frame.name())).collect::<Vec<_>>()
        };
        assert_eq!(stack(&minidump, copy.id), stack(core, original.id));
        assert_eq!(
            (copy.tid, copy.name.clone()),
            (original.tid, Some(format!("thread é {}", original.id)))
        );
    }
    minidump
}

#[test]
fn a_minidump_has_the_stacks_of_its_core_and_invents_no_data() {
    for compiler in ["gcc -g -O2", "clang -g -fuse-ld=lld -no-pie -Wl,--build-id=md5"] {
        let program = build("crash.c", compiler);
        let bytes = minidump_of(&open(&program.kernel_core(&["null"])));
        let dump = assert_same_stacks(&open(&program.kernel_core(&["null"])), Locator::default());
        assert_eq!(user_stack(&dump), null_stack(&program));
        assert_eq!(
            (dump.summary().format, dump.crash().kind),
            (Format::Minidump, CrashKind::NullDereference)
        );
        let address = |name| dump.modules().address_of(name).unwrap();
        assert_eq!(dump.read_c_string(address("greeting"), 100), b"constant text");
        // The file says 1, and the program had made it 42.
        assert!(dump.read_u64(address("counter")).is_err());

        run(&mut program.command(&format!("{compiler} -O1 -o program crash.c")));
        let dump = Dump::from_bytes(Bytes::new(bytes), Locator::default()).unwrap();
        assert!(dump.modules().program().unwrap().module().is_none());
    }
}
