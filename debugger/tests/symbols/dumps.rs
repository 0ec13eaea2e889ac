//! Opening cores: wrappings, moved and rebuilt files, truncation, and what is no dump.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use backspool_debugger::dump::{Compression, Dump, is_dump};
use backspool_debugger::symbols::Locator;
use backspool_debugger::target::{Address, Target};

use crate::support::{frames, gdb, open, run};
use crate::{build, null_stack, user_stack};

#[test]
fn compression_is_known_by_content() {
    let program = build("crash.c", "gcc -g");
    let core = program.kernel_core(&["null"]);
    let tools = [
        ("zstd", Compression::Zstd),
        ("lz4", Compression::Lz4),
        ("xz", Compression::Xz),
        ("gzip", Compression::Gzip),
    ];
    for (tool, compression) in tools {
        let path = program.folder().join("dump.txt");
        let bytes =
            program.command(tool).args(["-1", "-c"]).arg(&core).output().expect(tool).stdout;
        fs::write(&path, &bytes).unwrap();
        assert!(is_dump(&path));
        let dump = open(&path);
        assert_eq!(user_stack(&dump), null_stack(&program), "{tool}");
        assert_eq!((dump.summary().compression, dump.warnings()), (Some(compression), vec![]));

        fs::write(&path, &bytes[..bytes.len() * 9 / 10]).unwrap();
        assert!(open(&path).is_truncated(), "{tool}");
    }
}

#[test]
fn memory_comes_from_the_dump_and_constants_from_the_file() {
    let program = build("crash.c", "gcc -g");
    for core in [program.kernel_core(&["null"]), program.gcore(&["null"]).0] {
        let dump = open(&core);
        let address = |name| dump.modules().address_of(name).unwrap();
        assert_eq!(dump.read_c_string(address("greeting"), 100), b"constant text");
        assert_eq!(dump.read_u64(address("counter")).unwrap() as u32, 42);
        assert_eq!(dump.read(Address(8), &mut [0; 8]), 0);
        assert_eq!(dump.read(Address(u64::MAX), &mut [0; 8]), 0);
        assert_eq!(dump.threads().len(), 3);
        assert!(dump.modules().iter().any(|module| module.name() == "[vdso]"));
    }
}

#[test]
fn registers_are_gdbs() {
    let program = build("crash.c", "gcc -g");
    let core = program.kernel_core(&["abort"]);
    let dump = open(&core);
    let registers = dump.registers(dump.crash().thread).unwrap();
    let groups = registers.groups();
    assert_eq!(
        groups.iter().map(|group| group.name).collect::<Vec<_>>(),
        ["general", "flags", "segment", "x87", "vector"]
    );
    let general = groups[0].registers.iter().map(|register| register.name.as_str());
    let names: Vec<&str> = general
        .chain(["eflags", "cs", "ss", "fs_base", "mxcsr", "eax", "r8d", "bl", "xmm0", "xmm1"])
        .collect();
    let mut command = gdb("gdb");
    for name in &names {
        command.args([
            "-ex",
            &format!("p/x ${name}{}", if name.starts_with("xmm") { ".v2_int64[0]" } else { "" }),
        ]);
    }
    let printed = run(command.args([&program.path, &core]));
    let theirs: Vec<_> = printed
        .lines()
        .filter_map(|line| Some(line.strip_prefix('$')?.split_once(" = ")?.1))
        .collect();
    let ours: Vec<_> = names
        .iter()
        .map(|name| format!("{:#x}", registers.named(name).expect(name).low_bits()))
        .collect();
    assert_eq!(ours, theirs);
}

#[test]
fn a_rebuilt_program_is_never_used() {
    let program = build("crash.c", "gcc -g");
    let core = program.kernel_core(&["null"]);
    let id = open(&core).modules().program().unwrap().build_id().unwrap().to_string();
    run(&mut program.command("mv program original"));
    run(&mut program.command("gcc -g -O1 -o program crash.c"));

    let dump = Dump::open(&core, Some(&program.path), Locator::default()).unwrap();
    assert!(frames(&dump, dump.crash().thread)[0].place.is_none());
    let told = dump.warnings().join("\n");
    assert!(
        told.contains(&id) && told.contains("another build") && told.contains("debugDirs"),
        "{told}"
    );

    let original = program.folder().join("original");
    assert_eq!(
        user_stack(&Dump::open(&core, Some(&original), Locator::default()).unwrap()),
        null_stack(&program)
    );
    fs::copy(&original, core.with_file_name("program")).unwrap();
    assert_eq!(user_stack(&open(&core)), null_stack(&program));
}

#[test]
fn a_rebuilt_program_without_a_build_id_is_known_by_its_headers() {
    let program = build("crash.c", "gcc -g -Wl,--build-id=none");
    let core = program.kernel_core(&["null"]);
    assert!(open(&core).warnings()[0].contains("no build id"));
    run(&mut program.command("gcc -g -O1 -Wl,--build-id=none -o program crash.c"));
    assert!(open(&core).modules().program().unwrap().module().is_none());
}

#[test]
fn a_missing_library_is_named_and_the_stack_goes_on_beyond_it() {
    for optimisation in ["-O0", "-O2"] {
        let program = build("crash.c", &format!("gcc -g {optimisation}"));
        let library = run(&mut program.command("gcc -print-file-name=libc.so.6"));
        let copy = program.folder().join("libc.so.6");
        fs::copy(library.trim(), &copy).unwrap();
        run(&mut program
            .command(&format!("gcc -g {optimisation} -o program crash.c -Wl,-rpath,$ORIGIN")));
        let core = program.kernel_core(&["assert"]);
        let expected = user_stack(&open(&core));

        let sysroot = program.folder().join("root");
        let moved = sysroot.join(copy.strip_prefix("/").unwrap());
        fs::create_dir_all(moved.parent().unwrap()).unwrap();
        fs::rename(&copy, moved).unwrap();
        let dump = open(&core);
        assert!(dump.warnings()[0].contains("libc.so.6 with build id"), "{:?}", dump.warnings());
        assert_eq!(user_stack(&dump), expected, "{optimisation}");
        assert!(crate::support::user_frames(&dump)[0].physical.is_guessed);

        let dump =
            Dump::open(&core, None, Locator { sysroot: Some(sysroot), ..Locator::default() })
                .unwrap();
        assert_eq!((user_stack(&dump), dump.warnings()), (expected, vec![]));
    }
}

#[test]
fn a_truncated_core_shows_what_it_holds() {
    let program = build("crash.c", "gcc -g");
    for core in [program.kernel_core(&["null"]), program.gcore(&["null"]).0] {
        let file = fs::File::options().write(true).open(&core).unwrap();
        file.set_len(file.metadata().unwrap().len() / 2).unwrap();
        let dump = open(&core);
        assert!(dump.summary().truncated && dump.summary().to_string().contains("is truncated"));
        // gcore writes the registers last, and the kernel first.
        if dump.registers(dump.crash().thread).is_ok() {
            assert_eq!(user_stack(&dump), null_stack(&program)[..1]);
        }
    }
}

#[test]
fn what_is_no_dump_is_refused_with_the_cause() {
    let program = build("crash.c", "gcc");
    let core = fs::read(program.kernel_core(&["null"])).unwrap();
    let patched =
        |offset: usize, byte: u8| [&core[..offset], &[byte], &core[offset + 1..4096]].concat();
    let compressed_text = program.command("gzip -c crash.c").output().unwrap().stdout;
    for (bytes, words) in [
        (Vec::new(), "empty, not a crash dump"),
        (fs::read(&program.path).unwrap(), "a program or library, not a crash dump"),
        (compressed_text, "not a crash dump"),
        (patched(18, 243), "a dump of RISC-V"),
        (patched(4, 1), "a dump of a 32-bit machine"),
        (core[..100].to_vec(), "damaged or truncated"),
    ] {
        let path = program.folder().join("core.1");
        fs::write(&path, bytes).unwrap();
        let error = Dump::open(&path, None, Locator::default()).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
        assert_eq!(is_dump(&path), !words.contains("not a crash dump"));
    }
}

#[test]
fn a_pack_is_private_and_takes_no_source_from_outside_its_root() {
    let program = build("crash.c", "gcc -g");
    let dump = open(&program.kernel_core(&["null"]));
    let (root, pack) = (program.folder().join("root"), program.folder().join("out.spool"));
    fs::create_dir(&root).unwrap();
    dump.pack(&pack, &root).unwrap();
    assert!(is_dump(&pack));
    assert_eq!(fs::metadata(&pack).unwrap().permissions().mode() & 0o777, 0o600);
    let trace = backspool_trace_format::file::Trace::open(&pack).unwrap();
    assert!(trace.files().iter().all(|file| !file.path.ends_with(b"crash.c")));
}
