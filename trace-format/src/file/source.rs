//! Where the bytes of a trace are, and reading one chunk from there.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rkyv::util::AlignedVec;

use super::chunk::{Chunk, HEADER_SIZE, Header};
use super::{Error, Frames, frames};
use crate::frame::Stream;

pub(super) enum Source {
    File(File),
    Memory(Vec<u8>),
}

/// A chunk whose header has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Located {
    pub offset: u64,
    pub header: Header,
}

impl Located {
    pub fn damaged(&self, cause: &'static str) -> Error {
        Error::Damaged { offset: self.offset, cause }
    }
}

impl Source {
    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        let result = match self {
            Self::File(file) => file.read_exact_at(buffer, offset),
            Self::Memory(bytes) => {
                io::Read::read_exact(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer)
            }
        };
        result.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::CutShort { offset },
            _ => error.into(),
        })
    }

    /// Reads the header at `offset`.
    pub fn locate(&self, offset: u64) -> Result<Located, Error> {
        let mut bytes = [0; HEADER_SIZE];
        self.read(offset, &mut bytes)?;
        let header = Header::parse(&bytes).map_err(|cause| Error::Damaged { offset, cause })?;
        Ok(Located { offset, header })
    }

    pub fn chunk(&self, located: &Located) -> Result<Chunk, Error> {
        let mut bytes = vec![0; located.header.chunk_size() as usize];
        self.read(located.offset, &mut bytes)?;
        Chunk::check(located.header, bytes).map_err(|cause| located.damaged(cause))
    }

    pub fn body(&self, located: &Located) -> Result<AlignedVec, Error> {
        self.chunk(located)?.decompress().map_err(|cause| located.damaged(cause))
    }

    pub fn frames(&self, located: &Located, stream: Stream) -> Result<Frames, Error> {
        let mut body = self.body(located)?;
        if frames::count(&body, stream) != Ok(located.header.label.count) {
            return Err(located.damaged("a chunk does not hold the frames that it states"));
        }
        if stream == Stream::Notes {
            frames::add_counters(&mut body);
        }
        Ok(Frames(body))
    }
}
