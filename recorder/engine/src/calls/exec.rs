//! `execve`, which starts the host binary again with a handoff that names the real program.
//!
//! The old image's log ends before the kernel is asked, so all that can fail is tried first.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;

use backspool_runtime::sys::{self, Errno, Result, Sysno};
use backspool_trace_format::{Address, Ending, NoteKind, Origin};
use linux_raw_sys::general::{
    AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, F_DUPFD, F_GETFD, RLIMIT_STACK,
};

use crate::image::{Image, Running};
use crate::kernel::{self, File};
use crate::launch::program::{Program, Verdict, open_executable};
use crate::launch::{self, Inheritance, busy};
use crate::protocol::{Handoff, RECORDER_FAILED};
use crate::signals;

/// The kernel's `MAX_ARG_STRLEN`.
const LONGEST_STRING: usize = 128 << 10;

/// The arguments, environment and path of an exec, in the engine's memory.
///
/// They belong to the thread, since a `vfork` child leaves them behind in its parent's heap.
#[derive(Default)]
pub struct Strings {
    /// Each ends with a NUL.
    text: Vec<u8>,
    /// The addresses of the arguments, a zero, those of the variables, and a zero.
    pointers: Vec<u64>,
    first_variable: usize,
    path: CString,
}

struct Request {
    folder: i32,
    flags: u32,
    path: CString,
}

impl Request {
    /// The name that the new program is told it was run by.
    fn name(&self) -> Vec<u8> {
        let path = self.path.to_bytes();
        match path.first() {
            Some(b'/') => path.into(),
            _ if self.folder == AT_FDCWD => path.into(),
            None => format!("/dev/fd/{}", self.folder).into(),
            Some(_) => [format!("/dev/fd/{}/", self.folder).as_bytes(), path].concat(),
        }
    }
}

impl Image {
    fn read_strings(&self, lists: [u64; 2], name_length: usize) -> Result<Strings> {
        let room = (kernel::limit(RLIMIT_STACK) / 4).clamp(128 << 10, 6 << 20) as usize;
        let (mut strings, mut buffer) = (Strings::default(), vec![0; LONGEST_STRING]);
        let mut starts = Vec::new();
        for list in lists {
            strings.first_variable = starts.len();
            let slots = (0..).map(|index| Address(list) + 8 * index).take_while(|_| list != 0);
            for slot in slots {
                let address @ 1.. = self.read_value::<u64>(slot)? else { break };
                let text = self.read_string_into(Address(address), &mut buffer);
                starts.push(Some(strings.text.len() as u64));
                strings.text.extend(
                    text.map_err(
                        |errno| if errno == Errno::EFAULT { errno } else { Errno::E2BIG },
                    )?,
                );
                strings.text.push(0);
                if strings.text.len() + 8 * starts.len() + name_length.max(32) > room {
                    return Err(Errno::E2BIG);
                }
            }
            starts.push(None);
        }
        let base = sys::input(&strings.text[..]);
        strings.pointers =
            starts.into_iter().map(|start| start.map_or(0, |start| base + start)).collect();
        Ok(strings)
    }

    /// Opens the program, or says why it must run unrecorded.
    fn open_program(&self, request: &Request) -> Result<core::result::Result<File, &'static str>> {
        let is_descriptor = request.path.is_empty() && request.flags & AT_EMPTY_PATH != 0;
        let other_path = match is_descriptor {
            true => Some(kernel::status(request.folder).map(|_| kernel::link_to(request.folder))?),
            false => self.instead_of_host(request.folder, &request.path),
        };
        let flags = if other_path.is_some() { 0 } else { request.flags };
        let Some(file) =
            open_executable(request.folder, other_path.as_deref().unwrap_or(&request.path), flags)?
        else {
            return Ok(Err("a program that cannot be read"));
        };
        busy::check_not_written(&file)?;
        let name = request.name();
        match Program::inspect(file.duplicate(F_DUPFD, 0)?, &name)? {
            Verdict::Unrecordable(reason) => Ok(Err(reason)),
            // The interpreter could not open the script by the name that it would be given.
            Verdict::Recordable(program)
                if program.is_script()
                    && name != request.path.to_bytes()
                    && kernel::control(request.folder, F_GETFD, 0) != Ok(0) =>
            {
                Err(Errno::ENOENT)
            }
            Verdict::Recordable(_) => Ok(Ok(file)),
        }
    }
}

impl Running {
    pub(super) fn exec(&mut self, name: Sysno, arguments: &[u64; 6]) -> Result {
        let [folder, path, argv, envp, flags] = match (name, *arguments) {
            (Sysno::execve, [path, argv, envp, ..]) => [AT_FDCWD as u64, path, argv, envp, 0],
            (_, [folder, path, argv, envp, flags, _]) => [folder, path, argv, envp, flags],
        };
        if flags as u32 & !(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0 {
            return Err(Errno::EINVAL);
        }
        let request = Request {
            folder: folder as i32,
            flags: flags as u32,
            path: self.read_path(Address(path))?,
        };
        let program = self.open_program(&request)?;
        let strings = self.read_strings([argv, envp], request.path.count_bytes() + 1)?;
        signals::block_everything()?;
        self.thread_mut().exec_strings = strings;
        let result = match program {
            Ok(file) => self.exec_recorded(request, file),
            Err(reason) => self.exec_unrecorded(request, reason),
        };
        self.thread_mut().exec_strings = Strings::default();
        self.restore_signal_mask();
        result
    }

    fn exec_recorded(&mut self, request: Request, program: File) -> Result {
        let (image, reserved) = (self.journal.new_image_id(), self.thread().descriptors().reserved);
        let program = { program }.duplicate(F_DUPFD, reserved.host + 1)?;
        let handoff = Handoff {
            image,
            origin: Origin::Exec(self.journal.image()),
            path: { request }.name(),
            program: program.0,
            host: reserved.host,
            socket: reserved.socket,
            tree: reserved.tree,
            outputs: self.thread().descriptors().inherited_outputs(),
            signal_mask: Some(self.thread().signals.mask),
            inherited: Vec::new(),
        };
        let inheritance = Inheritance {
            is_root: self.identity.is_root && !self.is_lodger(),
            limits: *self.thread().limits.borrow(),
            filters: self.thread().filters.programs(),
        };
        let _handoff =
            launch::seal(handoff, &{ inheritance })?.duplicate(F_DUPFD, reserved.host + 1)?;
        reserved.set_inherited(true);
        if self.is_lodger() {
            self.note(NoteKind::Spawned(image));
        } else {
            self.leave_for(Ending::Executed(image));
        }
        let errno = self.ask_kernel_to_exec(reserved.host, AT_EMPTY_PATH);
        sys::complain(format_args!("the recorder cannot follow an exec: {errno}"));
        if self.is_lodger() { Err(errno) } else { sys::exit(RECORDER_FAILED) }
    }

    fn exec_unrecorded(
        &mut self,
        Request { folder, flags, path }: Request,
        reason: &str,
    ) -> Result {
        self.warn(format!(
            "{} runs unrecorded, since it is {reason}",
            String::from_utf8_lossy(path.to_bytes())
        ));
        self.thread_mut().exec_strings.path = path;
        if !self.is_lodger() {
            self.leave_for(Ending::ExecutedUnrecorded);
        }
        self.thread().limits.borrow().install_in_kernel();
        signals::set_host_mask(self.thread().signals.mask);
        self.thread().filters.install_in_kernel();
        Err(self.ask_kernel_to_exec(folder, flags))
    }

    fn leave_for(&mut self, ending: Ending) {
        self.close_log(ending);
        self.release_shared_locks();
    }

    /// Returns only if the kernel refuses.
    fn ask_kernel_to_exec(&mut self, folder: i32, flags: u32) -> Errno {
        let strings = &self.thread().exec_strings;
        let (argv, envp) = (
            sys::input(&strings.pointers[..]),
            sys::input(&strings.pointers[strings.first_variable..]),
        );
        let arguments =
            [folder as u64, sys::input::<CStr>(&strings.path), argv, envp, flags.into()];
        self.thread().actions.borrow().pass_on_ignored_faults();
        // SAFETY: the kernel reads only the thread's strings.
        let exec = || unsafe { sys::call(Sysno::execveat, arguments) };
        let result = if self.is_lodger() { self.blocking(exec) } else { exec() };
        self.thread().actions.borrow_mut().catch_faults();
        result.expect_err("an exec that succeeds does not return")
    }
}
