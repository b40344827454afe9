//! An app that `scripts/upgrade` builds on release 0.2. It answers each line of its input, such as
//! `charge NAME` or `queue NAME`, with `ok` or an error.
//!
//! Usage: `old_app SERVER_URL JOURNAL OUTBOX`

use std::time::Duration;

use onceward::{BoxError, Client, Contract, Journal, Outbox, PostgresJournal, SqliteJournal};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, server, journal, outbox] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: old_app SERVER_URL JOURNAL OUTBOX".into());
    };
    let (journal, outbox): (Box<dyn Journal>, _) = if journal.contains("://") {
        (Box::new(PostgresJournal::connect(journal).await?), Outbox::postgres(outbox).await?)
    } else {
        (Box::new(SqliteJournal::open(journal).await?), Outbox::sqlite(outbox).await?)
    };
    let client = Client::builder(server)
        .contract(Contract::ietf(Duration::from_secs(24 * 60 * 60)))
        .journal(journal)
        .configure_http(|http| http.no_proxy())
        .build()?;
    for line in std::io::stdin().lines() {
        let line = line?;
        let (verb, name) = line.split_once(' ').ok_or("no name")?;
        let charge = client.post("/charges").operation(name).body(name.to_owned());
        let done = match verb {
            "queue" => outbox.push(charge.queue().encode()?).await.map_err(|it| it.to_string()),
            _ => charge.send().await.map(drop).map_err(|it| it.to_string()),
        };
        println!("{}", done.map_or_else(|error| error, |()| "ok".into()));
    }
    Ok(())
}
