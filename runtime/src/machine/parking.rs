//! What is kept of a guest thread while another runs.

use backspool_trace_format::{Address, Registers};

use super::{Machine, Pause};
use crate::extended::Extended;

/// The part of a thread's state that is not in its host thread's own registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parked {
    /// The general registers.
    pub general: [u64; 16],
    /// The next instruction.
    pub pc: Address,
    /// `rflags`.
    pub flags: u64,
    vectors: [[u8; 16]; 16],
    pause: Option<Pause>,
}

/// All of a thread's state, in a form that is quick to take and seldom read.
pub struct Resting {
    parked: Parked,
    bases: [u64; 2],
    extended: Extended,
}

impl Default for Resting {
    fn default() -> Self {
        Self { parked: Parked::default(), bases: [0; 2], extended: Extended::initial() }
    }
}

impl Resting {
    /// Every register.
    pub fn registers(&self) -> Registers {
        let (Parked { general, pc, flags, vectors, .. }, [fs_base, gs_base]) =
            (self.parked, self.bases);
        let extended = self.extended.finish(&vectors).to_vec();
        Registers { general, pc, flags, fs_base, gs_base, extended }
    }
}

impl Machine {
    /// Takes what the running thread needs to go on after another has run.
    pub fn park(&self) -> Parked {
        let (general, vectors) = (*self.general(), *self.vectors());
        Parked { general, pc: self.pc, flags: self.flags, vectors, pause: self.pause }
    }

    /// Gives the calling host thread back what it [parked](Self::park).
    pub fn unpark(&mut self, parked: &Parked) {
        *self.general_mut() = parked.general;
        (self.pc, self.flags, self.pause) = (parked.pc, parked.flags, parked.pause);
        self.slots().vectors = parked.vectors;
    }

    /// Copies the running thread's state to where other threads can read it.
    pub fn rest(&self, resting: &mut Resting) {
        (resting.parked, resting.bases) = (self.park(), self.bases.get());
        resting.extended.save_raw();
    }
}
