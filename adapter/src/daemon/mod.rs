//! The daemon: many DAP clients at once, which share what has been opened. See `docs/daemon.md`.

mod entry;
mod ledger;
mod listener;
mod own_memory;
mod pool;
mod relay;
mod visitor;

use std::io;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{Shutdown, shutdown};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

pub use self::listener::Listener;
use self::listener::Stream;
use self::pool::Pool;
pub use self::relay::relay;
use self::visitor::Visitor;
use crate::dap::{self, Library};

/// How every message starts. A web page cannot make its request start so.
const GREETING: &[u8; 8] = b"content-";
const GREETING_PATIENCE: Duration = Duration::from_secs(60);
/// How often memory is measured while it may be growing.
const HOUSEKEEPING_INTERVAL: Duration = Duration::from_millis(50);
const ROUNDS_WHEN_IDLE: u64 = 20;
/// How long clients' work gets to wind down at the end.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(20);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Listens for SIGTERM, SIGINT and SIGHUP from now on, and finishes at the first.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let [terminate, interrupt, hang_up] =
        [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
    let (mut terminate, mut interrupt, mut hang_up) = (terminate?, interrupt?, hang_up?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {} _ = interrupt.recv() => {} _ = hang_up.recv() => {} }
    })
}

/// Serves clients until `termination`, with `memory_budget` bytes for itself and its workers.
pub async fn serve(
    listeners: Vec<Listener>,
    library: Arc<dyn Library>,
    memory_budget: u64,
    termination: impl Future<Output = ()>,
) -> io::Result<()> {
    // Every checkpoint takes a descriptor.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let pool = Arc::new(Pool::new(library, memory_budget));
    let (open, closing) = watch::channel(());
    for listener in listeners {
        tokio::spawn(accept_all(listener, pool.clone(), closing.clone()));
    }
    tokio::select! { () = termination => {} () = keep_house(&pool) => {} }
    drop(open);
    // Whatever still works for a client holds the pool.
    let quiet = async {
        while Arc::strong_count(&pool) > 1 {
            sleep(PAUSE).await;
        }
    };
    // A worker does not outlive this process, even if its client's thread is stuck.
    let _ = timeout(SHUTDOWN_PATIENCE, quiet).await;
    Ok(())
}

async fn keep_house(pool: &Arc<Pool>) {
    for round in 0..=u64::MAX {
        let is_due = round.is_multiple_of(ROUNDS_WHEN_IDLE);
        if is_due || pool.is_busy() {
            let pool = pool.clone();
            let chores = move || {
                if is_due && pool.is_short() {
                    own_memory::trim();
                }
                pool.balance();
            };
            // After a panic, the next round tries again.
            let _ = tokio::task::spawn_blocking(chores).await;
        }
        sleep(HOUSEKEEPING_INTERVAL).await;
    }
}

async fn accept_all(listener: Listener, pool: Arc<Pool>, mut closing: watch::Receiver<()>) {
    loop {
        match tokio::select! { stream = listener.accept() => stream, _ = closing.changed() => return }
        {
            Ok(stream) => {
                let token = listener.token().map(str::to_owned);
                let visitor = Visitor::new(pool.clone(), token);
                tokio::spawn(attend(stream, visitor, closing.clone()));
            }
            // A stranger came, or descriptors are short until another client leaves.
            Err(_) => sleep(PAUSE).await,
        }
    }
}

async fn attend(
    stream: Box<dyn Stream>,
    visitor: Visitor,
    mut closing: watch::Receiver<()>,
) -> io::Result<()> {
    let socket = stream.as_fd().try_clone_to_owned()?;
    let (mut input, output) = tokio::io::split(stream);
    let mut served = std::pin::pin!(async {
        let mut greeting = [0; GREETING.len()];
        timeout(GREETING_PATIENCE, input.read_exact(&mut greeting)).await??;
        if !greeting.eq_ignore_ascii_case(GREETING) {
            return Ok(());
        }
        dap::serve((&greeting[..]).chain(input), output, Arc::new(visitor)).await
    });
    tokio::select! { outcome = &mut served => return outcome, _ = closing.changed() => {} }
    // To the adapter, this is a client that has left.
    shutdown(socket.as_raw_fd(), Shutdown::Both)?;
    served.await
}
