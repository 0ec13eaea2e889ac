//! Calls that never reach the kernel. `docs/compatibility.md` gives the reason for each.

use linux_raw_sys::errno::{EINTR, EINVAL, ENOSPC, ENOSYS};
use syscalls::Sysno::{self, *};

use super::call::Call;
use super::refuse;
use crate::plan::Treatment;

pub fn describe(name: Sysno, _: &mut Call) -> Option<Treatment> {
    let feature = match name {
        io_uring_setup | io_uring_enter | io_uring_register => "io_uring",
        io_setup | io_destroy | io_submit | io_cancel | io_getevents | io_pgetevents => {
            "native AIO"
        }
        userfaultfd => "userfaultfd",
        perf_event_open => "perf events",
        bpf => "bpf",
        modify_ldt => "modify_ldt",
        iopl | ioperm => "port I/O",
        process_vm_writev => "process_vm_writev",
        process_madvise => "process_madvise",
        remap_file_pages => "remap_file_pages",
        memfd_secret => "memfd_secret",
        mseal => "mseal",
        map_shadow_stack => "shadow stacks",
        uprobe | uretprobe => "uprobe trampolines",

        // C libraries register it in every thread, and do as well without.
        rseq => return Some(Treatment::Decline(ENOSYS)),
        // As on any CPU without protection keys, which the virtual one is.
        pkey_alloc => return Some(Treatment::Decline(ENOSPC)),
        pkey_free => return Some(Treatment::Decline(EINVAL)),
        // Its answer when there is nothing to restart. What the kernel has saved is the engine's.
        restart_syscall => return Some(Treatment::Decline(EINTR)),
        // These have numbers, but no current x86-64 kernel implements them.
        _sysctl | afs_syscall | create_module | epoll_ctl_old | epoll_wait_old
        | get_kernel_syms | get_thread_area | getpmsg | lookup_dcookie | nfsservctl | putpmsg
        | query_module | security | set_thread_area | tuxcall | uselib | vserver => {
            return Some(Treatment::Decline(ENOSYS));
        }
        _ => return None,
    };
    Some(refuse(ENOSYS, feature))
}
