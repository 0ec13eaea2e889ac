//! Where programs, debug files and sources are now.
//!
//! A file is taken for what it holds, not for where it lies: each candidate must have the build id,
//! checksum or unit id that was asked for. Files stored with a trace come first and debuginfod last.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::BuildId;
use super::debuginfod::Debuginfod;
use super::elf::Elf;
use super::lines::normalize;
use crate::target::{Bytes, FileStore, MissingFile};

const SYSTEM_DEBUG_DIRECTORY: &str = "/usr/lib/debug";
const LIBRARY_FOLDERS: [&str; 4] =
    ["lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu", "lib64", "lib"];

/// The places to look in. The default looks only at recorded paths and under `/usr/lib/debug`.
#[derive(Clone, Default)]
pub struct Locator {
    /// A copy of the root folder of the machine that the program ran on.
    pub sysroot: Option<PathBuf>,
    /// Folders with programs and debug files, by name or under `.build-id`.
    pub debug_directories: Vec<PathBuf>,
    /// Pairs of a folder at build time and where it is now.
    pub source_map: Vec<(PathBuf, PathBuf)>,
    /// The files that came with the trace or dump.
    pub store: Option<Arc<dyn FileStore>>,
    /// Servers to ask. Nothing is sent anywhere while this is empty.
    pub debuginfod_urls: Vec<String>,
    /// Where downloads and stored sources are written.
    pub cache_directory: Option<PathBuf>,
}

/// An ELF file that a search turned up.
#[derive(Clone)]
pub(crate) struct Found {
    /// The path to store it under, so that the same search finds it in a [`FileStore`].
    pub name: PathBuf,
    /// Where it was found.
    pub path: PathBuf,
    /// Whether it came with the trace or dump.
    pub is_stored: bool,
    pub elf: Arc<Elf>,
}

impl Locator {
    /// The default, with the user's `DEBUGINFOD_URLS` and cache folder.
    pub fn from_environment() -> Self {
        let directory =
            |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let cache = directory("XDG_CACHE_HOME").or_else(|| Some(directory("HOME")?.join(".cache")));
        let urls = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
        Self {
            // The list may also hold directives, such as `ima:enforcing`.
            debuginfod_urls: urls
                .split_whitespace()
                .filter(|url| url.contains("://"))
                .map(str::to_owned)
                .collect(),
            cache_directory: cache.map(|cache| cache.join("backspool")),
            ..Self::default()
        }
    }

    pub(super) fn debuginfod(&self) -> Debuginfod<'_> {
        Debuginfod { urls: &self.debuginfod_urls, cache_directory: self.cache_directory.as_deref() }
    }

    /// `path` in the sysroot, then on this machine.
    pub(super) fn rooted(&self, path: &Path) -> Vec<PathBuf> {
        let in_sysroot = self.sysroot.iter().map(|root| under(root, path));
        in_sysroot.chain([path.to_owned()]).collect()
    }

    /// The file name of `path`, and the whole of it, in each of the user's folders.
    fn in_debug_directories(&self, path: &Path) -> Vec<PathBuf> {
        let name = path.file_name().unwrap_or_default();
        self.debug_directories
            .iter()
            .flat_map(|folder| [folder.join(name), under(folder, path)])
            .collect()
    }

    fn in_library_folders(&self, name: &Path) -> Vec<PathBuf> {
        let folders = ["/usr/local", "/usr", "/"]
            .into_iter()
            .flat_map(|prefix| LIBRARY_FOLDERS.map(|folder| Path::new(prefix).join(folder)));
        folders.flat_map(|folder| self.rooted(&folder.join(name))).collect()
    }

    fn by_build_id(&self, id: Option<&BuildId>, suffix: &str) -> Vec<PathBuf> {
        let Some(id) = id else { return Vec::new() };
        let folders = self
            .debug_directories
            .iter()
            .cloned()
            .chain(self.rooted(SYSTEM_DEBUG_DIRECTORY.as_ref()));
        folders.map(|folder| build_id_path(&folder, id, suffix)).collect()
    }

    /// The ELF files among what is stored as `name` and what lies at `paths`.
    fn candidates(&self, name: &Path, paths: Vec<PathBuf>) -> impl Iterator<Item = Found> + use<> {
        let name = name.to_owned();
        let stored =
            self.store.as_ref().and_then(|store| Some((name.clone(), store.read(&name)?, true)));
        let on_disk = paths
            .into_iter()
            .filter_map(|path| Some((path.clone(), Bytes::open(&path).ok()?, false)));
        stored.into_iter().chain(on_disk).filter_map(move |(path, bytes, is_stored)| {
            Some(Found {
                name: name.clone(),
                path,
                is_stored,
                elf: Arc::new(Elf::parse(bytes).ok()?),
            })
        })
    }

    fn download(&self, name: &Path, id: &BuildId, kind: &str) -> Option<Found> {
        let accepts = |bytes: &Bytes| {
            Elf::parse(bytes.clone()).is_ok_and(|elf| elf.build_id().as_ref() == Some(id))
        };
        let (path, bytes) = self.debuginfod().fetch(id, kind, &accepts)?;
        Some(Found {
            name: name.to_owned(),
            path,
            is_stored: false,
            elf: Arc::new(Elf::parse(bytes).ok()?),
        })
    }

    /// The program or library that was at `path`. `hints` are tried first, and `resembles` judges a
    /// candidate when there is no build id to go by.
    pub(crate) fn binary(
        &self,
        path: &Path,
        id: Option<&BuildId>,
        hints: Vec<PathBuf>,
        resembles: &dyn Fn(&Elf) -> bool,
    ) -> Result<Found, MissingFile> {
        let paths =
            [hints, self.rooted(path), self.in_debug_directories(path), self.by_build_id(id, "")];
        // A mere name, as Crashpad records for a library, is looked for where the loader would.
        let is_mere_name = path.parent() == Some(Path::new(""));
        let usual = if is_mere_name { self.in_library_folders(path) } else { Vec::new() };
        let mut rejected = None;
        for found in self.candidates(path, [paths.concat(), usual].concat()) {
            let is_debug_file = found.elf.sections.iter().any(|each| each.name == ".text")
                && found.elf.section(".text").is_none();
            match id {
                _ if is_debug_file => {}
                Some(id) if found.elf.build_id().as_ref() == Some(id) => return Ok(found),
                None if resembles(&found.elf) => return Ok(found),
                _ => drop(rejected.get_or_insert(found)),
            }
        }
        if let Some(found) = id.and_then(|id| self.download(path, id, "executable")) {
            return Ok(found);
        }
        let wanted = id.map(|id| format!(" with build id {id}")).unwrap_or_default();
        let other = rejected.map(|found| {
            let id = found.elf.build_id().map(|id| format!(" ({id})")).unwrap_or_default();
            format!(": {} is another build{id} and is not used", found.path.display())
        });
        let message = format!(
            "cannot find {}{wanted}{}. Put the right file beside the dump, or name its folder in \
             `sysroot` or `debugDirs`",
            path.display(),
            other.unwrap_or_default()
        );
        Err(MissingFile { message, build_id: id.cloned() })
    }

    /// The separate debug file of `module`, by its build id or its `.gnu_debuglink`.
    /// The error names a file that was found and belongs to another build.
    pub(super) fn debug_file(&self, module: &Found) -> Result<Option<Found>, String> {
        let id = module.elf.build_id();
        let link = module.elf.section_bytes(".gnu_debuglink");
        let link = link.as_deref().and_then(|link| {
            let name =
                Path::new(OsStr::from_bytes(link.split(|&byte| byte == 0).next()?)).file_name()?;
            Some((name, u32::from_le_bytes(*link.last_chunk()?)))
        });
        let mut paths = self.by_build_id(id.as_ref(), ".debug");
        if let Some((name, _)) = link {
            for folder in [&module.path, &module.name].into_iter().filter_map(|path| path.parent())
            {
                let global = under(SYSTEM_DEBUG_DIRECTORY.as_ref(), folder);
                for folder in [folder.to_owned(), folder.join(".debug"), global] {
                    paths.extend(self.rooted(&folder.join(name)));
                }
            }
            paths.extend(self.in_debug_directories(&module.name.with_file_name(name)));
        }
        // An unstripped copy serves as well.
        paths.extend(self.in_debug_directories(&module.name));
        paths.extend(self.in_debug_directories(&module.name.with_added_extension("debug")));
        let name = match &id {
            Some(id) => build_id_path(SYSTEM_DEBUG_DIRECTORY.as_ref(), id, ".debug"),
            None => module.name.with_added_extension("debug"),
        };
        let mut rejected = None;
        let has_more =
            |found: &Found| found.elf.has_dwarf() || found.elf.section(".text").is_none();
        for found in self.candidates(&name, paths).filter(has_more) {
            let is_same_build = match (&id, found.elf.build_id()) {
                (Some(wanted), Some(actual)) => *wanted == actual,
                _ => {
                    link.is_some_and(|(_, checksum)| crc32fast::hash(&found.elf.bytes) == checksum)
                }
            };
            if is_same_build {
                return Ok(Some(found));
            }
            rejected.get_or_insert(found.path);
        }
        match (id.as_ref().and_then(|id| self.download(&name, id, "debuginfo")), rejected) {
            (None, Some(path)) => Err(format!(
                "{} is the debug file of another build of {}{} and is not used",
                path.display(),
                module.name.display(),
                id.map(|id| format!(" than {id}")).unwrap_or_default()
            )),
            (found, _) => Ok(found),
        }
    }

    /// The file that dwz moved a part of `debug_file` to, if it names one.
    pub(super) fn supplementary_file(&self, debug_file: &Found) -> Result<Option<Found>, String> {
        let Some((link, id)) = supplementary_link(&debug_file.elf) else { return Ok(None) };
        // A relative link starts from the real file, and `.build-id` holds symbolic links.
        let real = debug_file.path.canonicalize().unwrap_or_else(|_| debug_file.path.clone());
        let path = real.with_file_name("").join(&link);
        let paths = [
            self.rooted(&path),
            self.by_build_id(Some(&id), ".debug"),
            self.in_debug_directories(&link),
        ];
        let name = build_id_path(SYSTEM_DEBUG_DIRECTORY.as_ref(), &id, ".debug");
        let is_wanted = |found: &Found| {
            found.elf.build_id().or_else(|| Some(debug_sup(&found.elf)?.1)).as_ref() == Some(&id)
        };
        let found = self.candidates(&name, paths.concat()).find(is_wanted);
        found.or_else(|| self.download(&name, &id, "debuginfo")).map(Some).ok_or_else(|| {
            format!(
                "cannot find {} with build id {id}, which holds names and types for {}; add its \
                 folder to `debugDirs`",
                link.display(),
                debug_file.path.display()
            )
        })
    }

    /// The files that may be the `.dwo` that was written to `path`.
    pub(super) fn split_files(
        &self,
        path: &Path,
        module: &Path,
    ) -> impl Iterator<Item = Found> + use<> {
        let beside = vec![module.with_file_name(path.file_name().unwrap_or_default())];
        let paths = [self.mapped(path), self.rooted(path), beside, self.in_debug_directories(path)];
        self.candidates(path, paths.concat())
    }

    /// The files that may be the `.dwp` of `module`.
    pub(super) fn package_files(&self, module: &Path) -> impl Iterator<Item = Found> + use<> {
        let path = module.with_added_extension("dwp");
        self.candidates(&path, [self.rooted(&path), self.in_debug_directories(&path)].concat())
    }

    /// Where the source map puts `path`, by its longest matching folder first.
    pub(super) fn mapped(&self, path: &Path) -> Vec<PathBuf> {
        let mut matches: Vec<_> = self
            .source_map
            .iter()
            .filter_map(|(from, to)| Some((path.strip_prefix(normalize(from)).ok()?, to)))
            .collect();
        matches.sort_by_key(|(rest, _)| rest.as_os_str().len());
        matches.into_iter().map(|(rest, to)| to.join(rest)).collect()
    }
}

/// `path` below `root`, which it cannot climb out of.
pub(super) fn under(root: &Path, path: &Path) -> PathBuf {
    let mut joined = root.to_owned();
    joined.extend(
        normalize(path).components().filter(|part| matches!(part, std::path::Component::Normal(_))),
    );
    joined
}

fn build_id_path(folder: &Path, id: &BuildId, suffix: &str) -> PathBuf {
    let digits = id.to_string();
    let (first, rest) = digits.split_at(digits.len().min(2));
    folder.join(format!(".build-id/{first}/{rest}{suffix}"))
}

/// The path and id of the supplementary file, in the GNU form or that of DWARF 5.
fn supplementary_link(elf: &Elf) -> Option<(PathBuf, BuildId)> {
    let gnu = elf.section_bytes(".gnu_debugaltlink").and_then(|link| split_link(&link, 0));
    gnu.or_else(|| debug_sup(elf).filter(|(path, _)| !path.as_os_str().is_empty()))
}

/// `.debug_sup` is a version, a flag, a path, the length of a checksum, and the checksum.
fn debug_sup(elf: &Elf) -> Option<(PathBuf, BuildId)> {
    split_link(elf.section_bytes(".debug_sup")?.get(3..)?, 1)
}

fn split_link(link: &[u8], gap: usize) -> Option<(PathBuf, BuildId)> {
    let end = memchr::memchr(0, link)?;
    let id = link.get(end + 1 + gap..).filter(|id| (1..=256).contains(&id.len()))?;
    Some((OsStr::from_bytes(&link[..end]).into(), BuildId(id.into())))
}
