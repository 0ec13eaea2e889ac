//! Modules, with lldb-dap's requests for their units and symbols.

use std::sync::Arc;

use backspool_debugger::symbols::{LoadedModule, Module, SymbolKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::error::{RequestError, Result};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModulesArguments {
    start_module: Option<usize>,
    module_count: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CompileUnitsArguments {
    module_id: String,
    compile_unit_ids: Option<Vec<u64>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SymbolsArguments {
    module_id: Option<String>,
    module_name: Option<String>,
    start_index: Option<usize>,
    count: Option<usize>,
}

/// Its build id, or its path if it has none.
pub fn id(module: &LoadedModule) -> String {
    module.build_id().map_or_else(|| module.path().display().to_string(), ToString::to_string)
}

/// What can be said without looking for debug info.
pub fn outline(module: &LoadedModule) -> Value {
    json!({
        "id": id(module),
        "name": module.name(),
        "path": module.path().to_string_lossy(),
        "isUserCode": !module.is_runtime(),
        "addressRange": module.span.start.to_string(),
    })
}

fn describe(loaded: &LoadedModule) -> Value {
    let mut description = outline(loaded);
    description["symbolStatus"] =
        match loaded.contents.as_ref().map(|it| (it, it.debug_info_path())) {
            Ok((module, Some(path))) => {
                description["symbolFilePath"] = path.to_string_lossy().into();
                description["debugInfoSize"] = size_in_words(module.debug_info_size()).into();
                "Symbols loaded.".into()
            }
            Ok((_, None)) => "No debug info was found.".into(),
            Err(missing) => missing.to_string().into(),
        };
    description
}

fn size_in_words(bytes: u64) -> String {
    let units = [(1 << 30, "GB"), (1 << 20, "MB"), (1 << 10, "KB")];
    match units.into_iter().find(|(size, _)| bytes >= *size) {
        Some((size, unit)) => format!("{:.1} {unit}", bytes as f64 / size as f64),
        None => format!("{bytes} B"),
    }
}

/// A count of zero means all.
fn page<T>(
    all: impl Iterator<Item = T>,
    start: Option<usize>,
    count: Option<usize>,
) -> impl Iterator<Item = T> {
    all.skip(start.unwrap_or(0)).take(count.filter(|&count| count > 0).unwrap_or(usize::MAX))
}

impl Adapter {
    pub fn modules(&self, arguments: ModulesArguments) -> Result {
        let all = self.session.get()?.view().modules.iter();
        let modules = page(all.clone(), arguments.start_module, arguments.module_count)
            .map(|it| describe(it));
        Ok(json!({"modules": modules.collect::<Vec<_>>(), "totalModules": all.len()}))
    }

    /// The module with this id or name.
    fn module(&self, key: &str) -> Result<(&Arc<LoadedModule>, &Arc<Module>)> {
        let mut modules = self.session.get()?.view().modules.available();
        let found = modules.find(|(loaded, _)| id(loaded) == key || loaded.name() == key);
        found.ok_or_else(|| RequestError::no_such("module", key))
    }

    pub fn compile_units(&self, arguments: CompileUnitsArguments) -> Result {
        let (_, module) = self.module(&arguments.module_id)?;
        let ids = arguments.compile_unit_ids.unwrap_or_default();
        let units =
            module.units().filter(|unit| ids.is_empty() || ids.contains(&unit.id())).map(|unit| {
                json!({
                    "id": unit.id(),
                    "compileUnitPath": unit.path().unwrap_or_default().to_string_lossy(),
                    "language": unit.language_name(),
                    "isOptimized": unit.is_optimized(),
                })
            });
        Ok(json!({"compileUnits": units.collect::<Vec<_>>()}))
    }

    pub fn module_symbols(&self, arguments: SymbolsArguments) -> Result {
        let key = arguments.module_id.filter(|id| !id.is_empty()).or(arguments.module_name);
        let (loaded, module) = self.module(&key.unwrap_or_default())?;
        let symbols = page(module.symbols().enumerate(), arguments.start_index, arguments.count);
        let symbols = symbols.map(|(index, symbol)| {
            let is_loaded = symbol.kind != SymbolKind::ThreadLocal;
            json!({
                "id": index,
                "name": symbol.demangled(),
                "size": symbol.size,
                "isDebug": false,
                "isSynthetic": symbol.kind == SymbolKind::Trampoline,
                "isExternal": symbol.is_external,
                "type": match symbol.kind {
                    SymbolKind::Code => "Code",
                    SymbolKind::Resolver => "Resolver",
                    SymbolKind::Data | SymbolKind::ThreadLocal => "Data",
                    SymbolKind::Trampoline => "Trampoline",
                },
                "fileAddress": symbol.address.0,
                "loadAddress": is_loaded.then(|| loaded.address(symbol.address).0),
            })
        });
        Ok(json!({"symbols": symbols.collect::<Vec<_>>()}))
    }
}
