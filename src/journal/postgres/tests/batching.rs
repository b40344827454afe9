//! What shares a transaction, and that each gets its own answer.

use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::Answer::{Done, Failed, Lost};
use super::*;

#[tokio::test]
async fn a_lone_write_is_one_transaction() {
    let Some(Fixture { proxy, store, .. }) = Fixture::new().await else { return };

    for (from, to) in [(None, Some(0)), (Some(0), Some(1)), (Some(1), None)] {
        assert_eq!(answer(store.swap(swap("a", from, to)).await), Done(to));
        assert_eq!(proxy.take_transactions(), 1);
    }
}

#[tokio::test]
async fn waiting_writes_share_transactions_and_so_do_reads() {
    let Some(Fixture { schema, proxy, store }) = Fixture::new().await else { return };

    assert!(swap_all(&store, (0..256).map(insert)).await.iter().all(|it| *it == Done(Some(0))));
    assert!(proxy.take_transactions() <= 16);

    let mixed = |n: usize| match n % 5 {
        0 => (swap(n, Some(0), Some(1)), Done(Some(1))),
        1 => (swap(n, Some(0), None), Done(None)),
        2 => (swap(n, Some(5), None), Lost(Some(0))),
        3 => (insert(n), Lost(Some(0))),
        _ => (insert(n + 1000), Done(Some(0))),
    };
    let (swaps, expected): (Vec<_>, Vec<_>) = (0..255).map(mixed).unzip();
    assert_eq!(swap_all(&store, swaps).await, expected);
    assert!(proxy.take_transactions() <= 32);
    assert_eq!(schema.count("onceward_records WHERE payload = name::bytea").await, 256);

    let reads: Vec<_> = at_once(&store, || (0..256).map(|n| store.read(&id(n))).collect());
    for (n, found) in join_all(reads).await.into_iter().enumerate() {
        let payload = found.unwrap().map(|found| found.entry.payload);
        assert_eq!(payload, (n % 5 != 1).then(|| n.to_string().into()));
    }
    assert!(proxy.take_transactions() <= 16);
}

#[tokio::test]
async fn swaps_that_race_for_one_name_share_what_the_first_learns() {
    let Some(Fixture { proxy, store, .. }) = Fixture::new().await else { return };

    let answers = swap_all(&store, (0..200).map(|n| swap("b", None, Some(n)))).await;

    assert_eq!(answers[0], Done(Some(0)));
    assert!(answers[1..].iter().all(|it| *it == Lost(Some(0))));
    assert!(proxy.take_transactions() <= 3);
}

#[tokio::test]
async fn a_batch_whose_ack_is_lost_says_so_and_is_not_sent_again() {
    let Some(Fixture { schema, proxy, store }) = Fixture::new().await else { return };
    swap_all(&store, (0..100).map(insert)).await;
    let note = "CREATE SEQUENCE tries;
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM nextval('tries');
            RETURN NEW;
        END $$;
        CREATE TRIGGER note BEFORE UPDATE ON onceward_records
            FOR EACH ROW EXECUTE FUNCTION note()";
    schema.run(note).await;

    // These leave the revision as it is, so a repeat would write again.
    proxy.lose_ack_after(0);
    let answers = swap_all(&store, (0..100).map(|n| swap(n, Some(0), Some(0)))).await;

    let in_doubt = Failed { may_have_written: true };
    assert!(answers.contains(&in_doubt));
    assert!(answers.iter().all(|it| *it == in_doubt || *it == Done(Some(0))));
    assert_eq!(schema.count("tries WHERE last_value = 100").await, 1);
}

/// Three hosts write the same names in other orders. Another session changes one row in each
/// transaction, and waits for any lock.
#[tokio::test]
async fn hosts_neither_deadlock_nor_both_win_at_any_isolation() {
    const NAMES: usize = 12;
    const SEED: u64 = 1;
    for isolation in ["read%5C%20committed", "repeatable%5C%20read", "serializable"] {
        let more =
            format!("%20-cdeadlock_timeout%3D1%20-cdefault_transaction_isolation%3D{isolation}");
        let Some(Fixture { schema, proxy, store }) = Fixture::with(&more).await else { return };
        let dawdle = "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                PERFORM pg_sleep(0.001);
                RETURN NEW;
            END $$;
            CREATE TRIGGER dawdle BEFORE INSERT OR UPDATE ON onceward_records
                FOR EACH ROW EXECUTE FUNCTION dawdle()";
        schema.run(dawdle).await;
        let hosts = [store, open(&proxy.url).await, open(&proxy.url).await];
        let other = support::connect(&proxy.url).await;
        other.batch_execute("SET default_transaction_isolation = 'read committed'").await.unwrap();
        let mut random = StdRng::seed_from_u64(SEED);

        for round in 0..8 {
            // This round's names are created, the last's changed, and those before deleted.
            let step = |age: usize, n: usize| {
                let (from, to) = [(None, Some(0)), (Some(0), Some(1)), (Some(1), None)][age];
                swap(format!("{}/{n}", round - age), from, to)
            };
            let steps: Vec<_> =
                (0..=round.min(2)).flat_map(|age| (0..NAMES).map(move |n| (age, n))).collect();
            let races = hosts.each_ref().map(|host| {
                let mut steps = steps.clone();
                steps.shuffle(&mut random);
                swap_all(host, steps.into_iter().map(move |(age, n)| step(age, n)))
            });
            let touched = format!("{}/{}", round.saturating_sub(1), random.random_range(0..NAMES));
            let touch = "UPDATE onceward_records SET key = key WHERE name = $1";
            let (answers, touched) =
                tokio::join!(join_all(races), async { other.execute(touch, &[&touched]).await });

            touched.unwrap();
            let answers = || answers.iter().flatten();
            assert!(!answers().any(|it| matches!(it, Failed { .. })), "seed {SEED}");
            let won = answers().filter(|it| matches!(it, Done(_))).count();
            assert_eq!(won, steps.len(), "seed {SEED}, {isolation}");
        }
        assert_eq!(proxy.deadlocks(), 0, "seed {SEED}, {isolation}");
    }
}
