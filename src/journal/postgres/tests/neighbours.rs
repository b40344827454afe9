//! One row's trouble is no other's. A neighbour that waited for it would hang these tests.

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::Answer::{Done, Failed, Lost};
use super::*;
use crate::journal::postgres::table::{LARGE, RowId};

/// Asks for `swaps` in the midst of 100 inserts, and waits only for those.
async fn among_neighbours(
    store: &PostgresStore,
    swaps: Vec<Swap>,
) -> impl Future<Output = Vec<Answer>> + Unpin + use<> {
    let ask = |swap| store.swap(swap).map(answer);
    let neighbours = |range: std::ops::Range<u32>| range.map(insert).map(ask).collect::<Vec<_>>();
    let (before, swaps, after) = at_once(store, || {
        (neighbours(0..50), join_all(swaps.into_iter().map(ask)), neighbours(50..100))
    });
    for answered in join_all(before.into_iter().chain(after)).await {
        assert_eq!(answered, Done(Some(0)));
    }
    swaps
}

#[tokio::test]
async fn locked_rows_hold_up_nobody_even_on_one_connection() {
    let Some(Fixture { schema, store, proxy: _proxy }) = Fixture::with("&pool_max_conns=1").await
    else {
        return;
    };
    swap_all(&store, ["kept", "gone", "changed", "taken"].map(insert)).await;
    let lock = "BEGIN; UPDATE onceward_records SET key = key;
        UPDATE onceward_records SET revision = 5, record = replace(record, '7.0', '7.5')
        WHERE name = 'changed'";
    schema.run(lock).await;

    let swaps = vec![
        swap("kept", Some(0), Some(1)),
        swap("gone", Some(0), None),
        swap("changed", Some(0), None),
    ];
    let mut locked = among_neighbours(&store, swaps).await;

    assert_eq!(answer(store.swap(insert("taken")).await), Lost(Some(0)));
    assert!((&mut locked).now_or_never().is_none());
    schema.run("COMMIT").await;
    assert_eq!(locked.await, [Done(Some(1)), Done(None), Lost(Some(5))]);
}

#[tokio::test]
async fn an_insert_left_uncommitted_holds_up_only_its_own_name() {
    for (end, expected) in [("COMMIT", Lost(Some(3))), ("ROLLBACK", Done(Some(0)))] {
        let Some(Fixture { schema, proxy, store }) = Fixture::with("&pool_max_conns=1").await
        else {
            return;
        };
        store.swap(swap("a", None, Some(3))).await.unwrap();
        schema.run("CREATE TABLE aside AS TABLE onceward_records; TRUNCATE onceward_records").await;
        schema.run("BEGIN; INSERT INTO onceward_records TABLE aside").await;
        proxy.take_transactions();

        let mut blocked = among_neighbours(&store, vec![insert("a")]).await;

        assert!(proxy.take_transactions() < 80, "the neighbours still went in batches");
        assert!((&mut blocked).now_or_never().is_none());
        schema.run(end).await;
        assert_eq!(blocked.await, [expected]);
    }
}

#[tokio::test]
async fn a_row_that_the_server_refuses_fails_alone() {
    // The first fails its statement, and the second its commit.
    for when in ["NOT DEFERRABLE", "INITIALLY DEFERRED"] {
        let Some(Fixture { schema, proxy, store }) = Fixture::new().await else { return };
        let refuse = format!(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
             CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON onceward_records {when}
                 FOR EACH ROW WHEN (NEW.name = 'bad') EXECUTE FUNCTION refuse()"
        );
        schema.run(&refuse).await;

        let refused = among_neighbours(&store, vec![insert("bad"), insert("nul\0")]).await.await;

        assert!(refused.iter().all(|it| *it == Failed { may_have_written: false }));
        assert_eq!(schema.count("onceward_records").await, 100);
        assert!(proxy.take_transactions() < 80);
    }
}

#[tokio::test]
async fn a_large_row_is_written_and_read_apart() {
    let Some(Fixture { schema, proxy, store }) = Fixture::new().await else { return };
    // The large row takes until this session lets it go.
    let stall = "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT pg_try_advisory_xact_lock(hashtext(current_schema)) LOOP
                PERFORM pg_sleep(0.01);
            END LOOP;
            RETURN NEW;
        END $$;
        CREATE TRIGGER stall BEFORE INSERT ON onceward_records
            FOR EACH ROW WHEN (NEW.name = 'large') EXECUTE FUNCTION stall();
        SELECT pg_advisory_lock(hashtext(current_schema))";
    schema.run(stall).await;
    let payload = bytes::Bytes::from(vec![7; 16 * LARGE]);
    let large = edited(insert("large"), |_, small| *small = payload.clone());

    let large = among_neighbours(&store, vec![large]).await;
    schema.run("SELECT pg_advisory_unlock_all()").await;

    assert_eq!(large.await, [Done(Some(0))]);
    let rows = [id("large"), id(0)].map(|id| RowId::of(&id));
    let batch = super::super::table::read(&store.database, &rows, LARGE).await.unwrap();
    assert_eq!(
        batch.iter().flatten().map(|row| row.is_left_out()).collect::<Vec<_>>(),
        [true, false]
    );
    proxy.take_transactions();
    assert_eq!(store.read(&id("large")).await.unwrap().unwrap().entry.payload, payload);
    assert_eq!(proxy.take_transactions(), 2);
}

#[tokio::test]
async fn a_damaged_row_fails_only_its_own_read() {
    let Some(Fixture { schema, store, proxy: _proxy }) = Fixture::new().await else { return };
    swap_all(&store, (0..20).map(insert)).await;
    schema.run("UPDATE onceward_records SET record = '{' WHERE name = '10'").await;

    let reads: Vec<_> = at_once(&store, || (0..20).map(|n| store.read(&id(n))).collect());

    for (n, found) in join_all(reads).await.into_iter().enumerate() {
        assert_eq!(found.is_err(), n == 10);
    }
}
