//! The connection strings of other drivers, and the variables that go with them.

use std::io::ErrorKind::WouldBlock;
use std::net::TcpListener;

use onceward::{PostgresJournal, Url};

use crate::support::postgres::Schema;

const PASSWORD: &str = "it's";

/// A schema with a journal, and a role of the same name whose own path does not lead there.
struct Site {
    schema: Schema,
    port: String,
    /// Where nobody may connect.
    decoy: TcpListener,
}

impl Site {
    async fn new() -> Option<Self> {
        let schema = Schema::new().await?;
        schema.open().await;
        let name = &schema.name;
        let role = format!(
            "CREATE ROLE {name} LOGIN PASSWORD $${PASSWORD}$$; ALTER ROLE {name} SET search_path = '';
             GRANT USAGE ON SCHEMA {name} TO {name};
             GRANT ALL ON ALL TABLES IN SCHEMA {name} TO {name}"
        );
        schema.run(&role).await;
        let port = Url::parse(&schema.url).unwrap().port().unwrap().to_string();
        let decoy = TcpListener::bind("127.0.0.1:0").unwrap();
        decoy.set_nonblocking(true).unwrap();
        Some(Self { schema, port, decoy })
    }

    fn fill(&self, text: &str) -> String {
        let decoy = self.decoy.local_addr().unwrap().port().to_string();
        (text.replace("SERVER", "127.0.0.1:PORT/postgres").replace("PORT", &self.port))
            .replace("DECOY", &decoy)
            .replace("APP", &self.schema.name)
    }

    fn assert_the_decoy_was_left_alone(&self) {
        assert_eq!(self.decoy.accept().unwrap_err().kind(), WouldBlock);
    }
}

#[tokio::test]
async fn the_strings_of_other_drivers_lead_to_the_journal() {
    let Some(site) = Site::new().await else { return };
    for url in [
        "postgresql://APP:it's@SERVER?schema=APP&pool_timeout=5",
        "postgres://APP:it%27s@SERVER?search_path=none,APP&pool_min_conns=2",
        "jdbc:postgresql://SERVER?user=APP&password=it's&currentSchema=APP",
        "postgresql+asyncpg://APP:it's@SERVER?ssl=prefer&options=-csearch_path=APP",
        r"host=127.0.0.1 port=PORT user = APP  password='it\'s' dbname=postgres search_path='a, APP'",
    ] {
        PostgresJournal::connect_existing(site.fill(url)).await.expect(url);
    }
}

#[tokio::test]
async fn a_host_or_port_in_the_query_replaces_the_urls_own() {
    let Some(site) = Site::new().await else { return };
    let url = |place| site.fill(&format!("postgres://APP:it's@{place}&schema=APP"));

    PostgresJournal::connect(url("127.0.0.1:DECOY/postgres?port=PORT")).await.unwrap();
    let empty = tempfile::tempdir().unwrap();
    let socket = format!("127.0.0.1:DECOY/postgres?host={}", empty.path().display());
    let error = PostgresJournal::connect(url(&socket)).await.unwrap_err();

    assert!(error.to_string().contains("No such file"), "{error}");
    site.assert_the_decoy_was_left_alone();
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn variables_fill_in_a_login_but_never_lead_a_url_elsewhere() {
    let Some(site) = Site::new().await else { return };
    for (url, password, port) in [
        ("postgres://APP@SERVER?schema=APP", PASSWORD, "DECOY"),
        ("postgres://APP:it's@SERVER?schema=APP", "wrong", "DECOY"),
        ("postgres://?schema=APP", PASSWORD, "PORT"),
        ("search_path=APP user=APP", PASSWORD, "PORT"),
    ] {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_onceward"));
        command.args(["pending", "--journal", &site.fill(url)]);
        command.envs([
            ("PGHOST", "127.0.0.1"),
            ("PGDATABASE", "postgres"),
            ("PGPASSWORD", password),
        ]);
        command.envs([("PGPORT", site.fill(port)), ("PGUSER", site.fill("APP"))]);
        let output = command.output().await.unwrap();
        assert!(output.status.success(), "{url}: {output:?}");
    }
    site.assert_the_decoy_was_left_alone();
}
