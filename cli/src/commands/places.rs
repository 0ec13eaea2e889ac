//! The options that say where a program's files are now.

use std::path::PathBuf;

use backspool_debugger::symbols::Locator;

#[derive(clap::Args)]
#[command(next_help_heading = "Where files are")]
pub struct Places {
    /// The program of a dump, if it is no longer where the dump says
    #[arg(long, value_name = "FILE")]
    pub program: Option<PathBuf>,
    /// A copy of the root folder of the machine that the program ran on
    #[arg(long, value_name = "FOLDER")]
    sysroot: Option<PathBuf>,
    /// A folder with programs and debug files, by name or under .build-id; may be repeated
    #[arg(long, value_name = "FOLDER")]
    debug_dir: Vec<PathBuf>,
    /// A folder of sources at build time, and where it is now; may be repeated
    #[arg(long, value_name = "THEN=NOW", value_parser = pair)]
    source_map: Vec<(PathBuf, PathBuf)>,
}

impl Places {
    pub fn locator(&self) -> Locator {
        Locator {
            sysroot: self.sysroot.clone(),
            debug_directories: self.debug_dir.clone(),
            source_map: self.source_map.clone(),
            ..Locator::from_environment()
        }
    }
}

fn pair(text: &str) -> Result<(PathBuf, PathBuf), &'static str> {
    let (then, now) = text.split_once('=').ok_or("give two folders with = between them")?;
    Ok((then.into(), now.into()))
}
