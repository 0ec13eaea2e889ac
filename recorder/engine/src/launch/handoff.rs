//! What one image leaves in a sealed memfd for the next.

use alloc::vec::Vec;
use core::str;

use backspool_runtime::startup;
use backspool_runtime::sys::{Errno, Result};
use backspool_trace_format::frame;
use linux_raw_sys::auxvec::AT_EXECFN;
use linux_raw_sys::general::{F_ADD_SEALS, F_GET_SEALS};
use rkyv::rancor::Failure;
use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Serialize};

use crate::calls::Limits;
use crate::kernel::{self, File};
use crate::protocol::{HANDOFF_MAGIC, HANDOFF_SEALS, Handoff};

/// How far above the host's descriptor the handoff's can be: the kernel's own most, by default.
const REACH: i32 = 1 << 20;

/// The state of the engine that outlives an exec.
#[derive(Archive, Serialize, Deserialize, Default)]
pub struct Inheritance {
    pub is_root: bool,
    pub limits: Limits,
    /// The guest's seccomp filters, oldest first.
    pub filters: Vec<Vec<u64>>,
}

pub fn seal(mut handoff: Handoff, inheritance: &Inheritance) -> Result<File> {
    handoff.inherited = rkyv::to_bytes::<Failure>(inheritance).map_err(|_| Errno::ENOMEM)?.to_vec();
    let record = rkyv::to_bytes::<Failure>(&handoff).map_err(|_| Errno::ENOMEM)?;
    let contents = [&HANDOFF_MAGIC, &(record.len() as u64).to_le_bytes(), &record[..]].concat();
    let file = File::holding(c"backspool-handoff", &contents)?;
    kernel::control(file.0, F_ADD_SEALS, HANDOFF_SEALS.into()).map(|_| file)
}

fn read(descriptor: i32) -> Option<Handoff> {
    let seals = kernel::control(descriptor, F_GET_SEALS, 0).ok()? as u32;
    let mut header = [[0; 8]; 2];
    if seals & HANDOFF_SEALS != HANDOFF_SEALS
        || kernel::read_at(descriptor, 0, header.as_flattened_mut()) != Ok(16)
        || header[0] != HANDOFF_MAGIC
    {
        return None;
    }
    let (file, mut record) = (File(descriptor), AlignedVec::<16>::new());
    record.resize(u64::from_le_bytes(header[1]) as usize, 0);
    kernel::read_at(file.0, 16, &mut record).ok()?;
    frame::decode(&record).ok()
}

/// Finds this process's handoff, and closes its descriptor.
pub fn receive() -> Option<(Handoff, Inheritance)> {
    // SAFETY: that entry is a string.
    let name = unsafe { startup::string_at(startup::auxiliary(AT_EXECFN)?) };
    let host: i32 =
        str::from_utf8(name.to_bytes().strip_prefix(b"/dev/fd/")?).ok()?.parse().ok()?;
    let handoff = (host + 1..host + REACH).find_map(read)?;
    let mut inherited = AlignedVec::<16>::new();
    inherited.extend_from_slice(&handoff.inherited);
    let inheritance = if inherited.is_empty() {
        Inheritance { limits: Limits::of_command(), ..Inheritance::default() }
    } else {
        frame::decode(&inherited).ok()?
    };
    Some((handoff, inheritance))
}
