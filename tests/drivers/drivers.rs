//! Queuing and acknowledging inside the transactions of sqlx and diesel. The outbox's own suite has tokio-postgres
//! and rusqlite.

use std::sync::{Arc, Mutex};

use diesel::connection::SimpleConnection;
use diesel::sql_types::Text;
use diesel::{Connection as _, RunQueryDsl};
use onceward::testing::TestServer;
use onceward::{Admin, Client, Contract, Delivery, Outbox, Outcome, SqliteJournal};
use sqlx::Connection as _;
use tempfile::TempDir;

const ORDERS: &str = "CREATE TABLE orders (name text)";
const BODY: &[u8] = b"\0\xff'\"\\ $1 ?1";

/// Each order is written, and its charge queued twice, in one transaction.
struct Order {
    name: String,
    row: String,
    commit: bool,
}

struct Shop {
    /// The URL or the path of the app's database.
    database: String,
    outbox: Outbox,
    client: Client,
    admin: Admin,
    server: TestServer,
    _files: TempDir,
}

impl Shop {
    async fn on_postgres(schema: &str) -> Self {
        let url = std::env::var("ONCEWARD_POSTGRES_URL").expect("scripts/drivers runs this");
        let mut admin = sqlx::PgConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(&format!("CREATE SCHEMA {schema}")).execute(&mut admin).await.unwrap();
        let url = format!("{url}?options=-csearch_path%3D{schema}");
        Self::new(Outbox::postgres(&url).await.unwrap(), url, TempDir::new().unwrap()).await
    }

    async fn on_sqlite() -> Self {
        let files = TempDir::new().unwrap();
        let path = files.path().join("app.db").display().to_string();
        Self::new(Outbox::sqlite(&path).await.unwrap(), path, files).await
    }

    async fn new(outbox: Outbox, database: String, files: TempDir) -> Self {
        let server = TestServer::start().await;
        let journal = SqliteJournal::open(files.path().join("journal.db")).await.unwrap();
        let client = Client::builder(server.url())
            .contract(Contract::stripe())
            .journal(&journal)
            .configure_http(|http| http.no_proxy())
            .build()
            .unwrap();
        Self { database, outbox, client, admin: Admin::new(journal), server, _files: files }
    }

    fn orders(&self) -> [Order; 2] {
        [("abandoned", false), ("placed é'🧾", true)].map(|(name, commit)| {
            let charge = self.client.post("/v1/charges").operation(name).body(BODY);
            Order { name: name.into(), row: charge.queue().context("\0").encode().unwrap(), commit }
        })
    }

    /// Delivers the rows to a handler that commits nothing, and gives the receipt that it got.
    async fn deliver(&self) -> String {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let notes = Arc::clone(&heard);
        let worker =
            self.client.worker(self.outbox.clone()).on_outcome(async move |delivery: Delivery| {
                assert_eq!(
                    (delivery.name(), delivery.outcome()),
                    ("placed é'🧾", Outcome::Applied)
                );
                notes.lock().unwrap().push(delivery.receipt().to_owned());
                Err("it is acknowledged later".into())
            });
        worker.drain().await.unwrap();
        heard.lock().unwrap().pop().unwrap()
    }

    /// The acknowledgement has committed, so no handler hears it again.
    async fn assert_only_the_committed_order_is_charged(self) {
        let worker = self.client.worker(self.outbox.clone());
        let worker = worker.on_outcome(async |_| Err("it was heard again".into()));
        let mut rows = self.outbox.rows();
        while let Some(row) = rows.next().await {
            row.unwrap().retry(&self.admin).await.unwrap();
        }
        worker.drain().await.unwrap();

        let [request] = &self.server.requests()[..] else { panic!("not one request") };
        assert_eq!(request.body(), BODY);
        assert!(self.outbox.rows().next().await.is_none());
    }
}

/// Whether each acknowledging transaction is to commit, and whether its statement then succeeds.
const ACKNOWLEDGEMENTS: [(bool, bool); 3] = [(false, true), (true, true), (true, false)];

// Macros, since the bounds that cover both databases of either library are longer than the code.
macro_rules! check_out_with_sqlx {
    ($shop:expr, $connection:ty, $insert:expr, $acknowledge:expr) => {
        let mut app = <$connection>::connect(&$shop.database).await.unwrap();
        sqlx::query(ORDERS).execute(&mut app).await.unwrap();
        for Order { name, row, commit } in $shop.orders() {
            let mut tx = app.begin().await.unwrap();
            let order = sqlx::query("INSERT INTO orders VALUES ($1)").bind(name);
            order.execute(&mut *tx).await.unwrap();
            for _ in 0..2 {
                sqlx::query($insert).bind(&row).execute(&mut *tx).await.unwrap();
            }
            if commit { tx.commit().await } else { tx.rollback().await }.unwrap();
        }
        let receipt = $shop.deliver().await;
        for (commit, is_news) in ACKNOWLEDGEMENTS {
            let mut tx = app.begin().await.unwrap();
            sqlx::query("INSERT INTO orders VALUES ('paid')").execute(&mut *tx).await.unwrap();
            let acknowledged = sqlx::query($acknowledge).bind(&receipt).execute(&mut *tx).await;
            assert_eq!(acknowledged.is_ok(), is_news, "{acknowledged:?}");
            if commit && is_news { tx.commit().await } else { tx.rollback().await }.unwrap();
        }
        assert_eq!(sqlx::query("SELECT * FROM orders").fetch_all(&mut app).await.unwrap().len(), 2);
    };
}

macro_rules! check_out_with_diesel {
    ($shop:expr, $connection:ty, $insert:expr, $acknowledge:expr) => {
        let mut app = <$connection>::establish(&$shop.database).unwrap();
        app.batch_execute(ORDERS).unwrap();
        for Order { name, row, commit } in $shop.orders() {
            let ended = app.transaction(|tx| {
                diesel::sql_query("INSERT INTO orders VALUES ($1)")
                    .bind::<Text, _>(name)
                    .execute(tx)?;
                for _ in 0..2 {
                    diesel::sql_query($insert).bind::<Text, _>(&row).execute(tx).unwrap();
                }
                if commit { Ok(()) } else { Err(diesel::result::Error::RollbackTransaction) }
            });
            assert_eq!(ended.is_ok(), commit, "{ended:?}");
        }
        let receipt = $shop.deliver().await;
        for (commit, is_news) in ACKNOWLEDGEMENTS {
            let ended = app.transaction(|tx| {
                diesel::sql_query("INSERT INTO orders VALUES ('paid')").execute(tx)?;
                diesel::sql_query($acknowledge).bind::<Text, _>(&receipt).execute(tx)?;
                if commit { Ok(()) } else { Err(diesel::result::Error::RollbackTransaction) }
            });
            assert_eq!(ended.is_ok(), commit && is_news, "{ended:?}");
        }
        assert_eq!(diesel::sql_query("DELETE FROM orders").execute(&mut app), Ok(2));
    };
}

#[tokio::test]
async fn sqlx_on_postgres() {
    let shop = Shop::on_postgres("by_sqlx").await;
    check_out_with_sqlx!(
        shop,
        sqlx::PgConnection,
        Outbox::POSTGRES_INSERT,
        Outbox::POSTGRES_ACKNOWLEDGE
    );
    shop.assert_only_the_committed_order_is_charged().await;
}

#[tokio::test]
async fn sqlx_on_sqlite() {
    let shop = Shop::on_sqlite().await;
    check_out_with_sqlx!(
        shop,
        sqlx::SqliteConnection,
        Outbox::SQLITE_INSERT,
        Outbox::SQLITE_ACKNOWLEDGE
    );
    shop.assert_only_the_committed_order_is_charged().await;
}

#[tokio::test]
async fn diesel_on_postgres() {
    let shop = Shop::on_postgres("by_diesel").await;
    check_out_with_diesel!(
        shop,
        diesel::PgConnection,
        Outbox::POSTGRES_INSERT,
        Outbox::POSTGRES_ACKNOWLEDGE
    );
    shop.assert_only_the_committed_order_is_charged().await;
}

#[tokio::test]
async fn diesel_on_sqlite() {
    let shop = Shop::on_sqlite().await;
    check_out_with_diesel!(
        shop,
        diesel::SqliteConnection,
        Outbox::SQLITE_INSERT,
        Outbox::SQLITE_ACKNOWLEDGE
    );
    shop.assert_only_the_committed_order_is_charged().await;
}
