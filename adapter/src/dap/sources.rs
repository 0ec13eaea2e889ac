//! Source files, as the client can open them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use backspool_debugger::symbols::{LoadedModule, Modules, SourceFile, SourceOrigin};
use backspool_debugger::target::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::client::Client;
use super::dialect::Dialect;
use super::error::{RequestError, Result};
use super::handles::Handle;

/// A source as the client names it.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceArgument {
    path: Option<String>,
    source_reference: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceArguments {
    source: Option<SourceArgument>,
    source_reference: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LocationsArguments {
    location_reference: u32,
}

pub struct Sources {
    client: Client,
    pub dialect: Dialect,
    /// The files in which the user has set breakpoints, which is where they want to be shown them.
    users_files: Vec<PathBuf>,
    described: HashMap<Arc<SourceFile>, Option<Value>>,
    /// The build's path and the text of every file described. A source reference is an index plus 1.
    texts: Vec<(PathBuf, Bytes)>,
    /// The index of each of those by the path that the client was given.
    shown: HashMap<PathBuf, usize>,
}

impl Sources {
    pub fn new(client: Client) -> Self {
        let (users_files, described, texts, shown) = Default::default();
        Self { client, dialect: Dialect::default(), users_files, described, texts, shown }
    }

    pub fn prefer(&mut self, path: &Path) {
        if !self.users_files.iter().any(|known| known == path) {
            self.users_files.push(path.to_owned());
            self.described.retain(|file, _| file.path.file_name() != path.file_name());
        }
    }

    pub fn forget_files(&mut self) {
        self.described.clear();
        self.shown.clear();
    }

    /// The protocol's object for a file, if its text can be had.
    pub fn describe(
        &mut self,
        modules: &Modules,
        module: &LoadedModule,
        file: &Arc<SourceFile>,
    ) -> Option<Value> {
        let find = || {
            let module = module.module()?;
            let is_same = |path: &&PathBuf| {
                path.file_name() == file.path.file_name()
                    && modules.files_matching(path).iter().any(|(_, it)| it == file)
            };
            let preferred: Vec<_> = self.users_files.iter().filter(is_same).cloned().collect();
            let source = module.source_preferring(file, &preferred)?;
            if let Some(warning) = source.warning(file) {
                self.client.print("console", &format!("warning: {warning}"));
            }
            let path = source.path.as_deref().and_then(|path| self.dialect.path_out(path));
            self.shown.extend(source.path.map(|path| (path, self.texts.len())));
            self.texts.push((file.path.clone(), source.text));
            Some(json!({
                "name": file.path.file_name().unwrap_or_default().to_string_lossy(),
                "sourceReference": path.is_none().then_some(self.texts.len()),
                "path": path,
                "origin": (source.origin == SourceOrigin::Downloaded).then_some("debuginfod"),
            }))
        };
        self.described.entry(file.clone()).or_insert_with(find).clone()
    }
}

impl Adapter {
    fn text_of(&self, source: &SourceArgument) -> Option<&(PathBuf, Bytes)> {
        let by_path =
            || self.sources.shown.get(&self.dialect.path_in(source.path.as_ref()?)).copied();
        let index = source.source_reference.and_then(|reference| reference.checked_sub(1));
        self.sources.texts.get(index.or_else(by_path)?)
    }

    /// The path by which to look for the code of a source.
    pub fn source_path(&self, source: &SourceArgument) -> Result<PathBuf> {
        match (&source.path, source.source_reference) {
            (Some(path), None | Some(0)) => Ok(self.dialect.path_in(path)),
            _ => self.text_of(source).map(|(path, _)| path.clone()).ok_or(RequestError::NoPath),
        }
    }

    pub fn source(&self, arguments: SourceArguments) -> Result {
        let mut source = arguments.source.unwrap_or_default();
        source.source_reference = source.source_reference.or(arguments.source_reference);
        let name = source.path.clone().unwrap_or_else(|| "this source".to_owned());
        let (_, text) = self.text_of(&source).ok_or(RequestError::NoSource(name))?;
        Ok(json!({"content": String::from_utf8_lossy(text)}))
    }

    /// The files of the user's own code. There may be thousands, so only those that do not lie where
    /// they were built are looked for.
    pub fn loaded_sources(&mut self) -> Result {
        let mut sources = Vec::new();
        let modules = self.session.get()?.view().modules;
        for (loaded, module) in modules.available().filter(|(it, _)| !it.is_runtime()) {
            for file in module.source_files().iter().filter(|file| !file.is_toolchain()) {
                let path = self
                    .dialect
                    .path_out(&file.path)
                    .filter(|_| file.path.is_absolute() && file.path.exists());
                sources.extend(match path {
                    Some(path) => Some(json!({"name": file.path.file_name().map(|it| it.to_string_lossy()), "path": path})),
                    None => self.sources.describe(modules, loaded, file),
                });
            }
        }
        sources.sort_by_cached_key(Value::to_string);
        sources.dedup();
        Ok(json!({"sources": sources}))
    }

    pub fn locations(&mut self, arguments: LocationsArguments) -> Result {
        let (module, place) =
            self.handles.get(arguments.location_reference, "location", |handle| match handle {
                Handle::Location(module, place) => Some((module, place)),
                _ => None,
            })?;
        let source =
            self.sources.describe(self.session.get()?.view().modules, &module, &place.file);
        Ok(json!({
            "source": source.ok_or_else(|| RequestError::NoSource(place.file.path.display().to_string()))?,
            "line": self.dialect.line_out(place.line),
            "column": self.dialect.column_out(place.column),
        }))
    }
}
