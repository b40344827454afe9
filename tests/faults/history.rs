//! What an operation remembers of its attempts, look-ups and decisions.

use std::time::Duration;

use onceward::testing::{ServerFault, TestServer};
use onceward::{
    Admin, Client, Event, EventKind, Fault, Finding, MemoryJournal, Operation, Outcome, http,
};

use crate::charges::*;
use crate::support::clients::*;

async fn history(client: &Client) -> Vec<Event> {
    client.status(NAME).await.unwrap().unwrap().history().to_vec()
}

#[tokio::test]
async fn it_outlives_a_not_applied_and_says_who_decided() {
    let (server, journal) = (server_with([ServerFault::LoseRequest]).await, MemoryJournal::new());
    server
        .answer_with(|_| http::Response::builder().header("request-id", "req_7").body("").unwrap());
    let client = builder(server.url()).journal(&journal).quiet_period(Duration::ZERO);
    let client = client.look_up(async |_: Client, _: Operation| Ok(None)).build().unwrap();
    failure(charge(&client).send().await, Outcome::Unknown);
    let (admin, open) =
        (Admin::new(&journal).acting_as("support"), client.status(NAME).await.unwrap().unwrap());
    admin
        .resolve(
            &admin.find(NAME).await.unwrap()[0],
            open.revision(),
            Finding::not_applied("not in the dashboard"),
        )
        .await
        .unwrap();
    assert_eq!(admin.find(NAME).await.unwrap()[0].history().len(), 3);
    assert!(charge(&client).send().await.unwrap().is_success());

    let [lost, looked, decided, applied] = &history(&client).await[..] else {
        panic!("not four events")
    };
    assert_eq!((lost.kind(), lost.fault()), (EventKind::Attempt, Some(Fault::ConnectionLost)));
    assert_eq!((looked.kind(), looked.found()), (EventKind::LookUp, Some(Outcome::Unknown)));
    assert_eq!(
        (decided.kind(), decided.by(), decided.note()),
        (EventKind::Resolved, Some("support"), Some("not in the dashboard"))
    );
    assert_eq!((applied.status().unwrap().as_u16(), applied.request_id()), (200, Some("req_7")));

    client.erase(NAME).await.unwrap();
    assert_eq!(
        history(&client).await.iter().map(Event::kind).collect::<Vec<_>>(),
        [EventKind::Erased]
    );
}

#[tokio::test]
async fn it_keeps_its_beginning_its_end_and_every_decision() {
    let server = TestServer::start().await;
    server.keep_failing(refuse(503));
    let client = keyed(server.url()).retry(fast().max_attempts(1)).build().unwrap();
    for call in 0..60 {
        failure(charge(&client).send().await, Outcome::Unknown);
        if call == 10 {
            client.pause(NAME).await.unwrap();
        }
    }
    let history = history(&client).await;
    assert_eq!((history.len(), history.iter().map(Event::dropped_before).sum::<u32>()), (32, 29));
    assert_eq!((history[3].dropped_before(), history[4].kind()), (0, EventKind::Paused));
}
