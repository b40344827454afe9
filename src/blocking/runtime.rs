//! The runtime that blocking calls share.

use std::cell::Cell;
use std::sync::{Mutex, OnceLock};
use std::{io, panic, thread};

use tokio::runtime::{Builder, Handle, Runtime};
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use crate::client::name;

/// It runs between calls too. Otherwise nothing would notice that a server has closed an idle
/// connection, and the next write would go out on it and end in doubt.
static RUNTIME: OnceLock<Runtime> = OnceLock::new();

thread_local! {
    static IS_OWN_THREAD: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn start() -> io::Result<&'static Runtime> {
    // A second runtime would have to be dropped, which panics in async code.
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("onceward")
        .on_thread_start(|| IS_OWN_THREAD.set(true))
        .enable_all()
        .build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}

/// Waits for `future` on the blocking clients' runtime: to open a journal, or for anything else
/// that has only an async form.
///
/// # Panics
///
/// If the system has no thread or file descriptor left for it.
pub fn block_on<F>(future: F) -> F::Output
where
    F: IntoFuture<IntoFuture: Send, Output: Send>,
{
    let runtime = RUNTIME.get().unwrap_or_else(|| start().expect("cannot start a Tokio runtime"));
    let future = future.into_future();
    if Handle::try_current().is_err() {
        return runtime.block_on(future);
    }
    // An outbox handler runs on the one thread that drives every call, which must hand that over.
    if IS_OWN_THREAD.get() {
        return tokio::task::block_in_place(|| runtime.block_on(future));
    }
    // Tokio panics if a thread that runs one runtime waits for another.
    let future = name::within(name::OperationName::current(), future);
    let future = future.in_current_span().with_current_subscriber();
    let waited = thread::scope(|scope| scope.spawn(|| runtime.block_on(future)).join());
    waited.unwrap_or_else(|payload| panic::resume_unwind(payload))
}
