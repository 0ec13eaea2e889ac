//! The memory of the daemon's own process.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

const BLOCK_SIZE: u64 = 512;

/// Its heap and stacks, and the files that it has unpacked into memory for itself or for workers.
/// Files on disk do not count, since the kernel can drop their pages.
pub fn measure() -> u64 {
    let files: HashMap<u64, u64> = mapped_files().into_iter().chain(open_files()).collect();
    anonymous().unwrap_or(0) + files.values().sum::<u64>()
}

fn anonymous() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(size.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// The inode and size of each memfd that is mapped. Every page is there, touched or not.
fn mapped_files() -> Vec<(u64, u64)> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let file = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        fields.get(5)?.strip_prefix("/memfd:")?;
        let (start, end) = fields[0].split_once('-')?;
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
        Some((fields[4].parse().ok()?, end? - start?))
    };
    String::from_utf8_lossy(&maps).lines().filter_map(file).collect()
}

/// The same for those that are open.
fn open_files() -> impl Iterator<Item = (u64, u64)> {
    fs::read_dir("/proc/self/fd").into_iter().flatten().filter_map(|descriptor| {
        let path = descriptor.ok()?.path();
        path.read_link().ok()?.to_str()?.strip_prefix("/memfd:")?;
        path.metadata().ok().map(|file| (file.ino(), file.blocks() * BLOCK_SIZE))
    })
}

/// Gives back what has been freed. Each client's thread has an arena, which would keep it.
#[allow(unsafe_code, reason = "only the C library can trim its heap")]
pub fn trim() {
    // SAFETY: it takes the allocator's locks, and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
