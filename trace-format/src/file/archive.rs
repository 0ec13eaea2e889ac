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
    let is_trace = |name: &[u8]| name.ends_with(b".spool") && !name.starts_with(b"__MACOSX/");
    let traces = archive.file_names_raw().enumerate().filter(|(_, name)| is_trace(name));
    let (indexes, names): (Vec<usize>, Vec<String>) =
        traces.map(|(index, name)| (index, String::from_utf8_lossy(name).into_owned())).collect();
    let entry = match indexes[..] {
        [] => return Err(Error::NoTraceInZip),
        [index] => archive.by_index(index)?,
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
