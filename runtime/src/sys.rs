//! Raw system calls.

use core::fmt::{self, Write};

use backspool_trace_format::Span;
use linux_raw_sys::general::{
    MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, PROT_READ, PROT_WRITE,
};
pub use syscalls::{Errno, Sysno};

/// What a system call gives.
pub type Result<T = u64> = core::result::Result<T, Errno>;

/// Makes a system call by number, and returns what the kernel leaves in `rax`.
///
/// # Safety
/// The call must not break what Rust assumes of the runtime's own memory.
#[inline]
pub unsafe fn raw(number: u32, arguments: [u64; 6]) -> i64 {
    let [a, b, c, d, e, f] = arguments.map(|argument| argument as usize);
    // SAFETY: passed on to the caller.
    unsafe { syscalls::raw::syscall6(number as usize, a, b, c, d, e, f) as i64 }
}

/// Splits what the kernel leaves in `rax` into a value or an error.
#[inline]
pub fn result_of(rax: i64) -> Result {
    Errno::from_ret(rax as usize).map(|value| value as u64)
}

/// The inverse of [`result_of`].
#[inline]
pub fn rax_of(result: Result) -> i64 {
    result.map_or_else(|errno| -i64::from(errno.into_raw()), |value| value as i64)
}

/// Makes a system call, with zeros for the arguments that are not given.
///
/// # Safety
/// As for [`raw`].
#[inline]
pub unsafe fn call<const N: usize>(call: Sysno, given: [u64; N]) -> Result {
    let mut arguments = [0; 6];
    arguments[..N].copy_from_slice(&given);
    // SAFETY: passed on to the caller.
    result_of(unsafe { raw(call.id() as u32, arguments) })
}

/// The address of a value, as an argument for the kernel to read.
pub fn input<T: ?Sized>(value: &T) -> u64 {
    core::ptr::from_ref(value).cast::<u8>().expose_provenance() as u64
}

/// The address of a value, as an argument for the kernel to write.
pub fn output<T: ?Sized>(value: &mut T) -> u64 {
    core::ptr::from_mut(value).cast::<u8>().expose_provenance() as u64
}

/// `mmap` at exactly `span`.
///
/// # Safety
/// Nothing that is still in use may be there.
pub unsafe fn map_at(
    span: Span,
    protection: u32,
    flags: u32,
    file: i32,
    offset: u64,
) -> Result<()> {
    let flags = u64::from(flags | MAP_FIXED);
    let arguments = [span.start.0, span.length, protection.into(), flags, file as u64, offset];
    // SAFETY: passed on to the caller.
    unsafe { call(Sysno::mmap, arguments) }.map(drop)
}

/// Maps private, writable zeros at exactly `span`.
///
/// # Safety
/// As for [`map_at`].
pub unsafe fn map_zeros(span: Span, extra_flags: u32) -> Result<()> {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | extra_flags;
    // SAFETY: passed on to the caller.
    unsafe { map_at(span, PROT_READ | PROT_WRITE, flags, -1, 0) }
}

/// `munmap`.
///
/// # Safety
/// As for [`map_at`].
pub unsafe fn unmap(span: Span) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { call(Sysno::munmap, [span.start.0, span.length]) }.map(drop)
}

/// Ends the process.
pub fn exit(status: u8) -> ! {
    loop {
        // SAFETY: no memory is involved.
        let _ = unsafe { call(Sysno::exit_group, [status.into()]) };
    }
}

/// Writes one line to stderr, cut to fit a small buffer. It does not allocate.
pub fn complain(message: fmt::Arguments<'_>) {
    struct Line([u8; 512], usize);

    impl Write for Line {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let length = text.len().min(self.0.len() - 1 - self.1);
            self.0[self.1..][..length].copy_from_slice(&text.as_bytes()[..length]);
            self.1 += length;
            Ok(())
        }
    }

    let mut line = Line([b'\n'; 512], 0);
    let _ = write!(line, "backspool: {message}");
    // SAFETY: the kernel reads only the line.
    let _ = unsafe { call(Sysno::write, [2, input(&line.0), line.1 as u64 + 1]) };
}
