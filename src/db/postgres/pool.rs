//! The connections. A process has one pool for each URL, whichever stores use it. Only a connection
//! that is known to be idle goes back to it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use deadpool::Runtime;
use deadpool::managed::{self, Object, PoolError, QueueMode};
use tokio::time::{Instant, sleep};
use tokio_postgres::error::SqlState;

use super::address::Address;
use super::connection::{Connection, Connector};
use super::error::{PostgresError, explain};
use super::thread::Thread;

/// How long a statement that nobody waits for may hold its connection.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// Between tries while no connection is free, and none can be opened.
const PAUSE: Duration = Duration::from_millis(5);
/// A connection that is idle for so long is closed, but for the last. Another process may need it.
const SPARE_AFTER: Duration = Duration::from_secs(10);
const TIMED_OUT: &str = "connecting timed out";

type Connections = managed::Pool<Connector>;

pub(super) struct Pool {
    address: Address,
    connections: Connections,
    pub(super) thread: Thread,
}

impl Pool {
    pub(super) async fn of(address: &Address) -> Result<Arc<Self>, PostgresError> {
        let find = |pools: &[Weak<Self>]| {
            pools.iter().filter_map(Weak::upgrade).find(|pool| pool.address.is_same(address))
        };
        if let Some(pool) = find(&pools()) {
            return Ok(pool);
        }
        let new = Arc::new(Self::new(address.clone()).await?);
        let mut pools = pools();
        pools.retain(|pool| pool.strong_count() > 0);
        Ok(find(&pools).unwrap_or_else(|| {
            pools.push(Arc::downgrade(&new));
            new
        }))
    }

    async fn new(address: Address) -> Result<Self, PostgresError> {
        let (config, tls) = (address.config(), address.tls.clone());
        let thread = Thread::start().await?;
        // It blocks, but the thread has nothing else to do yet.
        let tls = thread.run(async move { tls.connector() }).await?;
        let connections = Connections::builder(Connector { config, tls, full: Default::default() })
            .max_size(address.pool_size)
            .queue_mode(QueueMode::Lifo)
            .runtime(Runtime::Tokio1)
            .create_timeout(Some(address.time_to_connect()))
            .build()
            .map_err(|error| PostgresError::Connection(error.to_string()))?;
        thread.spawn(close_spares(connections.clone()));
        Ok(Self { address, connections, thread })
    }

    /// A connection for one piece of work.
    pub(super) async fn lease(&self) -> Result<Lease<'_>, PostgresError> {
        let get = get(self.connections.clone(), self.address.time_to_connect());
        let connection =
            if self.thread.is_current() { get.await } else { self.thread.run(get).await };
        Ok(Lease { thread: &self.thread, connection: Some(connection?) })
    }
}

fn pools() -> MutexGuard<'static, Vec<Weak<Pool>>> {
    static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());
    POOLS.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn close_spares(pool: Connections) {
    loop {
        sleep(SPARE_AFTER / 4).await;
        let mut spares = 1..pool.status().size;
        drop(pool.retain(|_, used| used.last_used() < SPARE_AFTER || spares.next().is_none()));
    }
}

/// Where the role or the server is at its limit, waits for one of the pool's own connections.
/// A pool that has none waits for room only for `timeout`.
async fn get(pool: Connections, timeout: Duration) -> Result<Object<Connector>, PostgresError> {
    let (mut empty_since, mut why) = (Instant::now(), TIMED_OUT.to_owned());
    loop {
        match pool.get().await {
            Ok(connection) => return Ok(connection),
            Err(PoolError::Backend(None)) => {}
            Err(PoolError::Backend(Some(error))) => {
                why = explain(&error);
                match error.code() {
                    Some(&SqlState::TOO_MANY_CONNECTIONS) => {}
                    Some(state) if state.code().starts_with("28") || state.code() == "3D000" => {
                        return Err(PostgresError::Login(why));
                    }
                    _ => return Err(PostgresError::Connection(why)),
                }
                if pool.status().size == 0 {
                    // The pool of another URL for the same role may have them all.
                    let all = pools().iter().filter_map(Weak::upgrade).collect::<Vec<_>>();
                    for other in all.iter().map(|other| &other.connections) {
                        if other.manager().config.get_user() == pool.manager().config.get_user() {
                            drop(other.retain(|_, _| false));
                        }
                    }
                    sleep(10 * PAUSE).await;
                    *pool.manager().full.lock().await = None;
                }
            }
            Err(PoolError::Timeout(_)) => return Err(PostgresError::Connection(TIMED_OUT.into())),
            Err(_) => return Err(PostgresError::Connection("its pool is closed".into())),
        }
        if pool.status().size > 0 {
            empty_since = Instant::now();
        } else if empty_since.elapsed() >= timeout {
            return Err(PostgresError::Connection(why));
        }
        sleep(PAUSE).await;
    }
}

pub(super) struct Lease<'a> {
    thread: &'a Thread,
    connection: Option<Object<Connector>>,
}

impl Lease<'_> {
    pub(super) fn connection(&self) -> Result<&Connection, PostgresError> {
        let released = || PostgresError::Connection("the connection was released".into());
        self.connection.as_deref().ok_or_else(released)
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
            connection.answers(DRAIN_TIMEOUT).await;
            drop(Object::take(connection));
        });
    }
}
