//! The outbox in the app's PostgreSQL database.
//!
//! Most of a worker's writes do not wait for the disk. If a crash of the server undoes one, the
//! journal answers the attempt that is repeated.

#[rustfmt::skip]
mod statements;

use std::fmt;
use std::time::Duration;

use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use self::statements::*;
pub(crate) use self::statements::{ACKNOWLEDGE, INSERT};
use super::stored::{Columns, escaped_json};
use super::{
    Binding, Change, Edit, Filter, Index, Lane, Lease, Listed, PAGE_BYTES, PAGE_ROWS, Polled,
    Refused, RowId, Stored, Table, TableFuture, Token, Update, millis,
};
use crate::db::postgres::{Commit, Content, Database, PostgresError, Transaction};
use crate::db::{Format, Opening, private_sql};
use crate::operation::{JournalError, JournalErrorKind};
use crate::outbox::Backlog;
use crate::outbox::presence::{Presence, Seen};
use crate::outbox::receipt::{Mark, as_column};
use crate::outbox::row::escape;
use crate::types::invalid::ConfigError;
use crate::types::runtime::{Runtime, Tokio};

const OUTCOMES_CLEARED_AT_ONCE: usize = 5000;
const LEASE_TRIES: usize = 3;

pub(crate) const SCHEMA: &str = concat!(
    include_str!("schema.sql"),
    include_str!("tables.sql"),
    include_str!("queue.sql"),
    private_sql!()
);

pub(crate) const FORMAT: Format = Format {
    noun: "outbox",
    version_table: "onceward_outbox_format",
    data_tables: &["onceward_outbox_jobs", "onceward_outbox_requests"],
    former_tables: &["onceward_outbox"],
    schema: SCHEMA,
    schema_name: "Outbox::POSTGRES_SCHEMA",
    migrations: &[concat!(
        include_str!("format_2_start.sql"),
        include_str!("tables.sql"),
        include_str!("queue.sql"),
        include_str!("format_2.sql"),
        private_sql!()
    )],
};

pub(crate) struct PostgresTable {
    database: Database,
    holds_unicode: bool,
}

enum Value {
    Plain(Box<dyn ToSql + Send + Sync>, Type),
    /// Text that the driver's log must not show.
    Private(String),
}

type Statement = (&'static str, Vec<Value>);

/// The table, and where it is.
pub(crate) async fn connect(
    url: &str,
    opening: Opening,
) -> Result<(PostgresTable, String), ConfigError> {
    let database = Database::connect(url, &FORMAT, &opening).await?;
    let place = database.place().to_owned();
    let mut table = PostgresTable { database, holds_unicode: false };
    let encoding =
        table.run(Commit::Nothing, vec![(HOLDS_UNICODE, vec![])], |row| row.flag(0)).await;
    table.holds_unicode = encoding.map_err(|why| ConfigError::new(why.to_string()))? == [true];
    Ok((table, place))
}

impl PostgresTable {
    /// Gives the rows of the last statement.
    async fn transaction(
        &self,
        commit: Commit,
        statements: &[Statement],
    ) -> Result<Vec<Row>, PostgresError> {
        let values = || statements.iter().flat_map(|(_, values)| values);
        let private: Vec<_> = values()
            .map(|value| {
                Content(if let Value::Private(text) = value { text.as_bytes() } else { b"" })
            })
            .collect();
        let values: Vec<(&(dyn ToSql + Sync), Type)> = values()
            .zip(&private)
            .map(|(value, private)| match value {
                Value::Plain(value, kind) => (&**value as _, kind.clone()),
                Value::Private(_) => (private as _, Type::TEXT),
            })
            .collect();
        let mut rest = &values[..];
        let statements: Vec<_> = statements
            .iter()
            .map(|(sql, own)| (*sql, rest.split_off(..own.len()).unwrap_or_default()))
            .collect();
        let transaction = Transaction { commit, lock_timeout: None, statements: &statements };
        Ok(self.database.run(transaction).await?.pop().unwrap_or_default())
    }

    fn run<T>(
        &self,
        commit: Commit,
        mut statements: Vec<Statement>,
        read: impl Fn(&Row) -> T + Send + 'static,
    ) -> TableFuture<'_, Vec<T>> {
        if statements.first().is_none_or(|(sql, _)| *sql != BY_SCAN) {
            statements.insert(0, (BY_INDEX, vec![]));
        }
        Box::pin(async move {
            Ok(self
                .transaction(commit, &statements)
                .await
                .map_err(failure)?
                .iter()
                .map(read)
                .collect())
        })
    }

    fn count(&self, commit: Commit, statements: Vec<Statement>) -> TableFuture<'_, u64> {
        let rows = self.run(commit, statements, |_| ());
        Box::pin(async { Ok(rows.await?.len() as u64) })
    }

    /// Leases rows, and gives back those whose twin was leased at the same moment.
    async fn take(
        &self,
        statement: impl Fn() -> Statement,
        Token(token): Token,
    ) -> Result<Vec<Stored>, JournalError> {
        for _ in 0..LEASE_TRIES {
            let as_of = Tokio.now();
            let mut taken =
                self.run(Commit::Relaxed, vec![statement()], move |row| row.stored(as_of)).await?;
            if taken.is_empty() {
                break;
            }
            let values = vec![array(&taken, Type::INT8_ARRAY, |row| row.id), number(token)];
            let yielded =
                self.run(Commit::Relaxed, vec![(YIELD_TO_TWINS, values)], |row| row.number(0));
            let yielded = yielded.await?;
            taken.retain(|row| !yielded.contains(&row.id));
            // Otherwise the twin may have yielded too.
            if !taken.is_empty() {
                return Ok(taken);
            }
        }
        Ok(Vec::new())
    }
}

impl Table for PostgresTable {
    fn insert(&self, text: String) -> TableFuture<'_, ()> {
        let inserted = self.count(Commit::Synced, vec![(INSERT, vec![Value::Private(text)])]);
        Box::pin(async { inserted.await.map(drop) })
    }

    fn poll(&self, origin: &str, scope: Option<&str>) -> TableFuture<'_, Polled> {
        let [from, to] = Lane::bounds(scope);
        let values = vec![escaped(origin), text(from), text(to)];
        let polled = self.run(Commit::Nothing, vec![(POLL, values)], |row| Polled {
            journal: row.text(0),
            admit_in: matches!(row.try_get(1), Ok(Some::<f64>(_))).then(|| row.duration(1)),
            lanes: row
                .try_get::<_, Vec<_>>(2)
                .unwrap_or_default()
                .into_iter()
                .map(Lane::parse)
                .collect(),
        });
        Box::pin(async { only(polled.await?) })
    }

    fn admit(&self, origin: &str) -> TableFuture<'_, u64> {
        // Synced, or after a crash another row could take a key while its holder is in flight.
        self.count(Commit::Synced, vec![(LOCK_ORDER_KEYS, vec![]), (ADMIT, vec![escaped(origin)])])
    }

    fn lease(
        &self,
        binding: &Binding,
        picks: &[(Lane, usize)],
        lease: Lease,
    ) -> TableFuture<'_, Vec<Stored>> {
        let (binding, picks) = (binding.clone(), picks.to_vec());
        let statement = move || {
            let mut values = bound(&binding);
            values.extend([
                array(&picks, Type::TEXT_ARRAY, |(lane, _)| lane.text.to_string()),
                array(&picks, Type::INT8_ARRAY, |&(_, rows)| rows as i64),
                number(lease.token.0),
                duration(lease.length),
            ]);
            (LEASE, values)
        };
        Box::pin(self.take(statement, lease.token))
    }

    fn lease_one(&self, row: RowId, lease: Lease) -> TableFuture<'_, Option<Stored>> {
        let statement =
            move || (LEASE_ONE, vec![number(row), number(lease.token.0), duration(lease.length)]);
        let taken = self.take(statement, lease.token);
        Box::pin(async { Ok(taken.await?.pop()) })
    }

    fn renew(&self, rows: &[RowId], lease: Lease) -> TableFuture<'_, ()> {
        let values = vec![ids(rows), number(lease.token.0), duration(lease.length)];
        let renewed = self.count(Commit::Relaxed, vec![(RENEW, values)]);
        Box::pin(async { renewed.await.map(drop) })
    }

    fn update(&self, updates: &[Update], token: Token) -> TableFuture<'_, Result<(), Refused>> {
        let receipts: Vec<_> =
            updates.iter().filter_map(|it| Some(&*it.receipt.as_ref()?.text)).collect();
        let has_receipts = !receipts.is_empty();
        let mut statements = vec![(BY_INDEX, vec![])];
        if has_receipts {
            let limit = if receipts.len() == 1 { LIMIT_TRIGGER } else { LIMIT_TRIGGERS };
            statements.extend([
                (limit, vec![]),
                (RECORD, vec![Value::Private(format!("[{}]", receipts.join(",")))]),
                (FIRE_DEFERRED_TRIGGERS, vec![]),
                (LIFT_LIMITS, vec![]),
            ]);
        }
        let has_key =
            updates.iter().any(|it| matches!(it.change, Change::Remove { has_key: true }));
        if has_key {
            statements.push((LOCK_ORDER_KEYS, vec![]));
        }
        statements.extend(changes(updates, token, has_key));
        let commit = if has_key { Commit::Synced } else { Commit::Relaxed };
        Box::pin(async move {
            match self.transaction(commit, &statements).await {
                Ok(_) => Ok(Ok(())),
                Err(error) if has_receipts && error.refusal().is_some() => {
                    Ok(Err(Refused(error.to_string())))
                }
                Err(error) => Err(failure(error)),
            }
        })
    }

    fn mark(&self, mark: &str) -> TableFuture<'_, Option<Mark>> {
        let marks = self.run(Commit::Nothing, vec![(MARK, vec![escaped(mark)])], |row| Mark {
            generation: row.number(0),
            newest_job: row.number(1),
            ended: row.flag(2),
        });
        Box::pin(async { Ok(marks.await?.pop()) })
    }

    fn bind(&self, binding: &Binding) -> TableFuture<'_, String> {
        let mut statements = bind(binding);
        statements.push((JOURNAL_OF, vec![escaped(&binding.origin)]));
        let bound = self.run(Commit::Synced, statements, |row| row.text(0).unwrap_or_default());
        Box::pin(async { only(bound.await?) })
    }

    fn heartbeat(&self, binding: &Binding, presence: &Presence) -> TableFuture<'_, bool> {
        let Presence { token, takes, breakers, stopped } = presence;
        let breakers = Value::Private(escaped_json(breakers));
        let mut statements = bind(binding);
        statements.extend([
            (HEARTBEAT, vec![number(token.0), text(escaped_json(takes)), breakers, flag(*stopped)]),
            (CLEAR_OLD_OUTCOMES, vec![number(OUTCOMES_CLEARED_AT_ONCE as i64)]),
        ]);
        let cleared = self.count(Commit::Synced, statements);
        Box::pin(async { Ok(cleared.await? == OUTCOMES_CLEARED_AT_ONCE as u64) })
    }

    fn edit(&self, edit: Edit) -> TableFuture<'_, u64> {
        let statements = match edit {
            Edit::Expedite(rows) => vec![(EXPEDITE, vec![ids(&rows)])],
            Edit::Reschedule { row, attempts, delay } => {
                vec![(RESCHEDULE, vec![number(row), number(attempts.into()), duration(delay)])]
            }
            Edit::Account(row) => {
                vec![(ACCOUNT, vec![ids(&[row]), plain(None::<i64>, Type::INT8)])]
            }
            Edit::Discard { row, attempts } => {
                vec![
                    (LOCK_ORDER_KEYS, vec![]),
                    (DISCARD, vec![number(row), number(attempts.into())]),
                ]
            }
            Edit::Rewrite { row, text: request, if_size, audience, reason, old_reason } => {
                let [reason, old] =
                    [reason, old_reason].map(|it| Value::Private(escape(&it).into()));
                let (request, if_size) = (Value::Private(request), plain(if_size, Type::INT8));
                vec![(REWRITE, vec![number(row), request, text(audience), reason, old, if_size])]
            }
            Edit::Rebind(binding) => vec![(BY_SCAN, vec![]), (REBIND, bound(&binding))],
            Edit::ClearOutcomes(Filter { origin, scope, name, .. }) => {
                let column = |it: &str| as_column(it, self.holds_unicode).into_owned();
                let values =
                    [origin, scope, name].map(|it| plain(it.as_deref().map(column), Type::TEXT));
                vec![(BY_SCAN, vec![]), (CLEAR_OUTCOMES, values.into())]
            }
            #[cfg(feature = "encryption")]
            Edit::Seal(sealed) => vec![(if sealed { SEAL } else { UNSEAL }, vec![])],
        };
        self.count(Commit::Synced, statements)
    }

    fn list(&self, filter: &Filter, after: RowId) -> TableFuture<'_, Vec<Listed>> {
        let sql = match filter.indexed() {
            Index::Name => LIST_NAMED,
            Index::Attention => LIST_NEEDING_ATTENTION,
            Index::Id => LIST,
        };
        let Filter { origin, scope, name, state, needs_attention } = filter;
        let texts =
            [origin.as_deref(), scope.as_deref(), name.as_deref(), state.map(|it| it.label())];
        let mut values =
            Vec::from(texts.map(|it| plain(it.map(|it| escape(it).into_owned()), Type::TEXT)));
        values.push(flag(*needs_attention));
        values.extend([after, PAGE_ROWS as i64, PAGE_BYTES as i64].map(number));
        let as_of = Tokio.now();
        self.run(Commit::Nothing, vec![(sql, values)], move |row| row.listed(as_of))
    }

    fn backlog(&self, by_scope: bool) -> TableFuture<'_, Vec<Backlog>> {
        self.run(
            Commit::Nothing,
            vec![(BY_SCAN, vec![]), (BACKLOG, vec![flag(by_scope)])],
            Row::backlog,
        )
    }

    fn workers(&self) -> TableFuture<'_, Vec<Seen>> {
        let seen = self.run(Commit::Nothing, vec![(WORKERS, vec![])], Row::seen);
        Box::pin(async { Ok(seen.await?.into_iter().flatten().collect()) })
    }

    fn journal_of(&self, origin: &str) -> TableFuture<'_, Option<String>> {
        let bound =
            self.run(Commit::Nothing, vec![(JOURNAL_OF, vec![escaped(origin)])], |row| row.text(0));
        Box::pin(async { Ok(bound.await?.pop().flatten()) })
    }

    fn holds_unicode(&self) -> bool {
        self.holds_unicode
    }
}

/// A statement for each kind of change that there is.
fn changes(updates: &[Update], token: Token, has_key: bool) -> impl Iterator<Item = Statement> {
    let (mut removed, mut released, mut put_back) = (Vec::new(), Vec::new(), Vec::new());
    for Update { id, route, change, .. } in updates {
        let route = route.as_deref().map(String::from);
        match change {
            Change::Remove { .. } => removed.push(*id),
            Change::Release { audience } => released.push((*id, route, audience)),
            Change::PutBack { wait, deadline, progress } => {
                put_back.push((*id, route, (*wait, *deadline), progress));
            }
        }
    }
    let remove = (!removed.is_empty()).then(|| {
        (if has_key { REMOVE_IN_ORDER } else { REMOVE }, vec![ids(&removed), number(token.0)])
    });
    let release = (!released.is_empty()).then(|| {
        let values = vec![
            array(&released, Type::INT8_ARRAY, |(id, ..)| *id),
            number(token.0),
            array(&released, Type::TEXT_ARRAY, |(_, route, _)| route.clone()),
            array(&released, Type::TEXT_ARRAY, |&(.., audience)| audience.clone()),
        ];
        (RELEASE, values)
    });
    let accounted: Vec<_> =
        put_back.iter().filter(|(.., it)| !it.unaccounted).map(|(id, ..)| *id).collect();
    let account =
        (!accounted.is_empty()).then(|| (ACCOUNT, vec![ids(&accounted), number(token.0)]));
    let put_back = (!put_back.is_empty()).then(|| {
        let values = vec![
            array(&put_back, Type::INT8_ARRAY, |(id, ..)| *id),
            number(token.0),
            array(&put_back, Type::TEXT_ARRAY, |(_, route, ..)| route.clone()),
            array(&put_back, Type::INT8_ARRAY, |&(.., (wait, _), _)| millis(wait)),
            array(&put_back, Type::INT8_ARRAY, |&(.., (_, deadline), _)| deadline.map(millis)),
            array(&put_back, Type::TEXT_ARRAY, |(.., it)| it.state.label()),
            array(&put_back, Type::TEXT_ARRAY, |(.., it)| it.obstacle_label()),
            array(&put_back, Type::TEXT_ARRAY, |(.., it)| escape(&it.reason).into_owned()),
            array(&put_back, Type::INT4_ARRAY, |(.., it)| it.attempts),
            array(&put_back, Type::INT4_ARRAY, |(.., it)| it.step),
            array(&put_back, Type::BOOL_ARRAY, |(.., it)| it.told),
        ];
        (PUT_BACK, values)
    });
    [remove, release, account, put_back].into_iter().flatten()
}

fn bind(binding: &Binding) -> Vec<Statement> {
    let seal = binding.seals.then(|| (SEAL_IF_BOUND, bound(binding)));
    [(BIND, bound(binding))].into_iter().chain(seal).collect()
}

fn bound(binding: &Binding) -> Vec<Value> {
    vec![escaped(&binding.origin), escaped(&binding.journal)]
}

fn plain(value: impl ToSql + Send + Sync + 'static, kind: Type) -> Value {
    Value::Plain(Box::new(value), kind)
}

fn text(text: String) -> Value {
    plain(text, Type::TEXT)
}

fn escaped(plain: &str) -> Value {
    text(escape(plain).into())
}

fn number(number: i64) -> Value {
    plain(number, Type::INT8)
}

fn duration(duration: Duration) -> Value {
    number(millis(duration))
}

fn flag(flag: bool) -> Value {
    plain(flag, Type::BOOL)
}

fn ids(rows: &[RowId]) -> Value {
    plain(rows.to_vec(), Type::INT8_ARRAY)
}

fn array<R, T: ToSql + Send + Sync + 'static>(
    rows: &[R],
    kind: Type,
    field: impl Fn(&R) -> T,
) -> Value {
    plain(rows.iter().map(field).collect::<Vec<_>>(), kind)
}

impl Columns for Row {
    fn number(&self, index: usize) -> i64 {
        let number = match *self.columns()[index].type_() {
            Type::INT4 => self.try_get::<_, Option<i32>>(index).map(|it| it.map(i64::from)),
            Type::FLOAT8 => self.try_get::<_, Option<f64>>(index).map(|it| it.map(|it| it as i64)),
            _ => self.try_get(index),
        };
        number.ok().flatten().unwrap_or(0)
    }

    fn flag(&self, index: usize) -> bool {
        self.try_get(index).unwrap_or(false)
    }

    fn bytes(&self, index: usize) -> Option<&[u8]> {
        self.try_get::<_, Option<&str>>(index).ok().flatten().map(str::as_bytes)
    }
}

fn only<T>(mut rows: Vec<T>) -> Result<T, JournalError> {
    rows.pop().ok_or_else(|| described(JournalErrorKind::Unavailable, "a statement gave no row"))
}

fn failure(error: PostgresError) -> JournalError {
    // Class 42 is a missing table, column or right, and class 23 a row that is refused.
    let lasting = |state: &SqlState| matches!(state.code().get(..2), Some("42" | "23"));
    match matches!(error, PostgresError::Login(_)) || error.refusal().is_some_and(lasting) {
        true => described(JournalErrorKind::NotConfigured, error),
        false => described(JournalErrorKind::Unavailable, error),
    }
}

fn described(kind: JournalErrorKind, why: impl fmt::Display) -> JournalError {
    JournalError::new(kind, format_args!("the outbox in PostgreSQL: {why}"))
}
