//! Branches, calls and returns, and the ticks that go with them.
//!
//! The counter starts below zero, so the budget is spent once its upper half is zero. `jecxz` on
//! the byte-swapped counter tests that without touching the flags. Comparing an address works the
//! same way: `lea` subtracts, and `loop` or `jrcxz` tests.

use backspool_trace_format::Address;
use iced_x86::Instruction;

use crate::abi::{self, Reason};
use crate::assembler::{Assembler, COUNTER, Memory, RCX, RSP, Register, SCRATCH, ShortBranch};
use crate::budget::Test;
use crate::select;
use crate::unit::{Emitter, Routines, Spot, leave};

const JUMP: &[u8] = &[0xe9];
const SAVED_RCX: Memory = Memory::slot(abi::SAVED_RCX);
const OPERAND: Memory = Memory::slot(abi::OPERAND);

fn tick(code: &mut Assembler) {
    code.lea(COUNTER, Memory::at(COUNTER, 1));
}

/// Ticks, and branches if that spent the budget. Overwrites rcx.
fn tick_and_test(code: &mut Assembler) -> ShortBranch {
    tick(code);
    code.copy(RCX, COUNTER);
    code.bytes(&[0x48, 0x0f, 0xc9]); // bswap rcx
    code.short_branch(&[0x67, 0xe3]) // jecxz
}

/// Goes to the target in the scratch register, with the guest's rcx already saved.
fn look_up(code: &mut Assembler) {
    code.copy_low_16(RCX, SCRATCH);
    code.jump_through(Memory::element(abi::BRANCH_TABLE, RCX, 8));
}

/// Parks rsp in the scratch register, and points it `offset` bytes past its return table entry.
fn switch_to_return_table(code: &mut Assembler, offset: u64) {
    code.copy_low_16(SCRATCH, RSP);
    code.lea(SCRATCH, Memory::element(abi::RETURN_TABLE + offset, SCRATCH, 8));
    code.with_registers(true, &[0x87], SCRATCH, RSP); // xchg
}

fn indirect_call_prologue(code: &mut Assembler) {
    code.copy(RSP, SCRATCH);
    code.load(SCRATCH, OPERAND);
}

fn leave_for_target(code: &mut Assembler) {
    code.store(OPERAND, SCRATCH);
    leave(code, Reason::Indirect, Address(0), None);
}

pub fn emit_routines(code: &mut Assembler) -> Routines {
    indirect_call_prologue(code);
    let branch_miss = code.here();
    code.load(RCX, SAVED_RCX);
    leave_for_target(code);
    let return_miss = code.here();
    code.lea(RSP, Memory::at(SCRATCH, 8));
    let popped_return_miss = code.here();
    code.load(SCRATCH, Memory::at(RSP, -8));
    look_up(code);
    Routines { branch_miss, return_miss, popped_return_miss }
}

fn conditional_opcode(instruction: &Instruction) -> Option<[u8; 2]> {
    // iced numbers the conditions from one, in the order of their encodings.
    instruction.is_jcc_short_or_near().then(|| [0x0f, 0x7f + instruction.condition_code() as u8])
}

impl Emitter<'_> {
    /// Emits cold code that leaves for `pc`, and returns its address.
    fn stub(&mut self, reason: Reason, pc: u64, site: Option<u64>) -> u64 {
        let stub = self.out.cold.here();
        if reason == Reason::LinkCall {
            self.out.cold.copy(RSP, SCRATCH);
        }
        leave(&mut self.out.cold, reason, Address(pc), site);
        stub
    }

    /// Emits a jump or conditional branch to the guest's `target`. It does not tick.
    pub fn branch(&mut self, opcode: &[u8], target: u64) {
        self.out.hot.bytes(opcode);
        let site = self.out.hot.here();
        let host = if !self.request.options.chain {
            self.stub(Reason::Continue, target, None)
        } else if let Some(index) = select::find(self.unit, target) {
            self.out.forward_branches.push((self.out.hot.code.len(), index));
            site
        } else if let Some(body) = self.program.body(Address(target)) {
            body
        } else {
            self.stub(Reason::Link, target, Some(site))
        };
        self.out.hot.displacement_to(host);
    }

    /// Ticks, if the direct `branch` does. Returns the branch taken once the budget is spent, after
    /// which rcx must be restored from the scratch register.
    fn tick_within_budget(&mut self, branch: &Instruction, test: Test) -> Option<ShortBranch> {
        let code = &mut self.out.hot;
        if test != Test::AtTick {
            if select::ticks(branch) {
                tick(code);
            }
            return None;
        }
        self.out.scratch_holds = None;
        code.copy(SCRATCH, RCX);
        let spent = tick_and_test(code);
        code.copy(RCX, SCRATCH);
        Some(spent)
    }

    /// Sends the other side of [`Self::tick_within_budget`] to the cold code that comes next.
    fn island_if_spent(&mut self, spent: ShortBranch) {
        let island = self.out.hot.island(self.out.cold.here());
        self.out.hot.aim(spent, island);
        self.out.cold.copy(RCX, SCRATCH);
    }

    pub fn jump(&mut self, instruction: &Instruction, test: Test) {
        let target = instruction.near_branch_target();
        let spent = self.tick_within_budget(instruction, test);
        let resume = self.out.hot.here();
        self.branch(JUMP, target);
        if let Some(spent) = spent {
            self.island_if_spent(spent);
            self.stub(Reason::Spent, target, Some(resume));
        }
    }

    pub fn conditional(&mut self, instruction: &Instruction, test: Test) {
        let spent = self.tick_within_budget(instruction, test);
        let (target, resume) = (instruction.near_branch_target(), self.out.hot.here());
        if let Some(opcode) = conditional_opcode(instruction) {
            self.branch(&opcode, target);
        } else {
            // `loop` and `jrcxz` have only a short form.
            let taken = self.out.hot.short_branch(short_opcode(self.request, instruction));
            let not_taken = self.out.hot.short_jump();
            self.out.hot.bind(taken);
            self.branch(JUMP, target);
            self.out.hot.bind(not_taken);
        }
        if let Some(spent) = spent {
            self.island_if_spent(spent);
            self.branch_and_leave(instruction, resume);
        }
    }

    /// Emits cold code that decides a conditional branch and leaves on either side. A `jcc` resumes
    /// by being decided again at `resume`.
    fn branch_and_leave(&mut self, instruction: &Instruction, resume: u64) {
        let (taken, reason) = match conditional_opcode(instruction) {
            Some([_, near]) => (self.out.cold.short_branch(&[near - 0x10]), Reason::Spent),
            None => (
                self.out.cold.short_branch(short_opcode(self.request, instruction)),
                Reason::Continue,
            ),
        };
        self.stub(reason, instruction.next_ip(), Some(resume));
        self.out.cold.bind(taken);
        self.stub(reason, instruction.near_branch_target(), Some(resume));
    }

    pub fn test_budget_before(&mut self, instruction: &Instruction) {
        self.out.hot.with_registers(true, &[0x85], COUNTER, COUNTER); // test
        self.out.hot.bytes(&[0x0f, 0x89]); // jns
        self.out.hot.displacement_to(self.out.cold.here());
        self.out.cold.bytes(self.request.bytes_of(instruction));
        self.out.scratch_holds = None;
        let resume = self.out.hot.here() + instruction.len() as u64;
        self.stub(Reason::Spent, instruction.next_ip(), Some(resume));
    }

    pub fn compare_and_loop(&mut self, index: usize) {
        let (compare, branch) = (self.unit[index].instruction, self.unit[index + 1].instruction);
        let compare = self.request.bytes_of(&compare);
        self.out.hot.with_registers(true, &[0xff], 0, COUNTER); // inc
        self.out.hot.bytes(&[0x0f, 0x8d]); // jge
        self.out.hot.displacement_to(self.out.cold.here());
        self.out.cold.bytes(compare);
        self.out.hot.bytes(compare);
        self.out.scratch_holds = None;
        self.branch_and_leave(&branch, self.out.hot.here());
        let opcode = conditional_opcode(&branch).expect("only a jcc is hoisted over");
        self.branch(&opcode, branch.near_branch_target());
    }

    fn push_return_address(&mut self, call: &Instruction) {
        self.spot(call.ip(), Spot::default());
        self.out.scratch_holds = None;
        if let Ok(low) = i32::try_from(call.next_ip()) {
            self.out.hot.code.push(0x68);
            self.out.hot.bytes(&low.to_le_bytes());
        } else {
            self.out.hot.constant(SCRATCH, call.next_ip());
            self.out.hot.push(SCRATCH);
        }
    }

    pub fn call(&mut self, instruction: &Instruction, test: Test) {
        let target = instruction.near_branch_target();
        self.push_return_address(instruction);
        let spent = self.tick_within_budget(instruction, test);
        if !self.request.options.chain {
            return self.branch(JUMP, target);
        }
        if let Some(spent) = spent {
            self.island_if_spent(spent);
            self.stub(Reason::Spent, target, Some(self.out.hot.here()));
        }
        switch_to_return_table(&mut self.out.hot, 8);
        self.out.hot.code.push(0xe8);
        let callee = match self.program.body(Address(target)) {
            Some(body) => body - abi::CALL_PROLOGUE,
            None => self.stub(Reason::LinkCall, target, Some(self.out.hot.here())),
        };
        self.out.hot.displacement_to(callee);
        self.landing(instruction);
    }

    pub fn indirect_call(&mut self, instruction: &Instruction) {
        self.load_target(instruction);
        self.out.hot.store(OPERAND, SCRATCH);
        self.push_return_address(instruction);
        let code = &mut self.out.hot;
        if !self.request.options.chain {
            return leave(code, Reason::Indirect, Address(0), None);
        }
        code.store(SAVED_RCX, RCX);
        code.load_low_16(RCX, OPERAND);
        code.load(RCX, Memory::element(abi::BRANCH_TABLE, RCX, 8));
        code.lea(RCX, Memory::at(RCX, -(abi::INDIRECT_CALL_PROLOGUE as i32)));
        switch_to_return_table(code, 8);
        code.with_registers(false, &[0xff], 2, RCX); // call
        self.landing(instruction);
    }

    pub fn syscall(&mut self, instruction: &Instruction) {
        let (resume, after) = (self.out.cold.here(), Address(instruction.ip()) + 2);
        self.out.cold.bytes(JUMP);
        let site = self.out.cold.here();
        let next = self.program.body(after);
        self.out.cold.displacement_to(next.unwrap_or(site + 4));
        if next.is_none() {
            self.stub(Reason::Link, after.0, Some(site));
        }
        leave(&mut self.out.hot, Reason::Syscall, Address(instruction.ip()), Some(resume));
    }

    pub fn indirect_jump(&mut self, instruction: &Instruction) {
        self.load_target(instruction);
        self.go_to_target();
    }

    fn go_to_target(&mut self) {
        if self.request.options.chain {
            self.out.hot.store(SAVED_RCX, RCX);
            look_up(&mut self.out.hot);
        } else {
            leave_for_target(&mut self.out.hot);
        }
    }

    pub fn ret(&mut self, instruction: &Instruction) {
        self.spot(instruction.ip(), Spot::default());
        let released = instruction.stack_pointer_increment() - 8;
        let code = &mut self.out.hot;
        if released != 0 || !self.request.options.chain {
            code.pop(SCRATCH);
            code.lea(RSP, Memory::at(RSP, released));
            return self.go_to_target();
        }
        code.store(SAVED_RCX, RCX);
        code.load(RCX, Memory::at(RSP, 0));
        switch_to_return_table(code, 0);
        code.code.push(0xc3);
    }

    /// Subtracts `expected` from `actual` into rcx, for [`Self::unless_expected`].
    fn compare_address(&mut self, actual: Register, expected: u64, spare: Register) {
        let addend = u64::from(self.request.options.fast_loop).wrapping_sub(expected);
        if let Ok(low) = i32::try_from(addend as i64) {
            self.out.hot.lea(RCX, Memory::at(actual, low));
        } else {
            self.out.hot.constant(spare, addend);
            self.out.hot.lea(RCX, Memory::sum(spare, actual));
        }
    }

    /// Goes to `island` unless the addresses were equal. A branch that is never taken costs no
    /// room in the predictor, which is what large programs are short of.
    fn unless_expected(&mut self, island: u64) {
        let code = &mut self.out.hot;
        let opcode: &[u8] = match self.request.options.fast_loop {
            true => &[0xe2],           // loop
            false => &[0xe3, 2, 0xeb], // jrcxz over a jmp
        };
        let unexpected = code.short_branch(opcode);
        code.aim(unexpected, island);
    }

    /// Where a `ret` arrives, with the return address in rcx and rsp in the scratch register.
    fn landing(&mut self, call: &Instruction) {
        const SHORT_REACH: u64 = 120;
        self.spot(call.ip(), Spot { landing: 1, ..Spot::default() });
        self.compare_address(RCX, call.next_ip(), RSP);
        self.out.hot.lea(RSP, Memory::at(SCRATCH, 8));
        if self.out.hot.here() - self.out.return_miss_island > SHORT_REACH {
            self.out.return_miss_island = self.out.hot.island(self.out.routines.popped_return_miss);
        }
        self.unless_expected(self.out.return_miss_island);
        self.arrive(call.next_ip(), self.request.options.exact_budget);
    }

    /// Finishes an indirect branch or return to `pc`.
    fn arrive(&mut self, pc: u64, test_budget: bool) {
        if test_budget {
            let spent = tick_and_test(&mut self.out.hot);
            let island = self.out.hot.island(self.out.cold.here());
            self.out.hot.aim(spent, island);
            self.out.cold.load(RCX, SAVED_RCX);
        } else {
            tick(&mut self.out.hot);
        }
        self.out.hot.load(RCX, SAVED_RCX);
        if test_budget {
            self.stub(Reason::Spent, pc, Some(self.out.hot.here()));
        }
    }

    /// Emits the entry for the branch table, and returns its address.
    pub fn indirect_entry(&mut self, next_in_chain: u64, test_budget: bool) -> u64 {
        let pc = self.request.pc.0;
        self.align_entry(abi::CHAIN_JUMP);
        let island = self.out.hot.here();
        self.out.hot.jump(next_in_chain);
        indirect_call_prologue(&mut self.out.hot);
        let entry = self.out.hot.here();
        self.compare_address(SCRATCH, pc, RCX);
        self.unless_expected(island);
        self.arrive(pc, test_budget);
        entry
    }
}

/// The bytes of a short branch, without its displacement.
fn short_opcode<'a>(request: &crate::Request<'a>, instruction: &Instruction) -> &'a [u8] {
    &request.bytes_of(instruction)[..instruction.len() - 1]
}
