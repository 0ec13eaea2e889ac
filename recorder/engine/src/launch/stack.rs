//! The first stack: arguments, environment and auxiliary vector.

use alloc::vec::Vec;

use backspool_runtime::sys::{self, Result, Sysno};
use backspool_runtime::{layout, startup};
use backspool_trace_format::{Address, Span};
use linux_raw_sys::auxvec::*;
use linux_raw_sys::prctl::{PR_SET_MM, PR_SET_MM_MAP};

use super::loader::Loaded;
use super::program::Segment;
use crate::image::Image;

const PLATFORM: &[u8] = b"x86_64\0";
const RANDOM_SIZE: usize = 16;
/// Room below the first stack pointer, whatever the limit says.
const LEAST_ROOM: u64 = 32 << 10;

/// The host's auxiliary vector, changed to describe the guest. `texts` holds the random bytes.
fn auxiliary_vector(loaded: &Loaded, texts: Address, path: Address) -> Vec<[u64; 2]> {
    let entries = startup::auxiliary_vector().filter_map(|(kind, host)| {
        let value = match kind {
            AT_PHDR => loaded.segments.0,
            AT_PHENT => size_of::<Segment>() as u64,
            AT_PHNUM => loaded.segment_count,
            AT_BASE => loaded.interpreter_base.0,
            AT_ENTRY => loaded.entry.0,
            AT_RANDOM => texts.0,
            AT_PLATFORM => texts.0 + RANDOM_SIZE as u64,
            AT_EXECFN => path.0,
            AT_SYSINFO_EHDR | AT_RSEQ_FEATURE_SIZE | AT_RSEQ_ALIGN => return None,
            _ => host,
        };
        Some([kind.into(), value])
    });
    entries.collect()
}

impl Image {
    /// Maps the main stack and fills it. Returns the first stack pointer.
    pub(super) fn build_stack(&mut self, loaded: &Loaded, path: &[u8]) -> Result<Address> {
        let mut texts = [&[0; RANDOM_SIZE], PLATFORM].concat();
        // SAFETY: the kernel writes only those bytes.
        unsafe { sys::call(Sysno::getrandom, [sys::output(&mut texts[..]), RANDOM_SIZE as u64]) }?;
        let mut add = |text: &[u8]| {
            texts.extend([text, &[0]].into_iter().flatten());
            (texts.len() - text.len() - 1) as u64
        };
        let arguments: Vec<u64> = self.identity.arguments.iter().map(|text| add(text)).collect();
        let environment: Vec<u64> =
            startup::environment().map(|text| add(text.to_bytes())).collect();
        let path = add(path);
        let start = layout::MAIN_STACK.end() - 8 - texts.len() as u64;
        self.identity.auxiliary = auxiliary_vector(loaded, start, start + path);

        let mut words = Vec::from([arguments.len() as u64]);
        for list in [&arguments, &environment] {
            words.extend(list.iter().map(|offset| start.0 + offset).chain([0]));
        }
        let first_auxiliary = words.len();
        words.extend(self.identity.auxiliary.as_flattened().iter().chain(&[0, 0]));
        let pointer = Address((start.0 - 8 * words.len() as u64) & !15);
        self.extend_stack(
            layout::MAIN_STACK.end().0 - pointer.0 + LEAST_ROOM,
            loaded.stack_protection,
        )?;
        self.store(
            pointer,
            &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>(),
        )?;
        self.store(start, &texts)?;

        let first_variable = start + environment.first().copied().unwrap_or(path);
        let arguments =
            Span::between(start + (RANDOM_SIZE + PLATFORM.len()) as u64, first_variable);
        let environment = Span::between(first_variable, start + path);
        self.show_in_proc(loaded, pointer, [arguments, environment], &words[first_auxiliary..]);
        Ok(pointer)
    }

    /// Makes `cmdline`, `environ` and `auxv` under `/proc` the guest's, where the kernel allows that.
    fn show_in_proc(
        &self,
        loaded: &Loaded,
        stack: Address,
        [arguments, environment]: [Span; 2],
        auxiliary: &[u64],
    ) {
        const SAME_EXECUTABLE: u64 = (u32::MAX as u64) << 32;
        let (program, heap) = (loaded.program, self.memory.heap.start);
        let bounds =
            [program.start, program.end(), program.end(), program.end(), heap, heap, stack];
        let texts = [arguments.start, arguments.end(), environment.start, environment.end()];
        let mut map: Vec<u64> = bounds.iter().chain(&texts).map(|address| address.0).collect();
        map.extend([sys::input(auxiliary), size_of_val(auxiliary) as u64 | SAME_EXECUTABLE]);
        let request = [
            PR_SET_MM.into(),
            PR_SET_MM_MAP.into(),
            sys::input(&map[..]),
            size_of_val(&map[..]) as u64,
        ];
        // SAFETY: the kernel reads a `prctl_mm_map`, and the engine never uses the real break.
        let _ = unsafe { sys::call(Sysno::prctl, request) };
    }
}
