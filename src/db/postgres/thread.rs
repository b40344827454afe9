//! The thread that drives the connections, so that they depend on no runtime of the app's.

use std::thread::{self, ThreadId};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::error::PostgresError;

/// It ends, with all its tasks, when this is dropped.
pub(super) struct Thread {
    runtime: Handle,
    id: ThreadId,
    _stop: oneshot::Sender<()>,
}

impl Thread {
    pub(super) async fn start() -> Result<Self, PostgresError> {
        let (report, started) = oneshot::channel();
        let (stop, stopped) = oneshot::channel::<()>();
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = report.send(Ok((runtime.handle().clone(), thread::current().id())));
                let _ = runtime.block_on(stopped);
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let started = async {
            thread::Builder::new().name("onceward-postgres".into()).spawn(run)?;
            started.await.map_err(std::io::Error::other)?
        };
        match started.await {
            Ok((runtime, id)) => Ok(Self { runtime, id, _stop: stop }),
            Err(error) => Err(PostgresError::Connection(format!("cannot start a thread: {error}"))),
        }
    }

    pub(super) fn is_current(&self) -> bool {
        thread::current().id() == self.id
    }

    pub(super) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.runtime.spawn(task)
    }

    /// Runs `task` on the thread for as long as the caller waits for it.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = Result<T, PostgresError>> + Send + 'static,
    ) -> Result<T, PostgresError> {
        let (mut reply, answer) = oneshot::channel();
        self.spawn(async move {
            tokio::select! {
                output = task => drop(reply.send(output)),
                () = reply.closed() => {}
            }
        });
        answer.await.map_err(|_| PostgresError::Connection("its thread has stopped".into()))?
    }
}
