//! Programs, debug files and sources in the trace, and the cache that they come from.

use std::fs;
use std::os::unix::fs::symlink;

use backspool_tests::{Scratch, run};

use crate::{column, info, names_in};

#[test]
fn the_checkouts_sources_and_separate_debug_files_are_stored() {
    let scratch = Scratch::new();
    let checkout = scratch.path("my chëckout");
    for folder in [".git", "build"] {
        fs::create_dir_all(checkout.join(folder)).unwrap();
    }
    fs::write(scratch.path("outside.h"), "static int three(void) { return 3; }\n").unwrap();
    symlink("../outside.h", checkout.join("link.h")).unwrap();
    let source = "#include \"link.h\"\r\nint main(void) { return three(); } /* \u{e9} */\r\n";
    fs::write(checkout.join("main.c"), source).unwrap();
    let script = "gcc -g ../main.c -o main && objcopy --only-keep-debug main main.debug \
        && objcopy --strip-debug --add-gnu-debuglink=main.debug main";
    run(scratch.command("sh").args(["-c", script]).current_dir(checkout.join("build")))
        .assert_code(0);

    // The second time, the list of companions comes from the cache.
    for _ in 0..2 {
        let (mut command, trace) = scratch.recorder(&[]);
        run(command.current_dir(checkout.join("build")).arg("./main")).assert_code(3);
        let files = info(&scratch, &trace)["stored_files"].take();
        let companions = column(&files, "role").into_iter().zip(column(&files, "path"));
        let companions: Vec<_> = companions.filter(|(role, _)| *role != "mapped").collect();
        assert!(
            matches!(companions[..], [("debug", debug), ("source", source)]
                if debug.ends_with(".debug") && source.ends_with("main.c")),
            "{companions:?}"
        );
    }
}

#[test]
fn the_cache_changes_nothing_even_when_it_is_spoiled_or_missing() {
    let scratch = Scratch::new();
    let stored = |cache: &str| {
        let (mut command, trace) = scratch.recorder(&[]);
        run(command.env("XDG_CACHE_HOME", scratch.path(cache)).arg("true")).assert_code(0);
        scratch.verify(&trace).assert_code(0);
        info(&scratch, &trace)["stored_files"].take()
    };
    let cold = stored("cache");
    let folder = scratch.path("cache/backspool/files");
    assert!(names_in(&folder).iter().any(|name| name.contains("pieces")));
    assert_eq!(stored("cache"), cold);
    let spoilers: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes.truncate(bytes.len() / 2), |bytes| bytes[2] ^= 16, |bytes| bytes[1000] ^= 1];
    for spoil in spoilers {
        for name in names_in(&folder).iter().filter(|name| name.contains("pieces")) {
            let mut bytes = fs::read(folder.join(name)).unwrap();
            spoil(&mut bytes);
            fs::write(folder.join(name), bytes).unwrap();
        }
        assert_eq!(stored("cache"), cold);
    }
    fs::write(scratch.path("not a folder"), "").unwrap();
    assert_eq!(stored("not a folder"), cold);
}

#[test]
fn a_new_file_with_an_old_ones_path_and_inode_is_no_change() {
    let scratch = Scratch::new();
    let script = "cp /bin/echo tool; ./tool one; sleep 0.3; rm tool; cp /bin/true tool";
    assert_eq!(scratch.record(&[], ["sh", "-c", script]).outcome.assert_code(0).stderr_text(), "");
}

#[test]
fn a_program_that_the_command_overwrites_is_stored_as_it_ran() {
    let scratch = Scratch::new();
    let script = "cp /bin/echo tool; ./tool one; cat /bin/true > tool; ./tool two; rm tool";
    let recording =
        scratch.record(&["--keep", "failed"], ["sh", "-c", &format!("{script}; exit 1")]);
    assert_eq!(
        (&recording.outcome.stdout[..], &recording.outcome.stderr[..]),
        (&b"one\n"[..], &b""[..])
    );
    scratch.assert_replays(&recording);
}
