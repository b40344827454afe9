//! Callers that are killed, run again, or run side by side, as real processes.

use std::time::Duration;

use futures_util::future::join_all;
use onceward::testing::ServerFault::{Delay, LoseAck};
use onceward::testing::TestServer;

use crate::caller::{Call, Ending, Identity, Route};
use crate::charges::*;
use crate::support::clients::JournalFile;
use crate::support::raw::{RawServer, Step};

#[tokio::test]
async fn keyed_caller_killed_after_the_effect_gets_the_first_answer() {
    let (server, journal) = (RawServer::http1([Step::Silence]), JournalFile::new());
    let call = Call::new(server.url(), &journal);
    call.spawn().kill_when(server.wait_for_arrivals(1)).await;

    assert_eq!(call.run().await, Ending::first_answer());
    assert_eq!(call.run().await, Ending::first_answer());

    let arrivals = server.arrivals();
    assert_eq!((arrivals.len(), server.effects()), (2, 1));
    assert_eq!(arrivals[0], arrivals[1]);
}

#[tokio::test]
async fn undeclared_caller_killed_after_the_effect_never_sends_again() {
    let (server, journal) = (server_with([HANG]).await, JournalFile::new());
    let call = Call { route: Route::Undeclared, ..Call::new(server.url(), &journal) };
    call.spawn().kill_when(server.wait_for_requests(1)).await;

    for route in [Route::Undeclared, Route::Keyed] {
        let ending = Call { route, ..call.clone() }.run().await;
        assert!(ending.is_unknown(), "{ending:?}");
    }
    assert_eq!(count(&server), ONCE);
}

#[tokio::test]
async fn keyed_record_is_not_resent_under_a_contract_that_dropped_the_route() {
    let (server, journal) = (server_with([HANG]).await, JournalFile::new());
    let call = Call::new(server.url(), &journal);
    call.spawn().kill_when(server.wait_for_requests(1)).await;

    let ending = Call { route: Route::Undeclared, ..call }.run().await;

    assert!(ending.is_unknown(), "{ending:?}");
    assert_eq!(count(&server), ONCE);
}

#[tokio::test]
async fn eight_processes_racing_on_a_new_journal_share_one_key() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    server.script([Delay(Duration::from_millis(300))]);
    let call = Call { max_attempts: 1000, ..Call::new(server.url(), &journal) };

    for ending in join_all((0..8).map(|_| call.run())).await {
        assert_eq!(ending, Ending::first_answer());
    }

    let requests = server.requests();
    assert!(requests.iter().all(|request| request.key() == requests[0].key()));
    assert_eq!(server.effects(), 1);
}

#[tokio::test]
async fn doubt_under_an_own_key_outlives_the_process() {
    let (server, journal) = (server_with([LoseAck, refuse(401)]).await, JournalFile::new());
    let identity = Identity::OwnKey("order-1".to_owned());
    let call = Call { identity, max_attempts: 1, ..Call::new(server.url(), &journal) };

    for ending in [call.run().await, call.run().await] {
        assert!(ending.is_unknown(), "{ending:?}");
    }
    assert_eq!(count(&server), REPEATED_ONCE);
}
