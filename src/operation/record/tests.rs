//! The stored format, between releases.

use serde_json::{Value, json};

use super::{LastHeard, Open, Record};
use crate::operation::rules::tests::fixtures::*;
use crate::operation::rules::{Release, Settlement, claim, release, set_paused, settle};
use crate::operation::{Entry, Snapshot};
use crate::{Fault, Outcome};

fn stored(found: &Snapshot) -> Value {
    serde_json::from_str(&serde_json::to_string(found.record()).unwrap()).unwrap()
}

/// As a store would give it back, after `change` to its JSON.
fn rewritten(found: &Snapshot, change: impl FnOnce(&mut Value)) -> Snapshot {
    let mut json = stored(found);
    change(&mut json);
    let record: Record = serde_json::from_str(&json.to_string()).unwrap();
    Snapshot { entry: Entry { record: record.into(), ..found.entry.clone() }, times: found.times }
}

fn having_heard(fault: Fault) -> Snapshot {
    let (found, holder) = opened(&charge());
    let last_heard = Some(LastHeard::new(None, Some(fault), None));
    found.after(|it| {
        release(it, &Release { in_doubt: true, last_heard, ..Release::unsent(holder, None) })
    })
}

#[test]
fn fields_from_a_later_release_survive_a_rewrite() {
    let later = json!({ "big": u64::MAX, "list": [null, "é"] });
    let places = ["", "/holders/0", "/request", "/scheme", "/last_heard"];
    let places = places.map(|place| format!("/state/pending{place}"));
    let found = rewritten(&having_heard(Fault::Timeout), |json| {
        json["later"] = later.clone();
        places.iter().for_each(|place| json.pointer_mut(place).unwrap()["later"] = later.clone());
    });

    let joined = found.after(|found| claim(found, &run(&keyed()), &charge()));
    for place in &places {
        assert_eq!(stored(&joined).pointer(place).unwrap()["later"], later, "{place}");
    }
    let applied = joined.after(|it| settle(it, found.generation(), Settlement::Applied, || None));
    assert_eq!(stored(&applied)["later"], later);
}

#[test]
fn a_fault_from_a_later_release_is_kept_and_leaves_the_record_readable() {
    let place = "/state/pending/last_heard/fault";
    let found = rewritten(&having_heard(Fault::Dns), |it| {
        *it.pointer_mut(place).unwrap() = json!("solar_flare")
    });
    assert_eq!(found.open().last_heard.as_ref().unwrap().fault(), None);
    assert_eq!(stored(&found.changed(|_| {})).pointer(place).unwrap(), "solar_flare");
}

#[test]
fn release_0_1_is_given_only_faults_that_it_knows() {
    for (fault, known) in
        [(Fault::ProxyRefused, "connect"), (Fault::MalformedReply, "connection_lost")]
    {
        let found = rewritten(&having_heard(fault), |_| {});
        assert_eq!(stored(&found)["state"]["pending"]["last_heard"]["fault"], known);
        assert_eq!(found.open().last_heard.as_ref().unwrap().fault(), Some(fault));
    }
}

#[test]
fn what_release_0_1_must_not_ignore_is_stored_under_a_state_that_it_refuses() {
    let state = |found: &Snapshot| {
        stored(&rewritten(found, |_| {}))["state"].as_object().unwrap().keys().next().cloned()
    };
    let (found, _) = opened(&charge());
    let changes: [fn(&mut Open); 4] = [
        |open| open.paused = true,
        |open| open.queued = true,
        |open| open.overrides_callback = true,
        |open| open.set_quiet_period(secs(301)),
    ];
    for change in changes {
        assert_eq!(state(&found.changed(change)).unwrap(), "open");
    }
    let unpaused = found.after(|it| set_paused(it, true)).after(|it| set_paused(it, false));
    for found in [unpaused, found.changed(|open| open.set_quiet_period(secs(1)))] {
        assert_eq!(state(&found).unwrap(), "pending");
    }
    let closed =
        found.after(|it| settle(it, found.generation(), Settlement::RejectedForGood, || None));
    assert_eq!(
        (state(&closed).unwrap(), closed.record().outcome()),
        ("closed".into(), Outcome::NotApplied)
    );
}
