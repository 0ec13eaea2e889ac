//! Measures what backspool costs. Run it with `cargo run --release -p backspool-tests --bin bench`.

mod daemon;
mod dap;
mod dumps;
mod endurance;
mod family;
mod growth;
mod hunt;
mod measure;
mod record;
mod replay;
mod scaling;
mod table;
mod travel;
mod workloads;

use clap::{Parser, Subcommand};

/// Measures what backspool costs, with interleaved runs.
#[derive(Parser)]
struct Arguments {
    /// How many times to run each command. Figures are medians.
    #[arg(long, global = true, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    #[command(subcommand)]
    subject: Subject,
}

#[derive(Subcommand)]
enum Subject {
    /// All of these, and the peers. It takes hours.
    All,
    /// Recording and replay time over native, trace size and peak memory.
    Record(record::Options),
    /// The same for test suites, a build and a server, which it fetches.
    Projects(record::Options),
    /// Every other command and request, on one input and on one ten times larger.
    Growth,
    /// Whether the recorder's memory grows over a long run.
    Endurance(endurance::Options),
    /// `verify` of an idle program and of large trees of processes, beside recording them.
    Replay,
    /// How long an editor waits when it moves through a long recording. It runs once.
    Travel(travel::Options),
    /// Time and memory to open a core, beside gdb and lldb.
    Dumps(dumps::Options),
    /// How long an editor waits after a stop, and for a page of a large container.
    Dap,
    /// How long an editor waits for a trace to open, with and without the daemon.
    Daemon,
    /// How soon `hunt` catches the flaky programs, and whether `explain` names their faults.
    Hunt(hunt::Options),
    /// How recording grows with threads, processes and address space.
    Scaling(scaling::Options),
}

const ALL: [&str; 14] = [
    "record",
    "record --scale 10",
    "record --columns one-core,qemu,valgrind,strace",
    "projects",
    "growth",
    "endurance",
    "replay",
    "scaling",
    "dap",
    "daemon",
    "dumps",
    "hunt",
    "travel",
    "travel --seconds 600 compute",
];

fn main() {
    let Arguments { runs, subject } = Arguments::parse();
    run(subject, runs);
}

fn run(subject: Subject, runs: u32) {
    match subject {
        Subject::All => {
            for line in ALL {
                println!("\n## {line}\n");
                run(
                    Arguments::parse_from(["bench"].into_iter().chain(line.split(' '))).subject,
                    runs,
                );
            }
        }
        Subject::Growth => growth::run(runs),
        Subject::Endurance(options) => endurance::run(&options),
        Subject::Projects(options) => record::run(workloads::PROJECTS, &options, runs),
        Subject::Replay => replay::run(runs),
        Subject::Travel(options) => travel::run(&options),
        Subject::Record(options) => record::run(workloads::PROGRAMS, &options, runs),
        Subject::Scaling(options) => scaling::run(&options, runs),
        Subject::Dumps(options) => dumps::run(&options, runs),
        Subject::Dap => dap::run(runs),
        Subject::Daemon => daemon::run(runs),
        Subject::Hunt(options) => hunt::run(&options, runs),
    }
}
