//! What every store does alike, with records that no public call makes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use self::Answer::{Done, Lost};
use super::sealed::Sealed;
use super::store::{Cursor, Filter, Listed, Order, Prune, Stage, Swap, Swapped};
use super::{Durability, MemoryJournal, Store};
use crate::operation::{Entry, Generation, JournalError, Record, RecordId, Revision, Snapshot};

pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// More than a step of any store.
const MANY: usize = 1200;

pub(super) fn id(name: impl ToString) -> RecordId {
    RecordId { origin: "https://pay.test".into(), scope: "".into(), name: name.to_string().into() }
}

/// From one revision count to another, with the name as the payload. `None` is no record.
pub(super) fn swap(name: impl ToString, from: Option<i64>, to: Option<i64>) -> Swap {
    let revision = |count| Revision { generation: Generation(7), count };
    let new = to.map(|count| Entry {
        record: record(revision(count), false).into(),
        payload: name.to_string().into(),
    });
    Swap { id: id(name), expected: from.map(revision), new, durability: Durability::Synced }
}

pub(super) fn insert(name: impl ToString) -> Swap {
    swap(name, None, Some(0))
}

pub(super) fn edited(mut swap: Swap, edit: impl FnOnce(&mut Record, &mut bytes::Bytes)) -> Swap {
    let Entry { record, payload } = swap.new.as_mut().unwrap();
    edit(Arc::make_mut(record), payload);
    swap
}

fn record(revision: Revision, is_open: bool) -> Record {
    let state = match is_open {
        true => json!({ "pending": { "holders": [], "store_answer": true } }),
        false => json!({ "applied": {} }),
    };
    let record = json!({
        "revision": revision, "class": "keyed", "named": true, "fingerprint": "unique",
        "keep": Duration::ZERO, "state": state,
    });
    serde_json::from_value(record).unwrap()
}

/// A swap's answer, with the revision count that it gives.
#[derive(Debug, PartialEq)]
pub(super) enum Answer {
    Done(Option<i64>),
    Lost(Option<i64>),
    Failed { may_have_written: bool },
}

pub(super) fn answer(swapped: Result<Swapped, JournalError>) -> Answer {
    match swapped {
        Ok(Swapped::Done(found)) => Done(count(&found)),
        Ok(Swapped::Lost(found)) => Lost(count(&found)),
        Err(error) => Answer::Failed { may_have_written: error.may_have_written() },
    }
}

pub(super) fn count(found: &Option<Snapshot>) -> Option<i64> {
    found.as_ref().map(|found| found.record().revision.count)
}

pub(super) async fn prune(store: &dyn Store, honour_keep: bool) -> u64 {
    let (mut removed, mut next) = (0, Some(Cursor::default()));
    while let Some(after) = next {
        let step = store.prune(Prune { older_than: Duration::ZERO, honour_keep }, after);
        let step = step.await.unwrap();
        (removed, next) = (removed + step.removed, step.next);
    }
    removed
}

/// Gives `test` two handles on a journal of each kind.
async fn on_every_store(test: impl AsyncFn(&dyn Store, &dyn Store)) {
    let memory = MemoryJournal::new();
    test(&*memory.store().0, &*memory.store().0).await;
    #[cfg(feature = "sqlite")]
    {
        let file = tempfile::tempdir().unwrap();
        let open =
            async || super::SqliteJournal::open(file.path().join("j")).await.unwrap().store();
        test(&*open().await.0, &*open().await.0).await;
    }
    #[cfg(feature = "postgres")]
    if let Some(schema) = super::postgres::tests::support::Schema::new().await {
        let open = async || super::PostgresJournal::connect(&schema.url).await.unwrap().store();
        test(&*open().await.0, &*open().await.0).await;
    }
}

/// Longer than an index holds, and different only at the end.
fn long(end: impl std::fmt::Display) -> Arc<str> {
    format!("{}{end}", "é".repeat(120)).into()
}

/// Every 400 have the same name, in another scope. Even and odd ones have different origins.
fn long_id(n: usize) -> RecordId {
    RecordId { origin: long(n % 2), scope: long(n / 400), name: long(n % 400) }
}

async fn list(store: &dyn Store, filter: &Filter, after: Cursor) -> Vec<Listed> {
    let (mut all, mut next) = (Vec::new(), Some(after));
    while let Some(after) = next {
        let page = store.list(filter, after).await.unwrap();
        all.extend(page.records);
        next = page.next;
    }
    all
}

async fn ids(store: &dyn Store, filter: &Filter, after: Cursor) -> Vec<RecordId> {
    list(store, filter, after).await.into_iter().map(|listed| listed.id).collect()
}

#[tokio::test]
async fn handles_share_the_id_and_the_facts() {
    on_every_store(async |store, other| {
        assert_eq!(store.id().to_string().parse(), Ok(other.id()));
        assert_ne!(store.id(), MemoryJournal::new().store().0.id());
        for fact in ["b", "a'; --", "b"] {
            store.add_fact(fact.into()).await.unwrap();
        }
        assert_eq!(other.facts().await.unwrap(), ["a'; --", "b"]);
    })
    .await;
}

#[tokio::test]
async fn a_listing_gives_what_matches_in_either_order_and_from_any_record_on() {
    on_every_store(async |store, _| {
        let writes = (0..MANY).map(|n| {
            store.swap(edited(Swap { id: long_id(n), ..insert(n) }, |new, _| {
                *new = record(Revision::first(), n.is_multiple_of(3));
                new.key = Some(format!("k{n}").into());
            }))
        });
        assert!(join_all(writes).await.iter().all(|it| matches!(it, Ok(Swapped::Done(_)))));
        let conditions = [
            (None, None, None),
            (Some(1), None, None),
            (None, Some(2), None),
            (Some(0), Some(1), None),
            (None, None, Some(long(7))),
            (None, Some(1), Some(long(7))),
            (None, None, Some("k600".into())),
            (None, None, Some("k601".into())),
        ];
        for stage in [Stage::Open, Stage::Settled] {
            for (origin, scope, name_or_key) in conditions.clone() {
                let matches = |n: &usize| {
                    let names = [long_id(*n).name, format!("k{n}").into()];
                    (stage == Stage::Open) == n.is_multiple_of(3)
                        && origin.is_none_or(|it| it == n % 2)
                        && scope.is_none_or(|it| it == n / 400)
                        && name_or_key.as_ref().is_none_or(|it| names.contains(it))
                };
                let expected: Vec<_> = (0..MANY).filter(matches).map(long_id).collect();
                let (origin, scope) = (origin.map(long), scope.map(long));
                let oldest = Filter { origin, scope, name_or_key, ..Filter::all(stage) };
                let newest = Filter { order: Order::NewestFirst, ..oldest.clone() };

                let listed = list(store, &oldest, Cursor::default()).await;
                let mut found: Vec<_> = listed.iter().map(|it| it.id.clone()).collect();
                assert!(listed.is_sorted_by_key(|it| it.times.updated));
                assert_eq!(found.len(), expected.len());
                assert!(expected.iter().all(|id| found.contains(id)));
                if let Some(third) = listed.get(2) {
                    assert_eq!(ids(store, &oldest, third.cursor).await, found[3..]);
                    assert_eq!(ids(store, &newest, third.cursor).await.len(), 2);
                }
                found.reverse();
                assert_eq!(ids(store, &newest, Cursor::default()).await, found);
            }
        }
    })
    .await;
}

#[tokio::test]
async fn swaps_on_one_name_land_in_order_even_if_nobody_waits_for_them() {
    on_every_store(async |store, other| {
        let story = [
            (Some(0), Some(1), Lost(None)),
            (None, Some(0), Done(Some(0))),
            (None, Some(9), Lost(Some(0))),
            (Some(0), Some(1), Done(Some(1))),
            (Some(0), Some(2), Lost(Some(1))),
            (None, None, Lost(Some(1))),
            (Some(1), None, Done(None)),
            (Some(1), None, Lost(None)),
            (None, None, Done(None)),
        ];
        let asked = story.map(|(from, to, expected)| (store.swap(swap("a", from, to)), expected));
        for (swapped, expected) in asked {
            assert_eq!(answer(swapped.await), expected);
        }

        drop(store.swap(insert("a")));
        for count in 0..20 {
            let durability = [Durability::Relaxed, Durability::Synced][count as usize % 2];
            drop(store.swap(Swap { durability, ..swap("a", Some(count), Some(count + 1)) }));
        }
        store.flush().await.unwrap();
        assert_eq!(count(&other.read(&id("a")).await.unwrap()), Some(20));
    })
    .await;
}

#[tokio::test]
async fn what_is_found_and_pruned_follows_each_change_of_a_record() {
    let changes = [(true, true), (true, false), (false, false), (false, true)];
    on_every_store(async |store, _| {
        for (n, ((was_open, is_open), generation)) in
            changes.into_iter().flat_map(|it| [(it, 7), (it, 8)]).enumerate()
        {
            let (key, is_same_run) = (long(n), generation == 7);
            // Only a new generation opens a settled name again.
            let is_open = is_open && (was_open || !is_same_run);
            let first = edited(insert(n), |new, _| *new = record(new.revision, was_open));
            let Ok(Swapped::Done(Some(old))) = store.swap(first).await else {
                panic!("not written")
            };
            tokio::time::sleep(Duration::from_millis(2)).await;

            let change = edited(swap(n, Some(0), Some(0)), |new, payload| {
                *new = record(Revision { generation: Generation(generation), count: 1 }, is_open);
                (new.keep, new.key, *payload) = (DAY, Some(key.clone()), "new".into());
            });
            assert_eq!(answer(store.swap(change).await), Done(Some(1)));

            let new = store.read(&id(n)).await.unwrap().unwrap();
            assert_eq!((&new.record().key, &*new.entry.payload), (&Some(key.clone()), &b"new"[..]));
            assert_eq!(new.times.created == old.times.created, is_same_run);
            assert_eq!(new.times.updated == old.times.updated, is_same_run && !was_open);
            let by_key = Filter { name_or_key: Some(key), ..Filter::all(Stage::of(new.record())) };
            assert_eq!(ids(store, &by_key, Cursor::default()).await, [id(n)]);
            let stale = swap(n, Some(if is_same_run { 0 } else { 1 }), None);
            assert_eq!(answer(store.swap(stale).await), Lost(Some(1)));
            assert_eq!(
                [prune(store, true).await, prune(store, false).await],
                [0, (!is_open).into()]
            );
        }
    })
    .await;
}
