//! From the start of an adapter to the stack and locals of a core, beside gdb and lldb.

pub mod cores;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use backspool_tests::dap::Wire;
use backspool_tests::{Scratch, target_folder};
use serde_json::{Value, json};

use self::cores::{Case, Core};
use crate::measure::{Cost, interleaved};
use crate::table;

/// Every program dies in this function, which has a local of that name and value.
const FUNCTION: &str = "settle";
const LOCAL: (&str, &str) = ("total", "42");

#[derive(clap::Args)]
pub struct Options {
    /// Only these cores.
    cases: Vec<Case>,
    /// A folder with bin/gdb and bin/lldb-dap. Without it micromamba installs conda-forge's.
    #[arg(long)]
    peers: Option<PathBuf>,
    /// Compares CPU time instead of wall time. It suits a busy machine.
    #[arg(long)]
    cpu: bool,
}

fn install_peers() -> PathBuf {
    let folder = target_folder().join("peers");
    if !folder.join("bin/lldb-dap").exists() {
        let mut install = Command::new("micromamba");
        install.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "gdb>=18", "lldb"]);
        let status = install.arg("--prefix").arg(&folder).stdout(std::io::stderr()).status();
        assert!(status.is_ok_and(|status| status.success()), "install micromamba, or give --peers");
    }
    folder
}

fn items(body: &Value, field: &str) -> Vec<Value> {
    body[field].as_array().unwrap_or_else(|| panic!("no {field} in {body}")).clone()
}

/// Does what an editor does until it has drawn the user's frame, and checks what it would show.
fn open(mut adapter: Command, core: &Core) -> Cost {
    adapter.stderr(Stdio::null());
    let start = Instant::now();
    let mut wire = Wire::start(adapter);
    wire.is_foreign = true;
    wire.ask(
        "initialize",
        json!({"adapterID": "bench", "pathFormat": "path", "linesStartAt1": true}),
    );
    let attach = wire.send("attach", json!({"program": core.program, "coreFile": core.path}));
    wire.event("initialized");
    wire.ask("configurationDone", json!({}));
    assert_eq!(wire.response(attach)["success"], true);
    let thread = wire.event("stopped")["threadId"].clone();
    wire.ask("threads", json!({}));
    let stack = wire.ask("stackTrace", json!({"threadId": thread, "startFrame": 0, "levels": 20}));
    let frames = items(&stack, "stackFrames");
    let frame = frames
        .iter()
        .find(|frame| frame["name"].as_str().is_some_and(|name| name.contains(FUNCTION)));
    let frame = frame.unwrap_or_else(|| panic!("no {FUNCTION} in {stack}"));
    let mut variables = Vec::new();
    for scope in items(&wire.ask("scopes", json!({"frameId": frame["id"]})), "scopes") {
        if scope["name"] == "Arguments" || scope["name"] == "Locals" {
            let reference = json!({"variablesReference": scope["variablesReference"]});
            variables.extend(items(&wire.ask("variables", reference), "variables"));
        }
    }
    let wall = start.elapsed();
    assert!(
        variables.iter().any(|it| it["name"] == LOCAL.0 && it["value"] == LOCAL.1),
        "{variables:?}"
    );
    Cost { wall, ..usage_so_far(wire.pid()) }
}

fn usage_so_far(pid: u32) -> Cost {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the adapter is running");
    let peak = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok()
    });
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.cast_signed()));
    let cpu = clock.and_then(nix::time::clock_gettime).expect("the adapter is running");
    Cost { cpu: cpu.into(), memory: peak.expect("a process has a peak") << 10, ..Cost::default() }
}

pub fn run(options: &Options, runs: u32) {
    let peers = options.peers.clone().unwrap_or_else(install_peers).join("bin");
    let adapters: [(PathBuf, &[&str]); 3] = [
        (backspool_tests::backspool().to_owned(), &["dap"]),
        (peers.join("gdb"), &["-nx", "-i", "dap"]),
        (peers.join("lldb-dap"), &[]),
    ];
    table::header(&[
        "Core",
        "backspool",
        "gdb",
        "lldb-dap",
        "Time over the faster",
        "Memory over the smaller",
    ]);
    let all = <Case as clap::ValueEnum>::value_variants();
    for &case in if options.cases.is_empty() { all } else { &options.cases } {
        let scratch = Scratch::new();
        let core = Core::make(case, &scratch);
        let costs = interleaved(runs, &adapters, |(program, arguments)| {
            let mut command = scratch.command(program);
            command.args(*arguments);
            open(command, &core)
        });
        let time = |cost: &Cost| -> Duration { if options.cpu { cost.cpu } else { cost.wall } };
        let mut cells = vec![core.title];
        cells.extend(costs.iter().map(|cost| {
            format!("{}, {}", table::milliseconds(time(cost)), table::mebibytes(cost.memory))
        }));
        cells.push(table::ratio(
            time(&costs[0]).div_duration_f64(time(&costs[1]).min(time(&costs[2]))),
        ));
        cells.push(table::ratio(
            costs[0].memory as f64 / costs[1].memory.min(costs[2].memory) as f64,
        ));
        table::row(&cells);
    }
}
