//! Looking at one moment: variables, memory, code, modules and sources.

use std::fs;

use backspool_tests::dap::{Editor, Source};
use backspool_tests::{Scratch, compile};
use serde_json::{Value, json};

use crate::{Recorded, UNOPTIMISED, source};

#[test]
fn scopes_have_hints_and_values_are_read_only() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("factorial_return");
    let scopes = editor.scopes();
    let hints: Vec<_> = scopes.iter().filter_map(|it| it["presentationHint"].as_str()).collect();
    assert_eq!(hints, ["arguments", "locals", "registers"]);
    let argument = editor.children(&scopes[0]).remove(0);
    assert_eq!([&argument["name"], &argument["value"], &argument["evaluateName"]], ["n", "1", "n"]);
    assert_eq!(argument["presentationHint"]["attributes"], json!(["readOnly"]));

    let groups = editor.children(scopes.last().unwrap());
    let names: Vec<_> = groups.iter().map(|group| &group["name"]).collect();
    assert_eq!(names, ["general", "flags", "segment", "x87", "vector"]);
    let general = editor.children(&groups[0]);
    let rip = general.iter().find(|register| register["name"] == "rip").unwrap();
    assert_eq!(rip["memoryReference"], editor.frame()["instructionPointerReference"]);
}

#[test]
fn a_long_array_comes_in_ranges_or_pages() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("print");
    let frame = editor.frame();
    let array = editor.ask("evaluate", json!({"expression": "many", "frameId": frame["id"]}));
    let mut node = array.clone();
    while node["variablesReference"] != 0 {
        let mut children = editor.children(&node);
        assert!(children.len() <= 100);
        node = children.pop().unwrap();
    }
    assert_eq!([&node["value"], &node["evaluateName"]], ["4", "many[99999]"]);

    let reference = &array["variablesReference"];
    let page = json!({"variablesReference": reference, "start": 99_998, "count": 10});
    assert_eq!(editor.ask("variables", page)["variables"][1]["value"], "4");
}

#[test]
fn memory_is_read_up_to_a_hole() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("print");
    let frame = editor.frame();
    let inbox = editor.ask("evaluate", json!({"expression": "inbox", "frameId": frame["id"]}));
    let reference = &inbox["memoryReference"];
    let read = editor.ask("readMemory", json!({"memoryReference": reference, "count": 4}));
    assert_eq!(read["data"], "bWFpbA==");
    let hole =
        editor.ask("readMemory", json!({"memoryReference": "0x20", "offset": -16, "count": 8}));
    assert_eq!((&hole["address"], &hole["unreadableBytes"]), (&json!("0x10"), &json!(8)));
}

#[test]
fn disassembly_has_exactly_the_count_asked_for() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("add");
    let pc = editor.frame()["instructionPointerReference"].clone();
    let mut disassemble = |reference: &Value, offset: i64, count: usize| {
        let arguments = json!({
            "memoryReference": reference, "instructionOffset": offset, "instructionCount": count,
        });
        let instructions = editor.ask("disassemble", arguments)["instructions"].take();
        assert_eq!(instructions.as_array().unwrap().len(), count);
        instructions
    };
    let instructions = disassemble(&pc, -200, 400);
    assert_eq!(instructions[200]["address"], pc);
    assert_eq!(instructions[200]["line"], recorded.source.line("add"));
    assert_eq!(instructions[197]["instruction"], "push rbp");
    assert_eq!(instructions[197]["symbol"], "add");
    assert_eq!(disassemble(&pc, -3, 1)[0], instructions[197]);
    assert_eq!(disassemble(&json!("0x10"), -200, 400)[0]["presentationHint"], "invalid");
}

#[test]
fn modules_have_units_and_symbols() {
    let recorded = Recorded::tour();
    let mut editor = recorded.open_on("add");
    let frame = editor.frame();
    let modules = editor.ask("modules", json!({}))["modules"].take();
    let module = modules.as_array().unwrap().iter().find(|it| it["id"] == frame["moduleId"]);
    assert_eq!(module.unwrap()["name"], "tour");

    let ids = [&frame["$__lldb_compileUnitId"]];
    let units =
        editor.ask("compileUnits", json!({"moduleId": frame["moduleId"], "compileUnitIds": ids}));
    assert_eq!(units["compileUnits"][0]["compileUnitPath"], json!(recorded.source.path));

    let arguments = json!({"moduleId": frame["moduleId"], "moduleName": "tour"});
    let symbols = editor.ask("__lldb_moduleSymbols", arguments)["symbols"].take();
    let total =
        symbols.as_array().unwrap().iter().find(|symbol| symbol["name"] == "total").unwrap();
    assert_eq!((&total["type"], &total["size"]), (&json!("Data"), &json!(8)));

    let sources = editor.ask("loadedSources", json!({}))["sources"].take();
    assert!(sources.as_array().unwrap().iter().any(|source| source["name"] == "tour.c"));
    let line = recorded.source.line("add");
    let arguments = json!({"source": frame["source"], "line": line});
    assert_eq!(editor.ask("breakpointLocations", arguments)["breakpoints"][0]["line"], line);
}

#[test]
fn sources_are_found_after_the_build_folder_is_gone() {
    let scratch = Scratch::new();
    let [built, checkout] = ["build on CI/src", "chéck out/src"].map(|folder| {
        fs::create_dir_all(scratch.path(folder)).unwrap();
        let path = scratch.path(folder).join("endings.cpp");
        fs::copy(source("endings.cpp").path, &path).unwrap();
        path
    });
    let (here, beside) = (std::env::current_dir().unwrap(), scratch.path("objects"));
    let out_of_tree = format!("-fdebug-prefix-map={}={}", here.display(), beside.display());
    let program = compile(&built, &[UNOPTIMISED, &[&out_of_tree]].concat());
    let trace = scratch.record(&[], [program.to_str().unwrap(), "uncaught"]).trace;
    fs::remove_file(built).unwrap();

    let mut editor = Editor::open(&scratch, json!({"trace": trace}));
    assert_eq!(editor.label(), "uncaught");
    editor.break_at(&Source::read(&checkout), &["handle"]);
    assert_eq!(editor.go("reverseContinue"), "breakpoint");
    assert_eq!(editor.frame()["source"]["path"], json!(checkout));
}
