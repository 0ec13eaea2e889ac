//! Single instructions: every encoding that the decoder knows, with random operands.

use std::collections::{BTreeMap, BTreeSet};

use backspool_runtime::{Exit, Fault, Mode};
use backspool_trace_format::{Address, Gpr, Registers, Span, Ticks, XSAVE_SIZE};
use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
    OpKind, Register,
};

use crate::guest::{DATA_SIZE, Guest, Place};
use crate::native::{self, Moment};
use crate::random::Random;

const UD2: [u8; 2] = [0x0f, 0x0b];

/// Bytes that are likely to start with an instruction, and to name r10, r11 or rip.
fn candidate(random: &mut Random) -> Vec<u8> {
    let mut bytes = Vec::new();
    if random.one_in(6) {
        bytes.push(random.pick(&[0x64, 0x65, 0x67, 0x2e, 0xf0]));
    }
    let [first, second, third, fourth, opcode, mut modrm, mut sib, _] = random.word().to_le_bytes();
    // The prefixes hold `vvvv` inverted.
    let vvvv = random.pick(&[15, 15, 15, 5, 4, second >> 3 & 15]) << 3;
    match random.below(8) {
        0 => bytes.extend([0xc4, first & 0xe0 | random.pick(&[1, 2, 3]), second & 0x87 | vvvv]),
        1..=3 => {
            let (map, last) = (random.pick(&[1, 1, 2, 2, 3, 5, 6]), third | fourth & 8);
            bytes.extend([
                0x62,
                first & 0xf0 | map,
                second & 0x83 | 4 | vvvv,
                last & (fourth | 0x6f),
            ]);
        }
        _ => {
            bytes.extend(random.pick::<&[u8]>(&[&[], &[], &[0x66], &[0x66], &[0xf2], &[0xf3]]));
            bytes.extend((!random.one_in(4)).then_some(0x40 | first & 15));
            let escapes: [&[u8]; 6] = [&[], &[], &[0x0f], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]];
            bytes.extend(random.pick(&escapes));
        }
    }
    for byte in [&mut modrm, &mut sib] {
        if random.one_in(2) {
            *byte = *byte & 0xc0 | random.pick(&[2, 3, 4]) << 3 | random.pick(&[2, 3, 4]);
        }
    }
    if random.one_in(5) {
        modrm = modrm & 0x38 | 5;
    }
    bytes.extend([opcode, modrm, sib]);
    bytes.extend(random.bytes(12));
    bytes
}

/// Whether two runs can be compared, and leave the test's own process alone.
fn is_comparable(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let loads_segment = instruction.op0_register().is_segment_register();
    let is_excluded = matches!(
        instruction.mnemonic(),
        // These read the machine, or have results that the virtual CPU defines.
        Cpuid | Rdtsc | Rdtscp | Rdrand | Rdseed | Rdpid | Rdpru | Xgetbv | Rdpkru | Wrpkru | Lsl | Smsw
            | Fxsave | Fxsave64 | Xsave | Xsave64 | Xsavec | Xsavec64 | Xsaveopt | Xsaveopt64
            | Xrstor | Xrstor64 | Fnstenv | Fnsave | Popf | Popfq
            // These change the thread, wait, or reach the hypervisor.
            | Wrfsbase | Wrgsbase | Lfs | Lgs | Lss | Clzero | Mwaitx | Monitorx | Tpause | Umwait
    );
    instruction.flow_control() == FlowControl::Next && !loads_segment && !is_excluded
}

fn decode(bytes: &[u8], pc: Address) -> Instruction {
    Decoder::with_ip(64, bytes, pc.0, DecoderOptions::NONE).decode()
}

/// Up to `each` samples of every encoding.
fn samples(random: &mut Random, attempts: usize, each: usize) -> BTreeMap<Code, Vec<Vec<u8>>> {
    let mut samples = BTreeMap::<_, Vec<_>>::new();
    for _ in 0..attempts {
        let bytes = candidate(random);
        let instruction = decode(&bytes, Address(0));
        if is_comparable(&instruction) {
            // The old integer instructions have the most kinds of operand.
            let is_integer = (0..4).all(|at| !instruction.op_register(at).is_vector_register());
            let list = samples.entry(instruction.code()).or_default();
            if list.len() < if is_integer { 6 * each } else { each } {
                list.push(bytes[..instruction.len()].to_vec());
            }
        }
    }
    samples
}

fn value_of(registers: &Registers, register: Register) -> Option<u64> {
    Some(match register {
        Register::FS => registers.fs_base,
        Register::GS => registers.gs_base,
        Register::AL => registers[Gpr::Rax] & 0xff,
        _ if register.is_gpr() => registers.general[register.full_register().number()],
        _ => 0,
    })
}

fn random_extended(random: &mut Random, holds_indices: bool) -> Vec<u8> {
    let size = if native::has_avx512() { native::STATE_SIZE } else { XSAVE_SIZE };
    let mut state = random.bytes(size);
    if holds_indices {
        let masks = state[XSAVE_SIZE..].to_vec();
        state.chunks_mut(8).for_each(|word| word[1..].fill(0));
        state[XSAVE_SIZE..].iter_mut().zip(masks).take(64).for_each(|(to, from)| *to = from);
    }
    state[..32].fill(0);
    state[..5].copy_from_slice(&[0x7f, 3, 0, 0, random.byte() & 0x7f | 3]);
    state[24..26].copy_from_slice(&0x1f80_u16.to_le_bytes());
    state[416..576].fill(0);
    state
}

/// Points the operands at the data, or now and then just past it. `None` if that cannot be done.
fn aim(
    random: &mut Random,
    bytes: &mut [u8],
    registers: &mut Registers,
    place: Place,
) -> Option<()> {
    let data = place.data();
    let mut pointer = || match random.below(16) {
        0 => data.end().0 - random.below(3),
        1..=3 => data.start.0 + 1024 + random.below(2048),
        _ => data.start.0 + 1024 + 64 * random.below(32),
    };
    let mut decoder = Decoder::with_ip(64, bytes, registers.pc.0, DecoderOptions::NONE);
    let instruction = decoder.decode();
    let offsets = decoder.get_constant_offsets(&instruction);
    let mnemonic = instruction.mnemonic();
    if instruction.is_string_instruction() {
        registers[Gpr::Rcx] %= 40;
    }
    if matches!(mnemonic, Mnemonic::Bt | Mnemonic::Btc | Mnemonic::Btr | Mnemonic::Bts)
        && instruction.op1_kind() == OpKind::Register
    {
        let bit = instruction.op1_register().full_register();
        (bit != instruction.memory_base().full_register()).then_some(())?;
        registers.general[bit.number()] %= 4096;
    }
    if mnemonic == Mnemonic::Enter {
        registers[Gpr::Rbp] = pointer();
        bytes[offsets.immediate_offset() + 1] = 0;
    }
    let mut factory = InstructionInfoFactory::new();
    for used in factory.info(&instruction).used_memory() {
        let address = used.virtual_address(0, |register, _, _| value_of(registers, register))?;
        let shortfall = pointer().wrapping_sub(address);
        if used.base().is_gpr() {
            let base = &mut registers.general[used.base().full_register().number()];
            *base = base.wrapping_add(shortfall);
        } else {
            let field = &mut bytes[offsets.displacement_offset()..][..offsets.displacement_size()];
            let mut word = [0; 8];
            word[..field.len()].copy_from_slice(field);
            let word = u64::from_le_bytes(word).wrapping_add(shortfall).to_le_bytes();
            field.copy_from_slice(&word[..field.len()]);
        }
    }
    let allowed = Span::new(data.start + 512, DATA_SIZE);
    let is_allowed = |used: &iced_x86::UsedMemory| {
        let address = used.virtual_address(0, |register, _, _| value_of(registers, register));
        address.is_some_and(|address| allowed.contains(Address(address)))
    };
    factory.info(&decode(bytes, registers.pc)).used_memory().iter().all(is_allowed).then_some(())
}

/// The bytes of an `xsave` area that hold registers.
fn registers_in(area: &[u8]) -> Vec<u8> {
    let mut bytes = [&area[..5], &area[24..26], &area[160..416], &area[576..]].concat();
    bytes.resize(native::STATE_SIZE, 0);
    area[32..160].chunks(16).for_each(|register| bytes.extend(&register[..10]));
    bytes
}

/// Only a page fault sets `cr2`.
pub fn without_stale_address(mut fault: Fault) -> Fault {
    if fault.trap[1] != 14 {
        fault.trap[2] = 0;
    }
    fault
}

/// Runs `code` both ways. Returns where it ended, and what differs.
fn compare(
    guest: &mut Guest,
    place: Place,
    code: &[u8],
    start: &Registers,
    data: &[u8],
) -> (Address, Option<String>) {
    guest.set_code(start.pc, code);
    guest.set_data(place, data);
    guest.load(start);
    let exit = loop {
        match guest.machine.run_until(Ticks(u64::MAX)) {
            Exit::Inexact => {}
            Exit::Input(_) => guest.machine.finish_input([guest.machine.flags as u32, 0, 0, 0]),
            exit => break exit,
        }
    };
    let (actual, actual_data) = (guest.machine.registers(), guest.data(place));
    guest.set_data(place, data);
    let expected = native::run(start, 0);
    let (end, fault) = (expected.moments[0], without_stale_address(expected.fault.unwrap()));
    let reached = Moment { general: actual.general, pc: actual.pc, flags: actual.flags };
    let difference = if !matches!(exit, Exit::Fault(seen) if without_stale_address(seen) == fault) {
        Some(format!("{exit:x?} instead of {fault:x?}"))
    } else if reached != end {
        Some(format!("{reached:x?} instead of {end:x?}"))
    } else if registers_in(&actual.extended) != registers_in(&expected.extended) {
        Some("other vector or x87 registers".to_owned())
    } else {
        (actual_data != guest.data(place)).then(|| "other memory".to_owned())
    };
    (end.pc, difference)
}

fn traits(instruction: &Instruction, place: usize) -> Vec<&'static str> {
    let operands = (0..4).map(|operand| instruction.op_register(operand));
    let named: Vec<_> = operands
        .chain([instruction.memory_base(), instruction.memory_index()])
        .map(Register::full_register)
        .collect();
    let [r10, r11] = [Register::R10, Register::R11].map(|register| named.contains(&register));
    let relative = instruction.is_ip_rel_memory_operand();
    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    let all = [
        ("r10", r10),
        ("r11", r11),
        ("r10 and r11", r10 && r11),
        ("rsp", named.contains(&Register::RSP)),
        (["low rip-relative", "near rip-relative", "far rip-relative"][place], relative),
        ("far rip-relative with r10 or r11", relative && place == 2 && (r10 || r11)),
        ("fs", has_memory && instruction.memory_segment() == Register::FS),
        ("gs", has_memory && instruction.memory_segment() == Register::GS),
        ("string", instruction.is_string_instruction()),
    ];
    all.into_iter().filter(|entry| entry.1).map(|entry| entry.0).collect()
}

#[test]
fn every_encoding_does_what_it_does_natively() {
    crate::isolated(|| {
        let mut random = Random(1);
        let mut guest = Guest::new(Mode::Record, true);
        let data = random.bytes(DATA_SIZE as usize);
        let (mut retired, mut counts, mut failures) =
            (BTreeSet::new(), BTreeMap::new(), Vec::new());
        for mut bytes in samples(&mut random, 1_000_000, 5).into_values().flatten() {
            let number = random.below(3) as usize;
            let place = Place::ALL[number];
            let pc = place.0 + random.pick(&[0, 4090]);
            let mut start = random.registers(pc);
            [start.fs_base, start.gs_base] =
                [guest.machine.segment_bases()[0], 64 * random.below(99)];
            if aim(&mut random, &mut bytes, &mut start, place).is_none() {
                continue;
            }
            let instruction = decode(&bytes, start.pc);
            start.extended = random_extended(&mut random, instruction.is_vsib());
            let code = [&bytes[..], &UD2].concat();
            let (end, difference) = compare(&mut guest, place, &code, &start, &data);
            failures.extend(
                difference.map(|text| {
                    format!("{:?} {bytes:02x?} in {place:?}: {text}", instruction.code())
                }),
            );
            let seen = if end == start.pc { vec!["faults"] } else { traits(&instruction, number) };
            retired.extend((end != start.pc).then_some(instruction.code()));
            for name in seen {
                *counts.entry(name).or_insert(0) += 1;
            }
        }
        eprintln!("{} encodings retired: {counts:?}", retired.len());
        assert!(
            failures.is_empty(),
            "{} differ:\n{}",
            failures.len(),
            failures[..failures.len().min(25)].join("\n")
        );
        assert!(retired.len() > 1500);
        assert!(counts.len() == 12 && counts.values().all(|&count| count >= 40));
    });
}
