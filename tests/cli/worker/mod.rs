//! `onceward worker`, on rows that were queued in SQL.

mod config;
mod credentials;
mod look_ups;
mod python;
mod running;
mod tls;

use onceward::testing::TestServer;
use tokio::process::Command;

use crate::command::{Ran, Scratch, finish, onceward};
use crate::support::outbox::AppDatabase;

/// Short waits, for the end of an `[[api]]`'s own fields.
const BRISK: &str = "schedule = ['1ms']\npoll_every = '20ms'\nlease = '2s'";

struct App {
    server: TestServer,
    database: AppDatabase,
    config: Scratch,
}

impl App {
    async fn new(settings: &str) -> Self {
        Self::on(AppDatabase::sqlite().await.unwrap(), settings).await
    }

    /// `settings` follow the `base_url` of the first `[[api]]`.
    async fn on(database: AppDatabase, settings: &str) -> Self {
        let server = TestServer::start().await;
        let app = Self { server, database, config: Scratch::new("worker.toml", "") };
        app.configure(settings);
        app.database.outbox().await;
        app
    }

    fn configure(&self, settings: &str) {
        let text = format!("[[api]]\nbase_url = '{}'\n{BRISK}\n{settings}", self.server.url());
        std::fs::write(self.config.path(), text).unwrap();
    }

    /// A file beside the config.
    fn write(&self, name: &str, text: &str) {
        std::fs::write(std::path::Path::new(self.config.path()).with_file_name(name), text)
            .unwrap();
    }

    /// A `url` that is a path is the server's.
    async fn queue(&self, name: &str, url: &str, more: &[(&str, &str)]) {
        let url = if url.starts_with('/') { [self.server.url(), url].concat() } else { url.into() };
        let fields = [&[("name", name), ("url", &url)], more].concat();
        let list = |item: fn(&(&str, &str)) -> String| {
            fields.iter().map(item).collect::<Vec<_>>().join(", ")
        };
        let sql = if self.database.is_sqlite() {
            let (names, values) = (list(|it| it.0.into()), list(|it| format!("'{}'", it.1)));
            format!("INSERT INTO onceward_queue ({names}) VALUES ({values})")
        } else {
            format!("SELECT onceward_queue({})", list(|it| format!("{} => '{}'", it.0, it.1)))
        };
        self.database.run(&sql).await;
    }

    fn worker(&self) -> Command {
        let [outbox, _] = self.database.places();
        let mut worker = onceward(&["worker", "--outbox", &outbox, "--config", self.config.path()]);
        worker.envs([("TOKEN", "sk_test_hunter2"), ("ACME", "acme:hunter2")]);
        worker
    }

    async fn drain(&self) -> Ran {
        let ran = finish(self.worker().arg("--drain")).await;
        assert!(ran.code == 0 && !ran.stderr.contains("hunter2"), "{ran:#?}");
        ran
    }

    /// Drains until `condition` holds for a row of `onceward_outcomes`.
    async fn drain_until(&self, condition: &str) -> Ran {
        for _ in 0..100 {
            let ran = self.drain().await;
            if self.outcomes(condition).await > 0 {
                return ran;
            }
        }
        panic!("no outcome has {condition}: {:#?}", self.drain().await);
    }

    async fn outcomes(&self, condition: &str) -> i64 {
        self.database.count(&format!("onceward_outcomes WHERE {condition}")).await
    }

    async fn listing(&self) -> String {
        crate::command::run(&["outbox", "list", "--outbox", &self.database.places()[0]])
            .await
            .stdout
    }

    /// Each request's path and the value of a header, sorted.
    fn seen(&self, header: &str) -> Vec<String> {
        let mut seen = Vec::new();
        for request in self.server.requests() {
            let value = request.headers().get(header).map_or("-", |it| it.to_str().unwrap());
            seen.push(format!("{} {value}", request.path()));
        }
        seen.sort();
        seen
    }
}
