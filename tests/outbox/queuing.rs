//! What `encode` takes and refuses, and that all it takes can be inserted and sent.

use std::io;

use futures_util::stream;
use onceward::header::HeaderValue;
use onceward::{JournalErrorKind, MemoryJournal, Multipart, Outcome, Part, Queued};
use serde_json::json;

use crate::fixture::{Fixture, charge, row};

on_both_stores! {
    what_cannot_be_queued_is_refused_with_its_cause,
    any_name_scope_context_header_and_body_arrive_unchanged,
    the_longest_name_and_scope_and_the_largest_body_are_taken,
    a_row_keeps_its_own_key_and_its_ignored_fields,
    a_row_keeps_its_wish_to_store_no_answer,
    credentials_are_the_workers_and_never_in_the_row,
    push_refuses_what_is_not_a_row,
    a_client_that_only_queues_needs_no_shared_journal,
}

async fn a_client_that_only_queues_needs_no_shared_journal(fixture: Fixture) {
    let producer = fixture.builder().journal(MemoryJournal::new()).build().unwrap();
    fixture.database.commit([row(&producer, "a"), row(&producer, "a")]).await;

    fixture.worker(&fixture.client()).drain().await.unwrap();

    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
    assert_eq!(fixture.server.effects(), 1);
}

async fn what_cannot_be_queued_is_refused_with_its_cause(fixture: Fixture) {
    let client = fixture.client();
    let named = || charge(&client, "a");
    let chunks = stream::iter([io::Result::Ok("chunk")]);
    let long_host = format!("https://{}example/", "abcdefg.".repeat(50));
    let refusals: [(Queued, &str); 14] = [
        (named().header("x-name", "Łukasz").queue(), "not ASCII"),
        (client.post("/charges").queue(), "name"),
        (charge(&client, "a\0b").queue(), "control character"),
        (charge(&client.scoped(""), "a").queue(), "scope"),
        (client.get("/charges").operation("a").queue(), "write"),
        (named().stream(chunks).queue(), "stream"),
        (named().file("/etc/hostname").queue(), "file"),
        (
            named().multipart(Multipart::new().part("a", Part::file("/etc/hostname"))).queue(),
            "file",
        ),
        (named().bearer_auth("sk_live_1").queue(), "secret"),
        (named().queue().in_order(""), "in_order"),
        (named().queue().in_order("a\nb"), "in_order"),
        (named().body(vec![0; (4 << 20) + 1]).queue(), "4 MiB"),
        (named().queue().context("x".repeat(4 << 20)), "4 MiB"),
        (client.post(long_host).operation("a").queue(), "origin"),
    ];
    for (queued, cause) in refusals {
        let message = queued.encode().unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("sk_live_1"), "{cause}: {message}");
    }
}

async fn any_name_scope_context_header_and_body_arrive_unchanged(fixture: Fixture) {
    let odd = "o'brien \"q\" \\u0000 %00 %zz $1 ?1 ; -- é 🧾 \u{2028}";
    let context = format!("{odd}\0\n\u{1b}");
    let body: Vec<u8> = (0..=255).collect();
    let note = HeaderValue::from_bytes(b"caf\xe9\tau lait").unwrap();
    let client = fixture.client().scoped(odd);
    let request = client
        .post("/charges?note=a%00b")
        .operation(odd)
        .header("x-note", &note)
        .header("x-name", "Łukasz".as_bytes());
    let row = request.body(body.clone()).queue().context(&context).encode().unwrap();
    assert!(row.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{row}");
    fixture.database.commit([row]).await;

    let listed = fixture.outbox.rows().named(odd).next().await.unwrap().unwrap();
    assert_eq!((listed.name(), listed.scope()), (odd, Some(odd)));
    assert!(client.deliver(&fixture.outbox, odd).await.unwrap().is_success());
    fixture.drain(&client).await;

    let [received] = &fixture.server.requests()[..] else { panic!("not one request") };
    assert_eq!((received.query(), &received.headers()["x-note"]), (Some("note=a%00b"), &note));
    assert_eq!(
        (received.body(), received.headers()["x-name"].as_bytes()),
        (&body.into(), "Łukasz".as_bytes())
    );
    let heard = fixture.heard.only();
    assert_eq!((heard.name(), heard.scope(), heard.context()), (odd, Some(odd), Some(&*context)));
}

async fn the_longest_name_and_scope_and_the_largest_body_are_taken(fixture: Fixture) {
    // Scattered, so that an index cannot compress them.
    let scattered = |n: u32| char::from_u32(0x1_0000 + n.wrapping_mul(2_654_435_761) % 0xf_0000);
    let name: String = (0..128).filter_map(scattered).collect();
    assert_eq!(name.len(), 512);
    let client = fixture.client().scoped(&name);
    let queued = charge(&client, &name).body(vec![0xff; 4 << 20]).queue();
    let row = queued.in_order(&name[..252]).encode().unwrap();
    fixture.database.commit([row]).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.server.requests()[0].body().len(), 4 << 20);
    assert_eq!(fixture.heard.only().name(), name);
}

async fn a_row_keeps_its_own_key_and_its_ignored_fields(fixture: Fixture) {
    let client = fixture.client();
    let at = |time: u32| {
        let request = charge(&client, "a").json(&json!({ "amount": 5, "meta": { "at": time } }));
        request
            .key("key-1")
            .ignore_in_fingerprint(["/meta/at"])
            .queue()
            .context(time.to_string())
            .encode()
            .unwrap()
    };
    for time in [1, 2] {
        fixture.database.commit([at(time)]).await;
        fixture.drain(&client).await;
    }
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 2]);
    let [received] = &fixture.server.requests()[..] else { panic!("not one request") };
    assert!(received.key().unwrap().contains("key-1"));
}

async fn a_row_keeps_its_wish_to_store_no_answer(fixture: Fixture) {
    let client = fixture.client();
    let row = charge(&client, "a").store_answer(false).queue().encode().unwrap();
    fixture.database.commit([row]).await;
    fixture.drain(&client).await;
    assert!(fixture.heard.only().response().is_some());
    assert!(client.status("a").await.unwrap().unwrap().response().is_none());
}

async fn credentials_are_the_workers_and_never_in_the_row(fixture: Fixture) {
    let with = |token| fixture.builder().bearer_auth(token).build().unwrap();
    assert_eq!(row(&with("producer"), "a"), row(&fixture.client(), "a"));
    fixture.queue(&with("producer"), "a").await;
    fixture.drain(&with("worker")).await;
    assert_eq!(fixture.server.requests()[0].headers()["authorization"], "Bearer worker");
}

async fn push_refuses_what_is_not_a_row(fixture: Fixture) {
    let good = row(&fixture.client(), "a");
    for bad in ["", "{}", "card 4242", &good[..good.len() - 1], &" ".repeat(9 << 20)] {
        let error = fixture.outbox.push(bad).await.unwrap_err();
        assert_eq!(error.kind(), JournalErrorKind::Unreadable, "{error}");
        assert!(!error.to_string().contains("4242"));
    }
    fixture.assert_empty().await;
}
