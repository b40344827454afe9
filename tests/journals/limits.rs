//! Where clients with different settings work on one operation, the cautious one holds.

use std::time::Duration;

use onceward::testing::ServerFault::{LoseAck, LoseRequest};
use onceward::{Finding, Obstacle, Outcome};

use crate::fixture::{Fixture, MINUTE, charge, leave_open, status};
use crate::support::clients::DAY;

on_every_journal!(the_longest_keep_settled_holds, the_shortest_valid_for_holds);

async fn the_longest_keep_settled_holds(f: Fixture) {
    let [brief, long] =
        [MINUTE, 365 * DAY].map(|keep| f.builder().keep_settled(keep).build().unwrap());
    let open = ["called", "resumed", "resolved", "recovered"];
    leave_open(&f.server, LoseAck, open.map(|name| charge(&brief, name))).await;
    for name in ["replayed", "brief alone"] {
        assert!(charge(&brief, name).send().await.unwrap().is_success());
    }

    assert!(charge(&long, "called").send().await.unwrap().is_success());
    assert!(charge(&long, "replayed").send().await.unwrap().replayed());
    assert!(long.resume("resumed").await.unwrap().is_success());
    let revision = status(&long, "resolved").await.revision();
    long.resolve("resolved", revision, Finding::applied("seen")).await.unwrap();
    assert_eq!(long.recover().await.unwrap().applied(), 1);
    f.age(2 * DAY).await;
    f.admin().prune().await.unwrap();

    assert!(long.status("brief alone").await.unwrap().is_none_or(|it| it.route().is_none()));
    for name in open.into_iter().chain(["replayed"]) {
        let kept = status(&long, name).await;
        assert_eq!((kept.outcome(), kept.route().is_some()), (Outcome::Applied, true), "{name}");
    }
    assert_eq!(charge(&long, "replayed").send().await.unwrap().text(), r#"{"id":"effect_5"}"#);
    assert_eq!(f.server.effects(), 6);
}

async fn the_shortest_valid_for_holds(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseRequest, ["joined", "too late"].map(|it| charge(&client, it))).await;
    f.age(MINUTE).await;
    let limits = [("joined", 10 * MINUTE), ("too late", Duration::from_secs(1))];
    let again = limits.map(|(name, limit)| charge(&client, name).valid_for(limit));
    leave_open(&f.server, LoseRequest, again).await;
    f.age(10 * MINUTE).await;

    assert_eq!(client.recover().await.unwrap().needs_decision(), 2);

    for (name, _) in limits {
        assert_eq!(status(&client, name).await.obstacle(), Some(Obstacle::Expired));
    }
    assert_eq!((f.requests(), f.server.effects()), (3, 0));
}
