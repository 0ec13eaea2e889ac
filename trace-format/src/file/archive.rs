//! The zip that a CI service wraps around an artifact.

use std::fs::File;
use std::io::{BufReader, Read};

use super::{Error, limits};

pub(super) const MAGIC: &[u8] = b"PK\x03\x04";

/// The bytes of the one trace in the zip. No name in the zip is ever used as a path.
pub(super) fn extract(file: File) -> Result<Vec<u8>, Error> {
    let limit = limits::opening_budget(file.metadata()?.len()).min(limits::ZIPPED_SIZE);
    let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
    // macOS adds a file of attributes under the same name.
    let is_trace = |name: &&str| name.ends_with(".spool") && !name.starts_with("__MACOSX/");
    let names: Vec<String> = archive.file_names().filter(is_trace).map(String::from).collect();
    let entry = match &names[..] {
        [] => return Err(Error::NoTraceInZip),
        [name] => archive.by_name(name)?,
        _ => return Err(Error::SeveralTracesInZip(names)),
    };
    let size = entry.size();
    if size > limit {
        return Err(Error::Limit("the size of a trace inside a zip; unzip it first"));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    entry.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}
