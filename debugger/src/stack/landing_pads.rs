//! Where unwinding enters a function, from its table in `.gcc_except_table`.

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader as _};

use crate::symbols::{FileAddress, Module};

type Table<'file> = EndianSlice<'file, LittleEndian>;

impl Module {
    /// The landing pads of the piece of code around `address`.
    pub(crate) fn landing_pads(&self, address: FileAddress) -> Vec<FileAddress> {
        let read = || {
            let description = self.unwind_tables().eh_frame_description(address)?;
            let bytes = self.bytes_at(FileAddress(description.lsda()?.direct().ok()?))?;
            let offsets = pad_offsets(Table::new(&bytes, LittleEndian))?.into_iter();
            Some(
                offsets
                    .map(|offset| FileAddress(description.initial_address().wrapping_add(offset)))
                    .collect(),
            )
        };
        read().unwrap_or_default()
    }
}

/// The header has three encodings: of a base, which compilers omit; of a table of types, with its
/// offset; and of the call sites. Each of those is a start, a length, a pad and an action.
fn pad_offsets(mut table: Table<'_>) -> Option<Vec<u64>> {
    let encoding = |table: &mut Table<'_>| table.read_u8().ok().map(DwEhPe);
    encoding(&mut table).filter(|&base| base == gimli::DW_EH_PE_omit)?;
    if encoding(&mut table)? != gimli::DW_EH_PE_omit {
        table.read_uleb128().ok()?;
    }
    let format = encoding(&mut table)?;
    let length = table.read_uleb128().ok()?;
    let mut sites = table.split(length as usize).ok()?;
    let mut pads = Vec::new();
    while !sites.is_empty() {
        let [_, _, pad] = [(); 3].map(|()| match format {
            gimli::DW_EH_PE_uleb128 => sites.read_uleb128().ok(),
            gimli::DW_EH_PE_udata4 => sites.read_u32().ok().map(u64::from),
            _ => None,
        });
        sites.read_uleb128().ok()?;
        pads.extend(Some(pad?).filter(|&pad| pad != 0));
    }
    Some(pads)
}
