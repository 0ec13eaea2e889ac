//! A condition that is compiled into the running code holds just where its bytecode says.

use std::ops::ControlFlow;

use backspool_replayer::{
    Breakpoint, Condition, Control, Observed, Operation, Operator, ProbeId, Probes, Replay,
};
use backspool_trace_format::{Address, Gpr};
use fastrand::Rng;

use crate::support::{EVENTFUL, breaking_at, count};

struct Shown<'a>(&'a Replay);

impl Observed for Shown<'_> {
    fn general(&self) -> &[u64; 16] {
        &self.0.threads()[&self.0.running_thread()].general
    }

    fn fs_base(&self) -> u64 {
        self.0.threads()[&self.0.running_thread()].fs_base
    }

    fn load(&self, address: Address, bytes: &mut [u8]) -> bool {
        self.0.read_memory(address, bytes).unwrap() == bytes.len()
    }
}

/// Operations that push one value, which often depends on the round.
fn value(random: &mut Rng, depth: u32) -> Vec<Operation> {
    use Operation::*;
    use Operator::*;
    const OPERATORS: [Operator; 16] = [
        Add,
        Subtract,
        Multiply,
        DivideSigned,
        DivideUnsigned,
        RemainderSigned,
        RemainderUnsigned,
        And,
        Or,
        Xor,
        ShiftLeft,
        ShiftRightSigned,
        ShiftRightUnsigned,
        Equal,
        LessSigned,
        LessUnsigned,
    ];
    let (choice, small) = (random.u64(..if depth == 0 { 5 } else { 14 }), random.u8(..64));
    let mut operand = || value(random, depth.saturating_sub(1));
    let operator = Binary(OPERATORS[usize::from(small % 16)]);
    match choice {
        0 => vec![Constant(u64::from(small).wrapping_sub(20))],
        1 => vec![Register(Gpr::Rdi as u8), Constant(20), Binary(Subtract)],
        2 => vec![Register(small % 16)],
        3 => vec![Constant(EVENTFUL.symbol("racy").start.0), Load(1 << (small % 4))],
        4 => vec![FsBase, Load(8), Constant(20), Binary(ShiftRightUnsigned)],
        5 => [operand(), vec![[SignExtend, ZeroExtend][usize::from(small % 2)](small / 2 + 1)]]
            .concat(),
        6 => [operand(), vec![[IsZero, Load(4)][usize::from(small < 8)]]].concat(),
        7 => [operand(), operand(), vec![Swap, operator]].concat(),
        8 => [operand(), vec![Duplicate], operand(), vec![operator, Swap, Drop]].concat(),
        9 => {
            let (test, yes, no) = (operand(), operand(), operand());
            let (over_yes, over_no) = (SkipIfZero(yes.len() as u16 + 1), Skip(no.len() as u16));
            [test, vec![over_yes], yes, vec![over_no], no].concat()
        }
        _ => [operand(), operand(), vec![operator]].concat(),
    }
}

#[test]
fn random_conditions_hit_where_the_bytecode_holds() {
    let (visit, mut replay, mut random) =
        (EVENTFUL.breakpoint("visit"), EVENTFUL.replay(), Rng::with_seed(3));
    let conditions: Vec<Condition> = (0..150)
        .map(|_| {
            let bit = Operation::Constant(1 << [0, 0, 1, 3, 63][random.usize(..5)]);
            Condition([value(&mut random, 3), vec![bit, Operation::Binary(Operator::And)]].concat())
        })
        .chain(
            [vec![Operation::Drop], vec![Operation::Constant(0), Operation::Load(3)]]
                .map(Condition),
        )
        .collect();
    let mut expected = vec![0; conditions.len()];
    let weigh = |replay: &Replay, _: &_| {
        for (condition, count) in conditions.iter().zip(&mut expected) {
            *count += usize::from(condition.holds(&Shown(replay)));
        }
        ControlFlow::Continue(())
    };
    let whole = replay.start()..=replay.end();
    replay.visit_hits(whole, &breaking_at(visit.clone()), &Control::default(), weigh).unwrap();
    assert!(
        expected.iter().filter(|&&count| (1..120).contains(&count)).count() > 30,
        "{expected:?}"
    );

    // Alone, so that no other stops the machine for it. The replay itself checks that registers survive.
    let with = |index: usize| Breakpoint {
        id: ProbeId(index as u64),
        condition: conditions[index].clone(),
        ..visit.clone()
    };
    for (index, &expected) in expected.iter().enumerate() {
        assert_eq!(count(&replay, &breaking_at(with(index))), expected, "{:?}", conditions[index]);
    }
    let all = Probes { breakpoints: (0..150).map(with).collect(), ..Probes::default() };
    assert_eq!(count(&replay, &all), expected[..150].iter().sum::<usize>());
}

#[test]
fn weighing_a_condition_at_every_instruction_changes_nothing() {
    let (work, replay) = (EVENTFUL.symbol("work"), EVENTFUL.replay());
    let condition = Condition(vec![
        Operation::Register(Gpr::Rsp as u8),
        Operation::Constant(3),
        Operation::Binary(Operator::DivideSigned),
        Operation::IsZero,
    ]);
    let at = |offset| Breakpoint {
        condition: condition.clone(),
        ..Breakpoint::new(ProbeId(1), work.start + offset)
    };
    assert_eq!(
        count(
            &replay,
            &Probes { breakpoints: (0..work.length).map(at).collect(), ..Probes::default() }
        ),
        0
    );
}
