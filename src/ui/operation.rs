//! One operation: what happened, its timeline and its request.

use http::StatusCode;
use maud::{Markup, html};

use super::address::Address;
use super::layout::{Problem, Reply, badge, sentence, time, whose};
use super::{Ui, settle};
use crate::admin::time_text::roughly;
use crate::{Action, Event, EventKind, Operation, OperationInfo, Outcome};

const LONGEST_BODY: usize = 64 << 10;

pub(super) async fn show(ui: &Ui, address: &Address) -> Result<Reply, Problem> {
    let done = match address.action {
        Some(Action::Retry) => Some("It will be taken up at the next chance."),
        Some(Action::Cancel) => Some("It is cancelled, and will never be sent."),
        Some(Action::Pause) => Some("It is paused."),
        Some(Action::Unpause) => Some("It is no longer paused."),
        // It may have left nothing to show.
        Some(Action::Discard) | None => address.resolved.then_some("Your finding is recorded."),
    };
    let notice = html! { @if let Some(done) = done { p.notice.good role="status" { (done) } } };
    let operation = find(ui, address).await?;
    Ok(Reply::screen(operation.name(), content(ui, &operation, notice, "")))
}

/// Once its row has gone, its record stands for it.
pub(super) async fn find(ui: &Ui, address: &Address) -> Result<OperationInfo, Problem> {
    let mut filter = address.filter()?;
    let mut found = Vec::new();
    if filter.name_or_key.is_some() && filter.origin.is_some() {
        filter.scope.get_or_insert_default();
        found = ui.admin.find_in(filter).await?;
    }
    found.retain(|it| it.name() == address.name);
    found.sort_by_key(|it| it.row().map(|row| row.id()) != address.row);
    found.into_iter().next().ok_or_else(|| {
        let next =
            "Its row may have been discarded, or it was never sent. Search by its name or key.";
        Problem::new(StatusCode::NOT_FOUND, "There is no such operation", next)
    })
}

/// `note` is what the visitor had written into a form that was refused.
pub(super) fn content(ui: &Ui, it: &OperationInfo, notice: Markup, note: &str) -> Markup {
    html! {
        (notice)
        .heading { h1 { bdi { (it.name()) } " " (badge(it.state())) } span.muted { (whose(it.origin(), it.scope())) } }
        p.lead { (it.headline()) }
        p {
            @if let Some(reason) = it.reason() { b { "Why: " } bdi { (sentence(reason)) } " " }
            @if let Some(advice) = it.advice() { b { "What to do: " } (advice) }
        }
        .columns {
            div {
                h2 { "Timeline" }
                ol.card.timeline { (timeline(it)) }
                h2 { "Request" }
                .card.padded { (request(ui, it)) }
                @if let Some(answer) = it.record().and_then(Operation::response) {
                    h2 { "Answer" }
                    .card.padded {
                        p { code { (answer.status()) } }
                        @if ui.shows_bodies { (body(answer.bytes())) }
                    }
                }
            }
            div {
                @if !it.state().has_ended() { (settle::forms(ui, it, note)) }
                h2 { "Details" }
                dl.card.padded { (details(it)) }
            }
        }
    }
}

fn timeline(it: &OperationInfo) -> Markup {
    let is_earlier = |event: &&Event| it.row().is_some() && event.at() < it.created_at();
    let (before, after) = it.history().split_at(it.history().iter().take_while(is_earlier).count());
    html! {
        @for event in before { (entry(event)) }
        @if it.row().is_some() { li { b { "Queued" } p.muted { (time(it.created_at())) } } }
        @for event in after { (entry(event)) }
        @if it.row().is_none() && after.is_empty() {
            li { b { "Begun" } p.muted { (time(it.created_at())) " · No attempt is on record." } }
        }
    }
}

fn entry(event: &Event) -> Markup {
    let is_success = event.fault().is_none() && event.status().is_some_and(|it| it.is_success());
    let tone = match event.kind() {
        _ if is_success || event.found() == Some(Outcome::Applied) => "good",
        EventKind::Attempt => "bad",
        _ => "plain",
    };
    html! {
        @if event.dropped_before() > 0 { li.muted { (event.dropped_before()) " more are no longer kept." } }
        li.(tone) {
            b { bdi { (sentence(event).trim_end_matches('.')) } }
            @if let Some(note) = event.note() { blockquote { (note) } }
            p.muted {
                (time(event.at()))
                @if let Some(took) = event.duration() { " · " (took.as_millis()) " ms" }
                @if let Some(id) = event.request_id() { " · request id " code { (id) } }
            }
        }
    }
}

fn request(ui: &Ui, it: &OperationInfo) -> Markup {
    html! {
        @match it.request() {
            Some(request) if ui.shows_bodies => {
                pre {
                    b { (request.method()) " " (request.uri()) }
                    @for (name, value) in request.headers() {
                        "\n" (name) ": " (String::from_utf8_lossy(value.as_bytes()))
                    }
                }
                (body(request.body()))
            }
            request => {
                @if let Some(route) = it.route() { p { code { (route) } } }
                p.muted {
                    @if request.is_some() {
                        "The rest is hidden. Start the page with --show-bodies, or with Ui::show_bodies."
                    } @else {
                        "Its content is not at hand: a request is dropped once it is settled or erased."
                    }
                }
            }
        }
        @if let Some(context) = it.row().and_then(|row| row.context()).filter(|_| ui.shows_bodies) {
            p { b { "Context: " } code { (context) } }
        }
    }
}

fn body(bytes: &[u8]) -> Markup {
    let (shown, rest) = bytes.split_at(bytes.len().min(LONGEST_BODY));
    html! {
        @if !shown.is_empty() { pre { (String::from_utf8_lossy(shown)) } }
        @if !rest.is_empty() { p.muted { "And " (rest.len()) " more bytes." } }
    }
}

fn details(it: &OperationInfo) -> Markup {
    let (row, record) = (it.row(), it.record());
    let left = row.map_or_else(|| record?.expires_in(), |row| row.expires_in());
    let fields = [
        ("Idempotency key", it.key().map(String::from)),
        ("Request id", record.and_then(Operation::request_id).map(String::from)),
        ("Mode", record.and_then(Operation::mode).map(|mode| mode.to_string())),
        ("Age", Some(roughly(it.age()))),
        ("Next", it.next_step()),
        ("Time left to send", left.map(roughly)),
        ("Order key", row.and_then(|row| row.order_key()).map(String::from)),
        (
            "Rows behind it",
            row.map(|row| row.followers()).filter(|&n| n > 0).map(|n| n.to_string()),
        ),
        ("Revision", it.revision().map(|revision| revision.to_string())),
    ];
    html! {
        @for (label, value) in fields {
            @if let Some(value) = value { dt { (label) } dd { bdi { (value) } } }
        }
    }
}
