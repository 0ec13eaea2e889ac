//! A type's layout, as text.

use std::fmt::Write;

use super::{Kind, Member, Offset, Type};
use crate::values::Inspector;
use crate::values::number::integer_text;

impl Type {
    /// The size and alignment, then each member with its offset and size, and the gaps.
    pub fn layout(&self, inspector: &Inspector<'_>) -> String {
        let mut text = self.name().to_owned();
        if self.name() != self.defined_name() && !self.defined_name().contains('…') {
            _ = write!(text, " = {}", self.defined_name());
        }
        _ = match self.known_size() {
            Ok(size) => writeln!(text, ": size {size}, alignment {}", self.alignment(inspector)),
            Err(error) => writeln!(text, ": {error}"),
        };
        if let Kind::Enumeration { signed, enumerators } = self.kind() {
            for (name, value) in enumerators {
                _ = writeln!(text, "  {name} = {}", integer_text(*value, *signed));
            }
        }
        if let Some(variants) = self.record().and_then(|record| record.variants()) {
            if let Some(tag) = &variants.discriminant {
                let tag = Member { name: "(discriminant)".into(), ..tag.clone() };
                write_members(inspector, &[tag], None, &mut text);
            }
            for variant in &variants.variants {
                let payload = variant.member.link.resolve(inspector);
                let tag = variant.tag.map_or("otherwise".into(), |tag| format!("when {tag}"));
                _ = writeln!(text, "{}, {tag}", payload.short_name());
                write_members(inspector, payload.members(), None, &mut text);
            }
        } else if !self.members().is_empty() {
            write_members(inspector, self.members(), self.size(), &mut text);
        }
        text
    }
}

/// Gaps are listed if the members' owner has a `size`.
fn write_members(
    inspector: &Inspector<'_>,
    members: &[Member],
    size: Option<u64>,
    text: &mut String,
) {
    let amount = |bits: u64| match bits % 8 {
        0 => (bits / 8).to_string(),
        rest => format!("{}:{rest}", bits / 8),
    };
    let mut rows = Vec::new();
    for member in members {
        let declared = member.link.resolve(inspector);
        let bits = declared.size().unwrap_or(0).saturating_mul(8);
        let name = match (member.is_base, member.name.as_str()) {
            (true, _) => "(base)",
            (_, "") => "(anonymous)",
            (_, name) => name,
        };
        let label = format!("{name}: {}", declared.name());
        rows.push(match member.offset {
            Offset::Bytes(bytes) => (Some(bytes.saturating_mul(8)), bits, label),
            Offset::Bits { start, count } => (Some(start), count, label),
            Offset::Computed(_) | Offset::Apart(_) => (None, bits, label),
        });
    }
    rows.sort_by_key(|row| row.0.unwrap_or(u64::MAX));
    // Where a virtual base lies is only known for an object.
    let size = size.filter(|_| rows.iter().all(|row| row.0.is_some()));
    let mut row = |start: &str, bits, label: &str| {
        _ = writeln!(text, "{start:>8} {:>6}  {label}", amount(bits));
    };
    let mut end = 0;
    for (start, bits, label) in rows {
        if let Some(start) = start.filter(|&start| size.is_some() && start > end) {
            row(&amount(end), start - end, "(padding)");
        }
        row(&start.map_or("virtual".into(), amount), bits, &label);
        end = end.max(start.unwrap_or(0).saturating_add(bits));
    }
    if let Some(total) = size.map(|size| size.saturating_mul(8)).filter(|&total| total > end) {
        row(&amount(end), total - end, "(padding)");
    }
}
