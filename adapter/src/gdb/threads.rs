//! Threads, their registers, and memory.

use backspool_debugger::target::{Address, ThreadId};
use gdbstub::common::Tid;
use gdbstub::target::ext::base::multithread::{MultiThreadBase, MultiThreadResumeOps};
use gdbstub::target::ext::thread_extra_info::{ThreadExtraInfo, ThreadExtraInfoOps};
use gdbstub::target::{TargetError, TargetResult};
use nix::errno::Errno;

use super::files::copy_part;
use super::registers::RegisterFile;
use super::{Inferior, support};

pub fn tid(thread: ThreadId) -> Tid {
    Tid::new(thread.0 as usize).unwrap_or(Tid::MAX)
}

pub fn thread(tid: Tid) -> ThreadId {
    ThreadId(tid.get() as u32)
}

impl MultiThreadBase for Inferior {
    fn read_registers(&mut self, file: &mut RegisterFile, tid: Tid) -> TargetResult<(), Self> {
        file.0 = Some(self.session.view().target.registers(thread(tid)).map_err(drop)?);
        self.selected = thread(tid);
        Ok(())
    }

    fn read_addrs(&mut self, start: u64, data: &mut [u8], tid: Tid) -> TargetResult<usize, Self> {
        let target = self.session.view().target;
        if target.registers(thread(tid)).is_ok() {
            self.selected = thread(tid);
        }
        match target.read(Address(start), data) {
            0 if !data.is_empty() => Err(TargetError::Errno(Errno::EFAULT as u8)),
            count => Ok(count),
        }
    }

    fn write_registers(&mut self, _: &RegisterFile, _: Tid) -> TargetResult<(), Self> {
        Err(TargetError::Errno(Errno::EROFS as u8))
    }

    fn write_addrs(&mut self, _: u64, _: &[u8], _: Tid) -> TargetResult<(), Self> {
        Err(TargetError::Errno(Errno::EROFS as u8))
    }

    /// gdbstub takes the first for "any thread", which is how gdb asks for the thread of the first
    /// stop and of a reverse step.
    fn list_active_threads(&mut self, list: &mut dyn FnMut(Tid)) -> Result<(), Self::Error> {
        let mut threads = self.session.view().target.threads();
        threads.sort_by_key(|thread| thread.id != self.selected);
        threads.into_iter().for_each(|thread| list(tid(thread.id)));
        Ok(())
    }

    support! {
        support_resume: MultiThreadResumeOps<'_, Self>,
        support_thread_extra_info: ThreadExtraInfoOps<'_, Self>,
    }
}

impl ThreadExtraInfo for Inferior {
    fn thread_extra_info(&self, tid: Tid, buffer: &mut [u8]) -> Result<usize, Self::Error> {
        let threads = self.session.view().target.threads();
        let Some(found) = threads.iter().find(|it| it.id == thread(tid)) else { return Ok(0) };
        let name = found.name.as_ref().map(|name| format!("{}, ", name.escape_debug()));
        let text = format!("{}tid {}", name.unwrap_or_default(), found.tid);
        Ok(copy_part(text.as_bytes(), 0, usize::MAX, buffer))
    }
}

impl Inferior {
    /// The reply to `qGetTLSAddr`, if that is the packet. A module is named by its first address.
    pub(super) fn answer_storage_query(&self, packet: &[u8]) -> Option<String> {
        let query = packet.strip_prefix(b"$qGetTLSAddr:")?;
        let address = || {
            let (query, _checksum) = str::from_utf8(query).ok()?.split_once('#')?;
            let mut numbers = query.rsplit([',', '.']).map(|it| u64::from_str_radix(it, 16).ok());
            let (module, offset, thread) = (numbers.next()??, numbers.next()??, numbers.next()??);
            let view = self.session.view();
            let module = view.modules.at(Address(module)).or(view.modules.program())?;
            Some(view.thread_storage(ThreadId(thread as u32), module).ok()? + offset)
        };
        Some(address().map_or("E01".to_owned(), |address| format!("{:x}", address.0)))
    }
}
