//! Why did this run fail, when others pass?
//!
//! Two accesses that nothing orders prove little: on x86 a release store is a plain `mov`, and every
//! lock is a race that is meant. So the answer is found by experiment. A **trial** leaves the
//! recording at some position and runs to the end under another schedule, or with other input.
//! The last position from which a trial passes is the **point of no return**, and the step there is
//! one side of the race. The other is what the passing trial did first, even if the recording ended
//! before it could happen. A failure that no trial avoids gets no finding.
//!
//! Deadlocks and races over files are read off the recording, since a trial has one process.

mod case;
mod cause;
mod deadlock;
mod files;
mod finding;
mod passing;
mod script;
mod search;
mod sites;
mod trial;

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use backspool_trace_format::Ending;
use backspool_trace_format::file::{Loss, Status, Trace};

use self::case::Case;
pub use self::finding::{Call, Explanation, Finding, Kind, Site};
use self::script::Script;
use self::search::{Outcome, Search};
use self::sites::Scribe;
use crate::dump::Signal;
use crate::report::Redact;
use crate::session::{Control, Error, Motion, Result, StopAt, Timeline, choose_process};
use crate::symbols::Locator;

/// What to explain, and with how much effort.
pub struct Options<'a> {
    /// The id or name of a process, if not the one that failed.
    pub process: Option<&'a str>,
    /// A run of the same command that passed.
    pub passing: Option<Arc<Trace>>,
    /// Where sources, libraries and debug files are.
    pub locator: Locator,
    /// How long it may take. What has been found by then is reported.
    pub time_limit: Duration,
    /// Takes out of the program's text what must not be published.
    pub redact: Redact<'a>,
}

/// Finds what made the run of `trace` fail.
pub fn explain(trace: &Arc<Trace>, options: &Options<'_>) -> Result<Explanation> {
    let (control, mut explanation) = (Control::default(), Explanation::default());
    let (finished, waiting) = mpsc::channel::<()>();
    let (limit, interrupter) = (options.time_limit, control.clone());
    thread::spawn(move || {
        let _ = waiting.recv_timeout(limit);
        interrupter.cancel();
    });
    let result = investigate(trace, options, &control, &mut explanation);
    drop(finished);
    match result {
        Err(Error::Cancelled) => {
            explanation.notes.push(format!("The search stopped at its time limit of {limit:?}."));
        }
        result => result?,
    }
    explanation.findings.sort_by_key(|finding| finding.kind);
    Ok(explanation)
}

/// How the process ended, unless that was well.
fn bad_ending(trace: &Trace, timeline: &Timeline) -> Result<Option<String>> {
    let image = trace.image(timeline.image())?;
    let status = trace.outcome().map(|outcome| outcome.status);
    Ok(match (image.ending, image.loss) {
        _ if status == Some(Status::TimedOut) => Some("it timed out".to_owned()),
        (Some(Ending::Exited(0) | Ending::Executed(_) | Ending::ExecutedUnrecorded), _) => None,
        (Some(Ending::Exited(status)), _) => Some(format!("exit status {status}")),
        (Some(Ending::Signalled(signal)), _) => {
            Signal::new(signal.number.into()).map(|it| it.name())
        }
        (None, Some(Loss::CutOff)) if status == Some(Status::Exited(0)) => None,
        (None, _) => Some("the process did not end".to_owned()),
    })
}

fn investigate(
    trace: &Arc<Trace>,
    options: &Options<'_>,
    control: &Control,
    explanation: &mut Explanation,
) -> Result<()> {
    // Telling what was found takes replays too, so trials get only most of the time.
    let deadline = Instant::now().checked_add(options.time_limit.mul_f32(0.8));
    let image = trace.image(choose_process(trace, options.process)?)?;
    let open_image =
        |id| Timeline::open(trace.clone(), id, options.locator.clone(), control.clone());
    let timeline = &mut open_image(image.id)?;
    explanation.failure = bad_ending(trace, timeline)?;
    if explanation.failure.is_none() {
        return Ok(());
    }
    timeline.travel(&Motion::Jump(StopAt::Failure))?;
    timeline.check_cancelled()?;
    let was_cut_short = case::was_cut_short(timeline);
    if let Some(failure) = timeline.failure().filter(|_| !was_cut_short) {
        explanation.failure = Some((options.redact)(&failure.exception.to_string()));
    }
    // A failure inside a package is likely that package's own. Otherwise its caller is to blame.
    let blames_packages = !was_cut_short
        && timeline.failure().is_some_and(|it| sites::is_in_package(timeline, it.thread));
    let scribe = Scribe { blames_packages, redact: options.redact };

    let open = |trace| passing::open(trace, image, options.locator.clone(), control.clone());
    let mut passing = options.passing.as_ref().map(open).transpose()?.flatten();
    let case = Case::new(timeline, passing.as_mut().map(Script::read).transpose()?, deadline)?;
    explanation.findings.extend(deadlock::find(&case, scribe, timeline)?);
    if explanation.findings.iter().any(|finding| finding.kind == Kind::Deadlock) {
        return Ok(());
    }
    let passing_trace = options.passing.as_deref();
    explanation.findings.extend(files::find(trace, passing_trace, image.id, scribe, open_image)?);

    let mut search = Search::new(&case);
    let outcome = search.run(timeline);
    explanation.trials = search.trials;
    explanation.notes.extend(search.notes(timeline, outcome.as_ref().ok()));
    if let Outcome::Turning(escape) = outcome? {
        explanation.findings.push(cause::at(&case, scribe, timeline, escape)?);
        if let Some((passing, finding)) = passing.as_mut().zip(explanation.findings.last_mut()) {
            passing::compare(scribe, passing, finding)?;
        }
    }
    Ok(())
}
