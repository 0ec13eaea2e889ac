//! `backspool pack`.

use std::io::BufWriter;
use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use backspool_debugger::dump::{Dump, is_recording};
use backspool_recorder::{folders, printable};
use backspool_trace_format::ImageId;
use backspool_trace_format::file::{Condition, Trace, pack};

use super::places::Places;
use super::progress;

/// Make one self-contained file of a crash dump, or of one process of a trace
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backspool pack all.spool --process 12 -o test.spool")]
pub struct Arguments {
    /// A trace, the zip around one, a crash dump, or `latest`
    file: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "OUT.spool")]
    output: PathBuf,
    /// Keep only this process of a trace, by the id that `info` shows
    #[arg(long, value_name = "ID")]
    process: Option<u32>,
    /// Store a dump's sources from under this folder [default: the git checkout, or else the working folder]
    #[arg(long, value_name = "FOLDER", conflicts_with = "process")]
    sources: Option<PathBuf>,
    #[command(flatten)]
    places: Places,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (input, output) = (arguments.file.display(), arguments.output.display());
    let target = arguments.output.canonicalize().or_else(|_| path::absolute(&arguments.output))?;
    ensure!(target.is_file() || !target.exists(), "{output} is not a regular file");
    if !is_recording(&arguments.file) {
        let places = &arguments.places;
        let dump = Dump::open(&arguments.file, places.program.as_deref(), places.locator());
        let dump = dump.with_context(|| format!("cannot read {input}"))?;
        ensure!(arguments.process.is_none(), "{input} is a dump, which has only one process");
        let sources = arguments.sources.map_or_else(folders::project, Ok)?;
        progress::during("Packing", || dump.pack(&target, &sources))?;
        for warning in dump.warnings() {
            eprintln!("backspool: {}", printable(warning));
        }
        return Ok(ExitCode::SUCCESS);
    }
    // What is at the output's path, which may be the input, stays until the new file is whole.
    let packed = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target));
    let packed = packed.with_context(|| format!("cannot create {output}"))?;

    let trace =
        Trace::open_checked(&arguments.file).with_context(|| format!("cannot read {input}"))?;
    if trace.condition() != Condition::Whole {
        eprintln!("backspool: {input} is {}; packing what precedes that", trace.condition());
    }
    let (process, out) = (arguments.process.map(ImageId), BufWriter::new(packed.as_file()));
    progress::during("Packing", || pack(&trace, process, out))
        .with_context(|| format!("cannot pack {input}"))?;
    packed.persist(target).with_context(|| format!("cannot create {output}"))?;
    Ok(ExitCode::SUCCESS)
}
