//! The x87 instructions whose results differ between CPUs, and which a recording therefore logs.

use backspool_trace_format::Address;
use iced_x86::Instruction;
use iced_x86::Mnemonic::{
    F2xm1, Fcos, Fpatan, Fprem, Fprem1, Fptan, Fsin, Fsincos, Fyl2x, Fyl2xp1,
};

use crate::abi::{self, Reason};
use crate::assembler::{Memory, RCX, SCRATCH};
use crate::unit::{Emitter, leave};

pub fn is_inexact(instruction: &Instruction) -> bool {
    matches!(
        instruction.mnemonic(),
        F2xm1 | Fcos | Fpatan | Fprem | Fprem1 | Fptan | Fsin | Fsincos | Fyl2x | Fyl2xp1
    )
}

impl Emitter<'_> {
    pub fn inexact(&mut self, index: usize) {
        let instruction = self.unit[index].instruction;
        let next = Address(instruction.next_ip());
        self.plain(index);
        let code = &mut self.out.hot;
        if !matches!(instruction.mnemonic(), Fprem | Fprem1) {
            return leave(code, Reason::Inexact, next, None);
        }
        // JavaScript's `%` is this instruction. Its result is exact, unless C2 says that it is partial.
        code.with_memory(false, &[0xdd], 7, Memory::slot(abi::OPERAND)); // fnstsw
        code.copy(SCRATCH, RCX);
        code.load_low_16(RCX, Memory::slot(abi::OPERAND));
        for scale in [8, 4] {
            code.lea(RCX, Memory::element(0, RCX, scale));
        }
        // C2 is now the sign of cx, and can be tested as the counter's is.
        code.bytes(&[0x48, 0x0f, 0xbf, 0xc9]); // movsx rcx, cx
        code.bytes(&[0x48, 0x0f, 0xc9]); // bswap rcx
        let is_whole = code.short_branch(&[0x67, 0xe3]); // jecxz
        code.copy(RCX, SCRATCH);
        leave(code, Reason::Inexact, next, None);
        code.bind(is_whole);
        code.copy(RCX, SCRATCH);
        self.branch(&[0xe9], next.0);
    }
}
