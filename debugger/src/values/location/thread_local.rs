//! Where a thread keeps its copy of a module's thread-local variables.
//!
//! The ABI fixes where the program's own block is. A library's is wherever the dynamic loader put
//! it, and glibc publishes the offsets of the fields that tell, for the use of debuggers.

use crate::symbols::LoadedModule;
use crate::target::{Address, Architecture, Registers};
use crate::values::{Error, Inspector, Result};

const MOST_LIBRARIES: usize = 1 << 16;
/// In `struct r_debug`.
const FIRST_LINK_MAP: u64 = 8;
/// In `struct link_map`, which starts with the bias.
const NEXT_LINK_MAP: u64 = 24;
/// An entry of a thread's vector of blocks. The one before the first holds their number.
const VECTOR_ENTRY: u64 = 16;
const UNSUPPORTED: Error =
    Error::Unsupported("a library's thread-local storage under this C library");

impl Inspector<'_> {
    /// From the thread pointer to the program's own block.
    pub(crate) fn program_block_offset(&self, program: &LoadedModule) -> Option<u64> {
        let segment = program.module()?.thread_local_segment().filter(|_| program.is_program)?;
        let alignment = segment.alignment.max(1);
        match self.target.architecture() {
            Architecture::X86_64 => {
                let skew = segment.address.0 % alignment;
                let size =
                    segment.memory_size.checked_add(skew)?.checked_next_multiple_of(alignment)?;
                Some(skew.wrapping_sub(size))
            }
            Architecture::Aarch64 => 16u64.checked_next_multiple_of(alignment),
        }
    }

    pub(crate) fn thread_block(
        &self,
        module: &LoadedModule,
        registers: &Registers,
    ) -> Result<Address> {
        let thread = registers
            .thread_pointer()
            .filter(|pointer| pointer.0 != 0)
            .ok_or(Error::NoThreadStorage)?;
        if let Some(offset) = self.program_block_offset(module) {
            return Ok(thread + offset);
        }
        let map = self.link_map(module)?;
        let is_x86 = self.target.architecture() == Architecture::X86_64;
        let offset = self.published_field(map, "_thread_db_link_map_l_tls_offset")?;
        if offset as i64 > 0 {
            return Ok(if is_x86 { thread - offset } else { thread + offset });
        }
        let number = self.published_field(map, "_thread_db_link_map_l_tls_modid")?;
        let vector = self.read_address(thread + if is_x86 { 8 } else { 0 })?;
        if number == 0 || number > self.read_word(vector - VECTOR_ENTRY)? {
            return Err(Error::NoThreadStorage);
        }
        match self.read_address(vector + number.wrapping_mul(VECTOR_ENTRY))? {
            Address(0 | u64::MAX) => Err(Error::NoThreadStorage),
            block => Ok(block),
        }
    }

    fn link_map(&self, module: &LoadedModule) -> Result<Address> {
        let mut map = self.read_address(
            self.modules.address_of("_r_debug").ok_or(UNSUPPORTED)? + FIRST_LINK_MAP,
        )?;
        for _ in 0..MOST_LIBRARIES {
            if map.0 == 0 {
                break;
            }
            if self.read_word(map)? == module.bias {
                return Ok(map);
            }
            map = self.read_address(map + NEXT_LINK_MAP)?;
        }
        Err(Error::NoThreadStorage)
    }

    /// A descriptor is three 32-bit numbers: the field's width, a count, and its offset.
    fn published_field(&self, owner: Address, descriptor: &str) -> Result<u64> {
        let descriptor = self.modules.address_of(descriptor).ok_or(UNSUPPORTED)?;
        self.read_word(owner + u64::from(u32::from_le_bytes(self.read_array(descriptor + 8)?)))
    }
}
