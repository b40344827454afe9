//! A tenant, a route or a handler that fails, hangs or floods delays only its own rows.

use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use onceward::testing::ServerFault::{Delay, StatusBefore};
use onceward::{Client, Credentials, Delivery, Outcome, StatusCode, Worker};

use crate::fixture::{Fixture, HOUR, MINUTE, MOMENT, charge, eventually, row, while_running};
use crate::support::clients;

on_both_stores! {
    a_tenant_over_its_limit_holds_back_no_other,
    a_route_that_fails_holds_back_no_other_whatever_ids_it_has,
    a_route_that_hangs_leaves_places_to_others,
    handlers_that_hang_leave_places_to_others,
    large_rows_that_hang_leave_room_to_others,
    a_tenants_backlog_does_not_come_before_anothers_row,
    a_first_try_goes_before_retries,
    a_dead_token_costs_probes_and_once_it_works_no_row_waits_out_its_backoff,
    credentials_that_fail_are_not_asked_for_each_row_and_their_error_is_shown,
    an_origin_out_of_reach_is_probed_and_the_lag_grows,
}

/// Eight failures open a breaker, as many as run may be under way by then, and probes follow.
const FEW: usize = 8 + 16 + 10;

fn worker(fixture: &Fixture, client: &Client) -> Worker {
    fixture.worker(client).all_scopes().concurrency(16).poll_every(MOMENT).grace(Duration::ZERO)
}

fn fail_where(fixture: &Fixture, status: u16, word: &'static str) {
    fixture.server.answer_with(move |request| {
        let fails =
            request.path().contains(word) || String::from_utf8_lossy(request.body()).contains(word);
        http::Response::builder().status(if fails { status } else { 200 }).body("").unwrap()
    });
}

async fn queue_reports(fixture: &Fixture, client: &Client, count: usize, body: &[u8]) {
    let report = |n| client.post(format!("/v1/reports/rep_{n}")).operation(format!("report/{n}"));
    fixture
        .database
        .commit((0..count).map(|n| report(n).body(body.to_vec()).queue().encode().unwrap()))
        .await;
}

async fn assert_a_healthy_row_goes(fixture: &Fixture, client: &Client) {
    let code = client.post("/v1/codes").operation("code").queue().encode().unwrap();
    fixture.outbox.push(code).await.unwrap();
    fixture.heard.at_least(1).await;
    assert_eq!(fixture.heard.names(), ["code"]);
}

async fn a_tenant_over_its_limit_holds_back_no_other(fixture: Fixture) {
    let client = fixture.client();
    fail_where(&fixture, 429, "order/");
    fixture.queue_many(&client.scoped("noisy"), 500).await;
    while_running(worker(&fixture, &client), async {
        let is_open = async || {
            fixture.admin().workers().await.unwrap().iter().any(|it| !it.open_breakers().is_empty())
        };
        eventually(is_open).await;
        fixture.database.commit((0..40).map(|n| row(&client.scoped(n.to_string()), "a"))).await;
        fixture.heard.at_least(40).await;
    })
    .await;

    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 40]);
    assert!(fixture.requests() <= 40 + FEW, "{}", fixture.requests());
    let untouched = fixture.row_named("order/499").await;
    let reason = untouched.reason().unwrap();
    assert!(
        untouched.attempts() == 0 && reason.contains("scope") && reason.contains("429"),
        "{untouched:?}"
    );
    let [seen] = &fixture.admin().workers().await.unwrap()[..] else { panic!("not one worker") };
    assert_eq!(
        (seen.origin(), seen.scope(), seen.is_running()),
        (fixture.server.url(), None, false)
    );
    assert_eq!(
        seen.open_breakers().iter().map(|it| it.scope()).collect::<Vec<_>>(),
        [Some("noisy")]
    );
}

async fn a_route_that_fails_holds_back_no_other_whatever_ids_it_has(fixture: Fixture) {
    let client = fixture.client();
    fail_where(&fixture, 500, "reports");
    queue_reports(&fixture, &client, 200, b"").await;
    while_running(worker(&fixture, &client), async {
        fixture.server.wait_for_requests(8).await;
        assert_a_healthy_row_goes(&fixture, &client).await;
    })
    .await;
    assert!(fixture.requests() <= FEW, "{}", fixture.requests());
}

async fn a_route_that_hangs_leaves_places_to_others(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([Delay(HOUR); 14]);
    queue_reports(&fixture, &client, 200, b"").await;
    while_running(worker(&fixture, &client), async {
        fixture.server.wait_for_requests(14).await;
        assert_a_healthy_row_goes(&fixture, &client).await;
    })
    .await;
    assert_eq!(fixture.requests(), 15);
}

async fn handlers_that_hang_leave_places_to_others(fixture: Fixture) {
    let (client, heard) = (fixture.client(), fixture.heard.clone());
    queue_reports(&fixture, &client, 200, b"").await;
    let worker =
        worker(&fixture, &client).handler_timeout(HOUR).on_outcome(async move |it: Delivery| {
            if it.name() != "code" {
                pending::<()>().await;
            }
            heard.note(it);
            Ok(())
        });
    while_running(worker, async {
        fixture.server.wait_for_requests(14).await;
        assert_a_healthy_row_goes(&fixture, &client).await;
    })
    .await;
}

async fn large_rows_that_hang_leave_room_to_others(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.keep_failing(Delay(HOUR));
    queue_reports(&fixture, &client, 4, &vec![0; 4 << 20]).await;
    while_running(worker(&fixture, &client), async {
        fixture.server.wait_for_requests(3).await;
        fixture.server.heal();
        let code = client.post("/v1/codes").operation("code").body(vec![0; 1 << 20]);
        fixture.outbox.push(code.queue().encode().unwrap()).await.unwrap();
        fixture.heard.at_least(1).await;
    })
    .await;
    assert_eq!((fixture.heard.only().name(), fixture.requests()), ("code", 4));
}

async fn a_tenants_backlog_does_not_come_before_anothers_row(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue_many(&client.scoped("flood"), 1000).await;
    fixture.queue(&client.scoped("small"), "urgent").await;
    while_running(worker(&fixture, &client), fixture.server.wait_for_requests(50)).await;
    assert!(fixture.sent()[..50].contains(&"urgent".to_owned()));
}

async fn a_first_try_goes_before_retries(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([StatusBefore(StatusCode::SERVICE_UNAVAILABLE); 5]);
    fixture.queue_many(&client, 5).await;
    fixture.drain(&client).await;
    fixture.database.age_rows(2 * HOUR).await;
    fixture.queue(&client, "new").await;
    fixture.worker(&client).concurrency(1).drain().await.unwrap();
    assert_eq!((&*fixture.sent()[5], fixture.server.effects()), ("new", 6));
}

async fn a_dead_token_costs_probes_and_once_it_works_no_row_waits_out_its_backoff(
    fixture: Fixture,
) {
    let client = fixture.client();
    fixture.server.keep_failing(StatusBefore(StatusCode::UNAUTHORIZED));
    fixture.queue_many(&client, 200).await;
    while_running(worker(&fixture, &client), async {
        let says_why = async || {
            fixture.row_named("order/199").await.reason().is_some_and(|it| it.contains("401"))
        };
        eventually(says_why).await;
        assert!(fixture.requests() <= FEW, "{}", fixture.requests());
        fixture.server.heal();
        fixture.heard.at_least(200).await;
    })
    .await;
    assert_eq!(fixture.server.effects(), 200);
}

async fn credentials_that_fail_are_not_asked_for_each_row_and_their_error_is_shown(
    fixture: Fixture,
) {
    let (asked, works) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (count, is_mended) = (asked.clone(), works.clone());
    let client = fixture.builder().credentials(move |_| {
        count.fetch_add(1, SeqCst);
        let token = is_mended.load(SeqCst).then(|| Credentials::bearer("token"));
        ready(token.ok_or_else(|| "the vault is sealed".into()))
    });
    let client = client.build().unwrap();
    fixture.queue_many(&client, 200).await;
    while_running(worker(&fixture, &client), async {
        let says_why = async |name| {
            fixture.row_named(name).await.reason().is_some_and(|it| it.contains("vault"))
        };
        eventually(async || says_why("order/0").await && says_why("order/199").await).await;
        assert!(asked.load(SeqCst) <= FEW, "{asked:?}");
        works.store(true, SeqCst);
        fixture.heard.at_least(200).await;
    })
    .await;
    assert_eq!(fixture.requests(), 200);
}

async fn an_origin_out_of_reach_is_probed_and_the_lag_grows(fixture: Fixture) {
    // Bound and not listening, so that nobody else can have the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let client = clients::keyed(&format!("http://{}", closed.local_addr().unwrap()));
    let client = client.journal(&fixture.journal).build().unwrap();
    fixture
        .database
        .commit(
            (0..100).map(|n| charge(&client.scoped(n.to_string()), "a").queue().encode().unwrap()),
        )
        .await;
    fixture.database.age_rows(10 * MINUTE).await;
    worker(&fixture, &client).drain().await.unwrap();

    let (tried, held): (Vec<_>, Vec<_>) =
        fixture.rows().await.into_iter().partition(|it| it.attempts() > 0);
    assert!((8..=FEW).contains(&tried.len()), "{}", tried.len());
    assert!(
        held.iter().all(|it| it.reason().unwrap().contains("origin is out of reach")),
        "{held:?}"
    );
    let scopes = fixture.outbox.backlog_by_scope().await.unwrap();
    assert!(scopes.len() == 100 && scopes.iter().all(|it| it.lag() >= 10 * MINUTE), "{scopes:?}");
}
