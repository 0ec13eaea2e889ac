//! The text of source files: where it is now, and whether it is what was compiled.

use std::fs;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use md5::{Digest, Md5};

use super::locator::under;
use super::{Locator, Module, SourceFile};
use crate::target::Bytes;

/// A source file that can be shown.
#[derive(Clone, Debug)]
pub struct Source {
    /// A file on this machine with exactly these contents. It is absent only for a stored file that
    /// could not be written to the cache.
    pub path: Option<PathBuf>,
    /// The contents.
    pub text: Bytes,
    /// Where they came from.
    pub origin: SourceOrigin,
    /// Whether they are what was compiled.
    pub freshness: SourceFreshness,
}

/// Where the text of a source came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceOrigin {
    /// The trace or packed dump. The path is of the user's copy if that is the same.
    Stored,
    /// This machine's disk.
    Disk,
    /// A debuginfod server.
    Downloaded,
}

/// Whether a source is what was compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceFreshness {
    /// Nothing says otherwise.
    Current,
    /// Its checksum is not the one in the debug info.
    Different,
    /// There is no checksum, and it was changed after the binary was written.
    Newer,
}

impl Source {
    /// What to tell the user, if the text may not be what was compiled.
    pub fn warning(&self, file: &SourceFile) -> Option<String> {
        let path = self.path.as_ref().unwrap_or(&file.path).display();
        match self.freshness {
            SourceFreshness::Current => None,
            SourceFreshness::Different => {
                Some(format!("{path} differs from the file that was compiled"))
            }
            SourceFreshness::Newer => {
                Some(format!("{path} is newer than the binary, so lines may be off"))
            }
        }
    }
}

impl Module {
    /// Finds the text of one of its source files.
    pub fn source(&self, file: &SourceFile) -> Option<Source> {
        self.source_preferring(file, &[])
    }

    /// As [`Module::source`], with more places to try first, such as where the user set a breakpoint.
    pub fn source_preferring(&self, file: &SourceFile, preferred: &[PathBuf]) -> Option<Source> {
        match self.find_source(file, preferred) {
            Some(mut source) if source.origin == SourceOrigin::Stored => {
                source.path =
                    source.path.or_else(|| self.locator().write_to_cache(&file.path, &source.text));
                Some(source)
            }
            Some(source) if source.freshness != SourceFreshness::Different => Some(source),
            other => self.download_source(file).or(other),
        }
    }

    /// As [`Module::source`], but nothing is downloaded or written to the cache.
    pub fn local_source(&self, file: &SourceFile) -> Option<Source> {
        self.find_source(file, &[])
    }

    fn find_source(&self, file: &SourceFile, preferred: &[PathBuf]) -> Option<Source> {
        let locator = self.locator();
        let by_checksum = |text: &Bytes| {
            if file.may_be(text) { SourceFreshness::Current } else { SourceFreshness::Different }
        };
        let paths = preferred.iter().cloned().chain(locator.source_paths(&file.path));
        let mut on_disk = paths.filter_map(|path| Some((read_source(&path)?, path)));
        if let Some(text) = locator.store.as_ref().and_then(|store| store.read(&file.path)) {
            let path = on_disk.find(|(other, _)| same_lines(other, &text)).map(|(_, path)| path);
            return Some(Source {
                path,
                freshness: by_checksum(&text),
                text,
                origin: SourceOrigin::Stored,
            });
        }
        let first = on_disk.next()?;
        let better = (!file.may_be(&first.0)).then(|| on_disk.find(|(text, _)| file.may_be(text)));
        let (text, path) = better.flatten().unwrap_or(first);
        let is_newer = file.md5.is_none() && !file.is_toolchain() && self.is_older_than(&path);
        let freshness = if is_newer { SourceFreshness::Newer } else { by_checksum(&text) };
        Some(Source { path: Some(path), text, origin: SourceOrigin::Disk, freshness })
    }

    fn download_source(&self, file: &SourceFile) -> Option<Source> {
        let kind = format!("source{}", file.path.to_str().filter(|path| path.starts_with('/'))?);
        let (path, text) = self
            .locator()
            .debuginfod()
            .fetch(self.build_id()?, &kind, &|text| file.may_be(text))?;
        let (path, freshness) =
            (Some(path).filter(|path| path.is_absolute()), SourceFreshness::Current);
        Some(Source { path, text, origin: SourceOrigin::Downloaded, freshness })
    }

    fn is_older_than(&self, source: &Path) -> bool {
        let modified =
            |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
        let built = self.locator().rooted(self.path()).iter().find_map(|path| modified(path));
        built.zip(modified(source)).is_some_and(|(built, edited)| built < edited)
    }
}

impl SourceFile {
    /// Whether `text` has the checksum, if there is one. A checkout may have changed its line ends.
    fn may_be(&self, text: &[u8]) -> bool {
        self.md5.is_none_or(|md5| {
            let with_line_feeds =
                || text.iter().copied().filter(|&byte| byte != b'\r').collect::<Vec<u8>>();
            Md5::digest(text)[..] == md5 || Md5::digest(with_line_feeds())[..] == md5
        })
    }

    /// Whether it came with the compiler or the system: a standard library or a system header.
    pub fn is_toolchain(&self) -> bool {
        const FOLDERS: [&str; 7] = [
            "/rustc/",
            "/rust/deps/",
            "/usr/include/",
            "/usr/lib/",
            "/usr/share/go",
            "/usr/local/go/",
            "/usr/src/rustc-",
        ];
        const PARTS: [&str; 6] = [
            "/lib/rustlib/",
            "/include/c++/",
            "/lib/gcc/",
            "/lib/clang/",
            "/libstdc++-v3/",
            "/sysroot/usr/include/",
        ];
        let path = self.path.to_string_lossy();
        FOLDERS.iter().any(|folder| path.starts_with(folder))
            || PARTS.iter().any(|part| path.contains(part))
            || ["library/std/", "library/core/", "library/alloc/"]
                .iter()
                .any(|folder| path.starts_with(folder))
            || is_of_rusts_own_crates(&path)
    }

    /// Whether it belongs to a package that cargo or Go fetched.
    pub fn is_dependency(&self) -> bool {
        let path = self.path.to_string_lossy();
        ["/registry/src/", "/cargo/registry/", "/git/checkouts/", "/pkg/mod/"]
            .iter()
            .any(|part| path.contains(part))
    }
}

/// Rust's library is built with trimmed paths, so its crates are at `/cargo/registry/HASH/NAME-VERSION`.
fn is_of_rusts_own_crates(path: &str) -> bool {
    const CRATES: [&str; 10] = [
        "addr2line",
        "adler2",
        "getopts",
        "gimli",
        "hashbrown",
        "libc",
        "memchr",
        "miniz_oxide",
        "object",
        "rustc-demangle",
    ];
    let package = path.strip_prefix("/cargo/registry/").and_then(|rest| rest.split('/').nth(1));
    package.and_then(|it| it.rsplit_once('-')).is_some_and(|(name, _)| CRATES.contains(&name))
}

impl Locator {
    /// Where the source that was at `path` may be on this machine, best first.
    pub(super) fn source_paths(&self, path: &Path) -> Vec<PathBuf> {
        let mut paths = self.mapped(path);
        paths.extend(
            self.rooted(path).into_iter().filter_map(|path| std::path::absolute(path).ok()),
        );
        paths.extend(rust_library_path(path));
        paths
    }

    /// Writes a stored source where an editor can open it. The folder is named after the contents.
    fn write_to_cache(&self, path: &Path, text: &[u8]) -> Option<PathBuf> {
        let digest = blake3::hash(text).to_hex();
        let folder = self.cache_directory.as_ref()?.join("sources").join(&digest[..32]);
        let cached = under(&folder, path.file_name()?.as_ref());
        if read_source(&cached).is_none_or(|existing| *existing != *text) {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
            let mut file = tempfile::NamedTempFile::new_in(&folder).ok()?;
            file.write_all(text).ok()?;
            file.persist(&cached).ok()?;
        }
        Some(cached)
    }
}

/// A copy, not a map: editors rewrite sources in place.
pub(super) fn read_source(path: &Path) -> Option<Bytes> {
    /// Above any source that an editor could show.
    const SIZE_LIMIT: u64 = 256 << 20;
    // Files in `/proc` claim to be empty, and some never end.
    fs::metadata(path)
        .ok()
        .filter(|file| file.is_file() && (1..=SIZE_LIMIT).contains(&file.len()))?;
    fs::read(path).ok().map(Bytes::new)
}

/// Whether two texts differ at most in their line endings.
fn same_lines(first: &[u8], second: &[u8]) -> bool {
    let is_kept = |byte: &&u8| **byte != b'\r';
    first == second || first.iter().filter(is_kept).eq(second.iter().filter(is_kept))
}

/// Where rustup keeps `/rustc/COMMIT/…`, if the toolchain of that commit has `rust-src`.
fn rust_library_path(path: &Path) -> Option<PathBuf> {
    /// Each toolchain's manifest, which names its commit, and its sources.
    static TOOLCHAINS: OnceLock<Vec<(String, PathBuf)>> = OnceLock::new();
    let mut rest = path.strip_prefix("/rustc").ok()?.components();
    let commit = rest.next()?.as_os_str().to_str()?.get(..9)?;
    let toolchains = TOOLCHAINS.get_or_init(|| {
        let home = std::env::var_os("RUSTUP_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(std::env::home_dir()?.join(".rustup"))).unwrap_or_default();
        let folders = fs::read_dir(home.join("toolchains")).into_iter().flatten().flatten();
        let libraries = folders.map(|folder| folder.path().join("lib/rustlib"));
        let with_sources = libraries.filter(|library| library.join("src/rust").is_dir());
        with_sources
            .filter_map(|library| {
                let manifest =
                    fs::read_to_string(library.join("multirust-channel-manifest.toml")).ok()?;
                let version = manifest.split_once("[pkg.rustc]")?.1.trim_start().lines().next()?;
                Some((version.to_owned(), library.join("src/rust")))
            })
            .collect()
    });
    toolchains
        .iter()
        .find(|(version, _)| version.contains(commit))
        .map(|(_, sources)| sources.join(rest))
}
