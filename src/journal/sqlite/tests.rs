//! The store's own promises, with changes that no public call makes.

use std::collections::BTreeSet;
use std::fs::{self, File};

use futures_util::FutureExt;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::store::SqliteStore;
use crate::db::Opening;
use crate::journal::store::Swap;
use crate::journal::tests::Answer::Done;
use crate::journal::tests::{DAY, answer, edited, id, insert, prune, swap};
use crate::journal::{Durability, Store};

const MARK: &str = "secret_";

async fn open() -> (TempDir, SqliteStore) {
    let directory = TempDir::new().unwrap();
    let store = SqliteStore::start(directory.path().join("j"), Opening::Create).await.unwrap();
    (directory, store)
}

#[tokio::test]
async fn rows_that_were_resized_or_moved_leave_no_copy_once_erased() {
    const ROWS: usize = 400;
    for seed in 0..2 {
        let ((directory, store), mut rng) = (open().await, StdRng::seed_from_u64(seed));
        let mut model = vec![None; ROWS];
        let from = |old: &Option<(i64, _)>| old.as_ref().map(|old| old.0);
        for step in 0..4 * ROWS {
            let n = if step < ROWS { step } else { rng.random_range(0..ROWS) };
            let change = edited(swap(n, from(&model[n]), Some(step as i64)), |new, payload| {
                new.keep = DAY * u32::from(rng.random_bool(0.7));
                let mut marks = |most| format!("{MARK}{n:05} ").repeat(rng.random_range(1..most));
                new.route = Some(marks(20).into());
                *payload = marks(if n.is_multiple_of(50) { 2000 } else { 60 }).into();
            });
            model[n] = change.new.clone().map(|new| (step as i64, new));
            drop(store.swap(Swap { durability: Durability::Relaxed, ..change }));
        }
        let entry = |n: usize| &model[n].as_ref().unwrap().1;
        let kept: Vec<_> = (0..ROWS).filter(|&n| !entry(n).record.keep.is_zero()).collect();
        assert_eq!(prune(&store, true).await as usize, ROWS - kept.len());

        for &n in &kept {
            let found = store.read(&id(n)).await.unwrap().unwrap().entry;
            assert!(
                found.record.route == entry(n).record.route && found.payload == entry(n).payload
            );
        }
        for &n in &kept[1..] {
            let erase =
                Swap { durability: Durability::Relaxed, ..swap(n, from(&model[n]), Some(0)) };
            assert_eq!(answer(store.swap(erase).await), Done(Some(0)));
        }
        store.scrub().await.unwrap();
        let bytes = ["j", "j-wal"].map(|file| fs::read(directory.path().join(file)).unwrap());
        let text = String::from_utf8_lossy(&bytes.concat()).into_owned();
        let marks = text.split(MARK).skip(1).filter_map(|rest| rest.get(..5)?.parse().ok());
        assert_eq!(marks.collect::<BTreeSet<usize>>(), [kept[0]].into(), "seed {seed}");
    }
}

#[tokio::test]
async fn writes_that_wait_for_the_lock_keep_their_order_and_hold_up_a_flush() {
    let (directory, store) = open().await;
    let lock = File::open(directory.path().join("j-lock")).unwrap();
    lock.lock().unwrap();

    let (claim, release) = (store.swap(insert("a")), store.swap(swap("a", Some(0), None)));
    let mut flush = store.flush();
    for _ in 0..2 {
        assert!(store.read(&id("a")).await.unwrap().is_none());
    }
    assert!((&mut flush).now_or_never().is_none());
    drop(lock);
    flush.await.unwrap();

    assert_eq!(claim.now_or_never().map(answer), Some(Done(Some(0))));
    assert_eq!(release.now_or_never().map(answer), Some(Done(None)));
}

#[tokio::test]
async fn a_write_that_is_never_polled_lands_before_a_drop_returns() {
    let (_directory, store) = open().await;
    let write = store.swap(insert("a"));

    drop(store);

    assert_eq!(write.now_or_never().map(answer), Some(Done(Some(0))));
}
