//! The store against a model, with changes that no public call makes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rusqlite::Connection;
use tempfile::TempDir;

use super::store::SqliteStore;
use crate::db::Opening;
use crate::journal::store::{Cursor, Filter, Prune, Stage, StoreFuture, Swap, Swapped};
use crate::journal::{Durability, Store};
use crate::operation::{Entry, Record, RecordId, Revision};

const APPLIED: &str = r#"{"applied":{"answer":null}}"#;
const REJECTED: &str = r#"{"rejected":{"answer":null}}"#;
const PENDING: &str = r#"{"pending":{"holders":[],"store_answer":true}}"#;
const MARK: &str = "secret_";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, suffix: &str) -> PathBuf {
        self.0.path().join(format!("journal.db{suffix}"))
    }

    async fn open(&self) -> SqliteStore {
        SqliteStore::start(self.path(""), Opening::Create).await.unwrap()
    }

    fn number(&self, select: &str) -> i64 {
        Connection::open(self.path("")).unwrap().query_row(select, [], |row| row.get(0)).unwrap()
    }

    /// Whose marks are anywhere in the files.
    fn marks(&self) -> BTreeSet<usize> {
        let bytes = ["", "-wal"].map(|suffix| fs::read(self.path(suffix)).unwrap()).concat();
        let text = String::from_utf8_lossy(&bytes);
        text.split(MARK).skip(1).filter_map(|rest| rest.get(..5)?.parse().ok()).collect()
    }
}

fn id(n: usize) -> RecordId {
    RecordId { origin: "https://pay.example".into(), scope: "".into(), name: n.to_string().into() }
}

/// A new generation, made from a record in the stored format.
fn entry(state: &str) -> Entry {
    let mut record: Arc<Record> = serde_json::from_str(&RECORD.replace("STATE", state)).unwrap();
    Arc::make_mut(&mut record).revision = Revision::first().next();
    Entry { record, payload: "body".into() }
}

const RECORD: &str = r#"{
    "revision": "0000000000000001.2", "class": "keyed", "named": true, "key": "k", "route": "POST /",
    "fingerprint": {"v1": "99f7a880be2b11f82293fa020eb6cff189beacac7c44cafe29fd0fed989348c8"},
    "keep": {"secs": 0, "nanos": 0}, "state": STATE
}"#;

fn changed(old: &Entry, change: impl FnOnce(&mut Record)) -> Entry {
    let mut new = old.clone();
    let record = Arc::make_mut(&mut new.record);
    record.revision = record.revision.next();
    change(record);
    new
}

fn swap(
    store: &SqliteStore,
    n: usize,
    old: Option<&Entry>,
    new: Option<&Entry>,
) -> StoreFuture<Swapped> {
    let expected = old.map(|old| old.record.revision);
    store.swap(Swap { id: id(n), expected, new: new.cloned(), durability: Durability::Relaxed })
}

async fn write(store: &SqliteStore, n: usize, old: Option<&Entry>, new: &Entry) {
    assert!(matches!(swap(store, n, old, Some(new)).await.unwrap(), Swapped::Done(_)));
}

async fn assert_holds(store: &SqliteStore, n: usize, entry: &Entry) {
    let found = store.read(&id(n)).await.unwrap().expect("a record").entry;
    let json = |entry: &Entry| serde_json::to_string(&entry.record).unwrap();
    assert_eq!(json(&found), json(entry));
    assert!(found.payload == entry.payload, "the payload of {n} differs");
}

async fn prune(store: &SqliteStore, honour_keep: bool) -> u64 {
    let (mut removed, mut next) = (0, Some(Cursor::default()));
    while let Some(after) = next {
        let step = store.prune(Prune { older_than: Duration::ZERO, honour_keep }, after);
        let step = step.await.unwrap();
        (removed, next) = (removed + step.removed, step.next);
    }
    removed
}

#[tokio::test]
async fn the_columns_follow_the_record() {
    for (from, to) in [(PENDING, PENDING), (APPLIED, APPLIED), (REJECTED, APPLIED)] {
        let place = Place::new();
        let (store, old) = (place.open().await, entry(from));
        write(&store, 1, None, &old).await;
        let before = store.read(&id(1)).await.unwrap().unwrap();
        tokio::time::sleep(Duration::from_millis(2)).await;

        let new = changed(&old, |record| {
            (record.keep, record.key) = (DAY, Some("a longer key".repeat(50).into()));
            record.state = entry(to).record.state.clone();
        });
        write(&store, 1, Some(&old), &new).await;

        assert_holds(&store, 1, &new).await;
        let stage = Stage::of(&new.record);
        let by_key = Filter { name_or_key: new.record.key.clone(), ..Filter::all(stage) };
        let listed = store.list(&by_key, Cursor::default()).await.unwrap().records;
        assert_eq!(listed[0].times.updated == before.times.updated, stage == Stage::Settled);
        let keep = "SELECT keep FROM onceward_records";
        assert_eq!(place.number(keep), 86_400_000);
        assert_eq!(prune(&store, true).await, 0);
        assert_eq!(prune(&store, false).await, u64::from(stage == Stage::Settled));
    }
}

#[tokio::test]
async fn a_new_generation_replaces_every_column() {
    for (from, to) in [(PENDING, PENDING), (REJECTED, APPLIED), (REJECTED, PENDING)] {
        let place = Place::new();
        let (store, old, new) = (place.open().await, entry(from), entry(to));
        write(&store, 1, None, &old).await;
        let created = store.read(&id(1)).await.unwrap().unwrap().times.created;
        tokio::time::sleep(Duration::from_millis(2)).await;

        write(&store, 1, Some(&old), &new).await;

        assert!(store.read(&id(1)).await.unwrap().unwrap().times.created > created);
        assert!(matches!(swap(&store, 1, Some(&old), None).await, Ok(Swapped::Lost(Some(_)))));
        assert!(matches!(swap(&store, 1, Some(&new), None).await, Ok(Swapped::Done(None))));
    }
}

/// `old`, with its mark in a route and a payload of new sizes.
fn resized(old: &Entry, n: usize, rng: &mut StdRng) -> Entry {
    let mut filler = |most| format!("{MARK}{n:05} ").repeat(rng.random_range(1..most));
    let mut new = changed(old, |record| record.route = Some(filler(20).into()));
    new.payload = filler(if n.is_multiple_of(50) { 2000 } else { 60 }).into();
    new
}

#[tokio::test]
async fn rows_that_were_resized_or_moved_leave_no_copy_once_erased() {
    const ROWS: usize = 400;
    for seed in 0..2 {
        let (place, mut rng) = (Place::new(), StdRng::seed_from_u64(seed));
        let store = place.open().await;
        let mut model: Vec<_> = (0..ROWS).map(|n| resized(&entry(APPLIED), n, &mut rng)).collect();
        join_all(model.iter().enumerate().map(|(n, new)| write(&store, n, None, new))).await;
        for _ in 0..3 * ROWS {
            let n = rng.random_range(0..ROWS);
            let mut new = resized(&model[n], n, &mut rng);
            Arc::make_mut(&mut new.record).keep = DAY * u32::from(rng.random_bool(0.7));
            drop(swap(&store, n, Some(&model[n]), Some(&new)));
            model[n] = new;
        }
        let kept: Vec<_> = (0..ROWS).filter(|&n| !model[n].record.keep.is_zero()).collect();
        assert_eq!(prune(&store, true).await as usize, ROWS - kept.len());

        for &n in &kept {
            assert_holds(&store, n, &model[n]).await;
        }
        for &n in &kept[1..] {
            let erased = changed(&model[n], |record| record.route = None);
            write(&store, n, Some(&model[n]), &Entry { payload: "".into(), ..erased }).await;
        }
        store.scrub().await.unwrap();
        assert_eq!(place.marks(), [kept[0]].into(), "seed {seed}");
    }
}

#[tokio::test]
async fn writes_that_wait_for_the_lock_keep_their_order_and_hold_up_a_flush() {
    let place = Place::new();
    let (store, claimed) = (place.open().await, entry(PENDING));
    let lock = File::open(place.path("-lock")).unwrap();
    lock.lock().unwrap();

    let claim = swap(&store, 1, None, Some(&claimed));
    let release = swap(&store, 1, Some(&claimed), None);
    let mut flush = store.flush();
    for _ in 0..2 {
        assert!(store.read(&id(1)).await.unwrap().is_none());
    }
    assert!((&mut flush).now_or_never().is_none());
    drop(lock);
    flush.await.unwrap();

    assert!(matches!(claim.now_or_never(), Some(Ok(Swapped::Done(Some(_))))));
    assert!(matches!(release.now_or_never(), Some(Ok(Swapped::Done(None)))));
}

#[tokio::test]
async fn a_write_that_is_never_polled_lands_before_a_drop_returns() {
    let place = Place::new();
    let store = place.open().await;

    drop(swap(&store, 1, None, Some(&entry(PENDING))));
    drop(store);

    assert_eq!(place.number("SELECT count(*) FROM onceward_records"), 1);
}
