//! The order in which a run reaches the instructions of a function.
//!
//! The lowest address of a line is often not where the line begins: compilers put clean-up for
//! unwinding, cold code and loop bodies ahead of what leads to them. An instruction that every way
//! to another passes through is nearer to the entry, so distance from the entry is the better order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use iced_x86::{Decoder, DecoderOptions, FlowControl};

use super::{FileAddress, FunctionInstance, Module};
use crate::target::Architecture;

/// A larger function is ordered by address alone.
const SIZE_LIMIT: u64 = 4 << 20;

/// Where one instruction leads.
struct Step {
    next: Option<u64>,
    target: Option<u64>,
    flow: FlowControl,
}

/// How many calls on the way may never return, and then how many instructions it has.
type Distance = (u32, u32);

/// The control flow of one compiled function, as far as direct jumps show it.
#[derive(Default)]
pub(super) struct Flow {
    distances: HashMap<u64, Distance>,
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
        // What nothing else leads to is a case of a jump table.
        let nexts: HashSet<u64> = steps.values().filter_map(|step| step.next).collect();
        let is_case = |it: &&u64| ![&nexts, &targets, &pads].iter().any(|known| known.contains(it));
        let cases: Vec<u64> = steps.keys().filter(is_case).copied().collect();
        let walk = |roots: &mut dyn Iterator<Item = u64>, mut cases: &[u64]| {
            let mut distances = HashMap::new();
            let mut queue: BinaryHeap<_> = roots.map(|root| Reverse(((0, 0), root))).collect();
            while let Some(Reverse(((doubts, length), address))) = queue.pop() {
                let Some(step) = steps.get(&address).filter(|_| !distances.contains_key(&address))
                else {
                    continue;
                };
                distances.insert(address, (doubts, length));
                let mut go = |to, doubt: bool| {
                    queue.push(Reverse(((doubts + u32::from(doubt), length + 1), to)))
                };
                // What follows a call that never returns is another block, as a rule a jump's target.
                let is_call = matches!(step.flow, FlowControl::Call | FlowControl::IndirectCall);
                if let Some(next) = step.next.filter(|next| !pads.contains(next)) {
                    go(next, is_call && targets.contains(&next));
                }
                step.target.into_iter().for_each(|target| go(target, false));
                if step.flow == FlowControl::IndirectBranch {
                    std::mem::take(&mut cases).iter().for_each(|&case| go(case, false));
                }
            }
            distances
        };
        let distances = walk(&mut [function.entry().0].into_iter(), &cases);
        let unwinding = walk(&mut pads.iter().copied(), &[]).into_iter();
        let is_clean_up = |(address, (doubts, _)): &(u64, Distance)| {
            *doubts == 0 && distances.get(address).is_none_or(|(doubts, _)| *doubts > 0)
        };
        let clean_up = unwinding.filter(is_clean_up).map(|(address, _)| address).collect();
        Self { distances, clean_up }
    }

    /// A key that is lower for what a run reaches sooner.
    pub fn order(&self, address: FileAddress) -> impl Ord + use<> {
        let distance = self.distances.get(&address.0).copied().unwrap_or((u32::MAX, 0));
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
            let flow = instruction.flow_control();
            let (next, target) = match flow {
                FlowControl::UnconditionalBranch => (None, target),
                FlowControl::ConditionalBranch => (next, target),
                FlowControl::IndirectBranch | FlowControl::Return | FlowControl::Exception => {
                    (None, None)
                }
                _ => (next, None),
            };
            steps.insert(instruction.ip(), Step { next, target, flow });
        }
    }
    steps
}
