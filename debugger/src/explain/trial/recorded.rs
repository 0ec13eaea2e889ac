//! Answering a trial's calls from the recording.
//!
//! A thread's next call of one name gets the answer to its next recorded call of that name. With
//! none left, a call that nothing can go wrong with succeeds, and any other strands its thread.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use backspool_replayer::detour::{Invented, LegEnd};
use backspool_trace_format::{Address, EventKind, Gpr, Position, ThreadId, register_check};
use nix::libc::{self, ENOSYS};
use syscalls::Sysno::{self, *};

use super::calls::{arguments, error};
use super::signals::is_raised_by_call;
use super::threads::{Sequel, State};
use super::{Trial, Twist, Verdict};
use crate::explain::case::Case;
use crate::explain::script::{Line, Script};

/// How many unused answers are looked through for one that fits.
const SEARCH_DEPTH: usize = 512;
const MILLISECOND: u64 = 1_000_000;

/// Which argument is the buffer of a call that fills one, and which is its size if that varies.
fn buffer_of(name: Sysno) -> Option<(usize, Option<usize>)> {
    Some(match name {
        read | pread64 | recvfrom | getdents64 | readlink => (1, Some(2)),
        getrandom | getcwd => (0, Some(1)),
        pipe | pipe2 | poll | ppoll | uname | sysinfo => (0, None),
        stat | fstat | lstat | statfs | fstatfs | wait4 | getrusage | sigaltstack => (1, None),
        epoll_wait | epoll_pwait | epoll_pwait2 => (1, None),
        newfstatat | sched_getaffinity | rt_sigaction | ioctl | waitid => (2, None),
        prlimit64 | socketpair => (3, None),
        statx => (4, None),
        _ => return None,
    })
}

fn can_block(name: Sysno) -> bool {
    is_poll(name)
        || matches!(name, read | readv | recvfrom | recvmsg | accept | accept4 | wait4 | waitid)
        || matches!(name, poll | ppoll | select | pselect6 | flock | rt_sigtimedwait)
}

fn is_poll(name: Sysno) -> bool {
    matches!(name, epoll_wait | epoll_pwait | epoll_pwait2)
}

fn sends(name: Sysno) -> bool {
    matches!(name, write | pwrite64 | sendto | writev)
}

/// Whether a program that makes this call is surely getting on with its work.
fn is_progress(name: Sysno) -> bool {
    matches!(name, read | recvfrom | recvmsg | accept | accept4 | connect | wait4 | waitid)
}

#[derive(Clone)]
pub struct Answers {
    /// The line that the trial began at.
    first: usize,
    used: HashSet<usize>,
    /// For each call, how many of its lines from `first` on are known to be used.
    skipped: HashMap<Sysno, usize>,
    /// How many calls of each name each thread has made since the image began.
    counts: HashMap<(ThreadId, Sysno), usize>,
    /// When the calls that blocked came back.
    returns: Arc<HashMap<usize, u64>>,
    /// Whether something was sent while no thread polled.
    is_poll_due: bool,
}

impl Answers {
    pub fn new(case: &Case, first: usize, time_of: impl Fn(Position) -> u64) -> Self {
        let lines = case.script.lines.iter().enumerate().skip(first);
        let blocked = lines.filter(|(_, line)| {
            line.follows_switch && line.call().is_some_and(|(name, _)| can_block(name))
        });
        Self {
            first,
            used: HashSet::new(),
            skipped: HashMap::new(),
            counts: HashMap::new(),
            returns: Arc::new(
                blocked.map(|(index, line)| (index, time_of(line.position))).collect(),
            ),
            is_poll_due: true,
        }
    }

    /// Whether `thread` has taken in all that it did before the failure.
    pub fn are_used_up(&self, case: &Case, thread: ThreadId) -> bool {
        let mut lines = self.first..case.script.index_at(case.position);
        lines.all(|index| {
            let line = &case.script.lines[index];
            line.thread != thread
                || self.used.contains(&index)
                || !line.call().is_some_and(|(name, _)| is_progress(name))
        })
    }

    /// Tasks move between threads as they wait, so for a wait another thread's answer also serves.
    fn next(&mut self, case: &Case, thread: ThreadId, name: Sysno, pc: Address) -> Option<usize> {
        let script = &case.script;
        // What a thread did once it had failed is not what it does when it passes.
        let is_aftermath =
            |line: &Line| line.thread == case.thread && line.position > case.position;
        let (calls, skipped) =
            (script.calls(name, self.first).1, self.skipped.entry(name).or_default());
        *skipped += calls[*skipped..].iter().take_while(|index| self.used.contains(index)).count();
        let unused = calls[*skipped..].iter().filter(|index| !self.used.contains(index));
        let mut unused =
            unused.take(SEARCH_DEPTH).copied().filter(|&it| !is_aftermath(&script.lines[it]));
        let own = unused.clone().find(|&index| script.lines[index].thread == thread);
        own.or(unused.find(|&index| can_block(name) && script.lines[index].position.pc == pc))
    }

    /// The passing run's answer to the same call, by its number among the thread's calls of that name.
    fn borrow<'a>(&mut self, case: &'a Case, thread: ThreadId, name: Sysno) -> Option<&'a Line> {
        let of_thread = |script: &'a Script, calls: &'a [usize]| {
            calls
                .iter()
                .map(|&index| &script.lines[index])
                .filter(move |line| line.thread == thread)
        };
        let count = self.counts.entry((thread, name)).or_insert_with(|| {
            of_thread(&case.script, case.script.calls(name, self.first).0).count()
        });
        *count += 1;
        let passing = case.passing.as_ref()?;
        of_thread(passing, passing.calls(name, 0).1).nth(*count - 1)
    }
}

/// What `line` wrote, moved to where this call wants it. `None` if that cannot be told.
fn placed_writes(line: &Line, name: Sysno, end: &LegEnd) -> Option<Vec<(Address, Vec<u8>)>> {
    let arguments = arguments(&end.general);
    let is_argument = |(address, _): &(Address, Vec<u8>)| arguments.contains(&address.0);
    match (line.writes.as_slice(), buffer_of(name)) {
        (writes, _) if line.check == register_check(&end.general) => Some(writes.to_vec()),
        ([(_, bytes)], Some((buffer, size))) => {
            let fits = size.is_none_or(|size| bytes.len() as u64 <= arguments[size]);
            fits.then(|| vec![(Address(arguments[buffer]), bytes.clone())])
        }
        ([], _) => Some(Vec::new()),
        (writes, _) => writes.iter().any(is_argument).then(|| writes.to_vec()),
    }
}

impl Trial<'_> {
    pub(super) fn answer(&mut self, name: Sysno, end: &LegEnd) {
        let (case, thread) = (self.case, self.kernel.current);
        let has_waited = self.thread().sequel.take() == Some(Sequel::Repeat);
        if sends(name) {
            self.wake_pollers();
        }
        let answers = &mut self.kernel.answers;
        let index = answers.next(case, thread, name, end.pc);
        let due = index.and_then(|index| answers.returns.get(&index)).copied();
        if is_poll(name) && (index.is_none() || due.is_some()) && !has_waited {
            return self.poll(name, due, &arguments(&end.general));
        }
        if let Some(due) = due.filter(|_| !has_waited) {
            return self.thread().block(State::Polling, Some((due, Sequel::Repeat)));
        }
        answers.used.extend(index);
        let recorded = index.map(|index| &case.script.lines[index]);
        let line = match self.kernel.plan.twist {
            Some(Twist::Passing) if name != mmap => answers.borrow(case, thread, name).or(recorded),
            Some(Twist::Chance(_)) if name == getrandom => None,
            _ => recorded,
        };
        let Some((line, (_, result))) = line.and_then(|line| Some((line, line.call()?))) else {
            return self.improvise(name, end);
        };
        // How much is sent depends on what is offered, unless the call is the very same.
        if sends(name) && result >= 0 && line.check != register_check(&end.general) {
            return self.improvise(name, end);
        }
        let Some(writes) = placed_writes(line, name, end) else { return self.improvise(name, end) };
        self.kernel.events.push(Invented {
            effects: line.effects.clone(),
            writes,
            kind: EventKind::Effects,
        });
        self.retire(result);
        match index.map(|index| index + 1) {
            Some(next) if is_raised_by_call(&case.script, next) => {
                self.thread().signal = Some(next)
            }
            _ => self.see_to_signal(name, end),
        }
    }

    /// An event loop takes no harm from waking for nothing, so anything that is sent wakes it.
    fn poll(&mut self, name: Sysno, due: Option<u64>, arguments: &[u64; 6]) {
        if std::mem::take(&mut self.kernel.answers.is_poll_due) {
            return self.retire(0);
        }
        let timeout = match name {
            epoll_pwait2 => self.read_time(arguments[3]),
            _ => u64::try_from(arguments[3] as i32).ok().map(|timeout| timeout * MILLISECOND),
        };
        let timeout = timeout.map(|timeout| (self.kernel.clock.after(timeout), Sequel::Return(0)));
        let deadlines = due.map(|due| (due, Sequel::Repeat)).into_iter().chain(timeout);
        self.thread().block(State::Polling, deadlines.min_by_key(|deadline| deadline.0));
        self.thread().is_in_event_loop = true;
    }

    fn wake_pollers(&mut self) {
        let pollers = self.kernel.threads.values_mut().filter(|it| it.is_in_event_loop);
        let woken = pollers.map(|thread| thread.unblock(Sequel::Return(0))).count();
        self.kernel.answers.is_poll_due = woken == 0;
    }

    /// A program that aborts, or raises a fault's signal again, has failed.
    fn see_to_signal(&mut self, name: Sysno, end: &LegEnd) {
        let signal = arguments(&end.general)[if name == tgkill { 2 } else { 1 }] as i32;
        let is_fatal =
            matches!(signal, libc::SIGABRT | libc::SIGSEGV | libc::SIGILL | libc::SIGTRAP);
        if matches!(name, tkill | tgkill) && is_fatal {
            self.kernel.verdict = Some(Verdict::Failed);
        }
    }

    fn improvise(&mut self, name: Sysno, end: &LegEnd) {
        let [first, second, third, ..] = arguments(&end.general);
        let result = match name {
            write | pwrite64 | sendto => third as i64,
            writev => {
                let length = |piece: u64| self.read_u64(Address(second) + 16 * piece + 8);
                (0..third.min(1024)).filter_map(length).fold(0, u64::wrapping_add) as i64
            }
            getrandom => {
                let mut bytes = vec![0; second.min(1 << 16) as usize];
                let seed = format!("{:?} {}", self.kernel.plan.twist, self.kernel.legs_left);
                blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut bytes);
                self.write(first, &bytes);
                bytes.len() as i64
            }
            sched_getaffinity => {
                self.write(third, &3u64.to_le_bytes());
                8
            }
            getpid => self.case.pid.into(),
            sigaltstack => {
                self.write(second, &[0, libc::SS_DISABLE as u64, 0].map(u64::to_le_bytes).concat());
                0
            }
            rt_sigaction => {
                self.write(third, &[0; 32]);
                0
            }
            close | unlink | unlinkat | rmdir | fsync | fdatasync | flock | shutdown | fcntl => 0,
            prctl | set_robust_list | epoll_ctl | setitimer | alarm | kill | tkill | tgkill => 0,
            rseq | membarrier => error(ENOSYS),
            // Programs ask these of their output, and do without.
            fstat | newfstatat | ioctl if matches!(first, 1 | 2) => error(libc::ENOTTY),
            _ if self.is_where_it_hung(end) => return self.thread().block(State::Asleep, None),
            _ => return self.thread().block(State::Stranded(Some(name)), None),
        };
        self.retire(result);
        self.see_to_signal(name, end);
    }

    /// Whether this is a call that never came back in the recording.
    fn is_where_it_hung(&self, end: &LegEnd) -> bool {
        let last = self.case.last_calls.get(&self.kernel.current);
        last == Some(&(end.pc, end.general[Gpr::Rax as usize]))
    }

    /// Answers `cpuid`, `rdtsc` and their kin as the recording did at that instruction.
    pub(super) fn read_machine(&mut self, pc: Address) {
        let (lines, answers) = (&self.case.script.lines, &mut self.kernel.answers);
        let mut inputs = self.case.script.inputs(answers.first).iter().copied();
        let index =
            inputs.find(|index| lines[*index].position.pc == pc && !answers.used.contains(index));
        answers.used.extend(index);
        self.happen(
            index.map_or(EventKind::Input([0, 0, 0, 1]), |index| lines[index].kind.clone()),
        );
    }
}
