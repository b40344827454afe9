//! The operator's page on a million operations: its overview, and each list's first screen.
//!
//! The operations that have ended are copies of one record, made in SQL. On SQLite they share its
//! content.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use onceward::{Admin, Client, Filter, Journal, OperationState, Outbox, SqliteJournal};

use crate::contenders::keyed_client;
use crate::server::{self, PATH};
use crate::support::{charge, name, scaled, scratch};

const OPERATIONS: usize = 1_000_000;
const STUCK: usize = 1_000;
const SCOPES: usize = 200;
const SCREEN: usize = 50;
const RUNS: usize = 5;

enum Database {
    Sqlite {
        journal: rusqlite::Connection,
        app: rusqlite::Connection,
    },
    #[cfg(feature = "postgres")]
    Postgres(crate::postgres::Schema),
}

pub async fn run() {
    let directory = scratch();
    let paths = ["journal.db", "app.db"].map(|name| directory.path().join(name));
    let journal = SqliteJournal::open(&paths[0]).await.unwrap();
    let [records, app] = paths.each_ref().map(|path| rusqlite::Connection::open(path).unwrap());
    app.execute_batch("PRAGMA journal_mode = WAL; PRAGMA cache_size = -500000").unwrap();
    records.execute_batch("PRAGMA cache_size = -500000").unwrap();
    let outbox = Outbox::sqlite(&paths[1]).await.unwrap();
    measure("SQLite", &Database::Sqlite { journal: records, app }, journal, outbox).await;

    #[cfg(feature = "postgres")]
    if let Some(schema) = crate::postgres::Schema::create("").await {
        let (journal, outbox) = (schema.journal.clone(), Outbox::postgres(&schema.url).await);
        let database = Database::Postgres(schema);
        measure("PostgreSQL", &database, journal, outbox.unwrap()).await;
        if let Database::Postgres(schema) = database {
            schema.remove().await;
        }
    }
}

async fn measure(title: &str, database: &Database, journal: impl Journal, outbox: Outbox) {
    let (url, many) = (server::start(Duration::ZERO), scaled(OPERATIONS));
    let client = keyed_client(&url, &journal);
    let admin = Admin::new(&journal).with_outbox(outbox.clone());
    let charged = client.post(PATH).operation("charge/model").json(&charge()).send().await;
    assert!(charged.unwrap().is_success());
    database.copy_the_record(many).await;

    // After a rebind, a worker leaves each row stuck, and gives it an open record.
    let stuck = scaled(STUCK);
    let rows = (0..stuck).map(|n| row(&client.scoped(format!("tenant-{}", n % SCOPES)), &name()));
    join_all(rows.map(|row| outbox.push(row))).await.into_iter().for_each(Result::unwrap);
    assert_eq!(admin.rebind(&url).await.unwrap(), stuck as u64);
    client.worker(outbox).all_scopes().without_handler().drain().await.unwrap();
    database.tidy().await;
    println!("\n{title}: {many} operations that have ended, and {stuck} that are stuck");
    screens(&admin, &url, stuck).await;

    database.queue_copies(&row(&client.scoped("tenant-SCOPE"), "queued/NAME"), many).await;
    database.tidy().await;
    println!("\n{title}: the same, and {many} rows that are queued");
    screens(&admin, &url, stuck + many).await;
}

fn row(client: &Client, name: &str) -> String {
    client.post(PATH).operation(name).json(&charge()).queue().encode().unwrap()
}

async fn screens(admin: &Admin, origin: &str, rows: usize) {
    use OperationState::*;
    println!("  {:<40}{:>10}{:>10}{:>8}", "", "median ms", "most ms", "shown");
    time("overview", async || {
        let scopes = admin.summary().await.unwrap().scopes;
        assert_eq!(scopes.iter().map(|it| it.rows).sum::<u64>(), rows as u64);
        (scopes.len(), false)
    })
    .await;

    let list = async |label: &str, choose: &dyn Fn(&mut Filter)| {
        let mut filter = Filter::default();
        choose(&mut filter);
        time(label, async || {
            let mut listing = admin.list(filter.clone());
            let shown = listing.page(SCREEN).await.unwrap().len();
            (shown, shown < SCREEN && listing.position().is_some())
        })
        .await;
    };
    list("needs a person", &|it| it.needs_attention = true).await;
    for state in [Queued, Waiting, Stuck, Unheard, NotApplied] {
        list(&state.to_string(), &|it| it.state = Some(state)).await;
    }
    for (label, state) in [("unfinished", None), ("applied", Some(Applied))] {
        for (whose, origin, scope) in [
            ("", None, None),
            (", one API", Some(origin), None),
            (", an API that has none", Some("https://idle.example"), None),
            (", one scope", None, Some("tenant-7")),
            (", a scope that has none", Some(origin), Some("idle")),
        ] {
            let [origin, scope] = [origin, scope].map(|it| it.map(String::from));
            let choose = |it: &mut Filter| {
                (it.state, it.origin, it.scope) = (state, origin.clone(), scope.clone());
            };
            list(&format!("{label}{whose}"), &choose).await;
        }
    }
    for (label, text) in [("by name", "charge/777"), ("by key", "key-777"), ("not found", "x")] {
        list(label, &|it| it.name_or_key = Some(text.into())).await;
    }
}

/// `screen` says how many lines it shows, and whether it stopped short to be in time.
async fn time(label: &str, screen: impl AsyncFn() -> (usize, bool)) {
    let (mut times, mut shown) = (Vec::new(), (0, false));
    for _ in 0..RUNS {
        let started = Instant::now();
        shown = screen().await;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    let (median, most) = (times[RUNS / 2], times[RUNS - 1]);
    let more = if shown.1 { ", and \"Keep looking\"" } else { "" };
    println!("  {label:<40}{median:>10.1}{most:>10.1}{:>8}{more}", shown.0);
}

impl Database {
    /// Each copy has its own name, key and time. Any other column is the model's.
    async fn copy_the_record(&self, copies: usize) {
        let (columns, id, earlier): (Vec<String>, _, _) = match self {
            Self::Sqlite { journal, .. } => {
                let all = "SELECT name FROM pragma_table_info('onceward_records')";
                let mut all = journal.prepare(all).unwrap();
                let names = all.query_map([], |row| row.get(0)).unwrap();
                (names.map(Result::unwrap).collect(), "NULL", "n")
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => {
                let all = "SELECT attname::text FROM pg_attribute
                    WHERE attrelid = 'onceward_records'::regclass AND attnum > 0
                      AND attgenerated = '' AND NOT attisdropped";
                let names = schema.sql.query(all, &[]).await.unwrap();
                let names = names.iter().map(|row| row.get(0)).collect();
                (names, "sha256(n::text::bytea)", "n * interval '1 ms'")
            }
        };
        let value = |column: &String| match &**column {
            "id" => id.into(),
            "name" => "'charge/' || n".into(),
            "key" => "'key-' || n".into(),
            "scope" => format!("'tenant-' || (n % {SCOPES})"),
            "created" | "updated" => format!("{column} - {earlier}"),
            _ => column.clone(),
        };
        let values: Vec<_> = columns.iter().map(value).collect();
        let (columns, values, numbers) = (columns.join(", "), values.join(", "), numbers(copies));
        let insert = format!(
            "INSERT INTO onceward_records ({columns}) SELECT {values} FROM onceward_records, {numbers}"
        );
        match self {
            Self::Sqlite { journal, .. } => journal.execute_batch(&insert).unwrap(),
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => schema.sql.batch_execute(&insert).await.unwrap(),
        }
    }

    async fn queue_copies(&self, row: &str, copies: usize) {
        let copy = format!(
            r#"replace(replace($1, '/NAME"', '/' || n || '"'), '-SCOPE"', '-' || (n % {SCOPES}) || '"')"#
        );
        let numbers = numbers(copies);
        match self {
            Self::Sqlite { app, .. } => {
                let select = format!("SELECT {copy} FROM {numbers}");
                app.execute(&Outbox::SQLITE_INSERT.replace("VALUES (?1)", &select), [row]).unwrap();
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => {
                let insert = Outbox::POSTGRES_INSERT.replace("$1", &copy);
                schema.sql.execute(&format!("{insert} FROM {numbers}"), &[&row]).await.unwrap();
            }
        }
    }

    /// Or the database would do this while it is timed.
    async fn tidy(&self) {
        match self {
            Self::Sqlite { journal, app } => {
                for file in [journal, app] {
                    file.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
                }
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => {
                for chore in ["VACUUM ANALYZE", "CHECKPOINT"] {
                    schema.sql.batch_execute(chore).await.unwrap();
                }
            }
        }
    }
}

/// A table whose column `n` counts down from `count`, in the SQL of both databases.
fn numbers(count: usize) -> String {
    format!(
        "(WITH RECURSIVE down (n) AS (SELECT {count} UNION ALL SELECT n - 1 FROM down WHERE n > 1)
          SELECT n FROM down) AS numbers"
    )
}
