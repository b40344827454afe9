//! The outboxes that release 0.2 left with rows in every state: each row ends as it would have.

use std::sync::Arc;

use onceward::testing::TestServer;
use onceward::{Admin, Journal, Migration, Obstacle, OperationState, Outbox, OutboxRow};

use crate::release_0_2::{BILLING, SHOP, client, databases};
use crate::support::outbox::AppDatabase;

const POSTGRES_INSERT_0_2: &str = "
    WITH request AS (INSERT INTO onceward_outbox_requests (request) VALUES ($1::text) RETURNING id)
    INSERT INTO onceward_outbox (id, queued, due, format, size, origin, scope, name)
    SELECT id, statement_timestamp(), statement_timestamp() + delay_ms * interval '1 millisecond',
           format, octet_length($1::text), origin, scope, name
    FROM request, json_to_record($1::text::json)
         AS fields (format integer, origin text, scope text, name text, delay_ms bigint)";

async fn rows(admin: &Admin) -> Vec<OutboxRow> {
    let (mut rows, mut all) = (admin.rows().unwrap(), Vec::new());
    while let Some(row) = rows.next().await {
        all.push(row.unwrap());
    }
    all
}

async fn every_row_ends(database: &AppDatabase, journal: Arc<dyn Journal>) {
    let (server, outbox) = (TestServer::start().await, database.outbox().await);
    let admin = Admin::new(&journal).with_outbox(outbox.clone());
    let mut old_keys = Vec::new();
    for row in rows(&admin).await {
        if row.name().starts_with("row-in-doubt") || row.name() == "row-killed" {
            old_keys.push((row.name().to_owned(), row.operation(&admin).await.unwrap().unwrap()));
        }
    }
    assert_eq!((rows(&admin).await.len(), old_keys.len()), (19, 4));

    let drain = async |base| {
        let client = client(base, &server).journal(&journal).build().unwrap();
        client.worker(outbox.clone()).all_scopes().without_handler().drain().await.unwrap();
    };
    drain(BILLING).await;
    assert_eq!(
        server.requests().iter().map(|it| it.path()).collect::<Vec<_>>(),
        ["/billing/charges"]
    );
    drain(SHOP).await;

    let requests = server.requests();
    let sent = |name: &str| {
        let mut own = requests
            .iter()
            .filter(|it| String::from_utf8_lossy(it.body()).contains(&format!("\"{name}\"")));
        own.next()
            .filter(|_| own.next().is_none())
            .unwrap_or_else(|| panic!("{name} was not sent once"))
    };
    for (name, record) in &old_keys {
        assert_eq!(sent(name).key(), record.key(), "{name}");
    }
    assert_eq!(sent("row-vendor-token").headers()["x-auth-token"], "vendor-secret-1");
    assert_eq!(sent("row-api-key").query(), Some("api_key=query-secret-1"));
    assert_eq!(sent("row-in-doubt-tenant").headers()["x-tenant-id"], "a");
    let outcomes = async |outcome| {
        database.count(&format!("onceward_outcomes WHERE outcome = '{outcome}'")).await
    };
    // One had been applied, and its handler had failed.
    assert_eq!(
        (requests.len(), outcomes("applied").await, outcomes("not_applied").await),
        (11, 12, 1)
    );

    let left = rows(&admin).await;
    let stuck = |obstacle| (OperationState::Stuck, Some(obstacle));
    assert_eq!(
        left.iter().map(|it| (it.name(), (it.state(), it.obstacle()))).collect::<Vec<_>>(),
        [
            ("row-paused", stuck(Obstacle::Paused)),
            ("row-stuck", stuck(Obstacle::NotRepeatable)),
            ("row-too-old-stuck", stuck(Obstacle::Unaccounted)),
            ("row-unreadable", (OperationState::Unreadable, None)),
            ("row-delayed", (OperationState::Queued, None)),
            ("row-too-old", stuck(Obstacle::Unaccounted)),
        ]
    );
}

#[tokio::test]
async fn every_plain_row_ends_and_open_ones_under_their_old_keys() {
    for database in databases("plain").await {
        every_row_ends(&database, database.journal().await).await;
    }
}

#[cfg(feature = "encryption")]
#[tokio::test]
async fn sealed_rows_migrate_without_keys_and_mark_the_outbox() {
    use crate::support::keys::{K1, open_with_keys};
    for database in databases("sealed").await {
        let plain = crate::support::clients::keyed(SHOP).build().unwrap();
        let plain = plain.post("/charges").operation("a").queue().encode().unwrap();
        assert!(
            database.outbox().await.push(plain).await.unwrap_err().to_string().contains("sealed")
        );
        every_row_ends(&database, open_with_keys(&database.places()[1], &[K1]).await).await;
    }
}

#[tokio::test]
async fn looking_migrates_nothing_and_the_printed_script_does() {
    for database in databases("plain").await {
        let [place, _] = database.places();
        let look = async || {
            #[cfg(feature = "postgres")]
            if !database.is_sqlite() {
                return Outbox::postgres_as_is(&place).await;
            }
            Outbox::sqlite_as_is(&place).await
        };
        assert!(look().await.unwrap_err().to_string().contains("onceward migrate"));
        database.run(&Migration::of_outbox(&place).script().unwrap()).await;
        assert_eq!(look().await.unwrap().backlog().await.unwrap()[0].rows(), 19);
    }
}

#[tokio::test]
async fn a_migration_that_is_killed_leaves_the_old_outbox_whole() {
    const OLD_ROWS: &str = "
        SELECT name || ' ' || state || ' ' || turns || ' ' || due || ' ' || version || ' ' || request
        FROM onceward_outbox JOIN onceward_outbox_requests USING (id), onceward_outbox_format ORDER BY id";
    for database in databases("plain").await {
        let before = database.texts(OLD_ROWS).await;
        // After the new tables are made, and after the rows are moved.
        for step in [1, 2] {
            crate::migration::kill_migration(true, &database.places()[0], step).await;
            assert_eq!((database.texts(OLD_ROWS).await, 19), (before.clone(), before.len()));
            assert!(database.try_run("SELECT * FROM onceward_outbox_jobs").await.is_err());
        }
        every_row_ends(&database, database.journal().await).await;
    }
}

#[tokio::test]
async fn many_may_migrate_at_once() {
    for database in databases("plain").await {
        futures_util::future::join_all((0..6).map(|_| database.outbox())).await;
        assert_eq!(database.count("onceward_outbox_jobs").await, 19);
    }
}

#[tokio::test]
async fn the_insert_of_a_running_0_2_app_fails_or_is_delivered() {
    let text = std::fs::read_to_string(crate::fixture("outbox_rows_1.jsonl")).unwrap();
    let text = text.lines().next().unwrap();
    for database in databases("plain").await {
        let insert = match database.is_sqlite() {
            true => format!("INSERT INTO onceward_outbox_requests (request) VALUES ('{text}')"),
            false => POSTGRES_INSERT_0_2.replace("$1", &format!("'{text}'")),
        };
        database.run(&insert).await;
        let outbox = database.outbox().await;
        let queued = 1 + usize::from(database.try_run(&insert).await.is_ok());
        let (mut rows, mut readable) = (outbox.rows().named("charge/é"), 0);
        while let Some(row) = rows.next().await {
            readable += usize::from(row.unwrap().state() == OperationState::Queued);
        }
        assert_eq!(
            (readable, database.count("onceward_outbox_requests").await),
            (queued, 19 + queued as i64)
        );
    }
}
