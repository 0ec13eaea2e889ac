//! What a debugger needs that reads the debug information itself, and speaks only of addresses.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use backspool_replayer::{Direction, Probes, Stop as ReplayStop};
use backspool_trace_format::{Position, ThreadId};
use object::elf::PT_DYNAMIC;

use super::{Result, Timeline, View};
use crate::symbols::{LoadedModule, Module};
use crate::target::{AT_BASE, Address, Bytes};

impl Timeline {
    /// Runs to the nearest hit, or else to `limit` or an end. Output goes to the listener.
    pub fn run_to_probe(
        &mut self,
        direction: Direction,
        probes: &Probes,
        limit: Option<Position>,
    ) -> Result<ReplayStop> {
        let stop = self.drive(|replay, control| replay.run(direction, probes, limit, control));
        self.pass_on_output();
        stop
    }

    /// Does or undoes one instruction of `thread`, unless a probe hits on the way there.
    pub fn step_to_probe(
        &mut self,
        direction: Direction,
        thread: ThreadId,
        probes: &Probes,
    ) -> Result<ReplayStop> {
        let origin = self.position();
        let stop =
            self.drive(|replay, control| replay.step_instruction(direction, thread, control))?;
        let goal = self.position();
        let others_ran = origin.ticks.0.abs_diff(goal.ticks.0) > 1;
        if probes.watchpoints.is_empty() && (probes.breakpoints.is_empty() || !others_ran) {
            self.pass_on_output();
            return Ok(stop);
        }
        self.return_to(origin)?;
        match self.run_to_probe(direction, probes, Some(goal))? {
            ReplayStop::Hit(hit) => Ok(ReplayStop::Hit(hit)),
            _ => Ok(stop),
        }
    }

    fn pass_on_output(&mut self) {
        for output in self.target.replay.take_output() {
            (self.listener)(super::Notice::Output(output.stream, &output.bytes));
        }
    }
}

/// The text at the start of a section, as a path.
fn path_in(module: &Module, section: &str) -> Option<PathBuf> {
    let bytes = module.elf().section_bytes(section)?;
    Some(OsStr::from_bytes(bytes.split(|&byte| byte == 0).next()?).into())
}

impl View<'_> {
    /// Every shared library, with the address of its dynamic section.
    pub fn libraries(&self) -> impl Iterator<Item = (&LoadedModule, Address)> {
        self.modules.available().filter(|(loaded, _)| !loaded.is_program).filter_map(
            |(loaded, module)| {
                let dynamic = module.elf().segments_of(PT_DYNAMIC).next()?;
                Some((&**loaded, loaded.address(dynamic.address)))
            },
        )
    }

    /// A module or its debug file, by a path at which a debugger would look for it.
    pub fn file_at(&self, path: &Path) -> Option<Bytes> {
        let program = self.modules.program().and_then(|program| program.module());
        let is_loader = program.and_then(|it| path_in(it, ".interp")).as_deref() == Some(path);
        let loader = self.target.auxiliary(AT_BASE).filter(|_| is_loader).map(Address);
        self.modules.available().find_map(|(loaded, module)| {
            if loaded.path() == path || loader.is_some_and(|it| loaded.span.contains(it)) {
                return Some(module.bytes().clone());
            }
            let link = path_in(module, ".gnu_debuglink");
            let is_linked = link.is_some_and(|name| loaded.path().with_file_name(name) == path);
            let mut files = (!module.is_runtime()).then(|| module.debug_files())?.into_iter();
            let file = if is_linked { files.next() } else { files.find(|it| it.name == path) };
            file.map(|file| file.bytes)
        })
    }

    /// Where `thread` keeps the thread-local variables of a module.
    pub fn thread_storage(&self, thread: ThreadId, module: &LoadedModule) -> Result<Address> {
        Ok(self.inspector().thread_block(module, &self.target.registers(thread)?)?)
    }
}
