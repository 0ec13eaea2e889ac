//! The logs of all images that are running, and of those that have ended since the last flush.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::os::fd::OwnedFd;

use backspool_trace_format::file::Loss;
use backspool_trace_format::{Ending, ImageId};
use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};
use nix::sys::signal::Signal;

use super::history::Finished;
use super::log::{Log, Pending};
use super::shared::Ring;
use crate::store::Item;
use crate::system::Process;

#[derive(Default)]
pub struct Images {
    live: BTreeMap<ImageId, Log>,
    ended: Vec<(ImageId, Pending, Option<Loss>)>,
    seen: HashSet<ImageId>,
    /// Processes that have no log any more, and may not be gone yet. Only a hunt lists them.
    pub leaving: Option<Vec<Process>>,
    buffer: Vec<u8>,
    timed_out: bool,
    /// Bytes drained since the last [`Self::take`].
    pub pending_size: usize,
    /// Whether the command has been loaded.
    pub has_started: bool,
    /// The images that are over, for the supervisor to take.
    pub finished: Vec<Finished>,
    /// What engines have warned of, for the supervisor to take.
    pub warnings: Vec<String>,
    /// The images whose guests overwrote their logs, for the supervisor to take.
    pub overwritten: Vec<ImageId>,
    /// How images ended, as far as it takes to follow the command from exec to exec.
    pub endings: BTreeMap<ImageId, Ending>,
}

impl Images {
    /// The poller reports the image's id when its process ends.
    pub fn add(
        &mut self,
        id: ImageId,
        [log, pidfd]: [OwnedFd; 2],
        poller: &Epoll,
    ) -> io::Result<()> {
        if !self.seen.insert(id) {
            return Err(io::Error::other("its id is taken"));
        }
        let ring = Ring::open(log)?;
        // The engine may still hold the pidfd, and then closing ours would not remove it.
        let once = EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT;
        poller.add(&pidfd, EpollEvent::new(once, id.0.into()))?;
        self.live.insert(id, Log::new(id, ring, Process(pidfd), self.timed_out));
        Ok(())
    }

    /// Drains one log, and lets go of it if it has ended.
    pub fn drain(&mut self, id: ImageId) {
        let Some(log) = self.live.get_mut(&id) else { return };
        match log.drain(&mut self.buffer, &mut self.warnings) {
            Ok(size) => self.pending_size += size,
            Err(_) => self.overwritten.push(id),
        }
        self.has_started |= log.has_started;
        if let Some(ending) = log.ending {
            self.endings.insert(id, ending);
            self.release(id, None);
        }
    }

    /// Drains a log whose engine has asked for room.
    pub fn make_room(&mut self, id: ImageId) {
        self.drain(id);
        if let Some(log) = self.live.get(&id) {
            log.ring.announce();
        }
    }

    pub fn drain_all(&mut self) {
        for id in self.live.keys().copied().collect::<Vec<_>>() {
            self.drain(id);
        }
    }

    pub fn process_ended(&mut self, id: ImageId, time: u64) {
        self.drain(id);
        self.lose(id, Loss::Killed, time);
    }

    fn lose(&mut self, id: ImageId, loss: Loss, time: u64) {
        if let Some(log) = self.live.get_mut(&id) {
            log.note_last_sight(time);
        }
        self.release(id, Some(loss));
    }

    fn release(&mut self, id: ImageId, loss: Option<Loss>) {
        if let Some(log) = self.live.remove(&id) {
            log.ring.announce();
            let has_passed = matches!(
                log.ending,
                Some(Ending::Exited(0) | Ending::Executed(_) | Ending::ExecutedUnrecorded)
            ) || loss == Some(Loss::CutOff);
            self.finished.push(Finished {
                image: id,
                has_failed: log.timed_out || !has_passed,
                began: log.began,
            });
            self.ended.push((id, log.pending, log.timed_out.then_some(Loss::TimedOut).or(loss)));
            if let Some(leaving) =
                self.leaving.as_mut().filter(|_| !matches!(log.ending, Some(Ending::Executed(_))))
            {
                leaving.push(log.process);
            }
        }
    }

    /// Gives up on all that still run. Their engines must have been told to log no more.
    pub fn cut_off(&mut self, time: u64) {
        while let Some((&id, log)) = self.live.first_key_value() {
            let loss = if log.process.has_ended() { Loss::Killed } else { Loss::CutOff };
            self.lose(id, loss, time);
        }
    }

    /// Marks every image as timed out, and signals them, parents first so that none sees a child die.
    pub fn time_out(&mut self, signal: Signal) {
        self.drain_all();
        self.timed_out = true;
        for log in self.live.values_mut() {
            log.timed_out = true;
            log.process.signal(signal);
            log.process.signal(Signal::SIGCONT);
        }
    }

    pub fn logs(&self) -> impl Iterator<Item = &Log> {
        self.live.values()
    }

    /// Whether every process that is left of so many images has a log.
    pub fn accounts_for(&mut self, begun: usize) -> bool {
        let Some(leaving) = &mut self.leaving else { return false };
        leaving.retain(|process| !process.has_ended());
        leaving.is_empty() && self.seen.len() == begun
    }

    pub fn any_running(&self) -> bool {
        !self.live.is_empty()
    }

    /// All that was drained, parents first, since a forked image needs its parent's events.
    pub fn take(&mut self) -> Vec<Item> {
        self.pending_size = 0;
        let mut all = std::mem::take(&mut self.ended);
        let live =
            self.live.iter_mut().map(|(id, log)| (*id, std::mem::take(&mut log.pending), None));
        all.extend(live);
        all.sort_by_key(|(id, ..)| *id);
        let items = all.into_iter().flat_map(|(image, mut pending, loss)| {
            pending.take(image).chain(loss.map(|loss| Item::Loss(image, loss)))
        });
        items.collect()
    }

    /// The events alone, if the notes are only heartbeats. Those are too few to be worth a chunk.
    pub fn take_events(&mut self) -> Option<Vec<Item>> {
        if !self.ended.is_empty() || self.logs().any(|log| log.pending.has_news) {
            return None;
        }
        self.pending_size = 0;
        Some(self.live.iter_mut().flat_map(|(id, log)| log.pending.take_events(*id)).collect())
    }

    /// How the command's process ended, if its last image said so.
    pub fn command_ending(&self) -> Option<Ending> {
        let mut id = ImageId::ROOT;
        loop {
            match *self.endings.get(&id)? {
                Ending::Executed(next) if next > id => id = next,
                ending => return Some(ending),
            }
        }
    }
}
