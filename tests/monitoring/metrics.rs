//! What reaches the `metrics` recorder, and that the alerts and the docs name the same.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use metrics::set_default_local_recorder;
use onceward::testing::{ServerFault, TestServer};
use onceward::{Action, Admin, Contract, StatusCode};

use crate::recorder::Recorder;
use crate::support::clients::keyed;
use crate::support::outbox::AppDatabase;
use crate::{charge, leave_open};

const ALERTS: &str = include_str!("../../docs/alerts.yml");
const GUIDE: &str = include_str!("../../docs/monitoring.md");
const HOUR: Duration = Duration::from_secs(60 * 60);
const REFRESHED: &str = "onceward_gauges_refreshed_timestamp_seconds{store=shop,source=outbox}";

#[tokio::test]
async fn calls_and_attempts_are_counted_and_timed() {
    let recorder = Recorder::default();
    let _installed = set_default_local_recorder(&recorder);
    let server = TestServer::start().await;
    let client = keyed(server.url()).contract(Contract::stripe()).build().unwrap();

    let slow = Duration::from_millis(30);
    server.script([
        ServerFault::StatusBefore(StatusCode::TOO_MANY_REQUESTS),
        ServerFault::Delay(slow),
    ]);
    assert!(charge(&client, "a").send().await.unwrap().is_success());
    leave_open(&server, &client, "b").await;
    for customer in ["cus_1", "cus_2"] {
        let read = client.get(format!("/v1/customers/{customer}")).send().await;
        assert!(read.unwrap().is_success());
    }

    let origin = format!("origin={},", server.url());
    let values = recorder.values();
    let seen =
        values.iter().map(|(series, all)| format!("{} {}", series.replace(&origin, ""), all.len()));
    let expected = "\
onceward_attempt_duration_seconds{route=POST /v1/**} 3
onceward_attempt_duration_seconds{route=other} 2
onceward_attempts_total{route=POST /v1/**,status=2xx,fault=none,retry=true} 1
onceward_attempts_total{route=POST /v1/**,status=429,fault=none,retry=false} 1
onceward_attempts_total{route=POST /v1/**,status=none,fault=connection_lost,retry=false} 1
onceward_attempts_total{route=other,status=2xx,fault=none,retry=false} 2
onceward_call_duration_seconds{route=POST /v1/**,trigger=send} 2
onceward_call_duration_seconds{route=other,trigger=send} 2
onceward_calls_total{route=POST /v1/**,trigger=send,outcome=applied,error=none} 1
onceward_calls_total{route=POST /v1/**,trigger=send,outcome=unknown,error=AttemptsExhausted} 1
onceward_calls_total{route=other,trigger=send,outcome=none,error=none} 2";
    assert_eq!(seen.collect::<Vec<_>>().join("\n"), expected);
    let call = values
        [&format!("onceward_call_duration_seconds{{{origin}route=POST /v1/**,trigger=send}}")][0];
    let attempt =
        values[&format!("onceward_attempt_duration_seconds{{{origin}route=POST /v1/**}}")][1];
    assert!(slow.as_secs_f64() <= attempt && attempt <= call, "{attempt} of {call}");
}

async fn skip_to_next_refresh() {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(15)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn gauges_follow_the_databases_and_are_the_ones_that_alerts_and_docs_name() {
    let recorder = Recorder::default();
    let _installed = set_default_local_recorder(&recorder);
    let (server, database) = (TestServer::start().await, AppDatabase::sqlite().await.unwrap());
    let (journal, outbox) = (database.journal().await, database.outbox().await);
    let client = keyed(server.url()).journal(&journal).build().unwrap();
    leave_open(&server, &client, "open").await;
    let row = |name, delay| charge(&client, name).queue().delay(delay).encode().unwrap();
    database.commit([row("due", HOUR), row("later", 9 * HOUR)]).await;
    database.age_rows(3 * HOUR).await;
    database.age_records(HOUR).await;
    let gauges = async |index| {
        let names = [
            "open_operations",
            "oldest_open_operation_age_seconds",
            "outbox_rows",
            "outbox_due_rows",
            "outbox_rows_needing_attention",
            "outbox_lag_seconds",
            "outbox_oldest_row_age_seconds",
        ];
        let mut values = Vec::new();
        for name in names {
            let value = recorder.wait_for(&format!("onceward_{name}{{store=shop}}"), index).await;
            values.push(value as u64 / if name.ends_with("seconds") { HOUR.as_secs() } else { 1 });
        }
        values
    };

    let admin = Admin::new(&journal).with_outbox(outbox.clone());
    tokio::spawn(admin.report_metrics("shop"));
    assert_eq!(gauges(0).await, [1, 1, 2, 1, 0, 2, 3]);

    assert_eq!(client.recover().await.unwrap().applied(), 1);
    client
        .worker(outbox)
        .on_outcome(async |_| Err("broken".into()))
        .schedule([HOUR])
        .drain()
        .await
        .unwrap();
    // A slow machine may have refreshed them meanwhile.
    let counts =
        recorder.values().into_iter().filter(|(series, _)| series.ends_with("{store=shop}"));
    let next = counts.map(|(_, values)| values.len()).max().unwrap();
    skip_to_next_refresh().await;
    assert_eq!(gauges(next).await, [0, 0, 2, 0, 1, 0, 3]);
    let unheard = "onceward_operations_needing_attention{store=shop,state=unheard,obstacle=none}";
    assert_eq!(recorder.wait_for(unheard, 0).await, 1.0);
    let row = admin.find("due").await.unwrap().remove(0);
    admin.act(&row, Action::Discard).await.unwrap();
    let next = recorder.values()[unheard].len();
    skip_to_next_refresh().await;
    assert_eq!(recorder.wait_for(unheard, next).await, 0.0);

    let emitted = metric_names(&recorder.values().into_keys().collect::<String>());
    assert_eq!(recorder.described(), emitted);
    assert_eq!(metric_names(GUIDE), emitted);
    let in_alerts = metric_names(ALERTS);
    assert!(in_alerts.len() == 8 && in_alerts.is_subset(&emitted), "{in_alerts:?}");
    for alert in ALERTS.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(GUIDE.contains(alert), "the guide does not tell of {alert}");
    }
}

/// What the alerts go by, where a row is not sent and nobody need decide anything.
#[tokio::test]
async fn rows_that_a_provider_refuses_lag_and_are_counted_when_they_expire() {
    let recorder = Recorder::default();
    let _installed = set_default_local_recorder(&recorder);
    let (server, database) = (TestServer::start().await, AppDatabase::sqlite().await.unwrap());
    let (journal, outbox) = (database.journal().await, database.outbox().await);
    let client = keyed(server.url()).journal(&journal).build().unwrap();
    let drain = || client.worker(outbox.clone()).without_handler().schedule([9 * HOUR]).drain();
    server.keep_failing(ServerFault::StatusBefore(StatusCode::UNAUTHORIZED));
    database.commit([charge(&client, "a").valid_for(10 * HOUR).queue().encode().unwrap()]).await;
    drain().await.unwrap();
    database.age_rows(HOUR).await;

    tokio::spawn(outbox.report_metrics("shop"));
    tokio::spawn(Admin::new(&journal).report_metrics("shop"));
    assert!(recorder.wait_for("onceward_outbox_lag_seconds{store=shop}", 0).await >= 3600.0);
    assert_eq!(recorder.wait_for("onceward_journal_lacks_outbox{store=shop}", 0).await, 1.0);

    database.age_rows(10 * HOUR).await;
    drain().await.unwrap();
    let all: Vec<_> = recorder.values().into_keys().collect();
    let expired = "trigger=outbox,outcome=not_applied,error=Expired";
    assert!(all.iter().any(|series| series.contains(expired)), "{all:#?}");
}

fn metric_names(text: &str) -> BTreeSet<String> {
    let words = text.split(|char: char| !char.is_ascii_lowercase() && char != '_');
    words.filter(|word| word.starts_with("onceward_")).map(String::from).collect()
}

#[tokio::test]
async fn time_of_refresh_stands_still_while_the_database_fails() {
    let recorder = Recorder::default();
    let _installed = set_default_local_recorder(&recorder);
    let database = AppDatabase::sqlite().await.unwrap();
    let outbox = database.outbox().await;
    let began = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();

    tokio::spawn(outbox.report_metrics("shop"));
    assert_eq!(recorder.wait_for(REFRESHED, 0).await, 0.0);
    let first = recorder.wait_for(REFRESHED, 1).await;
    assert!(first >= began);

    database.run("ALTER TABLE onceward_outbox_jobs RENAME TO away").await;
    skip_to_next_refresh().await;
    assert_eq!(recorder.wait_for(REFRESHED, 2).await, first);

    database.run("ALTER TABLE away RENAME TO onceward_outbox_jobs").await;
    skip_to_next_refresh().await;
    assert!(recorder.wait_for(REFRESHED, 3).await > first);
}
