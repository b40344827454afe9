//! Acting on what a filter matches, and resolving a list of findings.

use onceward::Outcome;
use serde_json::{Value, json};

use super::{HOUR, Shop};
use crate::command::{Ran, Scratch};

#[tokio::test]
async fn all_counts_first_and_leaves_what_may_have_been_applied() {
    for shop in Shop::of_every_kind().await {
        shop.stick("in doubt").await;
        shop.queue(&shop.client.scoped("eu"), "another's", 1).await;
        for index in 0..40 {
            shop.queue(&shop.client, &format!("renew/{index}"), 1).await;
        }
        let cancel = ["outbox", "cancel", "--all", "--scope", "", "--yes"];

        shop.run(&cancel[..5]).await.assert_error(2, "would cancel 40 operations");
        assert_eq!(shop.drain().await, []);
        assert_eq!(
            shop.text(&["retry", "--all", "--state", "queued", "--yes"]).await,
            "Retried 0 of 0 operations.\n"
        );
        assert_eq!(shop.text(&cancel).await, "Cancelled 40 of 40 operations.\n");

        assert_eq!(shop.drain().await, [Outcome::NotApplied; 40]);
        assert_eq!(shop.names(&[]).await, json!(["in doubt", "another's"]));
        assert_eq!(shop.server.requests().len(), 1);
    }
}

impl Shop {
    async fn resolve_file(&self, contents: impl AsRef<[u8]>) -> Ran {
        self.run(&["resolve", "--file", Scratch::new("found.json", contents).path()]).await
    }
}

#[tokio::test]
async fn each_finding_of_a_list_stands_on_its_own_revision_and_the_list_can_run_again() {
    let shop = Shop::new().await;
    for name in ["sent", "lost", "touched"] {
        shop.stick(name).await;
    }
    shop.stick_call(&shop.client, "call").await;
    shop.database.age_records(HOUR).await;
    let mut listed = shop.json(&["list", "--state", "stuck"]).await;
    for (it, found) in listed.iter_mut().zip(["applied", "Not applied", "not_applied", "applied"]) {
        (it["found"], it["note"]) = (found.into(), "in the export".into());
    }
    listed[3]["answer"] = json!({ "id": "parcel_7" });
    shop.text(&["pause", "touched"]).await;
    let lines = listed.iter().map(Value::to_string).collect::<Vec<_>>().join("\r\n");
    let as_powershell_saves = format!("\u{feff}{:#}", json!(listed));
    let utf_16: Vec<_> = as_powershell_saves.encode_utf16().flat_map(u16::to_le_bytes).collect();

    for file in [lines.into_bytes(), utf_16] {
        let ran = shop.resolve_file(file).await;
        ran.assert_error(1, "3 findings recorded, 1 refused");
        assert!(
            ran.stdout.contains("Refused touched: it has changed since it was read"),
            "{ran:?}"
        );
    }

    assert_eq!((shop.drain().await, shop.server.effects()), (vec![Outcome::Applied; 2], 5));
    assert_eq!(shop.names(&[]).await, json!(["touched"]));
    let answer = shop.client.status("call").await.unwrap().unwrap();
    assert_eq!(answer.response().unwrap().text(), r#"{"id":"parcel_7"}"#);
}

#[tokio::test]
async fn a_mistake_anywhere_in_a_list_is_named_by_its_line_and_nothing_is_recorded() {
    let shop = Shop::new().await;
    shop.stick("a").await;
    let good = json!({ "name": "a", "revision": shop.revision("a").await, "found": "applied", "note": "x" });
    let with = |field: &str, value: Value| {
        let mut changed = good.clone();
        changed[field] = value;
        changed.to_string()
    };
    for (second, cause) in [
        (with("found", json!("probably")), "line 2: `found` is \"probably\""),
        (with("found", json!("not_applied")), "line 2: \"a\" has already been given the opposite"),
        (with("note", json!(null)), "line 2: `note` is missing"),
        (with("revision", json!("latest")), "line 2: \"latest\" is not a revision"),
        (with("origin", json!("stripe")), "line 2: `origin`"),
        (r#"{"name": "b"}"#.into(), "line 2: missing field `found`"),
        ("b,applied".into(), "it is not JSON: expected value at line 2"),
    ] {
        shop.resolve_file(format!("{good}\n{second}\n")).await.assert_error(2, cause);
    }
    shop.resolve_file("").await.assert_error(2, "it holds no finding");
    assert_eq!(shop.names(&["--state", "stuck"]).await, json!(["a"]));
}
