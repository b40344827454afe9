//! `onceward send` beside real curl: the same arguments put the same request on the wire.

use std::collections::BTreeMap;
use std::fs::{self, File};

use onceward::testing::{Received, TestServer};
use tempfile::TempDir;
use tokio::process::Command;

use crate::command::{finish, onceward};

const FILES: [(&str, &[u8]); 5] = [
    ("form.txt", b"amount=2000&\r\ncurrency=usd&\nnote=two words\n"),
    ("body.json", b"{\n  \"amount\": 2000,\n  \"note\": \"caf\xc3\xa9\"\n}\n"),
    ("bytes.bin", b"\xef\xbb\xbf\x00\xff\r\n-\n"),
    ("receipt.pdf", b"%PDF-1.7\n\xe2\xe3\r\n"),
    ("headers.txt", b"X-One: 1\r\n\nX-Two: a: b\n"),
];

const JSON: &str = "Content-Type: application/json";

/// Standard input is `form.txt`.
const COMMANDS: &[&[&str]] = &[
    &["-u", "sk_test_1:", "-d", "amount=2000", "-d", "metadata[order]=8812", "-d", "note=a b"],
    &["--user", "AC1:pass:wörd", "--data-urlencode", "To=+1 555", "--data-urlencode", "B=~*é&=@"],
    &["--data-urlencode", "a b", "--data-urlencode", "=a=b", "--data-urlencode", "t@form.txt"],
    &["--data-raw", "@a", "-d", "-b", "--data-urlencode", "@bytes.bin", "--data-ascii", "c"],
    &["-d", "@form.txt"],
    &["-d", "@-"],
    &["--data-binary", "@-"],
    &["--data-binary", "@bytes.bin", "-H", "Content-Type: application/octet-stream"],
    &["-d", "@body.json", "-H", JSON],
    &["--json", "@body.json"],
    &["--json", "{\"a\":", "--json", "1}", "-H", "Accept: text/plain"],
    &["-d", ""],
    &["-d", "a", "-H", "Expect:", "-H", "Content-Type:", "-H", "X-Empty;", "-H", "X-Left-Out: "],
    &["-d", "a", "-H", "@headers.txt", "-H", "X-One: again", "-H", "X-Name:Łukasz"],
    &["-d", "a", "-u", "a:b", "-H", "Authorization: Bearer t", "-H", "X-API-Key: k"],
    &["-sSfLgvi", "--request", "PATCH", "--header", JSON, "--data", "[1]", "--silent"],
    &["-X", "DELETE", "-H", "User-Agent:"],
    &["-H", JSON, "-b", "a=1; b=2", "-e", "http://shop.test/", "--data-raw", "{\"a\":\"b\nc\"}"],
    &["-F", "purpose=dispute", "-F", "file=@receipt.pdf", "-F", "text=<form.txt"],
    &["--form", "a=\"x;\\\"y\"", "--form", "b=@\"bytes.bin\";type=image/png;filename=b.png"],
];

#[derive(Debug, PartialEq)]
struct OnTheWire {
    line: String,
    headers: BTreeMap<String, Vec<String>>,
    body: String,
}

impl OnTheWire {
    /// With one boundary for all forms, since each program makes its own at random.
    fn of(request: &Received) -> Self {
        let content_type = request.headers().get("content-type").map(|it| it.to_str().unwrap());
        let boundary = content_type.and_then(|it| Some(it.split_once("boundary=")?.1));
        let text = |bytes: &[u8]| {
            let text = bytes.escape_ascii().to_string();
            boundary.map_or(text.clone(), |boundary| text.replace(boundary, "BOUNDARY"))
        };
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in request.headers() {
            if boundary.is_none() || name != "content-length" {
                headers.entry(name.to_string()).or_default().push(text(value.as_bytes()));
            }
        }
        // Only a build with the features for compression asks for it.
        headers.remove("accept-encoding");
        let line = format!("{} {} {:?}", request.method(), request.path(), request.query());
        Self { line, headers, body: text(request.body()) }
    }
}

#[tokio::test]
async fn request_is_the_one_that_curl_sends() {
    let (server, folder) = (TestServer::start().await, TempDir::new().unwrap());
    for (name, bytes) in FILES {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let url = format!("{}/v1/charges?expand[]=a%20b", server.url());

    for (number, arguments) in COMMANDS.iter().enumerate() {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--globoff", "--noproxy", "*"]);
        let mut send = onceward(&["send", "--journal", "j.db", "--create", "--contract", "http"]);
        send.args(["--name", &number.to_string()]);
        for command in [&mut curl, &mut send] {
            command.args(["-A", "test/1"]).args(*arguments);
            command.args((number % 2 == 1).then_some("--url")).arg(&url).current_dir(&folder);
            command.stdin(File::open(folder.path().join("form.txt")).unwrap());
            let ran = finish(command).await;
            assert_eq!(ran.code, 0, "{command:?}: {ran:?}");
        }

        let [curls, ours] = [0, 1].map(|it| OnTheWire::of(&server.requests()[2 * number + it]));
        assert_eq!(ours, curls, "{arguments:?}");
    }
}
