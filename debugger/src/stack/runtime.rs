//! Which frames are the language's or the system's, and not the user's.
//!
//! A stop should land on the user's line, however many frames of panic or abort machinery lie above
//! it. Source paths decide where there are any, because the standard library's generic code is
//! compiled into the user's own units. Names decide for code with symbols alone.

use std::path::Path;

use super::{Frame, FrameKind};
use crate::symbols::{Language, LoadedModule, Module, components, implementation};

/// The libraries of the C and C++ runtimes, the sanitizers and Rust, by how their names begin.
const RUNTIME_LIBRARIES: &[&str] = &[
    "ld-linux",
    "ld-musl",
    "ld-2.",
    "libc.",
    "libc-2.",
    "libm.",
    "libm-2.",
    "libpthread",
    "libdl.",
    "librt.",
    "libgcc_s.",
    "libstdc++.",
    "libc++.",
    "libc++abi.",
    "libunwind.",
    "libasan.",
    "libtsan.",
    "libubsan.",
    "liblsan.",
    "libclang_rt.",
    "libstd-",
    "libtest-",
    "[vdso]",
];

/// The crates and namespaces of the standard libraries.
const RUNTIME_SCOPES: &[&str] = &[
    "std",
    "core",
    "alloc",
    "test",
    "panic_unwind",
    "panic_abort",
    "__rustc",
    "__gnu_cxx",
    "__cxxabiv1",
    "__asan",
    "__tsan",
    "__ubsan",
    "__sanitizer",
];

/// Functions of the C runtime that a static program holds without debug info.
const RUNTIME_FUNCTIONS: &[&str] = &[
    "abort",
    "raise",
    "gsignal",
    "pthread_kill",
    "start_thread",
    "clone",
    "clone3",
    "_start",
    "malloc_printerr",
    "rust_panic",
    "rust_begin_unwind",
    "syscall",
];

impl LoadedModule {
    /// Whether it is a library of the system or of a language's runtime.
    pub fn is_runtime(&self) -> bool {
        !self.is_program && is_runtime_library(self.path())
    }
}

impl Module {
    /// Whether it is a library of the system or of a language's runtime.
    pub fn is_runtime(&self) -> bool {
        is_runtime_library(self.path())
    }
}

fn is_runtime_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    RUNTIME_LIBRARIES.iter().any(|library| name.starts_with(library))
}

impl Frame {
    /// Whether it belongs to the system, a standard library, a test harness or the compiler.
    pub fn is_runtime(&self) -> bool {
        if self.physical.kind == FrameKind::Signal
            || self.module().is_some_and(|module| module.is_runtime())
        {
            return true;
        }
        let language = self.function.as_ref().map(|function| function.language());
        // A macro of the standard library leaves its lines in the user's function.
        let declared = self.function.as_ref().and_then(|function| function.declaration());
        match declared.or(self.place.as_ref()) {
            _ if language == Some(Language::Go) => self.is_go_runtime(),
            Some(place) if place.file.is_toolchain() => true,
            // Distributions build their C library and sanitizers under relative paths.
            Some(place) if place.file.path.is_absolute() => false,
            _ => {
                self.physical
                    .location()
                    .is_some_and(|(module, address)| module.is_trampoline(address))
                    || self.function_name().is_some_and(|name| self.is_runtime_name(&name))
            }
        }
    }

    fn is_runtime_name(&self, name: &str) -> bool {
        // A built-in type is of no crate, and only `core` can give it methods outside a trait.
        let parts = match implementation(name) {
            Some((implementor, implemented)) if components(implementor).len() < 2 => {
                components(implemented.unwrap_or("core::primitive"))
            }
            _ => components(name),
        };
        let is_rust_entry = || {
            let mut modules = self.module().and_then(|loaded| loaded.module()).into_iter();
            name == "main"
                && self.place.is_none()
                && modules.any(|module| module.symbol_named("rust_eh_personality").is_some())
        };
        match parts.as_slice() {
            [scope, _, ..] => RUNTIME_SCOPES.contains(&scope.as_str()),
            _ => {
                RUNTIME_FUNCTIONS.contains(&name)
                    || ["__", "_Unwind_", "_IO_", "_int_", "_dl_", "runtime."]
                        .iter()
                        .any(|start| name.starts_with(start))
                    || is_rust_entry()
            }
        }
    }

    /// Go can be installed anywhere, but its own packages lie at `src/PACKAGE` and have no dot in
    /// the first element of their path.
    fn is_go_runtime(&self) -> bool {
        let name = self.function_name().unwrap_or_default();
        let package = name.split(['.', '[']).next().unwrap_or_default();
        let folder = self.place.as_ref().and_then(|place| place.file.path.parent());
        package == "runtime"
            || folder.is_none_or(|folder| {
                folder.ends_with("src/runtime")
                    || package != "main" && folder.ends_with(format!("src/{package}"))
                    || package != "main"
                        && folder.as_os_str() == package
                        && GO_FAILURE_PACKAGES.contains(&package)
            })
    }
}

/// Packages that stand between a failure and the user's code, for builds with `-trimpath`.
const GO_FAILURE_PACKAGES: &[&str] =
    &["testing", "sync", "syscall", "os", "log", "reflect", "time"];
