//! `/proc/self/maps` and `smaps`, rewritten from the host's to show the guest alone.

use alloc::format;
use alloc::vec::Vec;
use core::str;

use backspool_runtime::layout;
use backspool_trace_format::{Address, Backing, Protection, Span};

use crate::image::Image;

/// The column at which the kernel starts a mapping's name.
const NAME_COLUMN: usize = 73;

/// One mapping of the host's.
struct Entry<'a> {
    span: Span,
    is_shared: bool,
    offset: u64,
    device: &'a str,
    inode: &'a str,
    name: &'a [u8],
    /// The lines that `smaps` adds.
    details: Vec<u8>,
}

fn parse(line: &[u8]) -> Option<Entry<'_>> {
    let mut fields = line.strip_suffix(b"\n")?.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let number = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    let span = Span::between(Address(number(start)?), Address(number(end)?));
    let (access, offset, device, inode) = (text()?, number(text()?)?, text()?, text()?);
    let name = fields.next().unwrap_or_default().trim_ascii_start();
    Some(Entry {
        span,
        is_shared: access.ends_with('s'),
        offset,
        device,
        inode,
        name,
        details: Vec::new(),
    })
}

impl Image {
    pub fn list_mappings(&self, hosts: &[u8]) -> Vec<u8> {
        let mut entries: Vec<Entry> = Vec::new();
        for line in hosts.split_inclusive(|&byte| byte == b'\n') {
            match (parse(line), entries.last_mut()) {
                (Some(entry), _) => entries.push(entry),
                (None, Some(last)) => last.details.extend(line),
                (None, None) => {}
            }
        }
        let mut listing = Vec::new();
        // A JIT may look here for room near its program, and then insist on it.
        let is_brief = entries.first().is_some_and(|entry| entry.details.is_empty());
        let mut cache = is_brief.then_some(layout::CODE_CACHE);
        for mapping in self.machine.memory.mappings() {
            if let Some(span) = cache.take_if(|cache| cache.start < mapping.span.start) {
                let line =
                    format!("{:x}-{:x} ---p 00000000 00:00 0 \n", span.start.0, span.end().0);
                listing.extend(line.bytes());
            }
            for (part, live) in self.memory.shared.divide(mapping.span) {
                let real = Span::new(live.map_or(part.start, Address), part.length);
                let first = entries.partition_point(|entry| entry.span.end() <= real.start);
                let mut found = entries[first..]
                    .iter()
                    .map_while(|entry| Some((entry, entry.span.intersection(real)?)))
                    .peekable();
                while let Some((entry, mut common)) = found.next() {
                    // The host splits a mapping wherever it guards code.
                    let continues = |(next, _): &(&Entry, Span)| {
                        next.name == entry.name && entry.details.is_empty()
                    };
                    while let Some((_, more)) = found.next_if(continues) {
                        common.length += more.length;
                    }
                    let span =
                        Span::new(part.start + (common.start.0 - real.start.0), common.length);
                    let offset = if entry.inode == "0" {
                        0
                    } else {
                        entry.offset + (common.start.0 - entry.span.start.0)
                    };
                    self.list(
                        &mut listing,
                        span,
                        mapping.protection,
                        mapping.backing,
                        offset,
                        entry,
                    );
                }
            }
        }
        listing
    }

    fn list(
        &self,
        listing: &mut Vec<u8>,
        span: Span,
        protection: Protection,
        backing: Backing,
        offset: u64,
        entry: &Entry,
    ) {
        let letter = |access, letter| if protection.allows(access) { letter } else { '-' };
        let line = format!(
            "{:08x}-{:08x} {}{}{}{} {offset:08x} {} {} ",
            span.start.0,
            span.end().0,
            letter(Protection::READ, 'r'),
            letter(Protection::WRITE, 'w'),
            letter(Protection::EXECUTE, 'x'),
            if entry.is_shared { 's' } else { 'p' },
            entry.device,
            entry.inode,
        );
        let name = match backing {
            Backing::File(place) => self
                .memory
                .files
                .get(&place.file)
                .and_then(|file| file.copied_from.as_deref())
                .unwrap_or(entry.name),
            _ if span.contains(self.memory.stack.end() - 1) => b"[stack]",
            _ if span.intersection(self.memory.heap).is_some() => b"[heap]",
            _ if matches!(entry.name, b"[stack]" | b"[heap]") => b"",
            _ => entry.name,
        };
        listing.extend(line.bytes());
        if !name.is_empty() {
            listing.extend(core::iter::repeat_n(b' ', NAME_COLUMN.saturating_sub(line.len())));
        }
        listing.extend([name, b"\n", &entry.details].concat());
    }
}
