//! What a debug console asks for, in `plain.c`: completions, layouts and log messages.

use backspool_debugger::expression::{check_log_message, check_syntax};
use backspool_debugger::values::{Error, Format};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::expectations::Crashed;

pub fn check(crashed: &Crashed) {
    let (inspector, frame) = (crashed.inspector(), crashed.frame("main"));
    let complete = |text: &str| {
        let completions = inspector.completions(text, Some(&frame)).into_iter();
        completions.map(|it| format!("{}{}", &text[..it.start], it.text)).collect::<Vec<_>>()
    };
    assert_eq!(complete("1 + poi"), ["1 + points"]);
    assert_eq!(complete("glo"), ["global"]);
    assert_eq!(complete("-ring.next->"), ["-ring.next->value", "-ring.next->next"]);
    assert_eq!(complete("len(points[tiny + 129].y"), ["len(points[tiny + 129].y"]);
    assert_eq!(complete("$rs"), ["$rsp"]);

    let layout = "node: size 16, alignment 8\n       0      4  value: int\n       4      4  (padding)\n       8      8  next: node *\n";
    assert_eq!(inspector.type_layout("struct node", Some(&frame)).unwrap(), layout);
    assert_eq!(inspector.type_layout("*ring.next", Some(&frame)).unwrap(), layout);

    assert_eq!(
        inspector.log_message("{{{global}}} {buffer} {buffer == \"}\"} {points[0]} {nope}", &frame),
        "{42} abc false {x = 1, y = 2} <nothing named `nope` is in scope>"
    );

    let hexadecimal = Format { hexadecimal: true, ..Format::default() };
    assert_eq!(
        inspector.evaluate("global", None).unwrap().summary(&inspector, hexadecimal),
        "0x2a"
    );
    let storage =
        |text| inspector.evaluate(text, Some(&frame)).unwrap().storage().map(|span| span.length);
    assert_eq!(
        [storage("matrix"), storage("flags.low"), storage("tiny + 1")],
        [Some(24), Some(1), None]
    );

    let words = "points ring flags vast precise buffer function NULL 0 1 -1 1e400 0xffffffffffffffffffffffffffffffff \
        'a' \"é\" $sp . .. -> [ ] ( ) * & + - / % << ! ? : == < sizeof as (int) (u128) (void*) (char[0]) (node) len( .first() é";
    let texts = proptest::collection::vec(
        proptest::sample::select(words.split(' ').collect::<Vec<_>>()),
        1..7,
    );
    let config = Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let never_panics = |words: Vec<&str>| {
        let text = words.join(" ");
        let shown = inspector.evaluate(&text, Some(&frame)).map(|value| crashed.summary(&value));
        inspector.completions(&text, Some(&frame));
        prop_assert!(shown.is_err() || check_syntax(&text).is_ok(), "{text}");
        Ok(())
    };
    TestRunner::new(config).run(&texts, never_panics).unwrap();
}

#[test]
fn syntax_is_checked_without_a_frame() {
    assert_eq!(check_syntax("(Node *)p->next != NULL && v[i..].len() as u8 > 0"), Ok(()));
    assert_eq!(check_syntax("a +"), Err(Error::Syntax { column: 4, expected: "a value" }));
    assert!(
        check_syntax(&"(".repeat(10_000)).is_err() && check_syntax(&"-".repeat(10_000)).is_err()
    );
    assert_eq!(check_log_message("{{ {a} }}"), Ok(()));
    assert_eq!(check_log_message("{a"), Err(Error::UnclosedBrace));
}
