//! Instructions that do not branch: copied where possible, and else re-encoded.
//!
//! The guest's r10 and r11 live in their slots. An instruction that uses one gets it in the scratch
//! register, and any new value goes straight back, so a fault never finds a slot out of date.

use iced_x86::{
    Code, CodeSize, Encoder, Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic,
    OpKind, Register as Named,
};

use crate::abi;
use crate::access::{reads, writes};
use crate::assembler::{COUNTER, Memory, RCX, Register, SCRATCH};
use crate::assist::general;
use crate::unit::{Emitter, Entry, Request, Spot};

/// Where an instruction says its memory is, before any segment is added.
#[derive(Clone, Copy)]
pub struct Location {
    pub base: Named,
    pub index: Named,
    pub scale: u32,
    /// The whole address, if there is neither base nor index.
    pub displacement: u64,
    pub size: CodeSize,
}

impl Location {
    pub fn of(instruction: &Instruction) -> Self {
        let relative = instruction.is_ip_rel_memory_operand();
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let narrow = base.is_gpr32() || index.is_gpr32();
        Self {
            base: if relative { Named::None } else { base },
            index,
            scale: instruction.memory_index_scale(),
            displacement: instruction.memory_displacement64(),
            size: if narrow { CodeSize::Code32 } else { CodeSize::Code64 },
        }
    }
}

/// How an instruction uses the general registers, one bit for each.
#[derive(Default)]
struct Usage {
    named: u16,
    /// Those whose old value matters, as it does for a write to the low 8 or 16 bits.
    read: u16,
    written: u16,
}

const fn bit(register: Register) -> u16 {
    1 << register
}

fn slot(register: Register) -> Memory {
    Memory::slot(abi::GENERAL + 8 * u64::from(register))
}

fn is_stolen(register: Named) -> bool {
    matches!(register.full_register(), Named::R10 | Named::R11)
}

fn operand_registers(instruction: &Instruction) -> impl Iterator<Item = Named> {
    (0..instruction.op_count()).map(|operand| instruction.op_register(operand))
}

pub fn uses_stolen_register(instruction: &Instruction) -> bool {
    is_stolen(instruction.memory_base())
        || is_stolen(instruction.memory_index())
        || operand_registers(instruction).any(is_stolen)
}

fn rename_counter_to_scratch(instruction: &mut Instruction) {
    let rename = |register: Named| match register {
        Named::R11 => Named::R10,
        Named::R11D => Named::R10D,
        Named::R11W => Named::R10W,
        Named::R11L => Named::R10L,
        other => other,
    };
    for operand in 0..instruction.op_count() {
        if instruction.op_kind(operand) == OpKind::Register {
            instruction.set_op_register(operand, rename(instruction.op_register(operand)));
        }
    }
    instruction.set_memory_base(rename(instruction.memory_base()));
    instruction.set_memory_index(rename(instruction.memory_index()));
}

/// Makes the memory operand `[base + displacement]`.
fn rebase(instruction: &mut Instruction, base: Named, displacement: u64) {
    instruction.set_memory_base(base);
    instruction.set_memory_index(Named::None);
    instruction.set_memory_index_scale(1);
    instruction.set_memory_displacement64(displacement);
    instruction.set_memory_displ_size(if base == Named::None { 8 } else { 0 });
    // These forms hold a whole address, and can take no register.
    let general_form = match instruction.code() {
        Code::Mov_AL_moffs8 => Code::Mov_r8_rm8,
        Code::Mov_AX_moffs16 => Code::Mov_r16_rm16,
        Code::Mov_EAX_moffs32 => Code::Mov_r32_rm32,
        Code::Mov_RAX_moffs64 => Code::Mov_r64_rm64,
        Code::Mov_moffs8_AL => Code::Mov_rm8_r8,
        Code::Mov_moffs16_AX => Code::Mov_rm16_r16,
        Code::Mov_moffs32_EAX => Code::Mov_rm32_r32,
        Code::Mov_moffs64_RAX => Code::Mov_rm64_r64,
        other => other,
    };
    instruction.set_code(general_form);
}

impl<'a> Request<'a> {
    pub(crate) fn bytes_of(&self, instruction: &Instruction) -> &'a [u8] {
        &self.code[instruction.ip().wrapping_sub(self.pc.0) as usize..][..instruction.len()]
    }
}

impl Emitter<'_> {
    pub fn plain(&mut self, index: usize) {
        let instruction = self.unit[index].instruction;
        if matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64) {
            return;
        }
        let redirected = self.request.entry == Entry::Redirected
            || self.page_to_bypass(index).is_some_and(|page| self.choose_mapping(index, page));
        let out_of_reach = instruction.is_ip_rel_memory_operand()
            && !(instruction.memory_base() == Named::RIP
                && self.out.hot.reaches(instruction.ip_rel_memory_address()));
        if redirected || out_of_reach || uses_stolen_register(&instruction) {
            self.reencode(instruction, redirected, out_of_reach);
        } else {
            self.copy_instruction(index);
        }
        if !redirected {
            self.hide_x87_pointers(&instruction);
        }
    }

    fn copy_instruction(&mut self, index: usize) {
        let selected = &self.unit[index];
        let (instruction, offset) = (selected.instruction, selected.displacement_offset);
        self.spot(instruction.ip(), Spot { copied: 1, ..Spot::default() });
        let code = &mut self.out.hot;
        let start = code.code.len();
        code.bytes(self.request.bytes_of(&instruction));
        if instruction.is_ip_rel_memory_operand() {
            let trailing = (instruction.len() - offset - 4) as u64;
            code.patch_displacement(start + offset, instruction.ip_rel_memory_address() - trailing);
        }
    }

    fn usage(&mut self, instruction: &Instruction) -> Usage {
        let factory = self.out.factory.get_or_insert_with(InstructionInfoFactory::new);
        let info = factory.info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
        let mut usage = Usage::default();
        for used in info.used_registers().iter().filter(|used| used.register().is_gpr()) {
            let register = bit(general(used.register()) as u8);
            // `bsf` and `bsr` of zero leave their destination alone on every real CPU.
            let keeps_old_bits = used.register().size() < 4
                || matches!(instruction.mnemonic(), Mnemonic::Bsf | Mnemonic::Bsr);
            usage.named |= register;
            usage.read |= if reads(used.access()) || keeps_old_bits { register } else { 0 };
            usage.written |= if writes(used.access()) { register } else { 0 };
        }
        // A hint such as `prefetch` names registers that iced does not count as used.
        for register in [instruction.memory_base(), instruction.memory_index()] {
            if register.is_gpr() {
                usage.named |= bit(general(register) as u8);
                usage.read |= bit(general(register) as u8);
            }
        }
        usage
    }

    fn fetch(&mut self, guest: Register) {
        if self.out.scratch_holds != Some(guest) {
            self.out.hot.load(SCRATCH, slot(guest));
            self.out.scratch_holds = Some(guest);
        }
    }

    pub fn reencode(&mut self, mut instruction: Instruction, redirected: bool, out_of_reach: bool) {
        let pc = instruction.ip();
        let target = instruction.ip_rel_memory_address();
        let mut needs_base = redirected || out_of_reach;
        if redirected {
            instruction.set_segment_prefix(Named::None);
            rebase(&mut instruction, Named::None, 0);
        } else if out_of_reach && i32::try_from(target).is_ok() {
            rebase(&mut instruction, Named::None, target);
            needs_base = false;
        }
        let usage = self.usage(&instruction);
        let stolen = [SCRATCH, COUNTER].map(|register| usage.named & bit(register) != 0);
        let in_scratch = match stolen {
            [true, _] => Some(SCRATCH),
            [false, true] => Some(COUNTER),
            [false, false] => None,
        };
        let mut spot = Spot { parked: u8::from(stolen == [true; 2]), ..Spot::default() };
        if in_scratch == Some(COUNTER) {
            rename_counter_to_scratch(&mut instruction);
        }
        if let Some(guest) = in_scratch.filter(|&guest| usage.read & bit(guest) != 0) {
            self.fetch(guest);
        }
        if spot.parked != 0 {
            self.out.hot.store(Memory::slot(abi::COUNTER), COUNTER);
            self.out.hot.load(COUNTER, slot(COUNTER));
        }
        if needs_base {
            // ah and its kin cannot go with r10, which needs a REX prefix.
            let high_byte = |register| (Named::AH..=Named::BH).contains(&register);
            let base = if in_scratch.is_none() && !operand_registers(&instruction).any(high_byte) {
                self.out.scratch_holds = None;
                SCRATCH
            } else {
                let unused = |&register: &Register| usage.named & bit(register) == 0;
                let base = [6, 7, 3, 5].into_iter().find(unused).expect("no instruction uses all");
                self.out.hot.store(Memory::slot(abi::BORROWED), base);
                spot.borrowed = base + 1;
                base
            };
            if redirected {
                self.out.hot.load(base, Memory::slot(abi::OPERAND));
            } else {
                self.out.hot.constant(base, target);
            }
            rebase(&mut instruction, Named::RAX + u32::from(base), 0);
        }
        self.spot(pc, spot);
        self.encode(&instruction);
        if let Some(base) = spot.borrowed.checked_sub(1) {
            self.out.hot.load(base, Memory::slot(abi::BORROWED));
        }
        if let Some(guest) = in_scratch.filter(|&guest| usage.written & bit(guest) != 0) {
            self.out.hot.store(slot(guest), SCRATCH);
            self.out.scratch_holds = Some(guest);
        }
        if spot.parked != 0 {
            if usage.written & bit(COUNTER) != 0 {
                self.out.hot.store(slot(COUNTER), COUNTER);
            }
            self.out.hot.load(COUNTER, Memory::slot(abi::COUNTER));
        }
    }

    fn encode(&mut self, instruction: &Instruction) {
        let encoder = self.out.encoder.get_or_insert_with(|| Encoder::new(64));
        let encoded = encoder.encode(instruction, self.out.hot.here());
        let mut buffer = encoder.take_buffer();
        match encoded {
            Ok(_) => self.out.hot.bytes(&buffer),
            Err(_) => self.out.hot.bytes(&[0x0f, 0x0b]), // ud2
        }
        buffer.clear();
        encoder.set_buffer(buffer);
    }

    /// Clears the instruction and operand pointers that `fnstenv` and `fnsave` store: the first is a
    /// host address, and CPUs disagree about the rest.
    fn hide_x87_pointers(&mut self, instruction: &Instruction) {
        let pointers = match instruction.code() {
            Code::Fnstenv_m28byte | Code::Fnsave_m108byte => 12..28,
            Code::Fnstenv_m14byte | Code::Fnsave_m94byte => 6..14,
            _ => return,
        };
        self.address_into_scratch(Location::of(instruction));
        for offset in pointers.step_by(4) {
            self.segment_prefix(instruction);
            self.out.hot.store_u32(Memory::at(SCRATCH, offset), 0);
        }
    }

    fn segment_prefix(&mut self, instruction: &Instruction) {
        match instruction.memory_segment() {
            Named::FS => self.out.hot.code.push(0x64),
            Named::GS => self.out.hot.code.push(0x65),
            _ => {}
        }
    }

    /// `location` as a host operand, if it needs at most the scratch register.
    fn operand(&mut self, location: Location) -> Option<Memory> {
        let Location { base, index, displacement, .. } = location;
        if base == Named::None && index == Named::None {
            if let Ok(low) = i32::try_from(displacement) {
                return Some(Memory { base: None, index: None, displacement: low });
            }
            self.out.hot.constant(SCRATCH, displacement);
            self.out.scratch_holds = None;
            return Some(Memory::at(SCRATCH, 0));
        }
        if is_stolen(base) && is_stolen(index) && base != index {
            return None;
        }
        let mut host = |register: Named| {
            let number = register.is_gpr().then(|| general(register) as u8)?;
            if is_stolen(register) {
                self.fetch(number);
                return Some(SCRATCH);
            }
            Some(number)
        };
        let (base, index) = (host(base), host(index).map(|index| (index, location.scale as u8)));
        Some(Memory { base, index, displacement: displacement as i32 })
    }

    pub fn address_into_scratch(&mut self, location: Location) {
        let wide = location.size != CodeSize::Code32;
        if let Some(memory) = self.operand(location) {
            self.out.hot.with_memory(wide, &[0x8d], SCRATCH, memory);
        } else {
            let code = &mut self.out.hot;
            code.store(Memory::slot(abi::SAVED_RCX), RCX);
            code.load(SCRATCH, slot(general(location.base) as u8));
            code.load(RCX, slot(general(location.index) as u8));
            let index = Some((RCX, location.scale as u8));
            let displacement = location.displacement as i32;
            code.with_memory(
                wide,
                &[0x8d],
                SCRATCH,
                Memory { base: Some(SCRATCH), index, displacement },
            );
            code.load(RCX, Memory::slot(abi::SAVED_RCX));
        }
        self.out.scratch_holds = None;
    }

    /// Puts the target of an indirect jump or call in the scratch register.
    pub fn load_target(&mut self, instruction: &Instruction) {
        if instruction.op0_kind() == OpKind::Register {
            let register = general(instruction.op0_register()) as u8;
            if is_stolen(instruction.op0_register()) {
                self.fetch(register);
            } else {
                self.out.hot.copy(SCRATCH, register);
            }
        } else {
            let location = Location::of(instruction);
            let direct = (location.size == CodeSize::Code64).then(|| self.operand(location));
            let memory = direct.flatten().unwrap_or_else(|| {
                self.address_into_scratch(location);
                Memory::at(SCRATCH, 0)
            });
            self.spot(instruction.ip(), Spot::default());
            self.segment_prefix(instruction);
            self.out.hot.load(SCRATCH, memory);
            if let Some(site) = self.out.shared_target.take() {
                self.out.hot.patch_displacement(site, self.out.hot.here());
            }
        }
        self.out.scratch_holds = None;
    }
}
