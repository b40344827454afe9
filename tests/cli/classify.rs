use crate::command::{Scratch, onceward, run};

#[tokio::test]
async fn prints_the_class_and_then_the_rule() {
    let file = Scratch::new("api.toml", "[[route]]\nmatch = 'POST /v1/search'\nclass = 'safe'");
    let cases: [(&[&str], &str); 4] = [
        (
            &["stripe", "post", "https://api.test/v2/accounts?x=1"],
            "keyed\nroute \"POST /v2/**\": a key in the header idempotency-key, kept for 30d\n",
        ),
        (
            &["square", "--retention", "90m", "POST", "/v2/payments"],
            "keyed\nroute \"POST /v2/payments\": a key in the body at /idempotency_key, kept for 90m\n",
        ),
        (
            &["http", "PATCH", "/a"],
            "non_idempotent\nno route matches, so HTTP's own rule for PATCH holds\n",
        ),
        (&[file.path(), "POST", "/v1/search"], "safe\nroute \"POST /v1/search\"\n"),
    ];
    for (args, expected) in cases {
        let ran = run(&[&["classify", "--contract"], args].concat()).await;
        assert_eq!((ran.code, ran.stdout.as_str()), (0, expected), "{ran:?}");
    }
}

#[tokio::test]
async fn a_usage_error_exits_with_2_and_names_the_remedy() {
    let file = Scratch::new("api.toml", "\nextends = 'nobody'");
    let cases: [(&[&str], &str); 9] = [
        (&["strype", "POST", "/a"], "stripe"),
        (&["ietf", "POST", "/a"], "give it with --retention"),
        (&["stripe", "--retention", "1h", "POST", "/a"], "leave out --retention"),
        (&["ietf", "--retention", "0s", "POST", "/a"], "protects nothing"),
        (&["ietf", "--retention", "30M", "POST", "/a"], "m for minutes"),
        (&["stripe", "POST", "v1/charges"], "starts with \"/\""),
        (&["stripe", "POST"], "<PATH>"),
        (&["missing.toml", "POST", "/a"], "cannot read missing.toml"),
        (&[file.path(), "POST", "/a"], "api.toml: line 2, column 11: unknown preset"),
    ];
    for (args, cause) in cases {
        run(&[&["classify", "--contract"], args].concat()).await.assert_error(2, cause);
    }
}

#[tokio::test]
async fn a_file_cannot_send_escapes_to_the_terminal() {
    let file = Scratch::new("api.toml", r#""\u001b[2J\u202e" = 1"#);
    let ran = run(&["classify", "--contract", file.path(), "GET", "/"]).await;
    ran.assert_error(2, r"\u{1b}[2J\u{202e}");
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = onceward(&["classify", "--contract", "stripe", "GET", "/"]);
    assert_eq!(command.stdout(writer).status().await.unwrap().code(), Some(0));
}
