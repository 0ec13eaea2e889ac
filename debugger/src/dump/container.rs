//! What a dump comes wrapped in: nothing, a compressor's stream, or a pack.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use backspool_trace_format::FileId;
use backspool_trace_format::file::{self as trace_file, Role, StoredFile, Trace};

use super::process::Fields;
use super::{DumpError, minidump};
use crate::target::{Bytes, FileStore, StoredFiles};

/// How many GiB a compressed dump may unpack to.
const UNPACKED_LIMIT: u64 = 256;
/// Unpacked zeros become holes in pieces of this size.
const BLOCK_SIZE: usize = 64 << 10;

/// The role of the dump itself among the files of a pack.
pub(super) const DUMP_ROLE: Role = Role::Mapped(FileId(0));

/// How a dump was compressed.
#[allow(missing_docs, reason = "the names are the formats'")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    Zstd,
    Lz4,
    Xz,
    Gzip,
}

impl Compression {
    fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            // The second is a skippable frame, which pzstd starts with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Some(Self::Lz4),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            _ => None,
        }
    }

    fn decoder(self, bytes: &[u8]) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(bytes)?;
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(bytes)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(bytes)),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
        })
    }
}

/// A dump out of its wrapping.
pub(super) struct Container {
    pub bytes: Bytes,
    pub compression: Option<Compression>,
    /// The other files of a pack.
    pub store: Option<Arc<dyn FileStore>>,
    pub warning: Option<String>,
}

/// Whether the file at `path` is a dump, packed or compressed or plain, as opposed to a trace or
/// anything else. It may still be damaged or unsupported.
pub fn is_dump(path: &Path) -> bool {
    Bytes::open(path).is_ok_and(|bytes| match Compression::of(&bytes) {
        Some(compression) => {
            let mut head = Vec::new();
            // What came before an error is judged all the same.
            let _ = compression
                .decoder(&bytes)
                .and_then(|decoder| decoder.take(64).read_to_end(&mut head));
            check_kind(&head).is_ok()
        }
        None if may_be_pack(&bytes) => {
            Trace::open(path).is_ok_and(|trace| packed_dump(&trace).is_some())
        }
        None => check_kind(&bytes).is_ok(),
    })
}

/// Whether the file at `path` is to be opened as a trace. [`super::Dump::open`] takes all others,
/// and says what a file is if it is neither.
pub fn is_recording(path: &Path) -> bool {
    Bytes::open(path).map_or(true, |bytes| may_be_pack(&bytes) && !is_dump(path))
}

/// A pack is a trace, which a CI service may have put in a zip.
fn may_be_pack(bytes: &[u8]) -> bool {
    bytes.starts_with(&trace_file::MAGIC) || bytes.starts_with(b"PK\x03\x04")
}

fn packed_dump(trace: &Trace) -> Option<&StoredFile> {
    trace.files().first().filter(|file| file.role == DUMP_ROLE && trace.images().len() == 0)
}

fn check_kind(head: &[u8]) -> Result<(), DumpError> {
    /// `ET_CORE`, in either byte order.
    const CORE: [Option<u16>; 2] = [Some(4), Some(4 << 8)];
    match head {
        [] => Err(DumpError::NotADump("empty")),
        _ if head.starts_with(minidump::MAGIC) => Ok(()),
        [0x7f, b'E', b'L', b'F', ..] if head.len() < 18 || CORE.contains(&head.u16_at(16)) => {
            Ok(())
        }
        [0x7f, b'E', b'L', b'F', ..] => Err(DumpError::NotADump("a program or library")),
        _ => Err(DumpError::NotADump("a file of another kind")),
    }
}

impl Container {
    pub fn open(path: &Path) -> Result<Self, DumpError> {
        let bytes = Bytes::open(path)?;
        if !may_be_pack(&bytes) {
            return Self::from_bytes(bytes);
        }
        let trace = Arc::new(Trace::open(path)?);
        let dump = packed_dump(&trace).ok_or(DumpError::Recording)?;
        let bytes = StoredFiles::unpack(&trace, dump)?;
        check_kind(&bytes)?;
        let warning = (trace.condition() != trace_file::Condition::Whole).then(|| {
            "the pack is damaged or cut short, so files may be missing from it".to_owned()
        });
        Ok(Self {
            bytes,
            compression: None,
            store: Some(Arc::new(StoredFiles::new(trace))),
            warning,
        })
    }

    pub fn from_bytes(bytes: Bytes) -> Result<Self, DumpError> {
        let Some(compression) = Compression::of(&bytes) else {
            check_kind(&bytes)?;
            return Ok(Self { bytes, compression: None, store: None, warning: None });
        };
        let file = tempfile::tempfile().or_else(|_| Bytes::scratch_file())?;
        let damage = unpack(&mut compression.decoder(&bytes)?, &file)?;
        let warning = damage.map(|error| {
            format!("the compressed stream is damaged or truncated ({error}), so memory may be missing or wrong")
        });
        Ok(Self { bytes: Bytes::map(&file)?, compression: Some(compression), store: None, warning })
    }
}

/// Copies a dump into `file`, leaving holes for zeros. Returns what ended the stream early.
fn unpack(decoder: &mut dyn Read, file: &File) -> Result<Option<io::Error>, DumpError> {
    let zeros = vec![0; BLOCK_SIZE];
    let mut block = Vec::with_capacity(BLOCK_SIZE);
    let mut size = 0;
    loop {
        block.clear();
        let damage = decoder.take(BLOCK_SIZE as u64).read_to_end(&mut block).err();
        if size == 0 && block.is_empty() && damage.is_some() {
            return Err(DumpError::Damaged("nothing of it can be decompressed"));
        } else if size == 0 {
            check_kind(&block)?;
        } else if size > UNPACKED_LIMIT << 30 {
            return Err(DumpError::TooLarge(UNPACKED_LIMIT));
        }
        if block != zeros {
            file.write_all_at(&block, size)?;
        }
        size += block.len() as u64;
        if damage.is_some() || block.len() < BLOCK_SIZE {
            file.set_len(size)?;
            return Ok(damage);
        }
    }
}
