//! Far pages and keys of containers that have to be walked.

use std::time::Duration;

use serde_json::json;

use crate::Recorded;

fn check(program: &str) {
    let recorded = Recorded::new(program, &["-g", "-O"], &[]);
    let mut editor = recorded.open("failure");
    let printed = editor.take_output("stdout");
    assert!(printed.lines().count() > 60, "{printed}");
    // With a pause, another thread walks too.
    for pause in [0, 110] {
        editor.go_with("stepBack", json!({"granularity": "instruction"}));
        let variables = editor.variables();
        std::thread::sleep(Duration::from_millis(pause));
        for line in printed.lines().rev() {
            let [name, index, element] = line.split(' ').collect::<Vec<_>>()[..] else { panic!() };
            let container = variables.iter().find(|variable| variable["name"] == name).unwrap();
            let (reference, start) =
                (&container["variablesReference"], index.parse::<u32>().unwrap());
            let page = json!({"variablesReference": reference, "start": start, "count": 1});
            assert_eq!(editor.ask("variables", page)["variables"][0]["value"], element, "{line}");
        }
    }
    for (expression, expected) in [
        ("hashed.contains(4000) && !hashed.contains(4001)", "true"),
        ("ordered.contains(4000) && !ordered.contains(4001)", "true"),
        (r#"hashed_names["key 15838"] + ordered_names["key 31676"]"#, "47514"),
        (r#"hashed_names.contains("key") || ordered_names.contains("key")"#, "false"),
        ("huge[0] + huge[1099999]", "1100001"),
        ("huge.contains(1100000)", "false"),
    ] {
        assert_eq!(editor.evaluate(expression), expected, "{expression}");
    }
}

#[test]
fn long_containers_of_rust() {
    check("containers.rs");
}

#[test]
fn long_containers_of_cpp() {
    check("containers.cpp");
}
