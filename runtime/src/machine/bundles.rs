//! Translations that come from [bundles](Source), and those that should.

use alloc::vec::Vec;

use backspool_trace_format::Address;

use super::Machine;
use crate::code_cache::{Source, Start};

impl Machine {
    /// Looks for bundles by itself, at the paths that start with `prefix`.
    pub fn use_bundles(&mut self, prefix: &[u8]) {
        self.cache.sharing.prefix = prefix.to_vec();
    }

    /// The code at `address`, if a bundle could serve for it.
    pub fn source_at(&self, address: Address) -> Option<Source> {
        let (span, place) = self.memory.unchanged_code(address)?;
        let fast_loop = self.cache.options().fast_loop;
        self.cache.can_run_bundles().then_some(Source { span, place, fast_loop })
    }

    /// Takes translations from the bundle of `source` that is open as `file`, unless it is damaged.
    pub fn add_bundle(&mut self, source: Source, file: i32, size: u64) {
        self.drop_stale_code();
        self.cache.add_bundle(source, file, size);
    }

    /// What has been translated since the last call, and could have come from a bundle.
    pub fn take_new_starts(&mut self) -> Vec<(Source, Vec<Start>)> {
        self.cache.take_new_starts()
    }

    /// Leaves what has been translated so far for the parent of this forked process to report.
    pub fn skip_new_starts(&mut self) {
        self.cache.skip_new_starts();
    }
}
