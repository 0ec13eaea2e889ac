//! The address space. Whatever maps, unmaps or protects is the engine's.

use syscalls::Sysno::{self, *};

use super::call::{Call, Flow, size};
use crate::plan::{Treatment, Written};

pub fn describe(name: Sysno, call: &mut Call) -> Option<Treatment> {
    match name {
        mmap | munmap | mprotect | mremap | madvise | brk | msync | mincore | mlock | mlock2
        | munlock | mlockall | shmat | shmdt | pkey_mprotect => return Some(Treatment::Engine),
        get_mempolicy => {
            call.writes::<i32>(0);
            let nodes = call.arguments[2].saturating_sub(1);
            call.writes_bytes(1, nodes.div_ceil(u64::BITS.into()) * size::<u64>());
        }
        move_pages => {
            call.buffer(4, call.arguments[1].saturating_mul(size::<i32>()), Written::Always);
        }
        process_vm_readv => call.vector_arguments(Flow::In(Written::ShareOfResult)),
        munlockall
        | mbind
        | set_mempolicy
        | set_mempolicy_home_node
        | migrate_pages
        | membarrier
        | process_mrelease => {}
        _ => return None,
    }
    Some(Treatment::Pass)
}
