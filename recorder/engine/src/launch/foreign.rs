//! Files that the kernel runs through an interpreter registered with `binfmt_misc`.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::str;

use backspool_runtime::sys::{self, Sysno};
use linux_raw_sys::general::{O_DIRECTORY, O_RDONLY};

use crate::kernel::{self, File};

/// Whether the rule that `text` describes is for the file at `path`, which opens with `start`.
fn applies(text: &str, path: &[u8], start: &[u8]) -> Option<bool> {
    let rule = text.strip_prefix("enabled\n")?;
    let field = |name| rule.lines().find_map(|line| line.strip_prefix(name));
    if let Some(extension) = field("extension ") {
        return Some(path.ends_with(extension.as_bytes()));
    }
    let bytes = |name| -> Option<Vec<u8>> {
        let pairs = field(name)?.as_bytes().chunks(2);
        pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
    };
    let (magic, mask) = (bytes("magic ")?, bytes("mask ").unwrap_or_default());
    let actual = start.get(field("offset ")?.parse().ok()?..)?.get(..magic.len())?;
    let mut pairs = magic.iter().zip(actual).enumerate();
    Some(pairs.all(|(index, (a, b))| (a ^ b) & mask.get(index).unwrap_or(&0xff) == 0))
}

pub fn is_registered(path: &[u8], start: &[u8]) -> bool {
    let Ok(folder) = File::open(c"/proc/sys/fs/binfmt_misc", O_RDONLY | O_DIRECTORY) else {
        return false;
    };
    let is_rule_for_it = |name: CString| {
        let (rule, mut text) = (File::open_at(folder.0, &name, O_RDONLY).ok()?, [0; 2048]);
        let length = rule.read(&mut text).ok()?;
        applies(str::from_utf8(&text[..length]).ok()?, path, start)
    };
    let mut listing = [0u8; 16 << 10];
    let arguments = [folder.0 as u64, sys::output(&mut listing), listing.len() as u64];
    // SAFETY: the kernel writes within the listing.
    let length = unsafe { sys::call(Sysno::getdents64, arguments) }.unwrap_or(0);
    kernel::folder_entries(&listing[..length as usize])
        .filter_map(|(name, _)| core::ffi::CStr::from_bytes_until_nul(name).ok())
        .any(|name| is_rule_for_it(name.into()) == Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_by_masked_magic_or_by_extension() {
        let magic = "enabled\ninterpreter /bin/cat\nflags: \noffset 1\nmagic 4142\nmask ffdf\n";
        assert_eq!(applies(magic, b"file", b".Ab"), Some(true));
        assert_eq!(applies(magic, b"file", b".aB"), Some(false));
        let extension = "enabled\ninterpreter /bin/cat\nflags: \nextension .jar\n";
        assert_eq!(applies(extension, b"app.jar", b""), Some(true));
        assert_eq!(applies(&extension.replace("enabled", "disabled"), b"app.jar", b""), None);
        assert_eq!(applies("enabled\n", b"the status file", b""), None);
    }
}
