//! The connections. Only one that is known to be idle goes back to the pool.

use std::time::Duration;

use deadpool_postgres::{
    ClientWrapper, Hook, HookError, Manager, Metrics, Object, PoolError, QueueMode, Runtime,
};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::address::Address;
use super::error::{PostgresError, explain};
use super::thread::Thread;

/// A connection that has been idle for longer is tried before it is trusted with a write.
const TRUSTED_FOR: Duration = Duration::from_millis(500);
/// One idle for longer is closed untried: firewalls forget connections without a word.
const KEPT_FOR: Duration = Duration::from_secs(4 * 60);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a statement that nobody waits for may hold its connection.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// Between tries while the server has no room for another connection.
const FULL_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    time_to_connect: Duration,
    pub(super) thread: Thread,
}

impl Pool {
    pub(super) async fn new(address: &Address) -> Result<Self, PostgresError> {
        let time_to_connect = address.time_to_connect();
        let (config, tls) = (address.config(), address.tls.clone());
        let thread = Thread::start().await?;
        // It blocks, but the thread has nothing else to do yet.
        let tls = thread.run(async move { tls.connector() }).await?;
        let connections = deadpool_postgres::Pool::builder(Manager::new(config, tls))
            .max_size(address.pool_size)
            .queue_mode(QueueMode::Lifo)
            .runtime(Runtime::Tokio1)
            .create_timeout(Some(time_to_connect))
            .pre_recycle(Hook::async_fn(|client, metrics| Box::pin(check(client, metrics))))
            .build()
            .map_err(|error| PostgresError::Connection(error.to_string()))?;
        Ok(Self { connections, time_to_connect, thread })
    }

    /// A connection for one piece of work.
    pub(super) async fn lease(&self) -> Result<Lease<'_>, PostgresError> {
        let connection = self.thread.run(get(self.connections.clone(), self.time_to_connect));
        Ok(Lease { thread: &self.thread, connection: Some(connection.await?) })
    }
}

/// Where the role or the server is at its limit, waits for one of the pool's own connections.
/// A pool that has none waits for room only for `patience`.
async fn get(pool: deadpool_postgres::Pool, patience: Duration) -> Result<Object, PostgresError> {
    let started = Instant::now();
    loop {
        let why = match pool.get().await {
            Ok(connection) => return Ok(connection),
            Err(PoolError::Backend(error))
                if error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS)
                    && (pool.status().size > 0 || started.elapsed() < patience) =>
            {
                sleep(FULL_PAUSE).await;
                continue;
            }
            Err(PoolError::Backend(error)) if error.code().is_some_and(is_about_the_login) => {
                return Err(PostgresError::Login(explain(&error)));
            }
            Err(PoolError::Backend(error)) => explain(&error),
            Err(PoolError::Timeout(_)) => "connecting timed out".into(),
            Err(other) => other.to_string(),
        };
        return Err(PostgresError::Connection(why));
    }
}

fn is_about_the_login(state: &SqlState) -> bool {
    state.code().starts_with("28") || *state == SqlState::INVALID_CATALOG_NAME
}

async fn check(client: &ClientWrapper, metrics: &Metrics) -> Result<(), HookError> {
    let idle = metrics.last_used();
    if idle < TRUSTED_FOR || (idle < KEPT_FOR && answers(client, PING_TIMEOUT).await) {
        Ok(())
    } else {
        Err(HookError::message("the connection is stale"))
    }
}

/// Statements are answered in order, so all earlier ones have then ended too.
async fn answers(client: &ClientWrapper, within: Duration) -> bool {
    matches!(timeout(within, client.batch_execute("")).await, Ok(Ok(())))
}

pub(super) struct Lease<'a> {
    thread: &'a Thread,
    connection: Option<Object>,
}

impl Lease<'_> {
    pub(super) fn client(&self) -> Result<&Client, PostgresError> {
        let released = || PostgresError::Connection("the connection was released".into());
        Ok(self.connection.as_ref().ok_or_else(released)?)
    }

    /// Gives back a connection that is sound and in no transaction.
    pub(super) fn release(mut self) {
        self.connection = None;
    }
}

/// After a failure, or with a statement still running. The connection keeps its place in the pool
/// until the statement ends, so that timeouts cannot pile statements up on a slow server. It is
/// closed even if it still answers: its server may since have become a standby.
impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        self.thread.spawn(async move {
            answers(&connection, DRAIN_TIMEOUT).await;
            drop(Object::take(connection));
        });
    }
}
