//! How long an editor waits when it moves through a long recording.
//!
//! Indexing takes the longest, and one core. So all the recordings are indexed side by side, while
//! nothing is being timed.

mod programs;
mod session;
mod snapshots;

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use backspool_tests::Scratch;
use clap::ValueEnum;

use self::programs::{Program, Recorded, Shelf};
use self::session::Session;
use crate::measure::median;
use crate::table::{self, mebibytes, milliseconds};

const OPENINGS: u32 = 21;
const JUMPS: u64 = 40;
/// For a program whose jumps take seconds.
const SLOW_JUMPS: u64 = 5;
/// The pass keeps checkpoints a little under their 2 GiB.
const FULL_BUDGET: u64 = (2 << 30) / 10 * 9;

#[derive(clap::Args)]
pub struct Options {
    /// How long each program computes.
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// Keep the recordings in this folder, and use those that are there.
    #[arg(long)]
    recordings: Option<PathBuf>,
    /// The parts to measure.
    #[arg(long, value_enum, value_delimiter = ',', default_value = "cost,first,searches,indexed")]
    parts: Vec<Part>,
    /// Give the CPU time of all the debugger's processes instead of the wait, for a busy machine.
    #[arg(long)]
    cpu_time: bool,
    /// The programs to measure, if not all.
    #[arg(value_enum)]
    programs: Vec<Program>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// What snapshots cost a recording. It records anew.
    Cost,
    /// Opening, stepping back, conditions and pausing.
    First,
    /// Searches with no index.
    Searches,
    /// Indexing, memory, and then jumps and searches.
    Indexed,
    /// None: only make the recordings that are missing.
    None,
}

fn note(program: Program, action: &str, figure: &str) {
    table::row(&[&program.name(), action, figure]);
}

fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}

fn first_actions(program: Program, recorded: &Recorded, uses_cpu_time: bool) {
    let (mut session, time) = Session::open(recorded, "failure", uses_cpu_time);
    note(program, "Open at the failure, nothing cached", &milliseconds(time));
    note(program, "First step back", &milliseconds(session.step_back()));
    note(program, "Later steps back, 95th percentile", &milliseconds(session.steps_back()));
    drop(session);
    if program != Program::Long {
        let (mut session, _) = Session::open(recorded, "entry", uses_cpu_time);
        let millions = session.conditions() / 1e6;
        note(program, "Conditions a second", &format!("{millions:.1} million"));
        note(program, "Pause", &milliseconds(session.pause()));
    }
}

fn compare_opening(short: &Recorded, long: &Recorded, uses_cpu_time: bool) {
    let open = |recorded| Session::open(recorded, "failure", uses_cpu_time).1;
    let pairs = Vec::from_iter((0..OPENINGS).map(|_| [short, long].map(open)));
    let [short, long] = [0, 1].map(|which| median(pairs.iter().map(|pair| pair[which])));
    let action = format!("Open, against a tenth of the length, medians of {OPENINGS} in turn");
    note(Program::Long, &action, &format!("{}, {}", milliseconds(long), milliseconds(short)));
}

fn searches_with_no_index(program: Program, recorded: &Recorded, uses_cpu_time: bool) {
    let open = || Session::open(recorded, "failure", uses_cpu_time).0;
    note(
        program,
        "Reverse-continue over five sixths, no index",
        &seconds(open().reverse_continue()),
    );
    note(program, "Last write over five sixths, no index", &seconds(open().last_write()));
}

/// Waits for each index. That of the long recording is given up once the rest are done and its
/// checkpoints have filled their budget, since from then on it only packs or thins them.
fn await_indexes(sessions: &mut Vec<(Program, Session<'_>)>) {
    let mut waiting: Vec<usize> = (0..sessions.len()).collect();
    while !waiting.is_empty() {
        thread::sleep(Duration::from_millis(500));
        let is_last = waiting.len() == 1;
        waiting.retain(|&index| {
            let (program, session) = &mut sessions[index];
            let statistics = session.statistics();
            let [checkpoints, size, stretches] =
                ["checkpoints", "checkpointMemory", "indexedStretches"]
                    .map(|it| statistics[it].as_u64().unwrap_or(0));
            if statistics["indexing"] == false {
                // The pass's worker counts once it has been reaped.
                thread::sleep(Duration::from_millis(500));
                note(
                    *program,
                    "Indexing in the background, CPU time",
                    &seconds(session.cpu_time()),
                );
            } else if !(*program == Program::Long && is_last && size >= FULL_BUDGET) {
                return true;
            }
            let memory = mebibytes(session.memory());
            let figure =
                format!("{memory}, with {checkpoints} checkpoints for {stretches} stretches");
            note(*program, "Memory of the adapter and its workers", &figure);
            false
        });
    }
    sessions.retain_mut(|(_, session)| session.statistics()["indexing"] == false);
}

fn actions_once_indexed(program: Program, session: &mut Session<'_>) {
    let is_slow = matches!(program, Program::Rewriting | Program::Long);
    let jumps = session.jumps(if is_slow { SLOW_JUMPS } else { JUMPS });
    let [middle, slowest] =
        [median(jumps.clone()), jumps.iter().copied().fold(Duration::ZERO, Ord::max)];
    let action = format!("Jump once indexed, median and slowest of {}", jumps.len());
    note(program, &action, &format!("{}, {}", milliseconds(middle), milliseconds(slowest)));
    session.step_back();
    note(program, "Steps back after a jump, 95th percentile", &milliseconds(session.steps_back()));
    session.goto("failure");
    let time = session.reverse_continue();
    note(program, "Reverse-continue over five sixths, indexed", &milliseconds(time));
    session.goto("failure");
    note(program, "Last write over five sixths, indexed", &milliseconds(session.last_write()));
    note(program, "Memory after those", &mebibytes(session.memory()));
}

pub fn run(options: &Options) {
    let Options { seconds, recordings, parts, cpu_time, programs } = options;
    let programs = if programs.is_empty() { Program::value_variants() } else { programs };
    let scratch = Scratch::new();
    let shelf = Shelf::new(recordings.as_ref().unwrap_or(&scratch.folder()), *seconds);
    if parts.contains(&Part::Cost) {
        let is_usual = |it: &Program| !matches!(it, Program::Rewriting | Program::Long);
        snapshots::measure(&shelf, &Vec::from_iter(programs.iter().copied().filter(is_usual)));
        println!();
    }
    let recordings = Vec::from_iter(programs.iter().map(|&it| (it, shelf.recording(it))));
    table::header(&["program", "action", "figure"]);
    for (program, recorded) in &recordings {
        if parts.contains(&Part::First) {
            first_actions(*program, recorded, *cpu_time);
        }
        if parts.contains(&Part::Searches) && *program != Program::Long {
            searches_with_no_index(*program, recorded, *cpu_time);
        }
    }
    let recording = |wanted| recordings.iter().find(|(program, _)| *program == wanted);
    if parts.contains(&Part::First)
        && let Some(((_, short), (_, long))) =
            recording(Program::Compute).zip(recording(Program::Long))
    {
        compare_opening(short, long, *cpu_time);
    }
    if parts.contains(&Part::Indexed) {
        let open = |recorded| Session::open(recorded, "failure", *cpu_time).0;
        let mut sessions = Vec::from_iter(recordings.iter().map(|(it, trace)| (*it, open(trace))));
        await_indexes(&mut sessions);
        for (program, mut session) in sessions {
            actions_once_indexed(program, &mut session);
        }
    }
}
