//! Which token goes with which row.

use onceward::StatusCode;
use onceward::testing::ServerFault::{LoseAck, StatusBefore};

use super::App;
use crate::command::finish;
use crate::support::child::Child;

#[tokio::test]
async fn each_api_on_one_host_gets_its_own_token_in_its_own_place() {
    let app = App::new("").await;
    let apis = [
        ("bearer", "token_env = 'TOKEN'"),
        ("scheme", "token_env = 'TOKEN'\ntoken_scheme = 'Token'"),
        ("basic", "token_env = 'ACME'\ntoken_scheme = 'basic'"),
        ("header", "token_env = 'TOKEN'\ntoken_header = 'X-Pass'"),
        ("query", "token_env = 'TOKEN'\ntoken_query = 'pass'"),
    ];
    let mut text = String::new();
    for (path, token) in apis {
        text += &format!("[[api]]\nbase_url = '{}/{path}'\n{token}\n", app.server.url());
        app.queue(path, &format!("/{path}/a"), &[]).await;
    }
    app.write("worker.toml", &text);
    app.queue("stray", "/basically/a", &[]).await;

    app.drain().await;

    let expected = [
        "/basic/a Basic YWNtZTpodW50ZXIy",
        "/bearer/a Bearer sk_test_hunter2",
        "/header/a -",
        "/query/a -",
        "/scheme/a Token sk_test_hunter2",
    ];
    assert_eq!(app.seen("authorization"), expected);
    assert_eq!(app.seen("x-pass")[2], "/header/a sk_test_hunter2");
    let queries: Vec<_> =
        app.server.requests().iter().filter_map(|it| it.query().map(String::from)).collect();
    assert_eq!(queries, ["pass=sk_test_hunter2"]);
    assert!(app.listing().await.contains("stray"));
}

#[tokio::test]
async fn one_token_serves_every_scope_until_a_scope_has_its_own() {
    let app = App::new("token_env = 'TOKEN'\n[api.scope.acme]\ntoken_env = 'ACME'").await;
    app.queue("a", "/none", &[]).await;
    for scope in ["acme", "other"] {
        app.queue("a", &format!("/{scope}"), &[("scope", scope)]).await;
    }

    app.drain().await;
    let sent = ["/acme Bearer acme:hunter2", "/none Bearer sk_test_hunter2"];
    assert_eq!(app.seen("authorization"), sent);
    assert!(app.listing().await.contains("other"));

    app.configure("token_env = 'TOKEN'");
    app.drain().await;
    assert_eq!(app.seen("authorization")[2..], ["/other Bearer sk_test_hunter2"]);
}

#[tokio::test]
async fn token_file_is_read_again_by_a_running_worker() {
    let app = App::new("token_file = 'token'").await;
    app.write("token", "first\n");
    app.queue("a", "/a", &[]).await;

    let rotation = async {
        app.server.wait_for_requests(1).await;
        app.write("token", "second\r\n");
        app.queue("b", "/b", &[]).await;
        app.server.wait_for_requests(2).await;
    };
    Child::of(&mut app.worker()).kill_when(rotation).await;

    assert_eq!(app.seen("authorization"), ["/a Bearer first", "/b Bearer second"]);
}

#[tokio::test]
async fn charge_in_doubt_goes_on_under_a_new_secret_only_in_its_declared_account() {
    for (account, token, outcome) in [
        ("account = 'shop'", "sk_test_2", "applied"),
        ("account = 'shop'", "sk_live_2", "unknown"),
        ("", "sk_test_2", "unknown"),
    ] {
        let app = App::new(&format!("contract = 'stripe'\ntoken_env = 'TOKEN'\n{account}")).await;
        app.server.script([LoseAck]).keep_failing(StatusBefore(StatusCode::SERVICE_UNAVAILABLE));
        app.queue("a", "/v1/charges", &[]).await;
        Child::of(&mut app.worker()).kill_when(app.server.wait_for_requests(1)).await;
        app.server.heal();
        app.database.age_rows(crate::support::clients::DAY).await;

        let ran = finish(app.worker().arg("--drain").env("TOKEN", token)).await;

        let with_new_token = app.seen("authorization").into_iter().filter(|it| it.ends_with(token));
        assert_eq!(with_new_token.count(), usize::from(outcome == "applied"), "{ran:#?}");
        assert_eq!(app.outcomes("outcome <> 'unknown'").await, i64::from(outcome == "applied"));
        assert_eq!(app.server.effects(), 1);
    }
}
