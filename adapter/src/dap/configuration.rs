//! The arguments of `launch` and `attach`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use backspool_debugger::session::{Control, Options, StopAt};
use backspool_debugger::symbols::Locator;
use serde::{Deserialize, Serialize};

use super::error::Result;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Configuration {
    pub trace: Option<PathBuf>,
    #[serde(alias = "coreFile")]
    pub core: Option<PathBuf>,
    pub program: Option<PathBuf>,
    pub args: Vec<String>,
    pub cwd: Option<PathBuf>,
    /// A null value removes the variable.
    pub env: BTreeMap<String, Option<String>>,
    pub process: Option<Process>,
    pub stop_at: Option<String>,
    pub source_map: Option<SourceMap>,
    pub sysroot: Option<PathBuf>,
    pub debug_dirs: Vec<PathBuf>,
    /// Whether `latest` means the next failure to be recorded.
    pub wait: bool,
    pub show_runtime_frames: bool,
    /// What a daemon asks of a client that comes by its port.
    pub token: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "`process` must be an id or a name")]
pub enum Process {
    Id(u32),
    Name(String),
}

/// Editors' own adapters use both forms.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "`sourceMap` must map folders of the build to folders here")]
pub enum SourceMap {
    Object(BTreeMap<PathBuf, PathBuf>),
    Pairs(Vec<(PathBuf, PathBuf)>),
}

impl Configuration {
    /// A relative path is relative to `cwd`.
    pub fn path(&self, path: &Path) -> PathBuf {
        self.cwd.as_deref().unwrap_or(Path::new("")).join(path)
    }

    /// The trace or dump. Templates leave unused fields empty.
    pub fn file(&self) -> Option<&Path> {
        let given = [&self.trace, &self.core].into_iter().flatten();
        given.map(PathBuf::as_path).find(|path| !path.as_os_str().is_empty())
    }

    pub fn stop_at(&self) -> Result<StopAt> {
        Ok(self.stop_at.as_deref().map(str::parse).transpose()?.unwrap_or_default())
    }

    pub fn options(&self, control: &Control) -> Result<Options> {
        let pairs = match self.source_map.clone() {
            // Of two folders of which one is inside the other, the inner is tried first.
            Some(SourceMap::Object(map)) => map.into_iter().rev().collect(),
            Some(SourceMap::Pairs(pairs)) => pairs,
            None => Vec::new(),
        };
        let mut locator = Locator::from_environment();
        locator.source_map = pairs.into_iter().map(|(then, now)| (then, self.path(&now))).collect();
        locator.sysroot = self.sysroot.as_deref().map(|path| self.path(path));
        locator.debug_directories.extend(self.debug_dirs.iter().map(|path| self.path(path)));
        let program = self.program.as_deref().filter(|path| !path.as_os_str().is_empty());
        Ok(Options {
            process: self.process.clone().map(|process| match process {
                Process::Id(id) => id.to_string(),
                Process::Name(name) => name,
            }),
            program: program.map(|path| self.path(path)),
            stop_at: self.stop_at()?,
            locator,
            control: control.clone(),
        })
    }
}
