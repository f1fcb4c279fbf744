//! The async runtime, and the signals that end it.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{Failure, heap};

/// Beside the turns: the store's callers, commands, and name look-ups.
const SPARE_THREADS: usize = 128;

fn failed(error: std::io::Error) -> Failure {
    Failure::Other(format!("cannot start: {error}"))
}

pub(super) fn build(most_turns: u32) -> Result<Runtime, Failure> {
    // Deprecated for lacking post-quantum key exchange; the alternative needs a C toolchain and megabytes.
    #[allow(deprecated)]
    rustls::crypto::ring::default_provider().install_default().ok();
    heap::share_among_threads();
    // Workers only move bytes, and each further one is woken to look for work. Turns have their own threads.
    let workers = (std::thread::available_parallelism().map_or(1, usize::from) / 2).clamp(1, 4);
    Builder::new_multi_thread()
        .worker_threads(workers)
        .max_blocking_threads(most_turns as usize + SPARE_THREADS)
        // A thread ends when it has been idle for a while.
        .on_thread_stop(heap::give_back)
        .enable_all()
        .build()
        .map_err(failed)
}

/// Runs `work`, whose token fires at SIGTERM or SIGINT.
pub(super) fn run<T>(
    most_turns: u32,
    work: impl AsyncFnOnce(CancellationToken) -> Result<T, Failure>,
) -> Result<T, Failure> {
    raise_open_file_limit();
    let runtime = build(most_turns)?;
    let outcome = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).map_err(failed)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(failed)?;
        // Caught, a write past the limit on file size fails as on a full disk. Otherwise it ends the process.
        let _too_large = signal(SignalKind::from_raw(libc::SIGXFSZ)).map_err(failed)?;
        let shutdown = CancellationToken::new();
        let signalled = shutdown.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => signalled.cancel(),
                _ = interrupt.recv() => signalled.cancel(),
            }
        });
        work(shutdown).await
    });
    runtime.shutdown_timeout(Duration::from_millis(500));
    outcome
}

/// Runs `work`, and drops it at SIGTERM or SIGINT.
pub(super) fn until_interrupted<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    run(1, async |signalled| {
        signalled
            .run_until_cancelled(work)
            .await
            .unwrap_or_else(|| Err(Failure::Other("interrupted".to_owned())))
    })
}

/// Each turn holds a connection or two, and the usual soft limit is 1024.
fn raise_open_file_limit() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.map(|soft| soft.max(limit.maximum.unwrap_or(u64::MAX).min(10_240)));
    setrlimit(Resource::Nofile, limit).ok();
}
