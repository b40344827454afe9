//! What cannot be opened is a clear error. It frees no name, and nothing is lost.

use onceward::{Client, ErrorKind, JournalError, JournalErrorKind, OperationState, Outcome};

use crate::site::{HOUR, Site, charge};
use crate::support::keys::{K1, K2, WRONG_K1};

on_both_stores!(
    a_record_without_its_key_is_an_error,
    a_changed_or_moved_record_is_an_error,
    an_earlier_revision_cannot_stand_for_a_later,
    a_row_without_its_key_is_listed_and_sent_later,
    a_changed_or_moved_row_is_not_sent,
    a_client_without_its_journals_keys_queues_nothing,
    a_sealed_journal_refuses_a_writer_without_keys_until_it_is_plain_again,
);

const BAD_RINGS: [(&[&str], &str); 3] = [
    (&[], "sealed with the key \"k1\", and no keys were given"),
    (&[K2], "sealed with the key \"k1\", which is not in the key ring"),
    (&[WRONG_K1], "the key is wrong, or the data was changed"),
];

#[track_caller]
fn assert_unreadable<T: std::fmt::Debug>(result: Result<T, JournalError>, why: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), JournalErrorKind::Unreadable, "{error}");
    assert!(error.to_string().contains(why), "{error}");
}

async fn assert_refused(site: &Site, client: &Client, name: &str, why: &str) {
    let (before, other) = (site.counts(), charge(client, name).body("another request"));
    for ended in [charge(client, name).send().await, other.send().await, client.resume(name).await]
    {
        let error = ended.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Journal, Outcome::Unknown));
        assert!(error.to_string().contains(why), "{error}");
    }
    assert_unreadable(client.status(name).await, why);
    assert_unreadable(client.forget(name).await, why);
    assert_unreadable(client.erase(name).await, why);
    assert_unreadable(client.cancel(&site.outbox, name).await, why);
    assert_eq!(site.counts(), before);
}

async fn a_record_without_its_key_is_an_error(site: Site) {
    let right = site.client(&[K1]).await;
    assert!(charge(&right, "applied").send().await.unwrap().is_success());
    site.leave_open(charge(&right, "open")).await;

    for (keys, why) in BAD_RINGS {
        let client = site.client(keys).await;
        for name in ["applied", "open"] {
            assert_refused(&site, &client, name, why).await;
            let found = site.admin(keys).await.find(name).await.unwrap().remove(0);
            assert_eq!(found.state(), OperationState::Unreadable);
            assert_unreadable(found.check(onceward::Action::Pause), why);
        }
        assert_unreadable(client.pending().next().await.unwrap(), why);
        assert_eq!(client.recover().await.unwrap().unreadable(), 1);
    }
    for name in ["applied", "open"] {
        assert!(charge(&right, name).send().await.unwrap().is_success());
    }
    assert_eq!(site.counts(), (3, 2));
}

async fn a_changed_or_moved_record_is_an_error(site: Site) {
    let client = site.client(&[K1]).await;
    assert!(charge(&client, "other").send().await.unwrap().is_success());
    let others = |columns| {
        format!("({columns}) = (SELECT {columns} FROM onceward_records WHERE name = 'other')")
    };
    let changes = [
        others("record"),
        others("payload"),
        others("record, payload, generation, revision"),
        "payload = substr(payload, 1, 0)".into(),
        "payload = substr(payload, 1, length(payload) - 1)".into(),
        "record = substr(record, 1, 100) || 'AAAA' || substr(record, 105)".into(),
        "revision = revision + 1".into(),
    ];
    for (n, change) in changes.iter().enumerate() {
        assert!(charge(&client, &n.to_string()).send().await.unwrap().is_success());
        site.tamper(&format!("UPDATE onceward_records SET {change} WHERE name = '{n}'")).await;
        assert_refused(&site, &client, &n.to_string(), "the data was changed").await;
    }
    for (name, record) in [("cut", "substr(record, 1, 81)"), ("bare", "'{' || substr(record, 21)")]
    {
        assert!(charge(&client, name).send().await.unwrap().is_success());
        site.tamper(&format!(
            "UPDATE onceward_records SET record = {record} WHERE name = '{name}'"
        ))
        .await;
        assert_refused(&site, &client, name, "damaged").await;
    }
}

async fn an_earlier_revision_cannot_stand_for_a_later(site: Site) {
    let client = site.client(&[K1]).await;
    let cases = [("record", "record"), ("payload", "payload"), ("both", "record, payload")];
    for (name, _) in cases {
        site.leave_open(charge(&client, name)).await;
    }
    site.tamper("CREATE TABLE earlier AS SELECT * FROM onceward_records").await;
    for (name, columns) in cases {
        assert!(charge(&client, name).send().await.unwrap().is_success());
        let earlier =
            format!("({columns}) = (SELECT {columns} FROM earlier WHERE name = '{name}')");
        site.tamper(&format!("UPDATE onceward_records SET {earlier} WHERE name = '{name}'")).await;
        assert_refused(&site, &client, name, "the data was changed").await;
    }
}

async fn a_row_without_its_key_is_listed_and_sent_later(site: Site) {
    let right = site.client(&[K1]).await;
    site.queue(&right, "a").await;

    for (keys, why) in BAD_RINGS {
        let client = site.client(keys).await;
        site.drain(&client).await;
        // Only a worker that has a key of that id so much as leases it.
        let tried = site.database.count("onceward_outbox_jobs WHERE state = 'unreadable'").await;
        assert_eq!(tried, i64::from(keys == [WRONG_K1]));
        let [row] = &site.rows(keys).await[..] else { panic!("not one row") };
        assert!(row.state() == OperationState::Unreadable && row.reason().unwrap().contains(why));
        let error = client.deliver(&site.outbox, "a").await.unwrap_err();
        assert!(error.outcome() == Outcome::Unknown && error.to_string().contains(why), "{error}");
        assert_unreadable(client.cancel(&site.outbox, "a").await, why);
        assert_unreadable(row.cancel(&site.admin(keys).await).await, why);
        site.database.age_rows(2 * HOUR).await;
    }
    assert_eq!(site.counts(), (0, 0));
    site.drain(&right).await;
    assert_eq!((site.counts(), site.rows(&[]).await.len()), ((1, 1), 0));
}

async fn a_changed_or_moved_row_is_not_sent(site: Site) {
    let client = site.client(&[K1]).await;
    let row = charge(&client, "a").valid_for(HOUR).queue().encode().unwrap();
    let changes = [
        (r#""name":"a""#, r#""name":"b""#),
        (r#""scope":"""#, r#""scope":"live""#),
        (r#""valid_ms":"#, r#""valid_ms":1"#),
        (r#""sealed_with":"k1","#, ""),
    ];
    site.database.commit(changes.map(|(from, to)| row.replace(from, to))).await;

    client
        .worker(site.outbox.clone())
        .all_scopes()
        .schedule([HOUR])
        .without_handler()
        .drain()
        .await
        .unwrap();

    let states: Vec<_> = site.rows(&[K1]).await.iter().map(|row| row.state()).collect();
    assert_eq!((&states[..], site.counts()), (&[OperationState::Unreadable; 4][..], (0, 0)));
}

async fn a_client_without_its_journals_keys_queues_nothing(site: Site) {
    let sealing = site.client(&[K1]).await;
    let queue = async |keys| charge(&site.client(keys).await, "b").queue().encode();
    site.leave_open(charge(&sealing, "a")).await;
    assert!(queue(&[]).await.unwrap_err().to_string().contains("the row would be plain"));
    assert!(charge(&sealing, "a").send().await.unwrap().is_success());
    assert!(queue(&[]).await.unwrap_err().to_string().contains("the row would be plain"));
    assert!(queue(&["plain", K1]).await.is_ok());
}

async fn a_sealed_journal_refuses_a_writer_without_keys_until_it_is_plain_again(site: Site) {
    // It was running before the first record was sealed.
    let keyless = site.client(&[]).await;
    site.leave_open(charge(&keyless, "plain")).await;
    assert!(charge(&site.client(&[K1]).await, "sealed").send().await.unwrap().is_success());

    let before = site.counts();
    for name in ["new", "plain"] {
        let error = charge(&keyless, name).send().await.unwrap_err();
        assert!(error.to_string().contains("this process has no keys"), "{error}");
    }
    let error = site.admin(&[]).await.prune_older_than(Default::default()).await.unwrap_err();
    assert_eq!((error.kind(), site.counts()), (JournalErrorKind::NotConfigured, before));

    site.admin(&["plain", K1]).await.rekey().await.unwrap();
    assert!(charge(&keyless, "new").send().await.unwrap().is_success());
}
