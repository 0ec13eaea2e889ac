//! Which exception does `throw;` throw?
//!
//! `__cxa_rethrow` takes no argument. It hands the unwinder a header that the Itanium C++ ABI puts
//! just before the object, so a short run forward finds it.

use backspool_replayer::{Breakpoint, Direction, ProbeId};

use crate::session::Timeline;
use crate::session::hooks::Hook;
use crate::session::search::{Audience, Found};
use crate::target::{Address, Target, ThreadId};
use crate::values::Exception;

const HEADER_SIZE: u64 = 32;
/// How far before the object its `type_info` is named, in both libraries.
const TYPE_OFFSET: u64 = 112;
/// After `std::rethrow_exception` the header is a stand-in, whose class is one of these. The real
/// object is named so far before the header's end.
const STAND_INS: [(&[u8; 8], u64); 2] = [(b"GNUCC++\x01", 112), (b"CLNGC++\x01", 120)];

impl Timeline {
    /// The exception of the `__cxa_rethrow` that `thread` is at. The timeline is left further on.
    pub(super) fn rethrown(&mut self, thread: ThreadId) -> Option<Exception> {
        let entries = self.hook(Hook::Unwinder).into_iter();
        let sites: Vec<_> = entries
            .map(|at| Breakpoint { thread: Some(thread), ..Breakpoint::new(ProbeId(0), at) })
            .collect();
        let Ok(Found::Sites(_)) = self.search(Direction::Forward, &sites, None, Audience::Quiet)
        else {
            return None;
        };
        let mut registers = self.target.registers(thread).ok()?;
        let arguments = self.target.architecture().argument_registers();
        let header = Address(registers.get(arguments[0])?);
        let class = self.target.read_u64(header).ok()?.to_be_bytes();
        let object = match STAND_INS.iter().find(|(known, _)| **known == class) {
            Some((_, offset)) => {
                Address(self.target.read_u64(header + HEADER_SIZE - *offset).ok()?)
            }
            None => header + HEADER_SIZE,
        };
        // As if at `__cxa_throw`.
        registers.set(arguments[0], Some(object.0));
        registers.set(arguments[1], self.target.read_u64(object - TYPE_OFFSET).ok());
        self.view().inspector().thrown_exception(&registers)
    }
}
