//! Calls on the state of a thread or process that the engine keeps, or takes note of.

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, Effect, NoteKind};
use linux_raw_sys::general::{CLD_DUMPED, CLD_EXITED, CLD_KILLED, WNOWAIT};
use linux_raw_sys::prctl::*;

use crate::image::{Image, Running};
use crate::kernel::Plain;

const ROBUST_HEAD_SIZE: u64 = 24;

impl Image {
    pub(super) fn arch_prctl(&mut self, option: u32, value: u64) -> Result {
        const SET_GS: u32 = 0x1001;
        const SET_FS: u32 = 0x1002;
        const GET_FS: u32 = 0x1003;
        const GET_GS: u32 = 0x1004;
        const GET_CPUID: u32 = 0x1011;
        const SET_CPUID: u32 = 0x1012;
        let [fs, gs] = self.machine.segment_bases();
        match option {
            SET_FS | SET_GS if value >= (1 << 47) - 4096 => return Err(Errno::EPERM),
            SET_FS => {
                self.machine.set_fs_base(value);
                self.journal.effect(Effect::SetFsBase(value));
            }
            SET_GS => {
                self.machine.set_gs_base(value);
                self.journal.effect(Effect::SetGsBase(value));
            }
            GET_FS => self.store_value(Address(value), fs)?,
            GET_GS => self.store_value(Address(value), gs)?,
            GET_CPUID => return Ok(1),
            SET_CPUID => return Err(Errno::ENODEV),
            // The rest concern features that the virtual CPU lacks.
            _ => return Err(Errno::EINVAL),
        }
        Ok(0)
    }

    pub(super) fn robust_list(
        &mut self,
        name: Sysno,
        &[first, second, third, ..]: &[u64; 6],
    ) -> Result {
        if name == Sysno::set_robust_list {
            if second != ROBUST_HEAD_SIZE {
                return Err(Errno::EINVAL);
            }
            self.thread_mut().robust_list = Address(first);
            return Ok(0);
        }
        let slot = if first as u32 == 0 {
            Some(self.current)
        } else {
            self.threads.with_tid(first as u32)
        };
        let head = self.threads[slot.ok_or(Errno::ESRCH)?].robust_list;
        self.store_value(Address(third), ROBUST_HEAD_SIZE)?;
        self.store_value(Address(second), head.0).map(|()| 0)
    }
}

impl Running {
    pub(super) fn control_process(&mut self, arguments: &[u64; 6]) -> Result {
        let [option, second, third, ..] = *arguments;
        match option as u32 {
            PR_GET_SECCOMP => Ok(self.thread().filters.mode().into()),
            PR_SET_SECCOMP => self.seccomp(
                (second as u32).checked_sub(1).filter(|&mode| mode < 2).ok_or(Errno::EINVAL)?,
                0,
                Address(if second == 1 { 0 } else { third }),
            ),
            PR_GET_TID_ADDRESS => {
                let word = self.thread().tid_word;
                self.store_value(Address(second), word.0).map(|()| 0)
            }
            PR_GET_AUXV => {
                let entries = self.identity.auxiliary.iter().chain(&[[0; 2]]);
                let bytes: alloc::vec::Vec<u8> = entries.flat_map(Plain::bytes).copied().collect();
                self.store(Address(second), &bytes[..bytes.len().min(third as usize)])
                    .map(|()| bytes.len() as u64)
            }
            PR_SET_NAME => {
                self.perform(Sysno::prctl as u32, arguments)?;
                let mut name = [0u8; 16];
                // SAFETY: the kernel writes only the name.
                unsafe { sys::call(Sysno::prctl, [PR_GET_NAME.into(), sys::output(&mut name)]) }?;
                let name = name.into_iter().take_while(|&byte| byte != 0).collect();
                let thread = self.thread().id;
                self.note(NoteKind::ThreadNamed { thread, name });
                Ok(0)
            }
            _ => self.perform(Sysno::prctl as u32, arguments),
        }
    }

    pub(super) fn wait_for_child(&mut self, name: Sysno, arguments: &[u64; 6]) -> Result {
        if name == Sysno::wait4
            && let Some(result) = self.wait_for_tracee(arguments[0], Address(arguments[1]))
        {
            return result;
        }
        let result = self.perform(name as u32, arguments)?;
        let reaped = if name == Sysno::wait4 {
            let status = self.read_value::<i32>(Address(arguments[1])).ok();
            status.filter(|status| status & 0x7f != 0x7f).map(|status| (result as u32, status))
        } else {
            let info = self.read_value::<[u32; 7]>(Address(arguments[2])).ok();
            info.filter(|_| arguments[3] as u32 & WNOWAIT == 0).and_then(
                |[_, _, code, _, pid, _, status]| match code {
                    CLD_EXITED => Some((pid, (status << 8) as i32)),
                    CLD_KILLED => Some((pid, status as i32)),
                    CLD_DUMPED => Some((pid, status as i32 | 0x80)),
                    _ => None,
                },
            )
        };
        if let Some((pid @ 1.., status)) = reaped {
            self.note(NoteKind::Reaped { pid, status });
        }
        Ok(result)
    }
}
