//! Opening a connection, and telling whether an idle one is still good.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

/// A connection that has been idle for longer is tried before it is trusted with a write.
const TRUSTED_FOR: Duration = Duration::from_millis(500);
/// One idle for longer is closed untried: firewalls forget connections without a word.
const KEPT_FOR: Duration = Duration::from_secs(4 * 60);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// A server says that it is full only after a whole login, so it is not asked more often.
const FULL_FOR: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    pub(super) client: Client,
    standby_skipped: Arc<AtomicBool>,
    task: AbortHandle,
}

impl Connection {
    /// Whether a commit has stopped waiting for a synchronous standby since this was last asked.
    /// Such a commit succeeds, and only a warning tells.
    pub(super) fn take_standby_skipped(&self) -> bool {
        self.standby_skipped.swap(false, SeqCst)
    }

    /// Statements are answered in order, so all earlier ones have then ended too.
    pub(super) async fn answers(&self, within: Duration) -> bool {
        matches!(timeout(within, self.client.batch_execute("")).await, Ok(Ok(())))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(super) struct Connector {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// Held during a login, since near the server's limit, logins that overlap can all be refused.
    /// While the server is full: when it said so, and how.
    pub(super) full: Mutex<Option<(Instant, Arc<Error>)>>,
}

impl Manager for Connector {
    type Type = Connection;
    /// `None` while another login is under way.
    type Error = Option<Arc<Error>>;

    async fn create(&self) -> Result<Connection, Self::Error> {
        let mut full = self.full.try_lock().or(Err(None))?;
        if let Some((_, refusal)) = full.as_ref().filter(|(when, _)| when.elapsed() < FULL_FOR) {
            return Err(Some(refusal.clone()));
        }
        let connected = Box::pin(self.config.connect(self.tls.clone())).await.map_err(Arc::new);
        let is_full = |error: &&Arc<Error>| error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS);
        *full = connected.as_ref().err().filter(is_full).map(|it| (Instant::now(), it.clone()));
        let (client, mut socket) = connected?;
        let standby_skipped = Arc::new(AtomicBool::new(false));
        let skipped = Arc::clone(&standby_skipped);
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                // Its text is in the server's language, and it has no code of its own.
                if let AsyncMessage::Notice(notice) = message
                    && notice.routine() == Some("SyncRepWaitForLSN")
                {
                    skipped.store(true, SeqCst);
                }
            }
        });
        Ok(Connection { client, standby_skipped, task: task.abort_handle() })
    }

    async fn recycle(&self, it: &mut Connection, metrics: &Metrics) -> RecycleResult<Self::Error> {
        let idle = metrics.last_used();
        let is_good = !it.client.is_closed()
            && (idle < TRUSTED_FOR || (idle < KEPT_FOR && it.answers(PING_TIMEOUT).await));
        if is_good { Ok(()) } else { Err(RecycleError::message("the connection is stale")) }
    }
}
