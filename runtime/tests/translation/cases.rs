//! What random programs do not reach.

use backspool_runtime::{Exit, Mode};
use backspool_trace_format::{Gpr, Protection, Registers, Ticks};

use crate::guest::{Guest, Place};

const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// Runs `code` from writable memory to a system call after it, and counts the inexact results.
fn run(guest: &mut Guest, code: &[&[u8]]) -> usize {
    let place = Place::ALL[1];
    guest.map(place.code(), Protection(7));
    guest.machine.memory.write(place.0, &[&code.concat()[..], &SYSCALL].concat()).unwrap();
    let mut registers = Registers { pc: place.0, ..Registers::default() };
    registers[Gpr::Rsp] = place.data().start.0;
    guest.load(&registers);
    let mut inexact = 0;
    loop {
        match guest.machine.run_until(Ticks(u64::MAX)) {
            Exit::Inexact => inexact += 1,
            exit => break assert_eq!(exit, Exit::Syscall),
        }
    }
    inexact
}

#[test]
fn a_store_into_code_counts_from_the_next_instruction() {
    crate::isolated(|| {
        for mode in [Mode::Record, Mode::RecordPlainly, Mode::Replay] {
            let mut guest = Guest::new(mode, true);
            let code: [&[u8]; 6] = [
                &[0xb9, 100, 0, 0, 0],     // mov ecx, 100
                &[0x89, 0x0d, 1, 0, 0, 0], // mov [the next immediate], ecx
                &[0xb8, 0, 0, 0, 0],       // mov eax, 0
                &[0x01, 0xc2],             // add edx, eax
                &[0xff, 0xc9],             // dec ecx
                &[0x75, 0xef],             // jnz to the store
            ];
            run(&mut guest, &code);
            assert_eq!((guest.machine[Gpr::Rdx], guest.machine.ticks), (5050, Ticks(100)));
        }
    });
}

#[test]
fn only_a_partial_remainder_is_logged() {
    crate::isolated(|| {
        let mut guest = Guest::new(Mode::Record, true);
        let [load, square, remainder] = [[0xd9, 0xeb], [0xd8, 0xc8], [0xd9, 0xf8]];
        for (squarings, expected) in [(2, 0), (8, 1)] {
            let code = [&[0xb1, 7][..], &load, &load, &square.repeat(squarings), &remainder];
            assert_eq!(run(&mut guest, &code), expected);
            assert_eq!(guest.machine[Gpr::Rcx], 7);
        }
    });
}
