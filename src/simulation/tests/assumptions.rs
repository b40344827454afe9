//! Where the world breaks an assumption, the checks fail.

use std::time::Duration;

use crate::simulation::action::{Action, JournalFate, RequestFate};
use crate::simulation::promises::Promise;
use crate::simulation::scenario::{Execution, Flaw, Kind, Naming, RETENTION, Role, Scenario};
use crate::simulation::search::Schedule;

fn assert_caught(flaw: Flaw, promise: Promise) {
    let mut breaches = (0..100_000).filter_map(|seed| Schedule::random(seed, Some(flaw)).breach());
    assert!(breaches.any(|breach| breach.promise == promise), "{flaw:?} went unnoticed");
}

macro_rules! caught {
    ($($test:ident: $flaw:ident => $promise:ident;)*) => {$(
        #[test]
        fn $test() {
            assert_caught(Flaw::$flaw, Promise::$promise);
        }
    )*};
}

caught! {
    a_server_that_ignores_keys_is_caught: ServerIgnoresKeys => AtMostOnce;
    a_server_that_forgets_keys_early_is_caught: ServerForgetsKeysEarly => AtMostOnce;
    a_server_that_acts_and_refuses_is_caught: ServerActsAndRefuses => TrueReports;
    a_server_that_confirms_without_acting_is_caught: ServerConfirmsWithoutActing => TrueReports;
    a_call_that_gives_up_after_a_passing_fault_is_caught: ServerDiscouragesRetries => Progress;
    a_journal_that_loses_synced_writes_is_caught: JournalLosesSyncedWrites => AtMostOnce;
    a_request_that_outlasts_the_margin_is_caught: RequestsOutlastTheMargin => AtMostOnce;
}

/// The second call hears the first one's stored 400 just before the server forgets it, while an
/// earlier attempt of its own is still on its way.
#[test]
fn an_own_key_that_is_used_again_as_it_expires_is_caught() {
    use {Action::*, JournalFate::Works, RequestFate::*};
    let scenario = Scenario {
        naming: Naming::OwnKeyAlone,
        executions: vec![Execution::Invalid],
        flaw: Some(Flaw::OwnKeyOutlivesItsStoredFailure),
        ..Scenario::new(Kind::KeyedPost, &[Role::Call, Role::Call])
    };
    let first = [Start(0), Journal(0, Works), Request(0, Served), Journal(0, Works)];
    let second = [Start(1), Journal(1, Works), Request(1, Delayed), Wake(1), Request(1, Served)];
    let (a_moment, a_while) = (Duration::from_secs(20), Duration::from_secs(2 * 60));
    let script = [
        &first[..],
        &[Wait(RETENTION - a_moment)],
        &second,
        &[Journal(1, Works), Wait(a_while), StrayLands(0)],
    ];
    let breach = Schedule::scripted(scenario, script.concat()).breach();
    assert_eq!(breach.map(|breach| breach.promise), Some(Promise::TrueReports));
}
