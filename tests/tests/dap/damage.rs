//! Damaged debug info loses only what it described.

use std::fs;
use std::ops::Range;

use backspool_tests::dap::Editor;
use backspool_tests::{Scratch, compile};
use object::{Object, ObjectSection};
use serde_json::json;

use crate::source;

/// The first unit's part of each section that is made of units.
fn first_parts(program: &[u8]) -> [Range<usize>; 3] {
    let file = object::File::parse(program).unwrap();
    [".debug_info", ".debug_line", ".debug_aranges"].map(|name| {
        let start = file.section_by_name(name).unwrap().file_range().unwrap().0 as usize;
        start..start + 4 + u32::from_le_bytes(*program[start..].first_chunk().unwrap()) as usize
    })
}

#[test]
fn the_unit_beside_a_damaged_one_is_debugged_as_ever() {
    let (scratch, source) = (Scratch::new(), source("two_units.c"));
    let [first, second] =
        ["-DDAMAGED", "-DSOUND"].map(|it| compile(&source.path, &["-g", "-c", it]));
    let link = scratch.command("gcc").args([first, second]).args(["-o", "program"]).status();
    assert!(link.unwrap().success());
    let path = scratch.path("program");
    let original = fs::read(&path).unwrap();
    for seed in 0..12 {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), original.clone());
        let part = first_parts(&original)[seed as usize % 3].clone();
        // All of it but its length, its header alone, or bytes here and there.
        match seed / 3 {
            0 => random.fill(&mut bytes[part.start + 4..part.end]),
            1 => random.fill(&mut bytes[part.start + 4..part.start + 12]),
            _ => (0..8).for_each(|_| bytes[random.usize(part.start + 4..part.end)] = random.u8(..)),
        }
        fs::write(&path, bytes).unwrap();
        println!("seed {seed}");
        let trace = scratch.record(&[], ["./program"]).trace;
        let mut editor = Editor::open(&scratch, json!({"trace": trace}));
        assert_eq!((editor.label(), editor.variable("twice")), ("abort".into(), "14".into()));
        let frames = editor.frames();
        let main = frames.iter().position(|frame| frame["name"] == "main").unwrap();
        assert_eq!(frames[main - 2]["name"], "sound");
        assert_eq!(frames[main]["line"], source.line("call"));
        let scopes = editor.ask("scopes", json!({"frameId": frames[main - 1]["id"]}));
        for scope in scopes["scopes"].as_array().unwrap() {
            editor.children(scope);
        }
        editor.break_at(&source, &["call", "twice"]);
        for label in ["twice", "call"] {
            assert_eq!(editor.go("reverseContinue"), "breakpoint");
            assert_eq!(editor.label(), label);
        }
        assert_eq!(editor.variable("pair"), "{left = 3, right = 4}");
        editor.go("stepIn");
        assert_eq!(editor.take_output("important"), "");
    }
}
