//! The one place where time is read, by the guest and by the engine.
//!
//! The guest is offered no vDSO, so its clock reads arrive as system calls. They are answered from
//! the host's vDSO, which costs far less than entering the kernel.

use backspool_runtime::startup;
use backspool_runtime::sys::{self, Result, Sysno};
use backspool_trace_format::{Address, Span};
use linux_raw_sys::auxvec::AT_SYSINFO_EHDR;
use linux_raw_sys::general::{CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID};
use object::LittleEndian as Le;
use object::elf::{FileHeader64, SHT_DYNSYM};
use object::read::elf::{FileHeader, Sym};

/// Seconds and nanoseconds, as a `timespec`.
pub type Time = [i64; 2];

pub const NANOSECONDS: i64 = 1_000_000_000;

/// The vDSO and the data pages before it lie within this distance of its start.
const VDSO_REACH: u64 = 64 << 10;

type ClockFunction = extern "C" fn(u32, &mut Time) -> i32;

pub struct Clock {
    function: Option<ClockFunction>,
    /// What must stay mapped for the function to work.
    pub vdso: Span,
}

fn find_function(base: u64) -> Option<ClockFunction> {
    let image = |length| {
        // SAFETY: the kernel maps the vDSO's whole file, which ends with its section headers.
        unsafe {
            core::slice::from_raw_parts(
                core::ptr::with_exposed_provenance::<u8>(base as usize),
                length,
            )
        }
    };
    let header = FileHeader64::<Le>::parse(image(size_of::<FileHeader64<Le>>())).ok()?;
    let headers_size = usize::from(header.e_shnum(Le)) * usize::from(header.e_shentsize(Le));
    let image = image(header.e_shoff(Le) as usize + headers_size);
    let symbols = header.sections(Le, image).ok()?.symbols(Le, image, SHT_DYNSYM).ok()?;
    let is_wanted = |symbol: &&_| symbols.symbol_name(Le, symbol) == Ok(b"__vdso_clock_gettime");
    let address = base + symbols.iter().find(is_wanted)?.st_value(Le);
    // SAFETY: the vDSO is linked at zero, and this is the function's documented type.
    Some(unsafe { core::mem::transmute::<usize, ClockFunction>(address as usize) })
}

impl Clock {
    pub fn new() -> Self {
        let base = startup::auxiliary(AT_SYSINFO_EHDR);
        let around = |base| Span::new(Address(base) - VDSO_REACH, 2 * VDSO_REACH);
        Self { function: base.and_then(find_function), vdso: base.map(around).unwrap_or_default() }
    }

    /// Stops using the vDSO if the guest is about to take any of it.
    pub fn give_way_to(&mut self, span: Span) {
        if self.vdso.intersection(span).is_some() {
            self.function = None;
        }
    }

    pub fn read(&self, clock: u32) -> Result<Time> {
        let mut time = [0; 2];
        match self.function {
            Some(function) => sys::result_of(function(clock, &mut time).into())?,
            None => {
                // SAFETY: the kernel writes only the time.
                unsafe { sys::call(Sysno::clock_gettime, [clock.into(), sys::output(&mut time)]) }?
            }
        };
        Ok(time)
    }

    /// `CLOCK_MONOTONIC` in nanoseconds.
    pub fn now(&self) -> u64 {
        self.nanoseconds(CLOCK_MONOTONIC)
    }

    /// The CPU time of this process in nanoseconds, which takes a system call.
    pub fn cpu_time(&self) -> u64 {
        self.nanoseconds(CLOCK_PROCESS_CPUTIME_ID)
    }

    fn nanoseconds(&self, clock: u32) -> u64 {
        let [seconds, nanoseconds] = self.read(clock).unwrap_or_default();
        (seconds * NANOSECONDS + nanoseconds) as u64
    }

    /// The time on `CLOCK_MONOTONIC` at which `timeout` will have passed.
    pub fn deadline(&self, [seconds, nanoseconds]: Time) -> Time {
        let sum = self.now() as i64 + nanoseconds;
        [seconds.saturating_add(sum / NANOSECONDS), sum % NANOSECONDS]
    }
}
