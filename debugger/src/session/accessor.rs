//! Asks an object for its text by calling it, in a copy of the replay that is then thrown away.

use backspool_replayer::Replay;
use backspool_replayer::detour::{Invented, Leg, Pause, Reach, Traps};
use backspool_trace_format::{Address, Effect, Gpr};

/// A method that takes longer does more than put a message together.
const MOST_TICKS: u32 = 1 << 20;
/// A larger snapshot is not loaded for this, since the first stop would wait for it.
const LARGEST_SNAPSHOT: u64 = 128 << 20;
const RED_ZONE: u64 = 128;

/// Up to `limit` bytes of the C string that `method` gives for `object`, called by the running
/// thread. `None` if it does not simply return, as when it needs the kernel.
pub fn text_from(
    replay: &Replay,
    method: Address,
    object: Address,
    limit: usize,
) -> Option<Vec<u8>> {
    (replay.bytes_to_load() <= LARGEST_SNAPSHOT).then_some(())?;
    let thread = replay.running_thread();
    let mut registers = replay.threads().get(&thread)?.clone();
    let (home, stack) = (registers.pc, registers[Gpr::Rsp].checked_sub(RED_ZONE)? & !15);
    let return_slot = stack.checked_sub(8)?;
    (registers.pc, registers[Gpr::Rsp], registers[Gpr::Rdi]) = (method, return_slot, object.0);
    let call = Invented {
        effects: vec![Effect::SetThread(Box::new((thread, registers)))],
        writes: vec![(Address(return_slot), home.0.to_le_bytes().into())],
        ..Invented::default()
    };
    let traps = Some(Traps { code: vec![home], ..Traps::default() });
    let mut detour = replay.detour().ok()?;
    let end = detour.go(Leg { events: vec![call], traps, reach: Reach::Ticks(MOST_TICKS) }).ok()?;
    (end.pause == Pause::Code && end.general[Gpr::Rsp as usize] == stack).then_some(())?;
    let mut text = vec![0; limit];
    let count = detour.read_memory(Address(end.general[Gpr::Rax as usize]), &mut text).ok()?;
    text.truncate(text[..count].iter().position(|&byte| byte == 0).unwrap_or(count));
    (count > 0).then_some(text)
}
