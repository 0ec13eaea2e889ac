//! Races between processes over a file.
//!
//! A trial has one process, so these cannot be tried. They are found as patterns in the order of
//! the calls that a chaotic recording notes, and dropped if the passing run has them too.

use std::collections::{BTreeMap, HashSet};

use backspool_trace_format::file::{Topics, Trace};
use backspool_trace_format::{FileUse, ImageId, Note, NoteKind};

use super::sites::Scribe;
use super::{Finding, Kind};
use crate::session::{Result, Timeline};

/// How many of the last uses of a file are kept, and of how many files.
const MAX_USES: usize = 512;
const MAX_FILES: usize = 4096;
const MAX_FINDINGS: usize = 2;

#[derive(Clone)]
struct Use {
    image: ImageId,
    pid: u32,
    how: FileUse,
    result: i64,
    note: Note,
}

impl Use {
    fn changes(&self) -> bool {
        self.result >= 0 && !matches!(self.how, FileUse::Look | FileUse::Read)
    }

    fn verb(&self) -> &'static str {
        match self.how {
            FileUse::Look if self.result < 0 => "does not find",
            FileUse::Look => "finds",
            FileUse::Read => "reads",
            FileUse::Write => "writes",
            FileUse::Create if self.result < 0 => "fails to create",
            FileUse::Create => "creates or empties",
            FileUse::Replace => "replaces",
            FileUse::Remove => "removes",
        }
    }
}

/// The surest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Pattern {
    /// A read between another process's emptying of the file and its write.
    Torn,
    /// A change between another process's read and its write.
    Overwritten,
    /// A change between another process's look and a call that then fails, or creates it again.
    Stale,
    /// A last look or read that finds nothing, next to the change that decides that.
    Missed,
}

struct Race {
    pattern: Pattern,
    path: Vec<u8>,
    /// In order of time.
    uses: Vec<Use>,
}

impl Race {
    /// What is the same in another run, where names, ids and addresses may not be.
    fn signature(&self) -> (Pattern, Vec<(FileUse, i64)>) {
        (self.pattern, self.uses.iter().map(|it| (it.how, it.result.signum())).collect())
    }
}

/// The uses of each file that several processes use, in order.
fn shared_files(trace: &Trace) -> BTreeMap<Vec<u8>, Vec<Use>> {
    let mut files: BTreeMap<Vec<u8>, Vec<Use>> = BTreeMap::new();
    let keep_last = |uses: &mut Vec<Use>| {
        uses.sort_by_key(|it| it.note.sequence);
        uses.drain(..uses.len().saturating_sub(MAX_USES));
    };
    for image in trace.images().rev() {
        for mut note in trace.notes_about(image.id, Topics::FILES).map_while(|note| note.ok()) {
            let NoteKind::FileUsed { path, how, result } =
                std::mem::replace(&mut note.kind, NoteKind::Heartbeat)
            else {
                continue;
            };
            if files.len() < MAX_FILES || files.contains_key(&path) {
                let uses = files.entry(path).or_default();
                uses.push(Use { image: image.id, pid: image.start.pid, how, result, note });
                if uses.len() > 2 * MAX_USES {
                    keep_last(uses);
                }
            }
        }
    }
    files.retain(|_, uses| {
        uses.iter().any(Use::changes) && uses.iter().any(|it| it.pid != uses[0].pid)
    });
    files.values_mut().for_each(keep_last);
    files
}

/// A call is noted after it is made, so two that nearly coincide can be noted in the wrong order.
/// A file that had contents reads as empty only between its truncation and the next write.
fn place_empty_reads(uses: &mut [Use]) {
    for index in 0..uses.len() {
        let (read, earlier) = (&uses[index], &uses[..index]);
        let last_own = earlier.iter().rfind(|it| it.pid == read.pid);
        if (read.how, read.result) != (FileUse::Read, 0)
            || last_own.is_none_or(|it| it.how != FileUse::Look)
        {
            continue;
        }
        let last_change = earlier.iter().rfind(|it| it.changes());
        if last_change.is_none_or(|it| it.how != FileUse::Write) {
            continue;
        }
        let truncations = uses
            .iter()
            .enumerate()
            .filter(|(_, it)| it.how == FileUse::Create && it.changes() && it.pid != read.pid);
        match truncations.map(|(at, _)| at).min_by_key(|at| at.abs_diff(index)) {
            Some(at) if at < index => uses[at + 1..=index].rotate_right(1),
            Some(at) => uses[index..=at].rotate_left(1),
            None => {}
        }
    }
}

/// The pattern that begins with the first of `uses`, if one does.
fn pattern_from(uses: &[Use]) -> Option<(Pattern, Vec<Use>)> {
    use FileUse::*;
    let (first, rest) = uses.split_first()?;
    // Its process's next use that is more than a step towards one.
    let is_next =
        |it: &Use| it.pid == first.pid && (it.how != Look || it.result < 0 || first.how == Look);
    let next = rest.iter().position(is_next);
    let between = &rest[..next.unwrap_or(rest.len())];
    let intruder =
        |fits: &dyn Fn(&Use) -> bool| between.iter().rfind(|it| it.pid != first.pid && fits(it));
    let (pattern, intruder) = match (first.how, next.map(|next| &rest[next])) {
        (Create, Some(next)) if first.result >= 0 && next.how == Write => {
            (Pattern::Torn, intruder(&|it| it.how == Read))
        }
        (Read, Some(next)) if next.changes() && next.how != Remove => {
            let has_read = |pid| between.iter().any(|it| it.pid == pid && it.how == Read);
            let overlaps = |it: &Use| it.how == Read || it.changes() && has_read(it.pid);
            let writes_later = |pid| rest.iter().any(|it| it.pid == pid && it.changes());
            (Pattern::Overwritten, intruder(&|it| overlaps(it) && writes_later(it.pid)))
        }
        (Look, Some(next))
            if (first.result < 0) == (next.how == Create)
                && (next.result < 0 || next.how == Create) =>
        {
            (Pattern::Stale, intruder(&Use::changes))
        }
        (Look, None) if first.result < 0 => {
            (Pattern::Missed, between.iter().find(|it| it.changes()))
        }
        (Read, None) if first.result == 0 => {
            (Pattern::Missed, between.iter().find(|it| it.changes() && it.how == Write))
        }
        (Remove, _) if first.changes() => {
            let last = rest.last().filter(|it| it.pid != first.pid && it.result < 0);
            return Some((Pattern::Missed, vec![first.clone(), last?.clone()]));
        }
        _ => return None,
    };
    let next = next.map(|next| &rest[next]);
    Some((pattern, [Some(first), Some(intruder?), next].into_iter().flatten().cloned().collect()))
}

fn races(trace: &Trace) -> Vec<Race> {
    let mut races = Vec::new();
    for (path, mut uses) in shared_files(trace) {
        place_empty_reads(&mut uses);
        let found = (0..uses.len()).filter_map(|start| pattern_from(&uses[start..]));
        let best = found.rev().min_by_key(|(pattern, _)| *pattern);
        races.extend(best.map(|(pattern, uses)| Race { pattern, path, uses }));
    }
    races
}

/// `open` gives a timeline of any process of the trace.
pub fn find(
    trace: &Trace,
    passing: Option<&Trace>,
    failed: ImageId,
    scribe: Scribe<'_>,
    open: impl Fn(ImageId) -> Result<Timeline>,
) -> Result<Vec<Finding>> {
    let failed_pid = trace.image(failed)?.start.pid;
    let mut races = races(trace);
    let harmless: HashSet<_> = passing
        .filter(|_| !races.is_empty())
        .into_iter()
        .flat_map(self::races)
        .map(|it| it.signature())
        .collect();
    let is_the_failure =
        |race: &Race| race.uses.iter().any(|it| it.pid == failed_pid && it.result <= 0);
    // Programs look for files that are not there all the time.
    races.retain(|race| {
        !harmless.contains(&race.signature())
            && (race.pattern != Pattern::Missed || is_the_failure(race))
    });
    races.sort_by_key(|race| (race.pattern, std::cmp::Reverse(race.uses[0].note.sequence)));
    let evidence = match passing {
        Some(_) => {
            "The passing run has no such order. It cannot be tried out, since it spans processes."
        }
        None => "This order cannot be tried out, since it spans processes.",
    };
    let finding = |race: &Race| {
        let mut places = Vec::new();
        for each in &race.uses {
            let role = format!("process {} {} it", each.image, each.verb());
            places.push(scribe.at(
                &mut open(each.image)?,
                each.note.position,
                each.note.thread,
                role,
            )?);
        }
        let path = (scribe.redact)(&String::from_utf8_lossy(&race.path));
        let (first, second) = (&race.uses[0], &race.uses[1]);
        let (this, does, that) = (second.image, second.verb(), first.image);
        let summary = match race.uses.get(2) {
            Some(last) => format!(
                "Process {this} {does} {path} after process {that} {} it, and before that one {} it.",
                first.verb(),
                last.verb()
            ),
            None => {
                format!("Process {that} {} {path} before process {this} {does} it.", first.verb())
            }
        };
        Ok(Finding {
            kind: Kind::FileRace,
            summary,
            evidence: evidence.to_owned(),
            places,
            context: Vec::new(),
        })
    };
    races.iter().take(MAX_FINDINGS).map(finding).collect()
}

#[cfg(test)]
mod tests {
    use backspool_trace_format::{Position, Sequence, ThreadId};

    use super::FileUse::*;
    use super::*;

    fn patterns(calls: &[(u32, FileUse, i64)]) -> Vec<Pattern> {
        let note = Note {
            sequence: Sequence(0),
            time: 0,
            position: Position::default(),
            thread: ThreadId::FIRST,
            kind: NoteKind::Heartbeat,
        };
        let each =
            |&(pid, how, result)| Use { image: ImageId(pid), pid, how, result, note: note.clone() };
        let mut uses: Vec<_> = calls.iter().map(each).collect();
        place_empty_reads(&mut uses);
        (0..uses.len()).filter_map(|start| Some(pattern_from(&uses[start..])?.0)).collect()
    }

    #[test]
    fn an_empty_read_is_torn_wherever_it_was_noted() {
        for place in 0..=2 {
            let mut rewrite = vec![(2, Create, 3), (2, Write, 9)];
            rewrite.insert(place, (1, Read, 0));
            let calls = [vec![(1, Create, 3), (1, Write, 9), (1, Look, 3)], rewrite].concat();
            assert!(patterns(&calls).contains(&Pattern::Torn), "{place}");
        }
    }

    #[test]
    fn updates_in_turn_are_no_race() {
        let update = |pid| [(pid, Look, 3), (pid, Read, 4), (pid, Write, 4)];
        assert!(patterns(&[update(1), update(2)].concat()).is_empty());
    }
}
