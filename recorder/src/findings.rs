//! What a chaotic run tells the hunt that started it.

use std::fs;
use std::io;
use std::path::Path;

use backspool_record_engine::strategy::{Sighting, Strategy};
use backspool_trace_format::FileId;
use backspool_trace_format::file::Record;
use backspool_trace_format::frame::decode;
use rkyv::rancor::Failure;
use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Serialize};

/// The findings of one run.
#[derive(Archive, Serialize, Deserialize, Debug, Default)]
pub struct Findings {
    /// A digest of where threads were switched and held.
    pub schedule: u64,
    /// Whether it was ended because every thread waited for another.
    pub is_deadlock: bool,
    /// What its surveys saw.
    pub sightings: Vec<Sighting>,
    /// The files that it changed and the ports that it bound, if it was asked to report.
    pub claims: Vec<Vec<u8>>,
    /// The paths of the files that those name.
    pub files: Vec<(FileId, Vec<u8>)>,
}

fn read(path: &Path) -> io::Result<AlignedVec> {
    let mut bytes = AlignedVec::new();
    bytes.extend_from_slice(&fs::read(path)?);
    Ok(bytes)
}

fn write(path: &Path, record: &impl Record) -> io::Result<()> {
    fs::write(path, rkyv::to_bytes::<Failure>(record).map_err(io::Error::other)?)
}

/// The file by which a hunt and one of its runs talk: it holds a strategy, and then the findings.
pub struct Exchange<'a>(pub &'a Path);

impl Exchange<'_> {
    /// For the hunt, before the run.
    pub fn give(&self, strategy: &Strategy) -> io::Result<()> {
        write(self.0, strategy)
    }

    /// For the run, as it begins. It leaves no file, so a run that is killed has no findings.
    pub fn take_strategy(&self) -> io::Result<Strategy> {
        let strategy = decode(&read(self.0)?).map_err(io::Error::other)?;
        fs::remove_file(self.0).map(|()| strategy)
    }

    pub(crate) fn answer(&self, findings: &Findings) -> io::Result<()> {
        write(self.0, findings)
    }

    /// For the hunt, after the run.
    pub fn take_findings(&self) -> Option<Findings> {
        let findings = decode(&read(self.0).ok()?).ok();
        fs::remove_file(self.0).ok().and(findings)
    }
}
