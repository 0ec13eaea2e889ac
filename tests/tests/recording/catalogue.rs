//! Traces that the user did not name, and the small commands.

use backspool_tests::{Scratch, compile_text, run};
use serde_json::{Value, json};

use crate::{assert_refusal, column, names_in};

#[test]
fn unnamed_traces_are_listed_opened_and_removed() {
    let scratch = Scratch::new();
    let list = || -> Value {
        serde_json::from_slice(&run(scratch.backspool("ls").arg("--json")).assert_code(0).stdout)
            .unwrap()
    };
    run(scratch.backspool("info").arg("latest")).assert_code(125);
    let said = run(scratch.backspool("record").arg("false")).assert_code(1).stderr_text();
    run(scratch.backspool("record").args(["sh", "-c", "sleep 0.02; echo newest"])).assert_code(0);
    let traces = list();
    assert_eq!(column(&traces, "outcome"), ["exited with 0", "exited with 1"]);
    assert!(said.contains(column(&traces, "path")[1]));
    assert!(
        run(&mut scratch.backspool("ls")).stdout_text().contains("sh -c 'sleep 0.02; echo newest'")
    );
    assert_eq!(run(scratch.backspool("replay").arg("latest")).stdout, b"newest\n");

    std::fs::write(scratch.path("notes.txt"), "").unwrap();
    assert_refusal(
        &run(scratch.backspool("rm").args(["latest", "notes.txt"])),
        125,
        "not a .spool",
    );
    run(scratch.backspool("rm").arg(column(&traces, "name")[1])).assert_code(0);
    assert_eq!(column(&list(), "outcome"), ["exited with 0"]);
    run(scratch.backspool("rm").arg("--all")).assert_code(0);
    assert!(column(&list(), "name").is_empty());
}

const TWO_FAULTS: &str = r#"#include <assert.h>
int main(int count, char **arguments) {
    assert(count == 1);
    return *(volatile int *)8;
}
"#;

#[test]
fn equal_failures_are_grouped_whatever_becomes_of_the_index() {
    let (scratch, guest) = (Scratch::new(), compile_text("faults.c", TWO_FAULTS, &["-g"]));
    for arguments in [&["old"][..], &[], &["new"]] {
        run(scratch.backspool("record").arg(&guest).args(arguments));
        // File times are only as fine as the kernel's tick.
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let list = |cache: &str, field: &str| -> Value {
        let outcome =
            run(scratch.backspool("ls").arg("--json").env("XDG_CACHE_HOME", scratch.path(cache)));
        let traces: Vec<Value> = serde_json::from_slice(&outcome.assert_code(0).stdout).unwrap();
        traces.iter().map(|trace| trace[field].clone()).collect()
    };
    assert_eq!(list("cache", "group"), json!([1, 2, 1]));
    let locations = json!(["main at faults.c:3", "main at faults.c:4", "main at faults.c:3"]);
    assert_eq!(list("cache", "location"), locations);
    let folder = scratch.path("cache/backspool/catalogue");
    std::fs::write(folder.join(&names_in(&folder)[0]), "no database ".repeat(100)).unwrap();
    std::fs::write(scratch.path("not a folder"), "").unwrap();
    assert_eq!(
        [list("cache", "location"), list("not a folder", "location")],
        [locations.clone(), locations]
    );
    let table = run(&mut scratch.backspool("ls")).stdout_text();
    assert!(table.contains("2 × in main at faults.c:3: assertion failed: count == 1"), "{table}");

    run(scratch.backspool("rm").arg("--duplicates")).assert_code(0);
    assert_eq!(list("cache", "command"), json!([[guest, "new"], [guest]]));
}

#[test]
fn doctor_passes_a_machine_that_can_record() {
    let outcome = run(&mut Scratch::new().backspool("doctor"));
    assert!(outcome.assert_code(0).stdout_text().contains("ok       replay"));
}

#[test]
fn bash_completes_commands() {
    let script = "source <(\"$0\" completions bash); COMP_WORDS=(backspool rec); COMP_CWORD=1; \
        _backspool backspool rec backspool; echo \"${COMPREPLY[@]}\"";
    let outcome =
        run(Scratch::new().command("bash").args(["-c", script]).arg(backspool_tests::backspool()));
    assert_eq!(outcome.stdout_text(), "record\n");
}
