//! The order in which a run reaches the instructions of a function.
//!
//! The lowest address of a line is often not where the line begins: compilers put clean-up for
//! unwinding, cold code and loop bodies ahead of what leads to them. An instruction that every way
//! to another passes through is nearer to the entry, so distance from the entry is the better order.

use std::collections::{HashMap, HashSet, VecDeque};

use iced_x86::{Decoder, DecoderOptions, FlowControl};

use super::{FileAddress, FunctionInstance, Module};
use crate::target::Architecture;

/// A larger function is ordered by address alone.
const SIZE_LIMIT: u64 = 4 << 20;

/// Where one instruction leads.
struct Step {
    next: Option<u64>,
    target: Option<u64>,
    is_call: bool,
}

/// The control flow of one compiled function, as far as direct jumps show it.
#[derive(Default)]
pub(super) struct Flow {
    distances: HashMap<u64, u32>,
    /// Code that runs only while an exception or panic unwinds.
    clean_up: HashSet<u64>,
}

impl Flow {
    pub fn new(module: &Module, function: &FunctionInstance) -> Self {
        let steps = decode(module, function);
        let targets: HashSet<u64> = steps.values().filter_map(|step| step.target).collect();
        let starts = function.ranges().iter().map(|range| range.start);
        let pads: HashSet<u64> =
            starts.flat_map(|start| module.landing_pads(start)).map(|pad| pad.0).collect();
        // A call may never return. What follows it is then another block, and as a rule a jump's target.
        let walk = |roots: &mut dyn Iterator<Item = u64>, trusts_calls: bool| {
            let mut distances = HashMap::new();
            let mut queue: VecDeque<(u64, u32)> = roots.map(|root| (root, 0)).collect();
            while let Some((address, distance)) = queue.pop_front() {
                let Some(step) = steps.get(&address).filter(|_| !distances.contains_key(&address))
                else {
                    continue;
                };
                distances.insert(address, distance);
                let is_sure = |next: &u64| trusts_calls || !step.is_call || !targets.contains(next);
                let next = step.next.filter(|next| !pads.contains(next) && is_sure(next));
                queue.extend(next.into_iter().chain(step.target).map(|each| (each, distance + 1)));
            }
            distances
        };
        let entry = [function.entry().0];
        let ordinary = walk(&mut entry.into_iter(), false);
        let unwinding = walk(&mut pads.iter().copied(), false).into_keys();
        let clean_up = unwinding.filter(|address| !ordinary.contains_key(address)).collect();
        Self { distances: walk(&mut entry.into_iter(), true), clean_up }
    }

    /// A key that is lower for what a run reaches sooner.
    pub fn order(&self, address: FileAddress) -> impl Ord + use<> {
        let distance = self.distances.get(&address.0).copied().unwrap_or(u32::MAX);
        (self.clean_up.contains(&address.0), distance, address)
    }
}

/// Only x86-64 is decoded, since only recordings have breakpoints.
fn decode(module: &Module, function: &FunctionInstance) -> HashMap<u64, Step> {
    let mut steps = HashMap::new();
    let size = function
        .ranges()
        .iter()
        .fold(0_u64, |size, range| size.saturating_add(range.end.0 - range.start.0));
    if module.architecture() != Architecture::X86_64 || size > SIZE_LIMIT {
        return steps;
    }
    for range in function.ranges() {
        let code = module
            .bytes_at(range.start)
            .unwrap_or_default()
            .slice_up_to(0, range.end.0 - range.start.0);
        for instruction in Decoder::with_ip(64, &code, range.start.0, DecoderOptions::NONE) {
            let (next, target) =
                (Some(instruction.next_ip()), Some(instruction.near_branch_target()));
            let (next, target, is_call) = match instruction.flow_control() {
                FlowControl::UnconditionalBranch => (None, target, false),
                FlowControl::ConditionalBranch => (next, target, false),
                FlowControl::Call | FlowControl::IndirectCall => (next, None, true),
                FlowControl::IndirectBranch | FlowControl::Return | FlowControl::Exception => {
                    (None, None, false)
                }
                _ => (next, None, false),
            };
            steps.insert(instruction.ip(), Step { next, target, is_call });
        }
    }
    steps
}
