//! Watched memory, and the words for what happened to it.

use backspool_replayer::Access;

use crate::session::lifetime::Lifetime;
use crate::session::{Error, Result, Timeline, View};
use crate::stack::Frame;
use crate::target::{
    Address, Architecture, Bytes, FileMapping, MappedFile, MissingFile, Registers, Span, Target,
    TargetError, Thread, ThreadId,
};
use crate::values::{Format, Value};

/// Memory that the user has asked about.
#[derive(Clone)]
pub struct Watched {
    /// What the user calls it.
    pub name: String,
    /// Its bytes.
    pub span: Span,
    /// The value that lies there, which gives the bytes a type.
    pub value: Option<Value>,
    /// Of the call that has it in its frame.
    pub(super) lifetime: Option<Lifetime>,
}

impl Watched {
    /// The memory that holds `value`.
    pub fn value(name: &str, value: Value) -> Result<Self> {
        let span = value.storage().filter(|span| span.length > 0);
        let span = span.ok_or_else(|| Error::NotInMemory(name.to_owned()))?;
        Ok(Self { name: name.to_owned(), span, value: Some(value), lifetime: None })
    }

    /// Bytes of no known type.
    pub fn bytes(span: Span) -> Result<Self> {
        span.start.0.checked_add(span.length).ok_or(Error::RangeWraps)?;
        Ok(Self { name: format!("memory at {}", span.start), span, value: None, lifetime: None })
    }

    /// The values before and after an access.
    pub(in crate::session) fn change(&self, view: View<'_>, access: &Access) -> [String; 2] {
        [&access.before, &access.after].map(|bytes| match &self.value {
            Some(value) => {
                let target = Patched { target: view.target, start: access.shown.start, bytes };
                let inspector = View { target: &target, ..view }.inspector();
                value.afresh(&inspector).summary(&inspector, Format::default())
            }
            None if matches!(bytes.len(), 1 | 2 | 4 | 8) => {
                bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)).to_string()
            }
            None => format!("{bytes:02x?}"),
        })
    }

    pub(super) fn describe(&self, view: View<'_>, access: &Access) -> String {
        let [before, after] = self.change(view, access);
        let agent = if access.external { " by the kernel or another process" } else { "" };
        if access.wrote {
            format!("{} is changed from {before} to {after}{agent}", self.name)
        } else {
            format!("{} is read as {before}{agent}", self.name)
        }
    }
}

impl View<'_> {
    /// The memory that holds the value of `expression`.
    pub fn watched(&self, expression: &str, frame: &Frame) -> Result<Watched> {
        Watched::value(expression, self.inspector().evaluate(expression, Some(frame))?)
    }
}

impl Timeline {
    /// The same memory, but only for as long as the call lasts that has it in its frame now.
    pub fn scoped(&self, watched: Watched) -> Watched {
        Watched { lifetime: self.lifetime_at(watched.span.start), ..watched }
    }
}

/// A target with a few of its bytes as they were at another moment.
struct Patched<'a> {
    target: &'a dyn Target,
    start: Address,
    bytes: &'a [u8],
}

impl Target for Patched<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> usize {
        let count = self.target.read(address, buffer);
        let patch = Span::new(self.start, self.bytes.len() as u64);
        if let Some(common) = patch.intersection(Span::new(address, count as u64)) {
            let offset_from = |start: Address| (common.start.0 - start.0) as usize;
            let bytes = &self.bytes[offset_from(self.start)..][..common.length as usize];
            buffer[offset_from(address)..][..bytes.len()].copy_from_slice(bytes);
        }
        count
    }

    fn architecture(&self) -> Architecture {
        self.target.architecture()
    }

    fn threads(&self) -> Vec<Thread> {
        self.target.threads()
    }

    fn registers(&self, thread: ThreadId) -> std::result::Result<Registers, TargetError> {
        self.target.registers(thread)
    }

    fn file_mappings(&self) -> Vec<FileMapping> {
        self.target.file_mappings()
    }

    fn file_bytes(&self, file: &MappedFile) -> std::result::Result<Bytes, MissingFile> {
        self.target.file_bytes(file)
    }

    fn auxiliary_vector(&self) -> Vec<[u64; 2]> {
        self.target.auxiliary_vector()
    }
}
