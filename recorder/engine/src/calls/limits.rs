//! Resource limits that would bind the engine along with the guest.
//!
//! The real hard limits on descriptors and file size never fall, so the engine can lift the soft
//! ones for a moment, and a few descriptors are kept back for that. The limits on memory never
//! reach the kernel: the engine counts the guest's own mappings against them.

use backspool_runtime::sys::{Errno, Result, Sysno};
use backspool_trace_format::{Address, Backing, Mapping, Protection, Span};
use linux_raw_sys::general::{RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_STACK};
use rkyv::{Archive, Deserialize, Serialize};

use crate::image::{Image, Running};
use crate::kernel;

/// How far the real soft limit on descriptors stays under the real hard one.
const SPARE_DESCRIPTORS: u64 = 16;
const DESCRIPTORS: usize = 2;
const KEPT: [u32; 4] = [RLIMIT_AS, RLIMIT_DATA, RLIMIT_NOFILE, RLIMIT_FSIZE];

/// The soft and hard limits that a process has set, in the order of [`KEPT`].
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Default)]
pub struct Limits([Option<[u64; 2]>; 4]);

fn is_on_memory(resource: u32) -> bool {
    matches!(resource, RLIMIT_AS | RLIMIT_DATA)
}

/// The soft limit that the kernel is given, when the guest asks for `soft`.
fn real_soft_limit(resource: u32, soft: u64, [real_soft, real_hard]: [u64; 2]) -> u64 {
    match resource {
        RLIMIT_NOFILE if real_hard > 4 * SPARE_DESCRIPTORS => {
            soft.min(real_hard - SPARE_DESCRIPTORS)
        }
        _ if is_on_memory(resource) => soft.max(real_soft),
        _ => soft,
    }
}

impl Limits {
    /// Takes over the limits that the command was started with.
    pub fn of_command() -> Self {
        let mut limits = Self::default();
        let _ = limits.set(DESCRIPTORS, limits.get(DESCRIPTORS));
        limits
    }

    /// Whether the guest may have this descriptor, though the real soft limit forbids it.
    pub fn is_kept_back(&self, descriptor: i32) -> bool {
        let (real, shown) = (kernel::limit(RLIMIT_NOFILE), self.get(DESCRIPTORS)[0]);
        (real..shown).contains(&(descriptor as u64))
    }
    fn get(&self, index: usize) -> [u64; 2] {
        let real = kernel::limits(KEPT[index]);
        match self.0[index] {
            Some(limits) if real_soft_limit(KEPT[index], limits[0], real) == real[0] => limits,
            // Another process has changed it.
            Some([_, hard]) => [real[0], hard],
            None => real,
        }
    }

    fn set(&mut self, index: usize, [soft, hard]: [u64; 2]) -> Result<()> {
        let (resource, [real_soft, real_hard]) = (KEPT[index], kernel::limits(KEPT[index]));
        if soft > hard {
            return Err(Errno::EINVAL);
        }
        if hard > self.get(index)[1] && hard <= real_hard && !kernel::may_raise_limits() {
            return Err(Errno::EPERM);
        }
        let real_hard = hard.max(real_hard);
        let real_soft = real_soft_limit(resource, soft, [real_soft, real_hard]);
        kernel::set_limits(resource, [real_soft, real_hard])?;
        self.0[index] = Some([soft, hard]);
        Ok(())
    }

    /// Makes the limits real, for a program that will run without the engine.
    pub fn install_in_kernel(&self) {
        for index in (0..KEPT.len()).filter(|&index| self.0[index].is_some()) {
            let _ = kernel::set_limits(KEPT[index], self.get(index));
        }
    }
}

impl Image {
    /// Fails if the guest's limits do not let it have `length` bytes of this kind in place of `old`.
    pub fn check_memory_limits(&self, old: Span, length: u64, is_data: bool) -> Result<()> {
        let [all, data, ..] = self.thread().limits.borrow().0;
        for (limit, counts_all) in [(all, true), (data.filter(|_| is_data), false)] {
            let Some([limit, _]) = limit.filter(|[soft, _]| *soft != u64::MAX) else { continue };
            // Natively the stack counts only as far as it has grown.
            let counts = |mapping: &Mapping| {
                !self.memory.stack.contains(mapping.span.start)
                    && (counts_all
                        || mapping.protection.allows(Protection::WRITE)
                            && mapping.backing != Backing::Shared)
            };
            let kept =
                self.machine.memory.mappings().filter(counts).map(|Mapping { span, .. }| {
                    span.length - span.intersection(old).map_or(0, |common| common.length)
                });
            if kept.sum::<u64>().saturating_add(length) > limit {
                return Err(Errno::ENOMEM);
            }
        }
        Ok(())
    }
}

impl Running {
    pub(super) fn call_on_limit(&mut self, name: Sysno, arguments: &[u64; 6]) -> Result {
        let [pid, resource, new, old] = match (name, *arguments) {
            (Sysno::getrlimit, [resource, old, ..]) => [0, resource, 0, old],
            (Sysno::setrlimit, [resource, new, ..]) => [0, resource, new, 0],
            (_, [pid, resource, new, old, ..]) => [pid, resource, new, old],
        };
        let is_own = pid as u32 == 0 || pid as u32 == self.thread().pid;
        let index = KEPT.iter().position(|&kept| kept == resource as u32);
        if let Some(index) = index.filter(|_| is_own && new | old != 0) {
            let was = self.thread().limits.borrow().get(index);
            if new != 0 {
                self.thread().limits.borrow_mut().set(index, self.read_value(Address(new))?)?;
            }
            return self.store_unless_null(Address(old), was).map(|()| 0);
        }
        self.perform(name as u32, arguments)?;
        if is_own && resource as u32 == RLIMIT_STACK && new != 0 {
            let lowest = self.machine.memory.regions().at(self.memory.stack.start);
            let protection = lowest.map_or(Protection::READ_WRITE, |(_, region)| region.protection);
            let _ = self.extend_stack(0, protection);
        }
        Ok(0)
    }
}
