//! `backspool pack`.

use std::io::BufWriter;
use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use backspool_debugger::dump::{Dump, is_dump};
use backspool_debugger::symbols::Locator;
use backspool_recorder::{folders, printable};
use backspool_trace_format::ImageId;
use backspool_trace_format::file::{Condition, Trace, pack};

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
    /// Where the program of a dump is now, if not where the dump says
    #[arg(long, value_name = "FILE", conflicts_with = "process")]
    program: Option<PathBuf>,
    /// Store a dump's sources from under this folder [default: the git checkout, or else the working folder]
    #[arg(long, value_name = "FOLDER", conflicts_with = "process")]
    sources: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (input, output) = (arguments.file.display(), arguments.output.display());
    let target = arguments.output.canonicalize().or_else(|_| path::absolute(&arguments.output))?;
    ensure!(target.is_file() || !target.exists(), "{output} is not a regular file");
    if is_dump(&arguments.file) {
        ensure!(arguments.process.is_none(), "{input} is a dump, which has only one process");
        let dump =
            Dump::open(&arguments.file, arguments.program.as_deref(), Locator::from_environment());
        let dump = dump.with_context(|| format!("cannot read {input}"))?;
        dump.pack(&target, &arguments.sources.map_or_else(folders::project, Ok)?)?;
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
    pack(&trace, arguments.process.map(ImageId), BufWriter::new(packed.as_file()))
        .with_context(|| format!("cannot pack {input}"))?;
    packed.persist(target).with_context(|| format!("cannot create {output}"))?;
    Ok(ExitCode::SUCCESS)
}
