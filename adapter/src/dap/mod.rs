//! The Debug Adapter Protocol. See `docs/debugging.md`.
//!
//! [`serve`] speaks it over any byte stream. `adapter` holds one client's state and sends each
//! request to the module of its family. Those only translate: what a request means is decided in
//! [`backspool_debugger::session`].

mod adapter;
mod breakpoints;
mod capabilities;
mod client;
mod configuration;
mod connection;
mod console;
mod dialect;
mod errand;
mod error;
mod evaluate;
mod extensions;
mod handles;
mod interruptions;
mod lifecycle;
mod markings;
mod memory;
mod modules;
mod motion;
mod progress;
mod recording;
mod sources;
mod stack;
mod stops;
pub(crate) mod transport;
mod turns;
mod variables;

use std::io;
use std::path::{Path, PathBuf};

use backspool_debugger::session::{self, Control, Options, Session};
pub use connection::serve;
pub use turns::Turns;

/// Where the adapter gets its traces. One library may serve many connections.
pub trait Library: Send + Sync {
    /// Whether a configuration with this `token` may be opened.
    fn admits(&self, _token: Option<&str>) -> bool {
        true
    }

    /// How this client shares memory with others, if it does.
    fn turns(&self) -> Option<&dyn Turns> {
        None
    }

    /// The file that the user means by `name`, which may be a path or `latest`.
    fn find(&self, name: &Path) -> io::Result<PathBuf>;

    /// Waits until a failure is recorded, and gives its trace, or `None` if `control` cancels.
    fn next_failure(&self, control: &Control) -> io::Result<Option<PathBuf>>;

    /// Opens a trace at its start, or a dump.
    fn open(&self, path: &Path, options: &Options) -> session::Result<Session> {
        Session::open_at_start(path, options)
    }
}
