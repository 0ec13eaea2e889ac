//! The subcommands. Each module has its `Arguments` and a `run` that takes them.

mod ask;
mod catalogue;
mod completions;
mod dap;
mod doctor;
mod explain;
mod gdbserver;
mod hunt;
mod info;
mod ls;
mod manual;
mod pack;
mod places;
mod progress;
mod record;
mod replay;
mod report;
mod rm;
mod serve;
mod verify;
mod wording;

use std::process::ExitCode;

macro_rules! commands {
    ($($variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $(
                #[command(mut_args(catalogue::accept_latest))]
                $variant($module::Arguments),
            )*
        }

        impl Command {
            pub fn run(self) -> anyhow::Result<ExitCode> {
                match self {
                    $(Self::$variant(arguments) => $module::run(arguments),)*
                }
            }
        }
    };
}

commands! {
    Record => record,
    Hunt => hunt,
    Explain => explain,
    Replay => replay,
    Verify => verify,
    Info => info,
    Report => report,
    Ask => ask,
    Pack => pack,
    Dap => dap,
    Serve => serve,
    Gdbserver => gdbserver,
    Ls => ls,
    Rm => rm,
    Doctor => doctor,
    Completions => completions,
    Manual => manual,
}
