//! Restarts, broken connections and statements that nobody waits for.

use std::time::Duration;

use onceward::testing::ServerFault::{LoseAck, StatusBefore};
use onceward::testing::TestServer;
use onceward::{ErrorKind, Outcome, StatusCode};

use super::client;
use super::proxy::Proxy;
use crate::fixture::{assert_ends, charge, eventually, leave_open, names, send_all};
use crate::support::clients::fast;
use crate::support::postgres::{self, Cluster, Schema};

/// Longer than the journal trusts an idle connection.
const A_WHILE: Duration = Duration::from_millis(600);

#[tokio::test]
async fn a_crash_loses_no_claim_and_fails_no_later_call() {
    let Some(cluster) = Cluster::new() else { return };
    let server = TestServer::start().await;
    let url = format!("{}?options=-csynchronous_commit%3Doff", cluster.url());
    let client = client(&server, &url).await;
    let charges = |range: std::ops::Range<u32>| range.map(|n| charge(&client, &n.to_string()));
    send_all(charges(0..20)).await;
    leave_open(&server, LoseAck, charges(20..40)).await;

    cluster.crash();
    cluster.start();
    tokio::time::sleep(A_WHILE).await;

    for result in send_all(charges(0..60)).await {
        assert!(result.unwrap().is_success());
    }
    assert_eq!(server.effects(), 60);
}

#[tokio::test]
async fn nothing_is_sent_while_the_database_is_down() {
    let Some(cluster) = Cluster::new() else { return };
    let server = TestServer::start().await;
    let client = client(&server, &cluster.url()).await;
    assert!(charge(&client, "before").send().await.unwrap().is_success());

    cluster.crash();
    for name in ["before", "during"] {
        assert_ends(charge(&client, name).send().await, ErrorKind::Journal, Outcome::Unknown);
    }
    assert_eq!(server.requests().len(), 1);

    cluster.start();
    for name in ["before", "during"] {
        assert!(charge(&client, name).send().await.unwrap().is_success());
    }
    assert_eq!(server.effects(), 2);
}

#[tokio::test]
async fn a_connection_that_died_in_silence_fails_no_call() {
    let Some(schema) = Schema::new().await else { return };
    let (server, proxy) = (TestServer::start().await, Proxy::to(&schema.url).await);
    let client = client(&server, &proxy.url).await;
    send_all((0..8).map(|n| charge(&client, &n.to_string()))).await;

    proxy.forget_connections();
    tokio::time::sleep(A_WHILE).await;

    assert!(charge(&client, "a").send().await.unwrap().is_success());
}

#[tokio::test]
async fn a_claim_whose_ack_is_lost_is_released_and_nothing_is_sent() {
    let Some(schema) = Schema::new().await else { return };
    let (server, proxy) = (TestServer::start().await, Proxy::to(&schema.url).await);
    let client = client(&server, &proxy.url).await;

    for call in [charge(&client, "a"), client.post("/charges")] {
        proxy.lose_ack_after(0);
        assert_ends(call.send().await, ErrorKind::Journal, Outcome::NotApplied);
    }

    assert!(server.requests().is_empty());
    assert_eq!(schema.count("onceward_records").await, 0);
}

#[tokio::test]
async fn no_lost_ack_causes_a_second_effect_or_a_false_report() {
    let Some(schema) = Schema::new().await else { return };
    let proxy = Proxy::to(&schema.url).await;
    let refused = Some(StatusBefore(StatusCode::UNAUTHORIZED));
    let stories = [
        vec![None],
        vec![refused, None],
        vec![Some(LoseAck), None],
        vec![Some(LoseAck), refused, None],
    ];
    for story in stories {
        // Every commit of the story in turn, until there is none left to lose.
        for commit in 0.. {
            let server = TestServer::start().await;
            let client = client(&server, &proxy.url).await.scoped(format!("{story:?} {commit}"));
            proxy.lose_ack_after(commit);
            for &fault in &story {
                server.script([fault]);
                let outcome = match charge(&client, "a").retry(fast().max_attempts(1)).send().await
                {
                    Ok(response) if response.is_success() => Outcome::Applied,
                    Ok(_) => Outcome::NotApplied,
                    Err(error) => error.outcome(),
                };
                let truth = [Outcome::NotApplied, Outcome::Applied][server.effects()];
                assert!([truth, Outcome::Unknown].contains(&outcome), "{story:?} {commit}");
                if outcome == Outcome::NotApplied {
                    assert!(names(client.pending()).await.is_empty(), "recovery would send it");
                }
            }
            let lost = proxy.has_lost_it();
            server.heal();
            assert!(charge(&client, "a").send().await.unwrap().is_success());
            assert_eq!(server.effects(), 1, "{story:?} {commit}");
            if !lost {
                assert_eq!(commit, 2 * story.len(), "each run commits twice");
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_call_that_waited_for_a_connection_is_recovered_as_soon_as_it_has_ended() {
    let Some(schema) = Schema::new().await else { return };
    let server = TestServer::start().await;
    let client = client(&server, &format!("{}&pool_max_conns=1", schema.url)).await;
    schema.run("BEGIN; LOCK onceward_records").await;

    let calls = ["a", "b"].map(|name| charge(&client, name));
    tokio::join!(leave_open(&server, LoseAck, calls), schema.run("SELECT pg_sleep(2); COMMIT"));

    assert_eq!(client.recover().await.unwrap().applied(), 2);
}

#[tokio::test]
async fn a_call_dropped_during_its_claim_frees_the_name_and_blocks_nobody() {
    let Some(schema) = Schema::new().await else { return };
    let server = TestServer::start().await;
    let client = client(&server, &schema.url).await;
    // The claim of "slow" waits for a lock, and deletions are noted.
    let trap = "
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_advisory_xact_lock(hashtext(current_schema));
            RETURN NEW;
        END $$;
        CREATE TRIGGER stall BEFORE INSERT ON onceward_records
            FOR EACH ROW WHEN (NEW.name = 'slow') EXECUTE FUNCTION stall();
        CREATE TABLE released (name text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO released VALUES (OLD.name);
            RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER DELETE ON onceward_records FOR EACH ROW EXECUTE FUNCTION note()";
    schema.run(trap).await;
    let lock = postgres::connect(&schema.url).await;
    lock.batch_execute("SELECT pg_advisory_lock(hashtext(current_schema))").await.unwrap();
    let waiting = "pg_locks WHERE NOT granted AND objid = hashtext(current_schema)::oid";
    tokio::select! {
        result = charge(&client, "slow").send() => panic!("it ended: {result:?}"),
        () = eventually(async || schema.count(waiting).await == 1) => {}
    }

    assert!(charge(&client, "other").send().await.unwrap().is_success());
    drop(lock);

    eventually(async || schema.count("released WHERE name = 'slow'").await == 1).await;
    assert!(client.status("slow").await.unwrap().is_none());
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn a_claim_that_stopped_waiting_for_the_standby_sends_nothing() {
    let Some(cluster) = Cluster::new() else { return };
    let (server, sql) = (TestServer::start().await, postgres::connect(&cluster.url()).await);
    let quiet = format!("{}?options=-cclient_min_messages%3Derror", cluster.url());
    let client = client(&server, &quiet).await;
    sql.batch_execute("ALTER SYSTEM SET synchronous_standby_names = absent").await.unwrap();
    cluster.crash();
    cluster.start();
    tokio::time::sleep(A_WHILE).await;

    let sql = postgres::connect(&cluster.url()).await;
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let keep_cancelling = async {
        loop {
            sql.batch_execute(cancel).await.unwrap();
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let error = tokio::select! {
        ended = charge(&client, "a").send() => ended.unwrap_err(),
        never = keep_cancelling => never,
    };

    assert!(error.to_string().contains("standby was cancelled"), "{error}");
    assert!(server.requests().is_empty());
}
