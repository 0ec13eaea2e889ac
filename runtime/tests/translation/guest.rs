//! A machine with a little code and data, at each distance from the code cache that matters.

use backspool_runtime::sys::{self, Sysno};
use backspool_runtime::{Machine, Mode, layout};
use backspool_trace_format::{Address, Backing, Mapping, PAGE_SIZE, Protection, Registers, Span};

pub const CODE_SIZE: u64 = 2 * PAGE_SIZE;
pub const DATA_SIZE: u64 = 2 * PAGE_SIZE;
pub const CODE: Protection = Protection(Protection::READ.0 | Protection::EXECUTE.0);

/// Code, a page that faults, data, and another page that faults.
#[derive(Clone, Copy, Debug)]
pub struct Place(pub Address);

impl Place {
    /// One that 32 bits can name, one within reach of the cache, and one that is neither.
    pub const ALL: [Self; 3] =
        [Self(Address(0x40_0000)), Self(layout::LIBRARIES.start), Self(Address(0x1234_5678_0000))];

    pub fn code(self) -> Span {
        Span::new(self.0, CODE_SIZE)
    }

    pub fn data(self) -> Span {
        Span::new(self.code().end() + PAGE_SIZE, DATA_SIZE)
    }

    pub fn all(self) -> Span {
        Span::between(self.0, self.data().end() + PAGE_SIZE)
    }
}

pub struct Guest {
    pub machine: Machine,
}

impl Guest {
    pub fn new(mode: Mode, fast_loop: bool) -> Self {
        // SAFETY: a test has a process to itself, and uses one machine at a time.
        let mut guest = Self { machine: unsafe { Machine::tuned(mode, fast_loop) }.unwrap() };
        for place in Place::ALL {
            guest.map(place.all(), Protection::NONE);
            guest.map(place.code(), CODE);
            guest.map(place.data(), Protection::READ_WRITE);
        }
        guest
    }

    pub fn map(&mut self, span: Span, protection: Protection) {
        let mapping = Mapping { span, protection, backing: Backing::Anonymous };
        self.machine.memory.map(mapping, None).unwrap();
    }

    /// Writes code that both the machine and the CPU can run.
    pub fn set_code(&mut self, start: Address, code: &[u8]) {
        self.machine.memory.write(start, code).unwrap();
        let pages = Span::new(start, code.len() as u64).pages();
        // SAFETY: these are guest pages.
        unsafe { sys::call(Sysno::mprotect, [pages.start.0, pages.length, CODE.0.into()]) }
            .unwrap();
    }

    pub fn set_data(&mut self, place: Place, data: &[u8]) {
        self.machine.memory.write(place.data().start, data).unwrap();
    }

    pub fn data(&self, place: Place) -> Vec<u8> {
        let mut data = vec![0; DATA_SIZE as usize];
        assert_eq!(self.machine.memory.read(place.data().start, &mut data), data.len());
        data
    }

    /// Loads all but the FS base, which the C library needs.
    pub fn load(&mut self, registers: &Registers) {
        let fs_base = self.machine.segment_bases()[0];
        self.machine.load_registers(&Registers { fs_base, ..registers.clone() });
    }
}
