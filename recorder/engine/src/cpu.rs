//! What the guest learns when it asks the CPU.
//!
//! It sees the host's CPU with only portable features: x86-64-v3 and the common cryptographic
//! extensions. Code that picks instructions by `cpuid` then replays on nearly any machine.

use core::arch::x86_64::{__cpuid_count, _rdtsc, CpuidResult};

use backspool_runtime::sys::{self, Sysno};
use backspool_runtime::{Input, Machine};
use backspool_trace_format::{Gpr, XSAVE_SIZE};

/// x87, SSE and AVX.
const STATE_COMPONENTS: u32 = 0b111;

const fn bits<const N: usize>(numbers: [u32; N]) -> u32 {
    let (mut mask, mut index) = (0, 0);
    while index < N {
        mask |= 1 << numbers[index];
        index += 1;
    }
    mask
}

/// SSE3, PCLMULQDQ, SSSE3, FMA, CX16, SSE4.1, SSE4.2, MOVBE, POPCNT, AES, XSAVE, OSXSAVE, AVX, F16C,
/// RDRAND and the hypervisor bit.
const BASIC_FEATURES: u32 = bits([0, 1, 9, 12, 13, 19, 20, 22, 23, 25, 26, 27, 28, 29, 30, 31]);
/// FSGSBASE, BMI1, AVX2, BMI2, ERMS, RDSEED, ADX, CLFLUSHOPT and SHA.
const STRUCTURED_FEATURES: u32 = bits([0, 3, 5, 8, 9, 18, 19, 23, 29]);
const RDPID: u32 = bits([22]);
const FAST_SHORT_REP_MOV: u32 = bits([4]);
/// LAHF, the legacy core count, LZCNT, PREFETCHW and the topology leaves.
const EXTENDED_FEATURES: u32 = bits([0, 1, 5, 8, 22]);
/// AMD's MMX extensions and 3DNow!.
const AMD_ONLY_FEATURES: u32 = bits([22, 30, 31]);

fn cpuid(leaf: u32, subleaf: u32) -> [u32; 4] {
    const ALL: u32 = u32::MAX;
    let size = XSAVE_SIZE as u32;
    let kept = match (leaf, subleaf) {
        (0xd, 0) => return [STATE_COMPONENTS, size, size, 0],
        (0xd, 2) => return [256, 576, 0, 0],
        (1, _) => [ALL, ALL, BASIC_FEATURES, ALL],
        (7, 0) => [0, STRUCTURED_FEATURES, RDPID, FAST_SHORT_REP_MOV],
        (0x8000_0001, _) => [ALL, ALL, EXTENDED_FEATURES, !AMD_ONLY_FEATURES],
        (0x8000_0008, _) => [ALL, 0, ALL, 0],
        // Identity, caches, topology and clocks.
        (0 | 2 | 4 | 0xb | 0x15 | 0x16 | 0x18 | 0x1f | 0x4000_0000, _)
        | (0x8000_0000..=0x8000_0007 | 0x8000_001d | 0x8000_001e, _) => [ALL; 4],
        _ => return [0; 4],
    };
    let CpuidResult { eax, ebx, ecx, edx } = __cpuid_count(leaf, subleaf);
    [eax & kept[0], ebx & kept[1], ecx & kept[2], edx & kept[3]]
}

/// What Linux keeps in `IA32_TSC_AUX`.
fn processor() -> u32 {
    let (mut cpu, mut node) = (0u32, 0u32);
    // SAFETY: the kernel writes only those two.
    let _ = unsafe { sys::call(Sysno::getcpu, [sys::output(&mut cpu), sys::output(&mut node)]) };
    node << 12 | cpu
}

fn timestamp(third: u32) -> [u32; 4] {
    // SAFETY: every x86-64 CPU has it.
    let count = unsafe { _rdtsc() };
    [count as u32, (count >> 32) as u32, third, 0]
}

/// The values for [`Machine::finish_input`].
pub fn read(input: Input, machine: &Machine) -> [u32; 4] {
    match input {
        Input::Cpuid => cpuid(machine[Gpr::Rax] as u32, machine[Gpr::Rcx] as u32),
        Input::ControlRegister => [STATE_COMPONENTS, 0, 0, 0],
        Input::LoadFlags | Input::PushFlags(_) => [machine.flags as u32, 0, 0, 0],
        Input::Timestamp => timestamp(0),
        Input::TimestampAndProcessor => timestamp(processor()),
        Input::Processor(_) => [0, 0, processor(), 0],
        Input::SegmentLimit(_, selector) => {
            let (limit, is_valid): (u32, u8);
            // SAFETY: it only reads the descriptor tables.
            unsafe {
                core::arch::asm!("lsl {:e}, {:e}", "setz {}", inout(reg) 0u32 => limit,
    in(reg) machine[selector] as u32, out(reg_byte) is_valid, options(nostack));
            }
            [limit, 0, is_valid.into(), 0]
        }
        Input::Random(..) => {
            let mut random = [0u32; 2];
            // SAFETY: the kernel writes only those 8 bytes.
            let filled = unsafe { sys::call(Sysno::getrandom, [sys::output(&mut random), 8]) };
            [random[0], random[1], u32::from(filled == Ok(8)), 0]
        }
    }
}
