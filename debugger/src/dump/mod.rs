//! Crash dumps as targets.
//!
//! A dump is known by its contents, unpacked if need be, and read by the reader for its format into
//! one common [`process::Process`]. The files that it names are then looked for by build id. The
//! dump stays mapped and only its headers are read, so its size does not matter.
//!
//! Memory that a dump left out is taken from a file only where that is certain to be right.

mod cause;
mod container;
mod elf_core;
mod files;
mod go_words;
mod last_words;
mod link_map;
mod minidump;
mod pack;
mod process;
mod signal;
mod summary;
mod uncaught;

use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use cause::{Crash, CrashKind};
pub use container::{Compression, is_dump, is_recording};
pub use pack::PackError;
pub use process::Format;
pub use signal::Signal;
pub use summary::{ModuleSummary, Summary, ThreadSummary};

use self::files::Files;
use self::process::Process;
use crate::symbols::{ElfError, Locator, ModuleLoader, Modules};
use crate::target::{
    Address, Architecture, Bytes, FileMapping, MappedFile, MissingFile, Registers, Target,
    TargetError, Thread, ThreadId,
};

/// Why a file cannot be opened as a dump.
#[derive(Debug, thiserror::Error)]
pub enum DumpError {
    /// It could not be read or unpacked.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is something else.
    #[error(
        "it is {0}, not a crash dump and not a backspool trace. A dump is an ELF core file or a \
         minidump, plain or compressed with zstd, lz4, xz or gzip"
    )]
    NotADump(&'static str),
    /// It is a trace with processes in it.
    #[error("it is a recording, not a crash dump")]
    Recording,
    /// It is of another kind of machine or system.
    #[error(
        "it is a dump of {0}. Only Linux on x86-64 and AArch64 is supported; open it with gdb or \
         lldb"
    )]
    Unsupported(String),
    /// What every dump must have is missing.
    #[error(
        "the dump is damaged or truncated: {0}. Copy it again, or check `ulimit -c` and free space"
    )]
    Damaged(&'static str),
    /// It would unpack to more than the limit.
    #[error("the dump unpacks to more than {0} GiB. Decompress it yourself, and open the result")]
    TooLarge(u64),
    /// A packed dump is damaged.
    #[error(transparent)]
    Packed(#[from] backspool_trace_format::file::Error),
}

impl From<ElfError> for DumpError {
    fn from(error: ElfError) -> Self {
        match error {
            ElfError::NotElf => Self::NotADump("of an unknown kind"),
            ElfError::UnsupportedArchitecture(name) => Self::Unsupported(name),
            ElfError::Damaged => Self::Damaged("its ELF headers cannot be read"),
        }
    }
}

/// A crash dump: a target with one moment.
pub struct Dump {
    container: container::Container,
    process: Process,
    files: Files,
    loader: Arc<ModuleLoader>,
    modules: Modules,
    crash: OnceLock<Crash>,
}

impl Dump {
    /// Opens the dump at `path`. `program` is where its program is now, if the user has said.
    pub fn open(
        path: &Path,
        program: Option<&Path>,
        mut locator: Locator,
    ) -> Result<Self, DumpError> {
        let container = container::Container::open(path)?;
        locator.debug_directories.extend(std::path::absolute(path)?.parent().map(Path::to_owned));
        locator.debug_directories.extend(program.and_then(Path::parent).map(Path::to_owned));
        Self::from_container(container, program, locator)
    }

    /// Opens a dump that is in memory.
    pub fn from_bytes(bytes: Bytes, locator: Locator) -> Result<Self, DumpError> {
        Self::from_container(container::Container::from_bytes(bytes)?, None, locator)
    }

    fn from_container(
        container: container::Container,
        program: Option<&Path>,
        mut locator: Locator,
    ) -> Result<Self, DumpError> {
        locator.store = container.store.clone().or(locator.store);
        let mut process = if container.bytes.starts_with(minidump::MAGIC) {
            minidump::read(&container.bytes)?
        } else {
            elf_core::read(&container.bytes)?
        };
        let files = Files::find(&mut process, program, &locator);
        let loader = Arc::new(ModuleLoader::new(Arc::new(locator)));
        let mut dump = Self {
            container,
            process,
            files,
            loader,
            modules: Modules::default(),
            crash: OnceLock::new(),
        };
        dump.modules = dump.loader.load(&dump);
        Ok(dump)
    }

    /// The program and its libraries.
    pub fn modules(&self) -> &Modules {
        &self.modules
    }

    /// What opened its modules.
    pub fn loader(&self) -> &Arc<ModuleLoader> {
        &self.loader
    }

    /// The id that the process had.
    pub fn pid(&self) -> Option<u32> {
        self.process.pid
    }

    /// Why the process died, and in which thread.
    pub fn crash(&self) -> &Crash {
        self.crash.get_or_init(|| {
            let thread = self.process.threads[self.process.crashed].0.id;
            Crash::diagnose(self, &self.modules, thread, self.process.signal.clone())
        })
    }

    /// Whether the file is shorter than its own headers say.
    pub fn is_truncated(&self) -> bool {
        self.process.expected_size > self.container.bytes.len() as u64
    }

    /// What the user should know: truncation, and files that are missing, turned down or unchecked.
    pub fn warnings(&self) -> Vec<String> {
        let truncation = self.is_truncated().then(|| {
            format!(
                "the dump is truncated: it has {} of {} bytes, so some memory and stacks cannot be \
                 shown. Copy it again, or check `ulimit -c` and free space",
                self.container.bytes.len(),
                self.process.expected_size
            )
        });
        let others = self.container.warning.iter().chain(&self.files.warnings).cloned();
        truncation.into_iter().chain(others).chain(self.modules.problems()).collect()
    }

    /// One run of bytes from the dump itself, or else from the file that was mapped there.
    fn bytes_at(&self, address: Address) -> Option<Bytes> {
        match self.process.memory.at(address) {
            Ok(bytes) => Some(bytes),
            Err(gap) => {
                // A core leaves out a file's pages only if they were never written to.
                let is_unchanged = self.process.format != Format::Minidump && !gap.is_lost;
                Some(self.files.bytes_at(address, is_unchanged)?.slice_up_to(0, gap.length))
            }
        }
    }
}

impl Target for Dump {
    fn architecture(&self) -> Architecture {
        self.process.architecture
    }

    fn threads(&self) -> Vec<Thread> {
        self.process.threads.iter().map(|(thread, _)| thread.clone()).collect()
    }

    fn registers(&self, thread: ThreadId) -> Result<Registers, TargetError> {
        let index = (thread.0 as usize).wrapping_sub(1);
        let (_, registers) =
            self.process.threads.get(index).ok_or(TargetError::NoSuchThread(thread))?;
        let lost =
            || TargetError::Failed("the dump is truncated before this thread's registers".into());
        registers.clone().ok_or_else(lost)
    }

    fn read(&self, address: Address, buffer: &mut [u8]) -> usize {
        process::gather(address, buffer, |address| self.bytes_at(address))
    }

    fn file_mappings(&self) -> Vec<FileMapping> {
        self.files.mappings.clone()
    }

    fn file_bytes(&self, file: &MappedFile) -> Result<Bytes, MissingFile> {
        self.files.bytes_of(file)
    }

    fn command(&self) -> Option<&str> {
        Some(&self.process.command)
    }

    fn auxiliary_vector(&self) -> Vec<[u64; 2]> {
        self.process.auxiliary.clone()
    }
}
