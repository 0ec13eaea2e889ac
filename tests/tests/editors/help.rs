//! Help and man pages.

use backspool_tests::{Scratch, run};

#[test]
fn every_command_has_an_example_and_a_man_page() {
    let scratch = Scratch::new();
    run(scratch.backspool("manual").arg("man")).assert_code(0);
    let overview = run(&mut scratch.backspool("--help")).stdout_text();
    let listing = overview.split("Commands:\n").nth(1).unwrap().lines();
    let commands: Vec<_> = listing.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.len() > 10 && overview.contains("\nExample"), "{overview}");
    for command in commands.into_iter().filter(|&command| command != "help") {
        let help = run(scratch.backspool(command).arg("--help")).stdout_text();
        let example = help.split_once("\nExample").map(|(_, example)| example);
        assert!(example.is_some_and(|it| it.contains(&format!("backspool {command}"))), "{help}");
        let page = std::fs::read_to_string(scratch.path(format!("man/backspool-{command}.1")));
        assert!(page.unwrap().contains("Example"), "{command}");
    }
}
