use std::time::Duration;

use onceward::{
    Class, ConfigError, Contract, KeyRule, Method, Preset, ReplyRule, Verdict, WaitUnit, WhenAbsent,
};
use tempfile::TempDir;

const TOML: &str = include_str!("fixtures/version_1.toml");
const JSON: &str = include_str!("fixtures/version_1.json");
const HOUR: Duration = Duration::from_secs(3600);

fn from_file(bytes: impl AsRef<[u8]>) -> Result<Contract, ConfigError> {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("api.contract");
    std::fs::write(&path, bytes).unwrap();
    Contract::from_file(path)
}

fn version_1() -> Result<Contract, ConfigError> {
    let key = KeyRule::header("X-Request-Key").quoted().retention(36 * HOUR).max_length(64);
    let exists = ReplyRule::new(Verdict::Applied).route("POST /v1/jobs").status(409);
    let running = ReplyRule::new(Verdict::InProgress).status(409).status(422);
    Contract::stripe()
        .replay_header("X-Replayed")?
        .request_id_header("X-Trace")?
        .account_header("X-Tenant")?
        .secret_header("X-Signature")?
        .retry_hint("X-Retry", WhenAbsent::NoRetry)?
        .key(key.bound_to_credential())?
        .route("POST /v1/orders/{id}/refunds", Class::Keyed)?
        .keyed_route("POST /v1/jobs", KeyRule::query("requestId").retention(HOUR * 3 / 2))?
        .keyed_route("PUT /v1/files/{name}.json", KeyRule::body("/meta/key").max_length(45))?
        .route("* /v1/search/**", Class::Safe)?
        .route("PATCH /v1/profile", Class::Idempotent)?
        .route("DELETE /v1/queue/head", Class::NonIdempotent)?
        .reply(exists.json("/errors/*/code", "exists").existing_id("/errors/*/id"))?
        .reply(running.json("/code", 704).json("/transient", true))?
        .reply(ReplyRule::new(Verdict::Refused).status(503).header("X-Shed", "yes").retry(true))?
        .reply(ReplyRule::new(Verdict::Rejected).status(402))?
        .reply(ReplyRule::new(Verdict::KeyMismatch).status(412))?
        .reply(ReplyRule::new(Verdict::Indeterminate).status(424).retry(false))
}

#[test]
fn every_field_of_version_1_reads_as_the_builder_would_have_it() {
    assert_eq!(from_file(TOML).unwrap(), version_1().unwrap());
    assert_eq!(from_file(JSON).unwrap(), version_1().unwrap());
}

#[test]
fn every_field_added_in_0_2_reads_as_the_builder_would_have_it() {
    let rule = ReplyRule::new;
    let shed = rule(Verdict::Refused).has_header("x-edge").has_header("x-shed");
    let rules = [
        rule(Verdict::Unprocessed).status(429),
        rule(Verdict::Indeterminate).status(200).contains("<Error>"),
        rule(Verdict::Refused).status(403).has_header("Retry-After").retry(true),
        shed.contains("try again").contains("überlastet"),
    ];
    let waiting = Contract::http().wait_header("X-Backoff", WaitUnit::Milliseconds).unwrap();
    let expected = rules.into_iter().try_fold(waiting, Contract::reply).unwrap();
    assert_eq!(from_file(include_str!("fixtures/added_in_0_2.toml")).unwrap(), expected);
}

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one() {
    for clean in [TOML, JSON] {
        let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let recased = clean.replace("POST ", "post  ").replace("X-Request-Key", "x-request-KEY");
        let words = ["keyed", "non_idempotent", "in_progress", "no_retry", "stripe", "36h"];
        let recased = words.iter().fold(recased, |text, word| {
            assert!(text.contains(word), "{word}");
            text.replace(word, &word.to_uppercase().replace('_', "-"))
        });
        let saved: [Vec<u8>; 5] = [
            format!("\u{feff}{clean}").into(),
            clean.replace('\n', "\r\n").into(),
            format!("\n\n{}", clean.trim_end()).into(),
            recased.into(),
            utf16,
        ];
        for bytes in saved {
            assert_eq!(from_file(bytes).unwrap(), version_1().unwrap());
        }
    }
}

#[test]
fn each_constructor_gives_the_preset_of_its_name() {
    let presets = [
        ("http", Contract::http(), None),
        ("idempotency_key", Contract::idempotency_key(HOUR), Some(HOUR)),
        ("ietf", Contract::ietf(HOUR), Some(HOUR)),
        ("adyen", Contract::adyen(), None),
        ("gocardless", Contract::gocardless(HOUR), Some(HOUR)),
        ("mollie", Contract::mollie(), None),
        ("paypal", Contract::paypal(), None),
        ("resend", Contract::resend(), None),
        ("square", Contract::square(HOUR), Some(HOUR)),
        ("stripe", Contract::stripe(), None),
    ];
    for (name, preset, retention) in presets {
        assert_eq!(Contract::preset(name, retention).unwrap(), preset);
    }
}

#[test]
fn every_preset_is_written_back_and_can_be_copied_or_extended() {
    for listed in Preset::all() {
        let (name, retention) = (listed.name(), listed.needs_retention().then_some(HOUR));
        let preset = Contract::preset(name, retention).unwrap();
        let copy = listed.text().replace("# retention = \"…\"", "retention = '1h'");
        assert_eq!(from_file(copy).unwrap(), preset);
        let key = retention.map_or("", |_| "key.retention = '1h'");
        assert_eq!(from_file(format!("extends = '{name}'\n{key}")).unwrap(), preset);
        assert_eq!(from_file(preset.to_toml()).unwrap(), preset);
        assert_eq!(from_file(serde_json::to_vec(&preset).unwrap()).unwrap(), preset);
        assert!(Contract::preset(name, retention.xor(Some(HOUR))).is_err());
    }
}

#[test]
fn a_route_may_replace_its_presets_or_repeat_itself() {
    let route = "[[route]]\nmatch = 'POST /emails'\nclass = 'non_idempotent'\n";
    let contract = from_file(format!("extends = 'resend'\n{route}{route}")).unwrap();
    assert_eq!(contract.classify(&Method::POST, "/emails"), Class::NonIdempotent);
}

#[test]
fn an_error_names_the_file_the_line_and_the_cause() {
    let route = |pattern, class| format!("[[route]]\nmatch = '{pattern}'\nclass = '{class}'\n");
    let keyed = route("POST /a", "keyed");
    let key = "[key]\nheader = 'K'\nretention = '1h'\n";
    let cases: Vec<(String, usize, &str)> = vec![
        ("extends = 'http'\nroutes = []".into(), 2, "unknown field `routes`"),
        ("[key]\nretension = '1h'".into(), 2, "unknown field `retension`"),
        ("\nextends = 'strype'".into(), 2, "unknown preset \"strype\""),
        ("extends = 'square'".into(), 1, "needs a retention"),
        (route("POST /a", "retryable"), 3, "unknown variant `retryable`"),
        (route("/a", "safe"), 1, "write a method and a path"),
        (format!("[key]\nheader = 'K'\n{keyed}"), 3, "has no retention"),
        (format!("[key]\nretention = '1h'\n{keyed}"), 3, "has no place for its key"),
        ("[key]\nretention = '24'".into(), 2, "not a retention"),
        ("[key]\nretention = '30M'".into(), 2, "m for minutes"),
        ("\n[key]\nheader = 'K'\nquery = 'k'".into(), 2, "one place"),
        ("[key]\nbody = 'key'".into(), 1, "not a JSON pointer"),
        (route("POST /a", "safe") + "key.header = 'K'", 1, "its class is safe"),
        (route("PUT /a/{x}", "safe") + &route("put /a/{y}/", "idempotent"), 4, "contradicts"),
        (format!("{key}{keyed}{keyed}key.retention = '2h'"), 7, "has another key"),
        ("secret_headers = [\n'A',\n'B C']".into(), 3, "not a header name"),
        ("\n[[reply]]\nverdict = 'applied'".into(), 2, "needs a status"),
        ("[[reply]]\nverdict = 'applied'\nstatus = '4xx'".into(), 3, "a status such as 409"),
        ("[[reply]]\nverdict = 'applied'\nstatus = []\njson.'/a' = 1".into(), 1, "is empty"),
        ("[[reply]]\nverdict = 'refused'\ncontains = ''".into(), 1, "text to look for is empty"),
        ("[[reply]]\nverdict = 'refused'\nstatus = 400\ncontains = []".into(), 1, "is empty"),
        ("[[reply]]\nverdict = 'refused'\nhas_header = 'A B'".into(), 1, "not a header name"),
        ("[[reply]]\nverdict = 'refused'\nhas_header = true".into(), 3, "a list of strings"),
        ("\nwait_header = { name = 'X-Wait' }".into(), 2, "missing field `unit`"),
        ("added_later = 1\nversion = 2".into(), 2, "needs a newer onceward"),
        ("extends = http".into(), 1, "quoted"),
        ("{\n\"rout\": []}".into(), 2, "unknown field `rout`"),
        ("{\"route\": [{\"class\": \"keyd\"\n}]}".into(), 1, "unknown variant `keyd`"),
        ("{\"added_later\": 1,\n\"version\": 2}".into(), 2, "needs a newer onceward"),
        (
            "{\"route\": [\n\n{\"match\": \"POST /a\", \"class\": \"keyed\"}]}".into(),
            3,
            "has no place",
        ),
    ];
    for (text, line, cause) in cases {
        let error = from_file(&text).unwrap_err().to_string();
        let place = format!("api.contract: line {line}, column ");
        assert!(error.contains(&place) && error.contains(cause), "{text}\ngave: {error}");
    }
}

#[test]
fn a_file_that_is_no_contract_is_refused() {
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    let cases: [(Vec<u8>, &str); 5] = [
        (b" \n".into(), "is empty"),
        (b"extends = 'caf\xe9'".into(), "not UTF-8"),
        (vec![b' '; (16 << 20) + 1], "larger than 16 MiB"),
        (format!(r#"{{"reply": [{{"json": {{"/a": {nested}}}}}]}}"#).into(), "recursion limit"),
        (format!("a = {nested}").into(), "line 1"),
    ];
    for (bytes, cause) in cases {
        let error = from_file(bytes).unwrap_err().to_string();
        assert!(error.contains("api.contract") && error.contains(cause), "{error:.300}");
    }
    let missing = Contract::from_file("no/such.toml").unwrap_err().to_string();
    assert!(missing.starts_with("cannot read no/such.toml: "), "{missing}");
}

#[test]
fn serde_checks_a_contract_as_a_file_does() {
    let unkeyed = serde_json::json!({"route": [{"match": "POST /a", "class": "keyed"}]});
    let error = serde_json::from_value::<Contract>(unkeyed).unwrap_err().to_string();
    assert!(error.starts_with("route[0]: the keyed route"), "{error}");
}
