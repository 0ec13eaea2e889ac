//! One call on its way through the table, and the vocabulary in which the families describe it.

use linux_raw_sys::general::{UIO_MAXIOV, iovec};

use crate::plan::{Blocking, Buffer, BufferId, Inspect, Plan, Pointer, Written};

/// The kernel's `MAX_RW_COUNT`: no call moves more bytes.
const LONGEST_TRANSFER: u64 = 0x7fff_f000;

/// The size of a kernel type, as plans count it.
pub const fn size<T>() -> u64 {
    size_of::<T>() as u64
}

/// Which way data moves between a descriptor and the guest's buffers.
#[derive(Clone, Copy)]
pub enum Flow {
    Out,
    In(Written),
}

/// A call and the plan being made for it. Methods name arguments by index.
pub struct Call<'a> {
    pub arguments: &'a [u64; 6],
    pub guest: &'a dyn Inspect,
    pub plan: &'a mut Plan,
}

impl Call<'_> {
    /// An argument of type `int`.
    pub fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    /// An argument of type `unsigned int`.
    pub fn unsigned(&self, index: usize) -> u32 {
        self.arguments[index] as u32
    }

    /// An `int` that counts something. The kernel rejects a negative one.
    pub fn count(&self, index: usize) -> u64 {
        self.int(index).max(0) as u64
    }

    /// Whether an argument has any of these flags.
    pub fn has(&self, index: usize, flags: u32) -> bool {
        self.unsigned(index) & flags != 0
    }

    /// The bytes at an offset from a guest pointer.
    pub fn load<const N: usize>(&self, base: u64, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (base != 0 && self.guest.read(base.checked_add(offset)?, &mut bytes)).then_some(bytes)
    }

    /// A pointer or `size_t` in guest memory.
    pub fn load_word(&self, base: u64, offset: u64) -> Option<u64> {
        self.load(base, offset).map(u64::from_le_bytes)
    }

    /// A 32-bit length in guest memory, or zero if it is unreadable or negative.
    pub fn load_count(&self, base: u64, offset: u64) -> u64 {
        self.load(base, offset).map_or(0, |bytes| i32::from_le_bytes(bytes).max(0) as u64)
    }

    /// Lists the buffer to which an argument points.
    pub fn buffer(&mut self, index: usize, size: u64, written: Written) -> BufferId {
        self.plan.buffer(Pointer::Argument(index), size.min(LONGEST_TRANSFER), written)
    }

    /// On success the call writes a `T`.
    pub fn writes<T>(&mut self, index: usize) {
        self.writes_bytes(index, size::<T>());
    }

    /// On success the call writes within this many bytes.
    pub fn writes_bytes(&mut self, index: usize, size: u64) {
        self.buffer(index, size, Written::OnSuccess);
    }

    /// The call may write a `T` even when it fails.
    pub fn always_writes<T>(&mut self, index: usize) {
        self.buffer(index, size::<T>(), Written::Always);
    }

    /// The call returns how many bytes it wrote.
    pub fn fills(&mut self, index: usize, capacity: u64) {
        self.fills_array(index, capacity, 1);
    }

    /// The call returns how many elements it wrote.
    pub fn fills_array(&mut self, index: usize, capacity: u64, element: usize) {
        let element = element as u64;
        self.buffer(index, capacity.saturating_mul(element), Written::ResultTimes(element));
    }

    /// The call can wait.
    pub fn may_block(&mut self) {
        self.plan.blocking = Blocking::Maybe;
    }

    /// The call can wait, unless it was asked to return at once.
    pub fn may_block_unless(&mut self, returns_at_once: bool) {
        if !returns_at_once {
            self.may_block();
        }
    }

    /// The call can wait for the descriptor in its first argument.
    pub fn waits_for_descriptor(&mut self) {
        self.plan.blocking = Blocking::OnDescriptor(self.int(0));
    }

    /// The call sends data to the descriptor in this argument.
    pub fn sends_to(&mut self, index: usize) {
        self.plan.sends_to = Some(self.int(index));
    }

    /// Lists a buffer of data.
    pub fn data(&mut self, pointer: Pointer, size: u64, flow: Flow) {
        let (written, sent) = match flow {
            Flow::Out => (Written::Never, true),
            Flow::In(written) => (written, false),
        };
        self.plan.buffers.push(Buffer { pointer, size: size.min(LONGEST_TRANSFER), written, sent });
    }

    /// Lists an array of `iovec`s at `address`, and the data to which they point.
    pub fn vectors(&mut self, pointer: Pointer, address: u64, count: u64, flow: Flow) {
        if count > UIO_MAXIOV.into() {
            return;
        }
        let array = self.plan.buffer(pointer, count * size::<iovec>(), Written::Never);
        for offset in (0..count).map(|index| index * size::<iovec>()) {
            let Some(length) = self.load_word(address, offset + size::<u64>()) else { return };
            self.data(Pointer::Field(array, offset), length, flow);
        }
    }

    /// [`Self::vectors`] for a call whose second and third arguments are the array and its length.
    pub fn vector_arguments(&mut self, flow: Flow) {
        self.vectors(Pointer::Argument(1), self.arguments[1], self.unsigned(2).into(), flow);
    }
}
