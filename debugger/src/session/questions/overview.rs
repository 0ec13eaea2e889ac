//! The whole recording at a glance, for drawing a timeline. It needs no replay.

use std::collections::BTreeMap;
use std::time::Duration;

use backspool_trace_format::NoteKind;
use backspool_trace_format::file::Topics;
use serde::Serialize;

use super::{MOST_MOMENTS, Moment};
use crate::session::{Exception, ExceptionKind, Result, ThreadLife, Timeline};

/// A thread has at most one moment in each of so many equal parts of the recording.
const PARTS: f64 = 200.0;
const MOST_THREADS: usize = 200;

/// When each thread lived, and what is worth going to.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    start_seconds: f64,
    end_seconds: f64,
    threads: Vec<Lane>,
    /// The lines of the last writes whose text the notes hold.
    output: Vec<Moment>,
    /// The latest first.
    exceptions: Vec<Moment>,
    failure: Option<Moment>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Lane {
    id: u32,
    name: Option<String>,
    start_seconds: f64,
    end_seconds: f64,
    /// Moments at which it was running.
    moments: Vec<Moment>,
}

impl Timeline {
    /// The overview. It has the failure once that has been visited.
    pub fn overview(&mut self) -> Result<Overview> {
        let history = self.target.history.clone();
        let writes = Vec::from_iter(history.notes().about(Topics::TEXT).rev().take(MOST_MOMENTS));
        let output = self.output_lines(writes.iter().rev().copied(), "")?;
        let (start, end) = (self.replay().start(), self.replay().end());
        let (start_seconds, end_seconds) = (self.seconds_at(start), self.seconds_at(end));
        let mut running: BTreeMap<_, BTreeMap<u32, Moment>> = BTreeMap::new();
        let notes = history.notes().sample(Topics::THREADS);
        let notes = notes.filter(|note| (start..=end).contains(&note.position));
        for note in notes.filter(|note| note.kind != NoteKind::ThreadEnded) {
            let part = PARTS * (Duration::from_nanos(note.time).as_secs_f64() - start_seconds)
                / (end_seconds - start_seconds);
            let moment = || self.bare_moment(note.position, note.thread, String::new());
            running.entry(note.thread).or_default().entry(part as u32).or_insert_with(moment);
        }
        let failure = self.failure().and_then(|failure| {
            Some(self.bare_moment(failure.position?, failure.thread, failure.exception.to_string()))
        });
        let mut threads: Vec<_> = self.history().threads().collect();
        threads.sort_by_key(|life| {
            (failure.as_ref().is_some_and(|it| it.thread == life.id), life.end.unwrap_or(end))
        });
        threads.drain(..threads.len().saturating_sub(MOST_THREADS));
        threads.sort_by_key(|life| life.id);
        let lane = |life: &ThreadLife| Lane {
            id: life.id.0,
            name: self.history().thread_name(life.id, end).map(str::to_owned),
            start_seconds: self.seconds_at(life.start.max(start)),
            end_seconds: self.seconds_at(life.end.unwrap_or(end).max(start)),
            moments: running.remove(&life.id).unwrap_or_default().into_values().collect(),
        };
        let exceptions = history.notes().about(ExceptionKind::TOPICS).rev().filter_map(|note| {
            Some(self.bare_moment(note.position, note.thread, Exception::of(note)?.to_string()))
        });
        let exceptions = exceptions.take(MOST_MOMENTS);
        Ok(Overview {
            start_seconds,
            end_seconds,
            threads: threads.into_iter().map(lane).collect(),
            output,
            exceptions: exceptions.collect(),
            failure,
        })
    }
}
