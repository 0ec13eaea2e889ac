//! How soon `hunt` catches the programs of `tests/flaky`, and whether `explain` names their faults.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use backspool_tests::flaky::{HALVES, Program, Twin, corpus};
use backspool_tests::{Scratch, run_within};
use serde_json::Value;

use crate::measure::median;
use crate::table;

/// A program of the corpus that runs for this long has hung.
const HANG: Duration = Duration::from_secs(3);
const HUNT_DEADLINE: Duration = Duration::from_secs(3600);
/// Keeps the seeds of one hunt apart from those of the next.
const SEED_STRIDE: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// Only the programs with these names.
    names: Vec<String>,
    /// Only this half of the corpus.
    #[arg(long, value_parser = HALVES)]
    half: Option<String>,
    /// What to measure.
    #[arg(long, value_delimiter = ',', default_value = "native,hunt,explain")]
    columns: Vec<Column>,
    /// How many times the native loop runs each program.
    #[arg(long, default_value_t = 1000)]
    native_runs: u32,
    /// How many runs a hunt may take. Each program is hunted `--runs` times.
    #[arg(long, default_value_t = 200)]
    limit: u64,
    /// How many runs a corrected twin must survive.
    #[arg(long, default_value_t = 2000)]
    twin_runs: u64,
    /// The seed at which the first hunt starts.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leaves the traces in this folder.
    #[arg(long)]
    keep: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Column {
    /// A plain loop over the faulty program.
    Native,
    /// Hunts of the faulty program.
    Hunt,
    /// Whether the first finding has faulty lines only, for each trace that a hunt kept.
    Explain,
    /// One long hunt of the corrected twin, and `explain` on `--runs` of its traces.
    Twin,
}

impl Column {
    fn titles(self) -> &'static [&'static str] {
        match self {
            Self::Native => &["Native failures", "Native time to a failure"],
            Self::Hunt => &["Caught", "Runs", "Time to a failure", "Time a run"],
            Self::Explain => &["Named first", "Time to explain"],
            Self::Twin => &["Twin survived", "Twin blamed"],
        }
    }
}

struct Hunt {
    found: bool,
    runs: u64,
    time: Duration,
}

/// What was measured, of one program or of many.
#[derive(Default)]
struct Figures {
    native_runs: u32,
    native_failures: u32,
    /// Without the waits for runs that hung.
    native_time: Duration,
    hunts: Vec<Hunt>,
    /// Whether the faulty lines came first, and how long that took.
    explanations: Vec<(bool, Duration)>,
    twins_survived: Vec<bool>,
    twins_blamed: Vec<bool>,
}

impl Figures {
    fn add(&mut self, other: Self) {
        self.native_runs += other.native_runs;
        self.native_failures += other.native_failures;
        self.native_time += other.native_time;
        self.hunts.extend(other.hunts);
        self.explanations.extend(other.explanations);
        self.twins_survived.extend(other.twins_survived);
        self.twins_blamed.extend(other.twins_blamed);
    }

    fn cells(&self, column: Column) -> Vec<String> {
        let hunts = || self.hunts.iter();
        match column {
            Column::Native => vec![
                format!("{} of {}", self.native_failures, self.native_runs),
                match self.native_time.checked_div(self.native_failures) {
                    Some(time) => table::milliseconds(time),
                    None => format!("over {}", table::milliseconds(self.native_time)),
                },
            ],
            Column::Hunt => {
                let (missed, runs) = median(hunts().map(|hunt| (!hunt.found, hunt.runs)));
                let (_, time) = median(hunts().map(|hunt| (!hunt.found, hunt.time)));
                let over = if missed { "over " } else { "" };
                vec![
                    share(hunts().map(|hunt| hunt.found)),
                    format!("{over}{runs}"),
                    format!("{over}{}", table::milliseconds(time)),
                    table::milliseconds(median(hunts().map(|hunt| hunt.time / hunt.runs as u32))),
                ]
            }
            Column::Explain if self.explanations.is_empty() => vec![String::new(); 2],
            Column::Explain => vec![
                share(self.explanations.iter().map(|(is_right, _)| *is_right)),
                table::milliseconds(median(self.explanations.iter().map(|(_, time)| *time))),
            ],
            Column::Twin => [&self.twins_survived, &self.twins_blamed]
                .map(|answers| share(answers.iter().copied()))
                .to_vec(),
        }
    }

    fn print(&self, name: &str, kind: &str, columns: &[Column]) {
        let mut cells = vec![name.to_owned(), kind.to_owned()];
        cells.extend(columns.iter().flat_map(|&column| self.cells(column)));
        table::row(&cells);
    }
}

fn share(answers: impl ExactSizeIterator<Item = bool>) -> String {
    let all = answers.len();
    format!("{} of {all}", answers.filter(|&answer| answer).count())
}

/// Runs a command that prints JSON, and exits with 0 or 1.
fn json_of(command: &mut Command) -> (Value, Duration) {
    let outcome = run_within(command, HUNT_DEADLINE);
    let value = serde_json::from_slice(&outcome.stdout).ok().filter(|_| outcome.code() <= 1);
    (value.unwrap_or_else(|| panic!("{command:?} gave {outcome}")), outcome.duration)
}

struct Subject<'a> {
    options: &'a Options,
    program: &'a Program,
    scratch: Scratch,
    traces: PathBuf,
    figures: Figures,
}

impl Subject<'_> {
    fn trace(&self, label: impl std::fmt::Display) -> PathBuf {
        self.traces.join(format!("{}-{label}.spool", self.program.name))
    }

    fn loop_natively(&mut self) {
        let binary = self.program.build(Twin::Faulty);
        for _ in 0..self.options.native_runs {
            let outcome = run_within(&mut self.scratch.command(&binary), HANG);
            self.figures.native_runs += 1;
            self.figures.native_failures += u32::from(!outcome.status.success());
            if !outcome.timed_out {
                self.figures.native_time += outcome.duration;
            }
        }
    }

    fn hunt(&self, binary: &Path, trace: &Path, seed: u64, limit: u64) -> Hunt {
        let mut command = self.scratch.backspool("hunt");
        command.args(["--json", &format!("--seed={seed}"), &format!("--runs={limit}")]);
        command.arg(format!("--timeout={}s", HANG.as_secs())).arg("-o").arg(trace);
        let (result, time) = json_of(command.arg("--").arg(binary));
        let runs = result["runs"].as_u64().expect("a hunt counts its runs");
        Hunt { found: result["found"] == true, runs, time }
    }

    fn explain(&self, trace: &Path) -> (Value, Duration) {
        json_of(self.scratch.backspool("explain").arg("--json").arg(trace))
    }

    fn hunt_the_faulty(&mut self, hunts: u32) {
        let binary = self.program.build(Twin::Faulty);
        for number in 0..u64::from(hunts) {
            let (trace, seed) = (self.trace(number), self.options.seed + number * SEED_STRIDE);
            let hunt = self.hunt(&binary, &trace, seed, self.options.limit);
            if hunt.found && self.options.columns.contains(&Column::Explain) {
                let (explanation, time) = self.explain(&trace);
                self.figures.explanations.push((self.program.is_named_first(&explanation), time));
            }
            self.figures.hunts.push(hunt);
        }
    }

    fn try_the_twin(&mut self, traces: u32) {
        let Options { seed, twin_runs, .. } = *self.options;
        let binary = self.program.build(Twin::Corrected);
        let hunt = self.hunt(&binary, &self.trace("twin"), seed, twin_runs);
        self.figures.twins_survived.push(!hunt.found);
        for seed in seed..seed + u64::from(traces) {
            let options = ["--chaos", &format!("--seed={seed}")];
            let (explanation, _) = self.explain(&self.scratch.record(&options, [&binary]).trace);
            self.figures.twins_blamed.push(explanation["findings"] != Value::Array(Vec::new()));
        }
    }
}

fn measure(options: &Options, program: &Program, runs: u32) -> Figures {
    let scratch = Scratch::new();
    let traces = options.keep.as_ref().map_or(scratch.folder(), |folder| {
        fs::create_dir_all(folder).and_then(|()| fs::canonicalize(folder)).expect("it is a folder")
    });
    let mut subject = Subject { options, program, scratch, traces, figures: Figures::default() };
    let wants = |column| options.columns.contains(&column);
    if wants(Column::Native) {
        subject.loop_natively();
    }
    if wants(Column::Hunt) || wants(Column::Explain) {
        subject.hunt_the_faulty(runs);
    }
    if wants(Column::Twin) {
        subject.try_the_twin(runs);
    }
    subject.figures
}

pub fn run(options: &Options, runs: u32) {
    let mut programs = match options.names.as_slice() {
        [] => corpus(),
        names => names.iter().map(|name| Program::named(name)).collect(),
    };
    programs.retain(|program| options.half.as_ref().is_none_or(|half| half == program.half));
    let titles = options.columns.iter().flat_map(|column| column.titles());
    table::header(&["Program", "Kind"].iter().chain(titles).collect::<Vec<_>>());
    for half in HALVES.into_iter().filter(|&half| programs.iter().any(|it| it.half == half)) {
        let mut total = Figures::default();
        for program in programs.iter().filter(|program| program.half == half) {
            let figures = measure(options, program, runs);
            let file = program.source.file_name().expect("a source has a name").display();
            figures.print(&format!("`{file}`"), program.kind(), &options.columns);
            total.add(figures);
        }
        total.print(&format!("**All {half}**"), "", &options.columns);
    }
}
