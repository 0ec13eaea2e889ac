//! The interface over recordings and dumps: one moment of one process.
//!
//! Everything at source level is built on [`Target`], and cannot tell a replay from a core file.

mod bytes;
mod register_groups;
mod registers;
mod stored;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use backspool_replayer::walk::{Trail, Walk};
pub use backspool_trace_format::{Address, Span, ThreadId};
pub use bytes::Bytes;
pub use register_groups::{NamedRegister, RegisterFormat, RegisterGroup};
pub use registers::Registers;
pub use stored::StoredFiles;

/// The instruction set of a target. Both are little-endian with 8-byte pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    /// x86-64.
    X86_64,
    /// 64-bit Arm. Only dumps have it.
    Aarch64,
}

impl Architecture {
    /// The name that `uname -m` prints.
    pub const fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// The DWARF number of the stack pointer.
    pub const fn stack_pointer(self) -> u16 {
        match self {
            Self::X86_64 => 7,
            Self::Aarch64 => 31,
        }
    }

    /// The DWARF number of the frame pointer.
    pub const fn frame_pointer(self) -> u16 {
        match self {
            Self::X86_64 => 6,
            Self::Aarch64 => 29,
        }
    }

    /// The DWARF number of the program counter.
    pub const fn program_counter(self) -> u16 {
        match self {
            Self::X86_64 => 16,
            Self::Aarch64 => 32,
        }
    }

    /// The DWARF number of the register that thread-local storage is reckoned from.
    pub const fn thread_pointer(self) -> u16 {
        match self {
            Self::X86_64 => Registers::X86_FS_BASE,
            Self::Aarch64 => Registers::AARCH64_THREAD_POINTER,
        }
    }

    /// The DWARF numbers of the registers that hold a C function's integer arguments, in order.
    pub const fn argument_registers(self) -> &'static [u16] {
        match self {
            Self::X86_64 => &[5, 4, 1, 2, 8, 9],
            Self::Aarch64 => &[0, 1, 2, 3, 4, 5, 6, 7],
        }
    }

    /// The DWARF numbers of the general registers that a call preserves.
    pub const fn callee_saved_registers(self) -> &'static [u16] {
        match self {
            Self::X86_64 => &[3, 6, 12, 13, 14, 15],
            Self::Aarch64 => &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
        }
    }
}

/// One thread of a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    /// The target's own id for it, from 1.
    pub id: ThreadId,
    /// Its id in the kernel.
    pub tid: u32,
    /// Its name, where the target kept one.
    pub name: Option<String>,
}

/// A file that a target has mapped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MappedFile {
    /// Where it was when the program ran.
    pub path: PathBuf,
    /// Tells apart files that had the same path. Only the target gives it a meaning.
    pub key: u64,
}

/// Memory that shows a part of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileMapping {
    /// The memory.
    pub span: Span,
    /// Where in the file it starts.
    pub offset: u64,
    /// Whether code may run there, if the target knows.
    pub executable: Option<bool>,
    /// The file.
    pub file: Arc<MappedFile>,
}

/// Why a mapped file cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct MissingFile {
    /// The cause and the remedy, for the user.
    pub message: String,
    /// The build id that the right file has, if the target knows it.
    pub build_id: Option<crate::symbols::BuildId>,
}

/// Why a target cannot answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    /// No thread has this id at this moment.
    #[error("there is no thread {0}")]
    NoSuchThread(ThreadId),
    /// The byte at this address is not mapped, or was not kept.
    #[error("memory at {0} cannot be read")]
    Unreadable(Address),
    /// The target itself is broken, as when a replay has died.
    #[error("{0}")]
    Failed(String),
}

/// Debug files and sources that travel inside a trace or a packed dump.
pub trait FileStore: Send + Sync {
    /// The file that was stored under `path`.
    fn read(&self, path: &Path) -> Option<Bytes>;
}

/// One moment of one process.
pub trait Target {
    /// Its instruction set.
    fn architecture(&self) -> Architecture;

    /// The threads alive at this moment.
    fn threads(&self) -> Vec<Thread>;

    /// Every register of a thread.
    fn registers(&self, thread: ThreadId) -> Result<Registers, TargetError>;

    /// Fills `buffer` from `address` up to the first unreadable byte, and returns how many it read.
    fn read(&self, address: Address, buffer: &mut [u8]) -> usize;

    /// Walks through a linked structure.
    fn follow(&self, walk: &Walk) -> Result<Trail, TargetError> {
        Ok(walk.follow(&|address, buffer: &mut [u8]| self.read(address, buffer)))
    }

    /// Up to `limit` bytes of the C string that `method` returns for `object`, if code can be run.
    fn text_from(&self, _method: Address, _object: Address, _limit: usize) -> Option<Vec<u8>> {
        None
    }

    /// The mappings of files, in order of address.
    fn file_mappings(&self) -> Vec<FileMapping>;

    /// The whole of a mapped file, as it was when the program ran.
    fn file_bytes(&self, file: &MappedFile) -> Result<Bytes, MissingFile>;

    /// The auxiliary vector, as pairs of type and value.
    fn auxiliary_vector(&self) -> Vec<[u64; 2]>;

    /// The command line, if the target itself keeps one. A trace has its own.
    fn command(&self) -> Option<&str> {
        None
    }

    /// The value of one `AT_*` entry of the auxiliary vector.
    fn auxiliary(&self, kind: u64) -> Option<u64> {
        self.auxiliary_vector().iter().find(|entry| entry[0] == kind).map(|entry| entry[1])
    }

    /// Fills the whole of `buffer`, or names the first byte that cannot be read.
    fn read_exact(&self, address: Address, buffer: &mut [u8]) -> Result<(), TargetError> {
        match self.read(address, buffer) {
            count if count == buffer.len() => Ok(()),
            count => Err(TargetError::Unreadable(address + count as u64)),
        }
    }

    /// The eight bytes at `address`, as a number.
    fn read_u64(&self, address: Address) -> Result<u64, TargetError> {
        let mut bytes = [0; 8];
        self.read_exact(address, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// The bytes from `address` up to a zero, an unreadable byte or `limit`.
    fn read_c_string(&self, address: Address, limit: usize) -> Vec<u8> {
        let mut text = vec![0; limit];
        let count = self.read(address, &mut text);
        text.truncate(text[..count].iter().position(|&byte| byte == 0).unwrap_or(count));
        text
    }
}

/// `AT_ENTRY`: the entry point of the program.
pub const AT_ENTRY: u64 = 9;
/// `AT_BASE`: where the dynamic loader is.
pub const AT_BASE: u64 = 7;
/// `AT_PHDR`: where the program's headers are.
pub const AT_PHDR: u64 = 3;
/// `AT_EXECFN`: the address of the path that `execve` was given.
pub const AT_EXECFN: u64 = 31;
/// `AT_SYSINFO_EHDR`: where the vDSO is.
pub const AT_SYSINFO_EHDR: u64 = 33;
