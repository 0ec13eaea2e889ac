//! Translations that outlive a process.
//!
//! A *bundle* is a file of units for one mapping of one file. Guest addresses are chosen by the
//! recorder, so the next process that maps the file has it in the same place, and can run the bundle
//! as it is. A process only reports where its new units started. The supervisor translates from the
//! file itself, so nothing that a guest says or overwrites can make a bundle wrong.

use alloc::vec::Vec;
use alloc::{format, vec};
use core::{ptr, slice};

use backspool_trace_format::{Address, FileOffset, PAGE_SIZE, Span};
use backspool_translator::{Entry, Options, Program, Request, Spot, Translator};
use linux_raw_sys::general::{
    MAP_PRIVATE, O_CLOEXEC, O_NONBLOCK, O_RDONLY, PROT_EXEC, PROT_READ, PROT_WRITE, stat,
};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::unit::{Unit, Units, Way};
use super::{CODE_WINDOW, LARGEST_UNIT, ROUTINES, UNIT_INSTRUCTIONS};
use crate::layout;
use crate::sys::{self, Sysno};

/// No bundle is larger.
const LARGEST: u64 = 64 << 20;
/// A library's bundle has this many bytes of room for each that the library takes.
const SPREAD: u64 = 8;
/// Parts of a program that are no longer than this have so many places to choose from.
const STUB: u64 = 16 << 10;
const STUB_SLOTS: u64 = 61;
/// A checksum of the rest, then the numbers of units and of spots. Those two lists end the file.
const HEADER_SIZE: usize = 16;

/// Code that is mapped from a file, and has not been changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    /// Where it is.
    pub span: Span,
    /// Where it comes from.
    pub place: FileOffset,
    /// The one [option](Options::fast_loop) in which recordings differ.
    pub fast_loop: bool,
}

/// Where a unit starts in its source, and whether an indirect branch leads there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Start(pub u32);

impl Source {
    /// Tells its bundle from those of other sources.
    pub fn key(&self) -> u64 {
        let Self { span, place, fast_loop } = *self;
        let fields = [span.start.0, span.length, place.file.0, place.offset, fast_loop.into()];
        xxh3_64(fields.map(u64::to_le_bytes).as_flattened())
    }

    /// The name of the bundle with this key, after a prefix that names the build of the translator.
    pub fn name(key: u64) -> alloc::string::String {
        format!("{key:016x}")
    }

    /// Where its bundle runs: a place that the bundles of other sources seldom need too.
    fn host(&self) -> u64 {
        let program = layout::BUNDLES.end().0 - LARGEST;
        if !layout::LIBRARIES.contains(self.span.start) {
            if self.span.length > STUB {
                return program;
            }
            // A program may have stubs in segments of their own, which must not take its place.
            let slot = 1 + self.span.start.0 / PAGE_SIZE % STUB_SLOTS;
            return program - slot * 2 * SPREAD * STUB;
        }
        let depth = layout::LIBRARIES.end().0.saturating_sub(self.span.end().0);
        let room = program - LARGEST - layout::BUNDLES.start.0;
        layout::BUNDLES.start.0 + SPREAD * depth % room / PAGE_SIZE * PAGE_SIZE
    }

    pub(super) fn start_of(&self, unit: &Unit) -> Option<Start> {
        let offset = u32::try_from(2 * (unit.pc.0 - self.span.start.0)).ok()?;
        (unit.way != Way::Redirected).then_some(Start(offset | unit.way as u32))
    }

    fn unit_at(&self, Start(start): Start) -> (Address, Way) {
        (self.span.start + u64::from(start / 2), [Way::Direct, Way::Indirect][start as usize % 2])
    }

    /// Where the units and the spots start in `bundle`, if that is whole and for this source.
    fn check(&self, bundle: &[u8]) -> Option<(usize, usize)> {
        let (checksum, rest) = bundle.split_first_chunk()?;
        (u64::from_le_bytes(*checksum) == xxh3_64_with_seed(rest, self.key())).then_some(())?;
        let count = |at: usize| Some(u32::from_le_bytes(*rest.get(at..)?.first_chunk()?) as usize);
        let spots = bundle.len().checked_sub(count(4)? * size_of::<Spot>())?;
        Some((spots.checked_sub(count(0)? * size_of::<Unit>())?, spots))
    }

    /// What `bundle` was built from. Nothing, if it is damaged.
    pub fn starts_in(&self, bundle: &[u8]) -> Vec<Start> {
        let (units, spots) = self.check(bundle).unwrap_or_default();
        // SAFETY: the checksum shows that `build` wrote these units.
        let read = |bytes: &[u8]| unsafe { bytes.as_ptr().cast::<Unit>().read_unaligned() };
        let (units, _) = bundle[units..spots].as_chunks::<{ size_of::<Unit>() }>();
        units.iter().filter_map(|bytes| self.start_of(&read(bytes))).collect()
    }

    /// Makes a bundle, given the source's bytes. Any starts will do: wrong ones are never reached.
    pub fn build(&self, code: &[u8], mut starts: Vec<Start>) -> Option<Vec<u8>> {
        const LONGEST_INSTRUCTION: usize = 15;
        let code = &code[..code.len().min(self.span.length as usize)];
        starts.retain(|start| start.0 as usize / 2 + LONGEST_INSTRUCTION <= code.len());
        starts.sort_unstable();
        starts.dedup();
        // The first pass finds where each unit goes, so that the second can link them all.
        let mut plan = Plan { source: *self, bodies: vec![self.host(); starts.len()], starts };
        let cold_offset = plan.translate(code, LARGEST as usize)?.hot.len();
        let bodies = plan.bodies.clone();
        let Output { hot: mut bundle, cold, units, spots } = plan.translate(code, cold_offset)?;
        (plan.bodies == bodies && bundle.len() == cold_offset).then_some(())?;
        bundle.extend(cold);
        bundle.resize(bundle.len().next_multiple_of(align_of::<Unit>()), 0);
        // SAFETY: neither type has padding.
        unsafe {
            bundle.extend(slice::from_raw_parts(units.as_ptr().cast::<u8>(), size_of_val(&*units)));
            bundle.extend(slice::from_raw_parts(spots.as_ptr().cast::<u8>(), size_of_val(&*spots)));
        }
        let counts = [units.len(), spots.len()].map(|count| (count as u32).to_le_bytes());
        bundle[8..HEADER_SIZE].copy_from_slice(counts.as_flattened());
        let checksum = xxh3_64_with_seed(&bundle[8..], self.key());
        bundle[..8].copy_from_slice(&checksum.to_le_bytes());
        (bundle.len() as u64 <= LARGEST).then_some(bundle)
    }
}

struct Plan {
    source: Source,
    starts: Vec<Start>,
    bodies: Vec<u64>,
}

#[derive(Default)]
struct Output {
    hot: Vec<u8>,
    cold: Vec<u8>,
    units: Vec<Unit>,
    spots: Vec<Spot>,
}

impl Program for Plan {
    fn body(&self, pc: Address) -> Option<u64> {
        let offset = u32::try_from(pc.0.checked_sub(self.source.span.start.0)?).ok()?;
        Some(self.bodies[self.starts.binary_search(&Start(offset.checked_mul(2)?)).ok()?])
    }
}

impl Plan {
    fn translate(&mut self, code: &[u8], cold_offset: usize) -> Option<Output> {
        let mut translator = Translator::default();
        let branch_miss = translator.routines(ROUTINES).0.branch_miss;
        let mut out = Output { hot: vec![0; HEADER_SIZE], ..Output::default() };
        for index in 0..self.starts.len() {
            let (pc, way) = self.source.unit_at(self.starts[index]);
            let code = &code[(pc.0 - self.source.span.start.0) as usize..];
            let request = Request {
                pc,
                code: &code[..code.len().min(CODE_WINDOW)],
                entry: if way == Way::Direct {
                    Entry::Direct
                } else {
                    Entry::Indirect(branch_miss)
                },
                options: Options {
                    chain: true,
                    fast_loop: self.source.fast_loop,
                    ..Options::default()
                },
                max_instructions: UNIT_INSTRUCTIONS,
                stop_before: None,
                hot: self.source.host() + out.hot.len() as u64,
                cold: self.source.host() + (cold_offset + out.cold.len()) as u64,
            };
            let translation = translator.translate(&request, self)?;
            self.bodies[index] = translation.body;
            out.units.push(Unit::new(pc, way, request.hot, out.spots.len(), &translation));
            out.hot.extend(translation.hot);
            out.cold.extend(translation.cold);
            out.spots.extend(translation.spots);
            ((out.hot.len() + out.cold.len()) as u64 + LARGEST_UNIT < LARGEST).then_some(())?;
        }
        Some(out)
    }
}

/// A bundle that is mapped, privately: its code is linked and dropped like any other.
pub struct Bundle {
    pub source: Span,
    pub host: Span,
    /// In the order of their code, which is also that of their pcs and ways.
    list: &'static mut [Unit],
    spots: &'static [Spot],
}

/// Why a source has no bundle mapped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    /// There is none, or it is damaged.
    NotBuilt,
    /// There is one, which this process cannot use.
    Unusable,
}

/// Whether a file with this owner and mode can only have been written by this user.
pub fn is_trusted_bundle(owner: u32, mode: u32) -> bool {
    const OTHERS_MAY_WRITE: u32 = 0o022;
    // SAFETY: it takes no pointer.
    let user = unsafe { sys::call(Sysno::geteuid, []) };
    user == Ok(owner.into()) && mode & OTHERS_MAY_WRITE == 0
}

impl Bundle {
    /// Maps the bundle of `source` whose path starts with `prefix`.
    ///
    /// # Safety
    /// `others` must be all the bundles that are in use.
    pub unsafe fn open(prefix: &[u8], source: &Source, others: &[Self]) -> Result<Self, Absence> {
        let path = [prefix, Source::name(source.key()).as_bytes(), b"\0"].concat();
        let flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
        // SAFETY: the kernel reads the path and writes the status, for which zeros are valid. The
        // rest is passed on to the caller.
        unsafe {
            let file = sys::call(Sysno::open, [sys::input(&*path), flags.into()]);
            let file = file.map_err(|_| Absence::NotBuilt)?;
            let mut status: stat = core::mem::zeroed();
            let _ = sys::call(Sysno::fstat, [file, sys::output(&mut status)]);
            let bundle = match is_trusted_bundle(status.st_uid, status.st_mode) {
                true => Self::map(file as i32, status.st_size as u64, source, others),
                false => Err(Absence::NotBuilt),
            };
            let _ = sys::call(Sysno::close, [file]);
            bundle
        }
    }

    /// Maps the bundle of `source` that is open as `file`.
    ///
    /// # Safety
    /// As for [`Self::open`].
    pub unsafe fn map(
        file: i32,
        size: u64,
        source: &Source,
        others: &[Self],
    ) -> Result<Self, Absence> {
        if !(1..=LARGEST).contains(&size) {
            return Err(Absence::NotBuilt);
        }
        let host = Span::new(Address(source.host()), size);
        if others.iter().any(|other| other.host.pages().intersection(host).is_some()) {
            return Err(Absence::Unusable);
        }
        let base = ptr::with_exposed_provenance_mut::<u8>(host.start.0 as usize);
        // SAFETY: the place is in the bundles' zone and unused. The checksum shows that `build` wrote
        // the two lists, aligned.
        unsafe {
            sys::map_at(host.pages(), PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE, file, 0)
                .map_err(|_| Absence::Unusable)?;
            let size = host.length as usize;
            let (units, spots) =
                source.check(slice::from_raw_parts(base, size)).ok_or(Absence::NotBuilt)?;
            let list = slice::from_raw_parts_mut(
                base.add(units).cast(),
                (spots - units) / size_of::<Unit>(),
            );
            let spots =
                slice::from_raw_parts(base.add(spots).cast(), (size - spots) / size_of::<Spot>());
            Ok(Self { source: source.span, host, list, spots })
        }
    }

    pub fn units(&self) -> Units<'_> {
        Units { list: self.list, spots: self.spots }
    }

    /// The unit at `pc`, live or dead.
    pub fn find(&self, pc: Address, way: Way) -> Option<&Unit> {
        self.source.contains(pc).then_some(())?;
        Some(
            &self.list
                [self.list.binary_search_by_key(&(pc, way), |unit| (unit.pc, unit.way)).ok()?],
        )
    }

    /// Marks the units that depend on any of `span` as dead, and returns their indices.
    pub fn kill(&mut self, span: Span) -> Vec<usize> {
        let first = self.list.partition_point(|unit| unit.pc + CODE_WINDOW as u64 <= span.start);
        let end = self.list.partition_point(|unit| unit.pc < span.end());
        (first..end).filter(|&index| self.list[index].dies_with(span)).collect()
    }
}
