//! The config file, right and wrong.

use super::App;
use crate::command::{finish, run};

#[tokio::test]
async fn mistake_is_named_with_its_line_and_no_secret_is_shown() {
    const API: &str = "[[api]]\nbase_url = 'http://127.0.0.1:1'\n";
    const LOOK_UP: &str = "[[api.look_up]]\nmatch = 'POST /a'\nreference = '/ref'\n";
    let app = App::new("").await;
    app.write("bad.toml", "\n[[route]]\nmatch = 'POST /a'\nclass = 'keyd'");
    let whole_files = [
        ("", 1, "there is no [[api]]"),
        ("[api]\nbase_url = 'http://127.0.0.1:1'", 1, "expected a sequence"),
        ("\n[[api]]\ncontract = 'stripe'", 2, "missing field `base_url`"),
        ("[[api]]\nbase_url = 'localhost:1'", 2, "http:// or https://"),
        ("[[api]]\nbase_url = 'http://a:hunter2@127.0.0.1:1'", 2, "not in the URL"),
        ("[[api]]\nbase_url = 'http://127.0.0.1:1?key=hunter2'", 2, "may not have a query"),
    ];
    let after_the_url = [
        ("token = 'hunter2'", 3, "unknown field `token`"),
        ("token_env = hunter2", 3, "must be quoted"),
        ("token_env = 'hunter2'", 3, "token_env names is not set"),
        ("token_file = 'hunter2'", 3, "token_file names cannot be read"),
        ("token_env = 'TOKEN'\ntoken_file = 'x'", 4, "not both"),
        ("token_env = 'TOKEN'\ntoken_scheme = 'basic'", 3, "user:password"),
        ("token_scheme = 'Token'\ntoken_header = 'X-Key'", 4, "only one of"),
        ("token_header = 'X-Key: hunter2'", 3, "one word"),
        ("token_header = 'X-Key'", 3, "there is no token"),
        ("contract = 'strype'", 3, "unknown preset"),
        ("contract = 'ietf'", 3, "give it with `retention`"),
        ("contract = 'bad.toml'", 3, "bad.toml: line 4"),
        ("contract = 'ietf'\nretention = '30M'", 4, "M is unclear"),
        ("headers = { 'A B' = 'hunter2' }", 1, "header"),
        ("account = ''", 3, "1 to 512 bytes"),
        ("concurrency = 0", 3, "nonzero"),
        ("lease = '0s'", 3, "more than zero"),
        ("timeout = 30", 3, "expected a string"),
        ("schedule = []", 3, "at least one wait"),
        ("[api.scope.acme]\naccount = 'a'", 3, "needs token_env or token_file"),
        ("[api.scope.'']\ntoken_env = 'TOKEN'", 3, "1 to 512 bytes"),
        ("[[api]]\nbase_url = 'HTTP://127.0.0.1:1/mail'", 4, "overlaps"),
        (&format!("{LOOK_UP}get = '/a'"), 6, "{reference}"),
        (&format!("{LOOK_UP}get = '/{{id}}/{{reference}}'"), 6, "neither"),
        (&format!("{LOOK_UP}get = '/a/{{reference}}'\nlist = 'a.b'"), 7, "\"/a/b\""),
        (&format!("{LOOK_UP}get = '/a/{{reference}}'\nabsent = 500"), 7, "only 204, 404 or 410"),
    ];
    let whole_files = whole_files.map(|(text, line, cause)| (text.to_owned(), line, cause));
    let after_the_url =
        after_the_url.map(|(text, line, cause)| ([API, text].concat(), line, cause));
    for (text, line, cause) in whole_files.into_iter().chain(after_the_url) {
        app.write("worker.toml", &text);

        let ran = finish(app.worker().arg("--drain")).await;

        ran.assert_error(2, cause);
        ran.assert_error(2, &format!("worker.toml: line {line}: "));
        assert!(!ran.stderr.contains("hunter2"), "{ran:?}");
    }
}

#[tokio::test]
async fn file_from_windows_with_words_in_any_case_works_the_same() {
    let app = App::new("").await;
    app.write("api.toml", "key = { header = 'Idempotency-Key', retention = '24H' }\n[[route]]\nmatch = 'post /a'\nclass = 'KEYED'");
    let url = app.server.url().to_uppercase();
    let settings =
        "contract = 'api.toml'\r\ntoken_env = 'ACME'\r\ntoken_scheme = 'BASIC'\r\nlease = '5S'";
    app.write("worker.toml", &format!("\u{feff}[[api]]\r\nbase_url = '{url}/'\r\n{settings}"));
    app.queue("a", "/a", &[]).await;

    app.drain().await;

    assert_eq!(app.seen("authorization"), ["/a Basic YWNtZTpodW50ZXIy"]);
    assert!(app.server.requests()[0].key().is_some());
}

#[tokio::test]
async fn file_that_the_help_shows_is_valid() {
    let app = App::new("").await;
    let help = run(&["worker", "--help"]).await.stdout;
    let shown = &help[help.find("# The file has").unwrap()..];
    app.write("worker.toml", &shown.replace("https://api.example.com", app.server.url()));
    app.queue("a", "/a", &[("scope", "acme")]).await;

    let ran =
        finish(app.worker().arg("--drain").envs([("API_TOKEN", "a"), ("ACME_TOKEN", "b")])).await;

    assert_eq!((ran.code, app.seen("authorization")), (0, vec!["/a Bearer b".into()]), "{ran:?}");
    assert_eq!(app.seen("api-version"), ["/a 2"]);
}
