//! The engine's own use of the kernel.

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::AtomicU32;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use linux_raw_sys::general::{
    _LINUX_CAPABILITY_VERSION_3, AT_FDCWD, CAP_SYS_RESOURCE, MFD_ALLOW_SEALING, MFD_CLOEXEC,
    O_CLOEXEC, PATH_MAX, RLIMIT_FSIZE, RLIMIT_NOFILE, S_IFMT, stat,
};

/// Makes a system call whose arguments are all numbers, so that it cannot harm the engine's memory.
pub fn plain<const N: usize>(call: Sysno, arguments: [u64; N]) -> Result {
    // SAFETY: callers pass no address.
    unsafe { sys::call(call, arguments) }
}

/// A structure of the kernel's, for which any bytes are a value.
///
/// # Safety
/// The type must have no padding and no invalid value.
pub unsafe trait Plain: Copy {
    fn zeroed() -> Self {
        // SAFETY: by the contract.
        unsafe { core::mem::zeroed() }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: by the contract.
        unsafe { core::slice::from_raw_parts(core::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: by the contract.
        unsafe {
            core::slice::from_raw_parts_mut(core::ptr::from_mut(self).cast(), size_of::<Self>())
        }
    }
}

macro_rules! plain_types {
    ($($name:ty),*) => {
        // SAFETY: each is an integer, or integers with explicit padding.
        $(unsafe impl Plain for $name {})*
    };
}

plain_types!(u8, u16, u32, i32, u64, i64, stat);

// SAFETY: an array adds no padding.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// A descriptor that the engine opened, and closes on drop.
pub struct File(pub i32);

impl Drop for File {
    fn drop(&mut self) {
        let _ = plain(Sysno::close, [self.0 as u64]);
    }
}

/// Makes a call that takes new descriptors, even if the guest has used up all that it may have.
fn past_soft_limit(mut call: impl FnMut() -> Result) -> Result {
    match call() {
        Err(Errno::EMFILE | Errno::EINVAL) => with_limit_lifted(RLIMIT_NOFILE, call),
        result => result,
    }
}

/// Makes a call that lengthens a file of the engine's, whatever size the guest allows its own.
pub fn past_size_limit(call: impl FnOnce() -> Result) -> Result {
    with_limit_lifted(RLIMIT_FSIZE, call)
}

pub fn with_limit_lifted(resource: u32, call: impl FnOnce() -> Result) -> Result {
    let [soft, hard] = limits(resource);
    if soft == hard {
        return call();
    }
    set_limits(resource, [hard, hard])?;
    let result = call();
    set_limits(resource, [soft, hard]).and(result)
}

pub fn may_raise_limits() -> bool {
    let (mut header, mut sets) = ([_LINUX_CAPABILITY_VERSION_3, 0], [0u32; 6]);
    // SAFETY: the kernel writes only the header and two of each set.
    let _ = unsafe { sys::call(Sysno::capget, [sys::output(&mut header), sys::output(&mut sets)]) };
    sets[0] >> CAP_SYS_RESOURCE & 1 != 0
}

/// As [`File::duplicate`].
pub fn duplicate(descriptor: i32, command: u32, lowest: i32) -> Result<File> {
    File::create(|| control(descriptor, command, lowest as u64))
}

impl File {
    /// Makes a call that returns a descriptor.
    pub fn create(call: impl FnMut() -> Result) -> Result<Self> {
        past_soft_limit(call).map(|descriptor| Self(descriptor as i32))
    }

    /// Makes a call that writes two descriptors to the address that it is given.
    pub fn pair(call: impl Fn(u64) -> Result) -> Result<[Self; 2]> {
        let mut pair = [0i32; 2];
        past_soft_limit(|| call(sys::output(&mut pair))).map(|_| pair.map(Self))
    }

    /// Two connected Unix sockets of this `SOCK_*` kind, which close on exec.
    pub fn socket_pair(kind: u32) -> Result<[Self; 2]> {
        let (family, kind) = (linux_raw_sys::net::AF_UNIX.into(), (kind | O_CLOEXEC).into());
        // SAFETY: the kernel writes only the pair.
        Self::pair(|pair| unsafe { sys::call(Sysno::socketpair, [family, kind, 0, pair]) })
    }

    /// A copy at the first free number from `lowest`, made with `F_DUPFD` or `F_DUPFD_CLOEXEC`.
    pub fn duplicate(&self, command: u32, lowest: i32) -> Result<Self> {
        duplicate(self.0, command, lowest)
    }

    pub fn read(&self, bytes: &mut [u8]) -> Result<usize> {
        loop {
            // SAFETY: the kernel writes only `bytes`.
            match unsafe {
                sys::call(Sysno::read, [self.0 as u64, sys::output(bytes), bytes.len() as u64])
            } {
                Err(Errno::EINTR) => {}
                result => return result.map(|length| length as usize),
            }
        }
    }

    pub fn open_at(folder: i32, path: &CStr, flags: u32) -> Result<Self> {
        let arguments = [folder as u64, sys::input(path), (flags | O_CLOEXEC).into()];
        // SAFETY: the kernel reads only the path.
        Self::create(|| unsafe { sys::call(Sysno::openat, arguments) })
    }

    pub fn open(path: &CStr, flags: u32) -> Result<Self> {
        Self::open_at(AT_FDCWD, path, flags)
    }

    pub fn in_memory(name: &CStr) -> Result<Self> {
        let flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
        // SAFETY: the kernel reads only the name.
        Self::create(|| unsafe { sys::call(Sysno::memfd_create, [sys::input(name), flags.into()]) })
    }

    /// A memfd that holds `contents`, with its offset at the start.
    pub fn holding(name: &CStr, contents: &[u8]) -> Result<Self> {
        let file = Self::in_memory(name)?;
        file.write_at(0, contents)?;
        Ok(file)
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let arguments = [self.0 as u64, sys::input(bytes), bytes.len() as u64, offset];
        // SAFETY: the kernel reads only `bytes`.
        let written = past_size_limit(|| unsafe { sys::call(Sysno::pwrite64, arguments) })?;
        if written == bytes.len() as u64 { Ok(()) } else { Err(Errno::ENOSPC) }
    }

    /// Gives the descriptor up without closing it.
    pub fn keep(self) -> i32 {
        core::mem::ManuallyDrop::new(self).0
    }
}

pub fn read_at(descriptor: i32, offset: u64, bytes: &mut [u8]) -> Result<usize> {
    let arguments = [descriptor as u64, sys::output(bytes), bytes.len() as u64, offset];
    // SAFETY: the kernel writes only `bytes`.
    unsafe { sys::call(Sysno::pread64, arguments) }.map(|length| length as usize)
}

/// `fcntl` with a command that takes a number.
pub fn control(descriptor: i32, command: u32, argument: u64) -> Result {
    plain(Sysno::fcntl, [descriptor as u64, command.into(), argument])
}

pub fn status_at(folder: i32, path: &CStr, flags: u32) -> Result<stat> {
    let mut status = stat::zeroed();
    let arguments = [folder as u64, sys::input(path), sys::output(&mut status), flags.into()];
    // SAFETY: the kernel reads the path and writes the status.
    unsafe { sys::call(Sysno::newfstatat, arguments) }.map(|_| status)
}

pub fn status(descriptor: i32) -> Result<stat> {
    let mut status = stat::zeroed();
    // SAFETY: the kernel writes only the status.
    unsafe { sys::call(Sysno::fstat, [descriptor as u64, sys::output(&mut status)]) }
        .map(|_| status)
}

/// One of the `S_IF*` values.
pub fn file_type(status: &stat) -> u32 {
    status.st_mode & S_IFMT
}

/// The path that a call with a buffer and its size gives.
fn path_from(call: impl FnOnce(u64, u64) -> Result) -> Result<Vec<u8>> {
    let mut path = [0; PATH_MAX as usize];
    let length = call(sys::output(&mut path), PATH_MAX.into())?;
    Ok(path[..length as usize].to_vec())
}

pub fn read_link(folder: i32, path: &CStr) -> Result<Vec<u8>> {
    // SAFETY: the kernel reads the path and writes within the buffer.
    path_from(|buffer, size| unsafe {
        sys::call(Sysno::readlinkat, [folder as u64, sys::input(path), buffer, size])
    })
}

pub fn working_folder() -> Vec<u8> {
    // SAFETY: the kernel writes within the buffer.
    let call = |buffer, size| unsafe { sys::call(Sysno::getcwd, [buffer, size]) };
    path_from(|buffer, size| Ok(call(buffer, size)? - 1)).unwrap_or_default()
}

/// The name under `/proc` of one of the calling thread's descriptors.
pub fn link_to(descriptor: i32) -> CString {
    CString::new(format!("/proc/thread-self/fd/{descriptor}")).expect("a number holds no NUL")
}

/// The path that a descriptor was opened by, or nothing without `/proc`.
pub fn path_of(descriptor: i32) -> Vec<u8> {
    read_link(AT_FDCWD, &link_to(descriptor)).unwrap_or_default()
}

/// The soft limit of a resource.
pub fn limit(resource: u32) -> u64 {
    limits(resource)[0]
}

pub fn set_limits(resource: u32, limits: [u64; 2]) -> Result {
    // SAFETY: the kernel reads only the limits.
    unsafe { sys::call(Sysno::prlimit64, [0, resource.into(), sys::input(&limits)]) }
}

/// The soft and hard limits of a resource.
pub fn limits(resource: u32) -> [u64; 2] {
    let mut limits = [u64::MAX; 2];
    // SAFETY: the kernel writes only the limits.
    let _ =
        unsafe { sys::call(Sysno::prlimit64, [0, resource.into(), 0, sys::output(&mut limits)]) };
    limits
}

pub fn pid() -> u32 {
    plain(Sysno::getpid, []).unwrap_or_default() as u32
}

pub fn tid() -> u32 {
    plain(Sysno::gettid, []).unwrap_or_default() as u32
}

/// A futex operation on one of the engine's own words. `timeout` is relative.
pub fn futex(word: &AtomicU32, operation: u32, value: u32, timeout: Option<&[i64; 2]>) -> Result {
    let arguments =
        [sys::input(word), operation.into(), value.into(), timeout.map_or(0, sys::input)];
    // SAFETY: waiting and waking only read the word and the timeout.
    unsafe { sys::call(Sysno::futex, arguments) }
}

/// The name, with its NUL and padding, and the whole record of each entry that `getdents64` gave.
pub fn folder_entries(mut listing: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    /// The offsets of `d_reclen` and `d_name` in a `linux_dirent64`.
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    core::iter::from_fn(move || {
        let length = u16::from_le_bytes(*listing.get(LENGTH..)?.first_chunk()?);
        let entry = listing.split_off(..usize::from(length))?;
        Some((entry.get(NAME..)?, entry))
    })
}
