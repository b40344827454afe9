//! The outbox in the app's SQLite file.

mod file;
#[rustfmt::skip]
mod statements;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Params, Row, params};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use self::file::{Commit, File};
pub(crate) use self::file::{FORMAT, SCHEMA};
use self::statements::*;
pub(crate) use self::statements::{ACKNOWLEDGE, INSERT};
use super::stored::{Columns, escaped_json};
use super::{
    Binding, Change, Edit, Filter, Index, Lane, Lease, Listed, PAGE_BYTES, PAGE_ROWS, Polled,
    Refused, RowId, Stored, Table, TableFuture, Token, Update, millis,
};
use crate::db::Opening;
use crate::operation::JournalError;
use crate::outbox::Backlog;
use crate::outbox::presence::{Presence, Seen};
use crate::outbox::receipt::Mark;
use crate::outbox::row::{escape, unescape};
use crate::types::invalid::{BoxError, ConfigError};
use crate::types::runtime::{Moment, Runtime, Tokio};

const OUTCOMES_CLEARED_AT_ONCE: i64 = 2000;

type Result<T, E = rusqlite::Error> = std::result::Result<T, E>;

pub(crate) struct SqliteTable(Arc<Mutex<File>>);

/// The table, and where it is.
pub(crate) async fn open(
    path: &Path,
    opening: Opening,
) -> Result<(SqliteTable, String), ConfigError> {
    let failed =
        |why: BoxError| ConfigError::new(format!("cannot open the outbox {path:?}: {why}"));
    // So that SQLite takes no name for a database in memory, which the app could not share.
    let path = std::path::absolute(path).map_err(|error| failed(error.into()))?;
    let opened = spawn_blocking(move || {
        let file = File::open(path.clone(), &opening)?;
        Ok((file, path.canonicalize()?))
    });
    let (file, place) = opened.await.unwrap_or_else(|error| Err(error.into())).map_err(failed)?;
    Ok((SqliteTable(Arc::new(Mutex::new(file))), place.display().to_string()))
}

impl SqliteTable {
    fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut File) -> Result<T> + Send + 'static,
    ) -> TableFuture<'_, T> {
        Box::pin(async {
            let mut file = Arc::clone(&self.0).lock_owned().await;
            let done = spawn_blocking(move || {
                file.check_identity()?;
                work(&mut file).map_err(|error| file::failure(&error))
            });
            done.await.map_err(JournalError::unavailable)?
        })
    }

    fn write<T: Send + 'static>(
        &self,
        commit: Commit,
        write: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> TableFuture<'_, T> {
        self.run(move |file| file.write(commit, write))
    }
}

impl Table for SqliteTable {
    fn insert(&self, text: String) -> TableFuture<'_, ()> {
        self.write(Commit::Synced, move |it| execute(it, INSERT, [text]).map(drop))
    }

    fn poll(&self, origin: &str, scope: Option<&str>) -> TableFuture<'_, Polled> {
        let (origin, [from, to]) = (escape(origin).into_owned(), Lane::bounds(scope));
        self.run(move |file| {
            file.restore_triggers()?;
            let snapshot = file.connection.transaction()?;
            let lane = |row: &Row<'_>| Lane::parse(&row.text(0).unwrap_or_default());
            Ok(Polled {
                journal: journal_of(&snapshot, &origin)?,
                admit_in: query(&snapshot, ADMIT_IN, [&origin], |row| row.duration(0))?.pop(),
                lanes: query(&snapshot, LANES, [&origin, &from, &to], lane)?,
            })
        })
    }

    fn admit(&self, origin: &str) -> TableFuture<'_, u64> {
        let origin = escape(origin).into_owned();
        // Synced, or after a power cut another row could take a key while its holder is in flight.
        self.write(Commit::Synced, move |it| execute(it, ADMIT, [origin]))
    }

    fn lease(
        &self,
        binding: &Binding,
        picks: &[(Lane, usize)],
        lease: Lease,
    ) -> TableFuture<'_, Vec<Stored>> {
        let (binding, picks, as_of) = (binding.clone(), picks.to_vec(), Tokio.now());
        self.run(move |file| {
            let ready = |connection: &Connection, lane: &Lane, rows: usize| {
                let values =
                    params![escape(&binding.origin), binding.journal, &*lane.text, rows as i64];
                query(connection, READY, values, |row| row.number(0))
            };
            // Even a transaction that changes nothing would take the app's write lock.
            let mut firsts = picks.iter().map(|(lane, _)| ready(&file.connection, lane, 1));
            if firsts.find(|first| !first.as_ref().is_ok_and(Vec::is_empty)).transpose()?.is_none()
            {
                return Ok(Vec::new());
            }
            file.write(Commit::Relaxed, |connection| {
                let mut taken = Vec::new();
                for (lane, rows) in &picks {
                    for row in ready(connection, lane, *rows)? {
                        taken.extend(lease_one(connection, row, lease, as_of)?);
                    }
                }
                Ok(taken)
            })
        })
    }

    fn lease_one(&self, row: RowId, lease: Lease) -> TableFuture<'_, Option<Stored>> {
        let as_of = Tokio.now();
        self.write(Commit::Relaxed, move |it| lease_one(it, row, lease, as_of))
    }

    fn renew(&self, rows: &[RowId], lease: Lease) -> TableFuture<'_, ()> {
        let rows = rows.to_vec();
        self.write(Commit::Relaxed, move |it| {
            let renew =
                |row| execute(it, RENEW, [row, lease.token.0, millis(lease.length)]).map(drop);
            rows.into_iter().try_for_each(renew)
        })
    }

    fn update(&self, updates: &[Update], token: Token) -> TableFuture<'_, Result<(), Refused>> {
        let updates = updates.to_vec();
        self.run(move |file| {
            file.restore_triggers()?;
            let write = |it: &Connection| updates.iter().try_for_each(|one| update(it, one, token));
            match file.write(Commit::Relaxed, write) {
                Err(error)
                    if !file::may_pass(&error) && updates.iter().any(|it| it.receipt.is_some()) =>
                {
                    Ok(Err(Refused(error.to_string())))
                }
                written => written.map(Ok),
            }
        })
    }

    fn mark(&self, name: &str) -> TableFuture<'_, Option<Mark>> {
        let name = name.to_owned();
        self.run(move |file| mark(&file.connection, &name))
    }

    fn bind(&self, binding: &Binding) -> TableFuture<'_, String> {
        let binding = binding.clone();
        self.write(Commit::Synced, move |it| {
            bind(it, &binding)?;
            Ok(journal_of(it, &escape(&binding.origin))?.unwrap_or_default())
        })
    }

    fn heartbeat(&self, binding: &Binding, presence: &Presence) -> TableFuture<'_, bool> {
        let (binding, Presence { token, takes, breakers, stopped }) =
            (binding.clone(), presence.clone());
        let write = move |it: &Connection| {
            bind(it, &binding)?;
            let takes = escaped_json(&takes);
            execute(it, FORGET_WORKERS, [&takes])?;
            execute(it, HEARTBEAT, params![token.0, takes, escaped_json(&breakers), stopped])?;
            execute(it, CLEAR_OLD_OUTCOMES, [OUTCOMES_CLEARED_AT_ONCE])
        };
        self.run(move |file| {
            let cleared = file.unless_busy(|file| file.write(Commit::Synced, write))?;
            Ok(cleared == Some(OUTCOMES_CLEARED_AT_ONCE as u64))
        })
    }

    fn edit(&self, change: Edit) -> TableFuture<'_, u64> {
        self.write(Commit::Synced, move |it| edit(it, change))
    }

    fn list(&self, filter: &Filter, after: RowId) -> TableFuture<'_, Vec<Listed>> {
        let sql = match filter.indexed() {
            Index::Name => LIST_NAMED,
            Index::Attention => LIST_NEEDING_ATTENTION,
            Index::Id => LIST,
        };
        let (Filter { origin, scope, name, state, needs_attention }, as_of) =
            (filter.clone(), Tokio.now());
        self.run(move |file| {
            let [origin, scope, name] =
                [&origin, &scope, &name].map(|it| it.as_deref().map(escape));
            let state = state.map(|it| it.label());
            let mut statement = file.connection.prepare_cached(sql)?;
            let mut rows =
                statement.query(params![origin, scope, name, state, needs_attention, after])?;
            let (mut page, mut bytes) = (Vec::new(), 0);
            while page.len() < PAGE_ROWS
                && bytes < PAGE_BYTES
                && let Some(row) = rows.next()?
            {
                let listed = row.listed(as_of);
                bytes += listed.row.text.as_ref().map_or(0, Vec::len);
                page.push(listed);
            }
            Ok(page)
        })
    }

    fn backlog(&self, by_scope: bool) -> TableFuture<'_, Vec<Backlog>> {
        self.run(move |file| backlog(&file.connection, by_scope))
    }

    fn workers(&self) -> TableFuture<'_, Vec<Seen>> {
        self.run(|file| {
            Ok(query(&file.connection, WORKERS, [], |row| row.seen())?
                .into_iter()
                .flatten()
                .collect())
        })
    }

    fn journal_of(&self, origin: &str) -> TableFuture<'_, Option<String>> {
        let origin = escape(origin).into_owned();
        self.run(move |file| journal_of(&file.connection, &origin))
    }

    fn is_unused(&self) -> TableFuture<'_, bool> {
        self.run(File::is_unused)
    }

    fn scrub(&self) -> TableFuture<'_, ()> {
        self.run(File::scrub)
    }
}

fn execute(connection: &Connection, sql: &str, values: impl Params) -> Result<u64> {
    connection.prepare_cached(sql)?.execute(values).map(|rows| rows as u64)
}

fn query<T>(
    connection: &Connection,
    sql: &str,
    values: impl Params,
    read: impl Fn(&Row<'_>) -> T,
) -> Result<Vec<T>> {
    connection.prepare_cached(sql)?.query_map(values, |row| Ok(read(row)))?.collect()
}

fn backlog(connection: &Connection, by_scope: bool) -> Result<Vec<Backlog>> {
    let mut groups = BTreeMap::<Vec<u8>, Backlog>::new();
    let mut statement = connection.prepare_cached(BACKLOG)?;
    let mut rows = statement.query([by_scope])?;
    while let Some(row) = rows.next()? {
        let whose = row.bytes(0).unwrap_or_default();
        let group = match groups.get_mut(whose) {
            Some(group) => group,
            None => {
                let mut parts =
                    whose.splitn(2, |&byte| byte == b'\t').map(|it| unescape(it).into());
                let group = Backlog::empty(parts.next().unwrap_or_default(), parts.next());
                groups.entry(whose.into()).or_insert(group)
            }
        };
        group.rows += 1;
        group.due += row.count(1);
        match row.flag(2) {
            true => group.needs_attention += 1,
            false => group.lag = group.lag.max(row.duration(3)),
        }
        group.oldest = group.oldest.max(row.duration(4));
    }
    Ok(groups.into_values().collect())
}

fn journal_of(connection: &Connection, origin: &str) -> Result<Option<String>> {
    Ok(query(connection, JOURNAL_OF, [origin], |row| row.text(0))?.pop().flatten())
}

fn bind(connection: &Connection, binding: &Binding) -> Result<()> {
    let (origin, journal) = (escape(&binding.origin), &binding.journal);
    execute(connection, BIND, params![origin, journal])?;
    if binding.seals {
        execute(connection, SEAL_IF_BOUND, params![origin, journal])?;
    }
    Ok(())
}

fn mark(connection: &Connection, mark: &str) -> Result<Option<Mark>> {
    let read = |row: &Row<'_>| Mark {
        generation: row.number(0),
        newest_job: row.number(1),
        ended: row.flag(2),
    };
    Ok(query(connection, MARK, [mark], read)?.pop())
}

fn lease_one(
    connection: &Connection,
    row: RowId,
    lease: Lease,
    as_of: Moment,
) -> Result<Option<Stored>> {
    if execute(connection, LEASE_ONE, [row, lease.token.0, millis(lease.length)])? == 0 {
        return Ok(None);
    }
    Ok(query(connection, READ, [row], |row| row.stored(as_of))?.pop())
}

fn update(connection: &Connection, update: &Update, Token(token): Token) -> Result<()> {
    if let Some(receipt) = &update.receipt
        && receipt.hearing.is_news(mark(connection, &receipt.hearing.mark)?)
    {
        execute(connection, ACKNOWLEDGE, [&receipt.text])?;
    }
    let (id, route) = (update.id, update.route.as_deref());
    match &update.change {
        Change::Remove { .. } => remove(connection, REMOVE, [id, token]),
        Change::Release { audience } => {
            execute(connection, RELEASE, params![id, token, route, audience])
        }
        Change::PutBack { wait, deadline, progress: it } => {
            let (wait, deadline) = (millis(*wait), deadline.map(millis));
            let (state, obstacle, reason) =
                (it.state.label(), it.obstacle_label(), escape(&it.reason));
            let values = params![
                id,
                token,
                route,
                wait,
                deadline,
                state,
                obstacle,
                reason,
                it.attempts,
                it.step,
                it.told
            ];
            if !it.unaccounted {
                execute(connection, ACCOUNT, [id, token])?;
            }
            execute(connection, PUT_BACK, values)
        }
    }
    .map(drop)
}

fn remove(connection: &Connection, sql: &str, values: [i64; 2]) -> Result<u64> {
    let removed = query(connection, sql, values, |row| [0, 1, 2].map(|it| row.text(it)))?;
    for line in removed.iter().filter(|[order_key, ..]| order_key.is_some()) {
        execute(connection, HAND_ON_KEY, line.each_ref())?;
    }
    Ok(removed.len() as u64)
}

fn edit(it: &Connection, edit: Edit) -> Result<u64> {
    match edit {
        Edit::Expedite(rows) => rows.into_iter().map(|row| execute(it, EXPEDITE, [row])).sum(),
        Edit::Reschedule { row, attempts, delay } => {
            execute(it, RESCHEDULE, params![row, attempts, millis(delay)])
        }
        Edit::Account(row) => execute(it, ACCOUNT, [Some(row), None]),
        Edit::Discard { row, attempts } => remove(it, DISCARD, [row, attempts.into()]),
        Edit::Rewrite { row, text, if_size, audience, reason, old_reason } => {
            let size = text.len() as i64;
            let (reason, old_reason) = (escape(&reason), escape(&old_reason));
            match execute(
                it,
                REWRITE_JOB,
                params![row, size, audience, reason, old_reason, if_size],
            )? {
                0 => Ok(0),
                _ => execute(it, REWRITE_TEXT, params![row, text]),
            }
        }
        Edit::Rebind(Binding { origin, journal, .. }) => {
            execute(it, REBIND, params![escape(&origin), journal])?;
            execute(it, UNACCOUNT, [escape(&origin)])
        }
        Edit::ClearOutcomes(Filter { origin, scope, name, .. }) => {
            let sql = if name.is_some() { CLEAR_NAMED_OUTCOMES } else { CLEAR_OUTCOMES };
            execute(it, sql, [origin.as_deref(), scope.as_deref(), name.as_deref()])
        }
        #[cfg(feature = "encryption")]
        Edit::Seal(sealed) => execute(it, if sealed { SEAL } else { UNSEAL }, []),
    }
}

/// SQLite lets any column hold anything.
impl Columns for Row<'_> {
    fn number(&self, index: usize) -> i64 {
        match self.get_ref(index) {
            Ok(ValueRef::Integer(number)) => number,
            Ok(ValueRef::Real(number)) => number as i64,
            _ => 0,
        }
    }

    fn flag(&self, index: usize) -> bool {
        self.number(index) != 0
    }

    fn bytes(&self, index: usize) -> Option<&[u8]> {
        self.get_ref(index).ok()?.as_bytes().ok()
    }
}
