//! What someone finds who has the files, or a dump of the tables.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::join_all;
use onceward::{Client, Finding, OperationState, RequestBuilder, StatusCode};
use serde_json::json;

use crate::site::{HOUR, Site};
use crate::support::keys::{K1, K2};
use crate::support::outbox::AppDatabase;

on_both_stores!(
    nothing_personal_is_stored_in_the_clear,
    rekeying_leaves_nothing_of_what_was_plain,
    an_erased_record_still_stops_a_second_effect,
);

const PLANTED: [&str; 9] = [
    "cus_in_the_path",
    "in_the_query_ada",
    "in-a-header-ada",
    "body.ada@example.com",
    "answer.ada@example.com",
    "note about Ada Lovelace",
    "context about Ada Lovelace",
    "handler failed for Ada Lovelace",
    "/payments/refund",
];

fn personal(client: &Client, name: &str) -> RequestBuilder {
    let request = client.post(format!("/customers/{}{}", PLANTED[0], PLANTED[8])).operation(name);
    request.query(&[("who", PLANTED[1])]).header("x-who", PLANTED[2]).body(PLANTED[3])
}

/// Leaves an answer, an open request, a note, and a row whose handler has failed.
async fn plant(site: &Site, client: &Client) {
    site.server.answer(StatusCode::CREATED, json!({ "email": PLANTED[4] }));
    assert!(personal(client, "applied").send().await.unwrap().is_success());
    site.leave_open(personal(client, "open")).await;
    site.leave_open(personal(client, "resolved")).await;
    let revision = client.status("resolved").await.unwrap().unwrap().revision();
    client.resolve("resolved", revision, Finding::applied(PLANTED[5])).await.unwrap();
    let row = personal(client, "queued").queue().context(PLANTED[6]).encode().unwrap();
    site.database.commit([row]).await;
    let worker = client.worker(site.outbox.clone()).schedule([HOUR]);
    worker.on_outcome(async |_| Err(PLANTED[7].into())).drain().await.unwrap();
}

async fn assert_whole(site: &Site, keys: &[&str]) {
    let client = site.client(keys).await;
    for name in ["applied", "open"] {
        assert!(personal(&client, name).send().await.unwrap().text().contains(PLANTED[4]));
    }
    assert_eq!(client.status("resolved").await.unwrap().unwrap().note(), Some(PLANTED[5]));
    let [row] = &site.rows(keys).await[..] else { panic!("not one row") };
    assert_eq!((row.state(), row.context()), (OperationState::Unheard, Some(PLANTED[6])));
    assert!(row.reason().unwrap().contains(PLANTED[7]), "{row:?}");
}

async fn raw(site: &Site) -> String {
    match &site.database {
        AppDatabase::Sqlite(file) => file.contents(),
        #[cfg(feature = "postgres")]
        AppDatabase::Postgres(schema) => {
            let dump = "SELECT concat(
                (SELECT string_agg(concat(t, record), '') FROM onceward_records t),
                (SELECT string_agg(t::text, '') FROM onceward_outbox_jobs t),
                (SELECT string_agg(request, '') FROM onceward_outbox_requests))";
            schema.sql.query_one(dump, &[]).await.unwrap().get(0)
        }
    }
}

/// Those that show as they are, in hex, or in base64 at any alignment.
fn found<'a>(raw: &str, secrets: &[&'a str]) -> Vec<&'a str> {
    let shows = |secret: &&str| {
        let base64 = (0..3).map(|skip| {
            let rest = &secret.as_bytes()[skip..];
            BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3])
        });
        base64.chain([secret.to_string(), hex::encode(secret)]).any(|form| raw.contains(&form))
    };
    secrets.iter().copied().filter(shows).collect()
}

/// The fingerprint of the request, and the checksum of its row.
fn digests(plain: &str) -> [&str; 2] {
    [r#""v1":""#, r#""sha256":""#].map(|label| &plain.split_once(label).unwrap().1[..64])
}

async fn nothing_personal_is_stored_in_the_clear(site: Site) {
    let database = AppDatabase::sqlite().await.unwrap();
    let control = Site { outbox: database.outbox().await, database, server: site.server };
    plant(&control, &control.client(&[]).await).await;
    let plain = raw(&control).await;
    let secrets = [&PLANTED[..], &digests(&plain)].concat();
    assert_eq!(found(&plain, &secrets), secrets);

    let site = Site { server: control.server, ..site };
    let client = site.client(&[K1]).await;
    plant(&site, &client).await;

    assert_eq!(found(&raw(&site).await, &secrets), [""; 0]);
    assert_whole(&site, &[K1]).await;
    assert_eq!(site.server.effects(), 8);
}

async fn rekeying_leaves_nothing_of_what_was_plain(site: Site) {
    let client = site.client(&[]).await;
    plant(&site, &client).await;
    // Answers of many sizes, so that sealing them moves rows between pages.
    for (round, copies) in [1, 30, 400, 3, 150].into_iter().enumerate() {
        site.server.answer(StatusCode::CREATED, json!({ "email": PLANTED[4].repeat(copies) }));
        let calls = (0..30).map(|n| personal(&client, &format!("{round}/{n}")).send());
        assert!(join_all(calls).await.iter().all(Result::is_ok));
    }
    let plain = raw(&site).await;
    let secrets = [&PLANTED[..], &digests(&plain)].concat();
    assert_eq!(found(&plain, &secrets), secrets);

    let admin = site.admin(&[K1]).await;
    assert_eq!((admin.rekey().await.unwrap(), site.outbox.rekey(&admin).await.unwrap()), (154, 1));
    if site.database.is_sqlite() {
        // For the app's own file. The journal's are still open, and get no help.
        site.database.run("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").await;
    }
    assert_eq!(found(&raw(&site).await, &secrets), [""; 0]);

    let admin = site.admin(&[K2, K1]).await;
    assert_eq!((admin.rekey().await.unwrap(), site.outbox.rekey(&admin).await.unwrap()), (154, 1));
    assert_eq!((admin.rekey().await.unwrap(), site.outbox.rekey(&admin).await.unwrap()), (0, 0));
    assert_whole(&site, &[K2]).await;
    assert_eq!(site.server.effects(), 154);
}

async fn an_erased_record_still_stops_a_second_effect(site: Site) {
    let client = site.client(&[K1]).await;
    // The second has had enough revisions for SQLite to erase it in place.
    site.leave_open(personal(&client, "late")).await;
    for name in ["at once", "late"] {
        assert!(personal(&client, name).send().await.unwrap().is_success());
        assert!(client.erase(name).await.unwrap());
    }
    assert_eq!(site.admin(&[K2, K1]).await.rekey().await.unwrap(), 2);

    let client = site.client(&[K2]).await;
    for name in ["at once", "late"] {
        let error = personal(&client, name).send().await.unwrap_err();
        assert_eq!(error.outcome(), onceward::Outcome::Applied, "{error}");
    }
    assert_eq!(site.counts(), (3, 2));
}
