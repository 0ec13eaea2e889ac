//! What recording and replaying cost, over a native run.

use std::fs;
use std::time::Duration;

use backspool_tests::{Scratch, backspool};

use crate::measure::{Cost, cost_of, interleaved, on_one_core};
use crate::table;
use crate::workloads::{Kind, Workload};

#[derive(clap::Args)]
pub struct Options {
    /// Only the workloads with these names.
    names: Vec<String>,
    /// What to compare with a native run.
    #[arg(long, value_delimiter = ',', default_value = "warm,cold,one-core,replay")]
    columns: Vec<Column>,
    /// Makes every input this many times larger.
    #[arg(long, default_value_t = 1)]
    scale: u64,
    /// Compares CPU time instead of wall time, which suits a busy machine. The supervisor's share
    /// follows each ratio, and is not in it.
    #[arg(long)]
    cpu: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Column {
    /// Recording, with the caches that earlier recordings left.
    Warm,
    /// Recording, with empty caches.
    Cold,
    /// As warm, with both runs kept to one core.
    OneCore,
    /// Replaying the whole trace.
    Replay,
    /// qemu-user, on one core. It does not follow an exec.
    Qemu,
    /// `valgrind --tool=none`, on one core.
    Valgrind,
    /// `strace -f`, on one core.
    Strace,
}

impl Column {
    fn is_pinned(self) -> bool {
        !matches!(self, Self::Warm | Self::Cold | Self::Replay)
    }
}

struct Subject {
    scratch: Scratch,
    kind: Kind,
    program: Vec<String>,
}

impl Subject {
    /// Runs it under `tool`, with the caches of `caches`.
    fn under(&self, tool: &[&str], caches: &Scratch) -> Cost {
        let program: Vec<&str> = self.program.iter().map(String::as_str).collect();
        let words = match self.kind {
            Kind::Steady | Kind::StartUp => [tool, &program].concat(),
            Kind::Project | Kind::TestSuite => [&program, tool].concat(),
        };
        cost_of(caches.command(words[0]).args(&words[1..]).current_dir(self.scratch.folder()), 0)
    }

    fn record(&self, scratch: &Scratch) -> Cost {
        let (output, keep) = match self.kind {
            Kind::TestSuite => (scratch.folder(), "failed"),
            _ => (scratch.path("trace.spool"), "always"),
        };
        if output.is_file() {
            fs::remove_file(&output).expect("the last trace can be deleted");
        }
        let [command, output] = [backspool(), &output].map(|path| path.display().to_string());
        self.under(&[&command, "record", "--keep", keep, "-o", &output, "--"], scratch)
    }

    /// `None` stands for a native run.
    fn measure(&self, column: Option<Column>) -> Cost {
        let tool: &[&str] = match column {
            Some(Column::Warm | Column::OneCore) => return self.record(&self.scratch),
            Some(Column::Cold) => return self.record(&Scratch::new()),
            Some(Column::Replay) if self.kind == Kind::TestSuite => return Cost::default(),
            Some(Column::Replay) => {
                return cost_of(self.scratch.backspool("replay").arg("trace.spool"), 0);
            }
            Some(Column::Qemu) => &["qemu-x86_64"],
            Some(Column::Valgrind) => &["valgrind", "--tool=none", "--trace-children=yes"],
            Some(Column::Strace) => &["strace", "-f", "-o", "/dev/null"],
            None => &[],
        };
        self.under(tool, &self.scratch)
    }
}

/// Prints a workload's row, and returns its ratios.
fn measure(workload: &Workload, options: &Options, runs: u32) -> Vec<f64> {
    let scratch = Scratch::new();
    let program = (workload.prepare)(&scratch.folder(), options.scale);
    let subject = Subject { scratch, kind: workload.kind, program };
    let mut variants: Vec<_> =
        options.columns.iter().map(|&column| (Some(column), column.is_pinned())).collect();
    variants.push((None, false));
    variants.extend(variants.iter().any(|variant| variant.1).then_some((None, true)));
    // Code is shared between runs once it has been seen to run again.
    let recorded = [(); 3].map(|()| subject.record(&subject.scratch))[2];
    let costs = interleaved(runs, &variants, |&(column, is_pinned)| {
        if is_pinned { on_one_core(|| subject.measure(column)) } else { subject.measure(column) }
    });
    let time = |cost: &Cost| -> Duration {
        if options.cpu { cost.cpu.saturating_sub(cost.detached_cpu) } else { cost.wall }
    };
    let natives = &costs[options.columns.len()..];
    let ratios = options.columns.iter().zip(&costs).map(|(column, cost)| {
        time(cost).div_duration_f64(time(&natives[usize::from(column.is_pinned())]))
    });
    let ratios: Vec<f64> = ratios.collect();
    let trace = subject.scratch.path("trace.spool").metadata().ok();
    let mut cells = vec![workload.title.to_owned(), table::milliseconds(time(&natives[0]))];
    cells.extend(ratios.iter().zip(&costs).map(|(&ratio, cost)| {
        let supervisor = ratio * cost.detached_cpu.div_duration_f64(time(cost));
        let shown = (options.cpu && supervisor > 0.0).then(|| format!(" + {supervisor:.2}"));
        if ratio == 0.0 { String::new() } else { table::ratio(ratio) + &shown.unwrap_or_default() }
    }));
    cells.push(trace.map(|trace| table::mebibytes(trace.len())).unwrap_or_default());
    cells.push(table::mebibytes(recorded.memory.saturating_sub(natives[0].memory)));
    table::row(&cells);
    ratios
}

pub fn run(workloads: &[Workload], options: &Options, runs: u32) {
    let known: Vec<&str> = workloads.iter().map(|workload| workload.name).collect();
    for name in &options.names {
        assert!(
            known.contains(&name.as_str()),
            "no workload is called {name}: there are {known:?}"
        );
    }
    let mut titles = vec!["Workload".to_owned(), "Native".to_owned()];
    titles.extend(options.columns.iter().map(|column| format!("{column:?}")));
    titles.extend(["Trace", "Added memory"].map(String::from));
    table::header(&titles);
    let mut rows = Vec::new();
    for workload in workloads {
        if options.names.is_empty() || options.names.iter().any(|name| name == workload.name) {
            let ratios = measure(workload, options, runs);
            rows.extend((workload.kind == Kind::Steady).then_some(ratios));
        }
    }
    if rows.len() > 1 {
        let mut cells =
            vec![format!("**Geometric mean of the first {}**", rows.len()), String::new()];
        cells.extend((0..options.columns.len()).map(|column| {
            let logarithms: f64 = rows.iter().map(|ratios| ratios[column].ln()).sum();
            table::ratio((logarithms / rows.len() as f64).exp())
        }));
        cells.resize(titles.len(), String::new());
        table::row(&cells);
    }
}
