//! Takes bundles into the cache, and says what they lacked.

use alloc::vec::Vec;

use backspool_trace_format::{Address, Span};
use backspool_translator::Options;

use super::CodeCache;
use super::bundle::{Absence, Bundle, Source, Start};
use super::unit::Way;

#[derive(Default)]
pub struct Sharing {
    /// How the paths of bundles start. It is empty if none are looked for.
    pub prefix: Vec<u8>,
    /// The sources that have run since the last flush, and whether a new bundle would help each.
    pub sources: Vec<(Source, bool)>,
    /// How many units have been reported.
    pub reported: usize,
}

impl CodeCache {
    /// The body of a bundle's unit at `pc`. `source` is what is mapped there.
    pub fn find_bundled(&mut self, pc: Address, way: Way, source: Source) -> Option<u64> {
        let is_known = self.sharing.sources.iter().any(|known| known.0 == source);
        if !self.sharing.prefix.is_empty() && !is_known {
            // SAFETY: the directory has every bundle in use.
            let bundle =
                unsafe { Bundle::open(&self.sharing.prefix, &source, &self.directory.bundles) };
            self.attach(source, bundle);
        }
        let unit = *self.directory.bundled(pc, way)?;
        self.publish(&unit);
        Some(unit.body.host())
    }

    /// Whether it translates as bundles are translated.
    pub fn can_run_bundles(&self) -> bool {
        let Options { fast_loop, .. } = self.options;
        self.options == Options { chain: true, fast_loop, ..Options::default() }
            && !self.translator.emulates_estimates
    }

    /// Takes in the bundle of `source` that is open as `file`.
    pub fn add_bundle(&mut self, source: Source, file: i32, size: u64) {
        // SAFETY: the directory has every bundle in use.
        let bundle = unsafe { Bundle::map(file, size, &source, &self.directory.bundles) };
        self.attach(source, bundle);
    }

    fn attach(&mut self, source: Source, bundle: Result<Bundle, Absence>) {
        self.sharing.sources.push((source, !matches!(bundle, Err(Absence::Unusable))));
        let Ok(bundle) = bundle else { return };
        self.directory.bundles.push(bundle);
        // A bundle has no probes.
        let probed = self.directory.breakpoints.iter().chain(&self.directory.touch_shared_memory);
        for pc in probed.copied().filter(|&pc| source.span.contains(pc)).collect::<Vec<_>>() {
            self.invalidate(Span::new(pc, 1));
        }
    }

    /// The units made since the last call that a bundle could have had.
    pub fn take_new_starts(&mut self) -> Vec<(Source, Vec<Start>)> {
        let new = &self.units[core::mem::replace(&mut self.sharing.reported, self.units.len())..];
        let bundles = &self.directory.bundles;
        let wanted = self.sharing.sources.iter().filter(|known| known.1).map(|&(source, _)| {
            let units = new.iter().filter(|unit| unit.is_live() && source.span.contains(unit.pc));
            let lacked = units.filter(|unit| {
                bundles.iter().all(|bundle| bundle.find(unit.pc, unit.way).is_none())
            });
            (source, lacked.filter_map(|unit| source.start_of(unit)).collect::<Vec<_>>())
        });
        wanted.filter(|(_, starts)| !starts.is_empty()).collect()
    }

    /// Leaves the units made so far out of the next [`Self::take_new_starts`].
    pub fn skip_new_starts(&mut self) {
        self.sharing.reported = self.units.len();
    }
}
