//! Random programs with random control flow, against a history that the CPU single-stepped.
//!
//! However a program is cut into units, stopped or probed, every stop must be a moment of that
//! history, at the position that an independent count of ticks gives it.

use std::collections::BTreeMap;

use backspool_runtime::{Exit, Fault, Mode, Watch};
use backspool_trace_format::{Address, Gpr, Position, Registers, Span, Ticks};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, OpAccess,
};

use crate::generator::{self, Program};
use crate::guest::{Guest, Place};
use crate::instructions::without_stale_address;
use crate::native::{self, Moment};
use crate::random::Random;

const STEPS: usize = 300;

struct History {
    program: Program,
    start: Registers,
    /// Each moment, with the instruction that comes next.
    moments: BTreeMap<Position, (Moment, Instruction)>,
    last: Position,
    fault: Option<Fault>,
    /// The data at the last moment.
    data: Vec<u8>,
}

/// The definition of a tick, written without the translator.
fn ticks(instruction: &Instruction) -> bool {
    match instruction.flow_control() {
        FlowControl::Return | FlowControl::IndirectBranch | FlowControl::IndirectCall => true,
        FlowControl::Next | FlowControl::Exception => false,
        _ => instruction.near_branch_target() <= instruction.ip(),
    }
}

impl History {
    /// `None` if the program jumps to where no instruction was put.
    fn of(guest: &mut Guest, random: &mut Random) -> Option<Self> {
        let place = random.pick(&Place::ALL);
        let program = generator::program(random, place);
        let mut start = random.registers(program.start);
        start[Gpr::Rsp] = program.stack.0;
        start.flags &= !(1 << 10);
        guest.set_code(program.start, &program.code);
        guest.set_data(place, &program.data);
        let run = native::run(&start, STEPS);
        let first = Moment { general: start.general, pc: start.pc, flags: start.flags };
        let (mut moments, mut last) = (BTreeMap::new(), Position::default());
        let mut previous: Option<Instruction> = None;
        let stepped = run.moments.len() - usize::from(run.fault.is_some());
        for &moment in [&first].into_iter().chain(&run.moments[..stepped]) {
            let code = program.code.get(moment.pc.0.checked_sub(program.start.0)? as usize..)?;
            let instruction =
                Decoder::with_ip(64, code, moment.pc.0, DecoderOptions::NONE).decode();
            last.ticks.0 += u64::from(previous.as_ref().is_some_and(ticks));
            last.pc = moment.pc;
            // Each round of a `rep` traps, but it is one step.
            if moments.contains_key(&last) && moment == *run.moments.last()? {
                return None;
            }
            moments.entry(last).or_insert((moment, instruction));
            previous = Some(instruction);
        }
        let (fault, data) = (run.fault.map(without_stale_address), guest.data(place));
        Some(Self { program, start, moments, last, fault, data })
    }

    fn restart(&self, guest: &mut Guest) {
        guest.set_data(self.program.place, &self.program.data);
        guest.load(&self.start);
        guest.machine.ticks = Ticks(0);
    }

    #[track_caller]
    fn check(&self, guest: &Guest) {
        let machine = &guest.machine;
        let actual = Moment { general: *machine.general(), pc: machine.pc, flags: machine.flags };
        let expected = self.moments.get(&machine.position()).map(|entry| entry.0);
        let (position, code) = (machine.position(), &self.program.code);
        assert!(
            Some(actual) == expected,
            "at {position}: {actual:x?}\nnot {expected:x?}\n{code:02x?}"
        );
    }

    /// Goes to the last moment, `stride` ticks at a time. Returns the probes that stopped it.
    /// Returns `None` if a budget was overrun past the end, which a recording may do.
    fn follow(&self, guest: &mut Guest, mode: Mode, stride: u64) -> Option<Vec<(Position, Exit)>> {
        let mut stops = Vec::new();
        while guest.machine.position() < self.last {
            let limit = Ticks(guest.machine.ticks.0 + stride).min(self.last.ticks);
            let walks = guest.machine.ticks == limit;
            let exit = match self.fault {
                Some(_) if limit == self.last.ticks => guest.machine.run_until(Ticks(u64::MAX)),
                _ if walks => guest.machine.walk_to(self.last.pc),
                _ => guest.machine.run_until(limit),
            };
            if mode == Mode::Record && self.fault.is_none() && guest.machine.position() > self.last
            {
                return None;
            }
            self.check(guest);
            match exit {
                Exit::Arrived if mode != Mode::Record => assert_eq!(guest.machine.ticks, limit),
                Exit::Arrived => assert!(guest.machine.ticks >= limit),
                Exit::Fault(fault) => {
                    assert_eq!(Some(without_stale_address(fault)), self.fault);
                    assert_eq!(guest.machine.position(), self.last);
                }
                _ if guest.machine.position() == self.last => {}
                _ => stops.push((guest.machine.position(), exit)),
            }
        }
        assert!(guest.data(self.program.place) == self.data, "other memory");
        Some(stops)
    }

    fn before_last(&self) -> impl Iterator<Item = (Position, &Moment, &Instruction)> {
        self.moments.range(..self.last).map(|(position, entry)| (*position, &entry.0, &entry.1))
    }
}

fn for_histories(seed: u64, mode: Mode, mut test: impl FnMut(&mut Guest, &History, &mut Random)) {
    let (mut guest, mut random) = (Guest::new(mode, false), Random(seed));
    let mut counts = BTreeMap::new();
    for number in 0..400 {
        if number == 200 {
            guest = Guest::new(mode, true);
        }
        let Some(history) = History::of(&mut guest, &mut random) else { continue };
        test(&mut guest, &history, &mut random);
        let kinds = history.before_last().map(|(_, _, instruction)| {
            format!(
                "{:?}{}",
                instruction.flow_control(),
                if ticks(instruction) { " ticks" } else { "" }
            )
        });
        for kind in kinds.chain(history.fault.map(|_| "Fault".to_owned())) {
            *counts.entry(kind).or_insert(0) += 1;
        }
    }
    eprintln!("{counts:?}");
    assert!(counts.len() == 11 && counts.values().all(|&count| count >= 30));
}

fn stops_anywhere(seed: u64, mode: Mode) {
    let mut finished = 0;
    for_histories(seed, mode, |guest, history, random| {
        // Later rounds find units made, linked and in the tables.
        for stride in [1000, 1000, 1, 2 + random.below(9)] {
            history.restart(guest);
            finished += u32::from(history.follow(guest, mode, stride).is_some());
        }
    });
    assert!(finished > 800, "{finished}");
}

#[test]
fn a_recording_follows_the_history() {
    crate::isolated(|| stops_anywhere(1, Mode::Record));
}

#[test]
fn a_plain_recording_follows_the_history() {
    crate::isolated(|| stops_anywhere(2, Mode::RecordPlainly));
}

#[test]
fn a_replay_stops_at_exactly_its_budget() {
    crate::isolated(|| stops_anywhere(3, Mode::Replay));
}

#[test]
fn steps_and_walks_visit_the_history() {
    crate::isolated(|| {
        for_histories(4, Mode::Replay, |guest, history, random| {
            history.restart(guest);
            for &position in history.moments.keys().skip(1) {
                assert_eq!(guest.machine.step(), Exit::Arrived);
                assert_eq!(guest.machine.position(), position);
                history.check(guest);
            }
            history.restart(guest);
            for &position in history.moments.keys().filter(|_| random.one_in(9)) {
                assert_eq!(guest.machine.run_until(position.ticks), Exit::Arrived);
                assert_eq!(guest.machine.walk_to(position.pc), Exit::Arrived);
                assert_eq!(guest.machine.position(), position);
                history.check(guest);
            }
        });
    });
}

#[test]
fn breakpoints_stop_at_every_visit_and_change_no_tick() {
    crate::isolated(|| {
        let mut hits = 0;
        for_histories(5, Mode::Replay, |guest, history, random| {
            let visited: Vec<Address> =
                history.moments.keys().map(|position| position.pc).collect();
            for count in [0, 1, 4, 0, 2] {
                let addresses: Vec<Address> = (0..count).map(|_| random.pick(&visited)).collect();
                history.restart(guest);
                guest.machine.set_breakpoints(&addresses);
                let expected =
                    history.before_last().filter(|entry| addresses.contains(&entry.0.pc));
                let expected: Vec<_> = expected.map(|entry| (entry.0, Exit::Breakpoint)).collect();
                hits += expected.len();
                assert_eq!(
                    history.follow(guest, Mode::Replay, 1 + random.below(50)),
                    Some(expected)
                );
            }
        });
        assert!(hits > 5000, "{hits}");
    });
}

fn touches(moment: &Moment, instruction: &Instruction, watch: Watch) -> bool {
    let value = |register: iced_x86::Register, _, _| {
        Some(if register.is_gpr() { moment.general[register.full_register().number()] } else { 0 })
    };
    let rounds = if instruction.has_rep_prefix() { moment.general[Gpr::Rcx as usize] } else { 1 };
    InstructionInfoFactory::new().info(instruction).used_memory().iter().any(|used| {
        let length = rounds * used.memory_size().size().max(1) as u64;
        let span = Span::new(Address(used.virtual_address(0, value).unwrap()), length);
        let is_read = matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
        (watch.reads || !is_read) && span.intersection(watch.span).is_some()
    })
}

#[test]
fn watches_stop_at_every_access_and_change_no_tick() {
    crate::isolated(|| {
        let mut hits = 0;
        for_histories(6, Mode::Replay, |guest, history, random| {
            for area in [history.program.stack - 32, history.program.variables] {
                let span = Span::new(area + random.below(32), 1 + random.below(16));
                let watch = Watch { span, reads: random.one_in(2), writes: true };
                history.restart(guest);
                guest.machine.set_watches(&[watch]);
                let expected =
                    history.before_last().filter(|entry| touches(entry.1, entry.2, watch));
                let expected: Vec<_> = expected.map(|entry| (entry.0, Exit::Watch)).collect();
                hits += expected.len();
                assert_eq!(
                    history.follow(guest, Mode::Replay, 1 + random.below(50)),
                    Some(expected)
                );
            }
        });
        assert!(hits > 1000, "{hits}");
    });
}
