//! A condition's bytecode gives what the evaluator does.

use backspool_debugger::stack::Frame;
use backspool_debugger::symbols::BreakpointSite;
use backspool_debugger::target::{Address, Target};
use backspool_debugger::values::{Error, Inspector, Scope};
use backspool_replay_engine::condition::Observed;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::expectations::Crashed;

/// A frame, as the replay worker would see it.
struct Machine<'a> {
    target: &'a dyn Target,
    general: [u64; 16],
    fs_base: u64,
}

impl Observed for Machine<'_> {
    fn general(&self) -> &[u64; 16] {
        &self.general
    }

    fn fs_base(&self) -> u64 {
        self.fs_base
    }

    fn load(&self, address: Address, bytes: &mut [u8]) -> bool {
        self.target.read_exact(address, bytes).is_ok()
    }
}

/// What the bytecode says, if the condition compiles: nothing where it fails.
fn filter(
    target: &dyn Target,
    inspector: &Inspector,
    frame: &Frame,
    text: &str,
) -> Option<Option<bool>> {
    let site = BreakpointSite {
        address: frame.physical.lookup_address(),
        module: frame.module().unwrap().clone(),
        place: frame.place.clone(),
        function: frame.function.clone(),
    };
    let registers = frame.registers();
    let names = "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15".split(' ');
    let general: Vec<_> =
        names.map(|name| registers.named(name).map_or(0, |it| it.low_bits())).collect();
    let machine = Machine {
        target,
        general: general.try_into().unwrap(),
        fs_base: registers.thread_pointer().unwrap().0,
    };
    Some(inspector.compile_condition(text, &site)?.evaluate(&machine).map(|value| value != 0))
}

/// Tries random conditions on the frame's variables, and returns how many compiled.
pub fn check_random(target: &dyn Target, inspector: &Inspector, frame: &Frame, seed: u64) -> usize {
    let scopes = [Scope::Arguments, Scope::Locals, Scope::Statics];
    let variables = scopes.into_iter().flat_map(|scope| inspector.variables(frame, scope));
    let parts = variables.flat_map(|variable| {
        let value = variable.value.clone();
        [vec![variable], value.named_children(inspector), value.indexed_children(inspector, 0, 2)]
            .concat()
    });
    let mut leaves: Vec<_> =
        parts.filter_map(|part| Some(part.value.evaluate_name()?.to_owned())).collect();
    leaves.retain(|leaf| inspector.holds(&format!("{leaf} | 1 != 0"), frame).is_ok());
    let literals = [
        "0",
        "1",
        "(-1)",
        "7",
        "200",
        "31",
        "2147483647",
        "9223372036854775807",
        "3u64",
        "$rdi",
        "$eax",
    ];
    leaves.extend(literals.map(String::from));
    let tree = select(leaves).prop_recursive(3, 8, 2, |inner| {
        let operators = "+ - * / % << >> & | ^ == != < <= > >=".split(' ').collect::<Vec<_>>();
        let unary = select(vec!["-", "!", "~", "(i8)", "(u16)", "(i64)", "(u64)"]);
        prop_oneof![
            3 => (inner.clone(), select(operators), inner.clone()).prop_map(|(left, operator, right)| format!("({left} {operator} {right})")),
            1 => (unary, inner).prop_map(|(operator, operand)| format!("({operator}{operand})")),
        ]
    });
    let mut runner =
        TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    let mut compiled = 0;
    for _ in 0..40 {
        let text = tree.new_tree(&mut runner).unwrap().current();
        // Comparing with the evaluator's own result checks every bit of it.
        let value = inspector
            .evaluate(&text, Some(frame))
            .map(|value| value.summary(inspector, Default::default()));
        for text in value.iter().map(|value| format!("{text} == ({value})")).chain([text.clone()]) {
            let Some(filtered) = filter(target, inspector, frame, &text) else { continue };
            match inspector.holds(&text, frame) {
                Ok(holds) => {
                    assert!(filtered.is_none_or(|filtered| filtered == holds), "{text} is {holds}")
                }
                Err(Error::Overflow | Error::DivisionByZero | Error::Shift) => {
                    assert_eq!(filtered, None, "{text}")
                }
                Err(_) => {}
            }
            compiled += usize::from(filtered.is_some());
        }
    }
    compiled
}

/// Each of `conditions` is true in the frame, and both it and its opposite are decided by bytecode.
pub fn check_compiled(crashed: &Crashed, function: &str, conditions: &[&str]) {
    let (inspector, frame) = (crashed.inspector(), crashed.frame(function));
    for condition in conditions {
        for (text, truth) in [(condition.to_string(), true), (format!("!({condition})"), false)] {
            assert_eq!(inspector.holds(&text, &frame), Ok(truth), "{text}");
            assert_eq!(
                filter(&crashed.dump, &inspector, &frame, &text),
                Some(Some(truth)),
                "{text}"
            );
        }
    }
}

pub fn check_partly_compiled(crashed: &Crashed) {
    let (inspector, frame) = (crashed.inspector(), crashed.frame("main"));
    let filter = |text| filter(&crashed.dump, &inspector, &frame, text);
    assert_eq!(filter("buffer == \"abc\" && global == 41"), Some(Some(false)));
    assert_eq!(filter("buffer == \"abc\" || global == 41"), None);
    assert_eq!(filter("single > 0"), None);
    assert_eq!(filter("null->value == 1"), Some(None));
    assert_eq!(filter("null && null->value == 1"), Some(Some(false)));
}
