//! `onceward show`.

use std::io;
use std::process::ExitCode;

use onceward::{Bytes, Event, Operation, OperationInfo, OperationState, Response};
use serde_json::{Value, json};

use super::choose::Within;
use super::json;
use super::stores::StoreArgs;
use super::time_text::{roughly, timestamp};
use crate::output;

/// Show an operation and its history, with the revision that `resolve` takes
#[derive(Debug, clap::Args)]
pub struct Show {
    #[command(flatten)]
    pub stores: StoreArgs,

    #[command(flatten)]
    within: Within,

    /// Also print the stored request, which may hold personal data
    #[arg(long)]
    request: bool,

    /// Also print the stored answer's body, which may hold secrets
    #[arg(long)]
    body: bool,

    /// Also print its row's context
    #[arg(long)]
    context: bool,

    /// The operation's name, or its idempotency key
    name: String,
}

/// What is printed only when it is asked for.
struct Content<'a> {
    request: Option<http::Request<Bytes>>,
    answer: Option<String>,
    context: Option<&'a str>,
}

impl Show {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let admin = self.stores.viewer().await?;
        let found = self.within.find(&admin, &self.name).await?;
        for (index, it) in found.iter().enumerate() {
            let answer = it.record().and_then(Operation::response).filter(|_| self.body);
            let content = Content {
                request: it.request().filter(|_| self.request),
                answer: answer.map(Response::text),
                context: it.row().and_then(|row| row.context()).filter(|_| self.context),
            };
            if self.request && content.request.is_none() {
                output::note("Its request is not stored: it has been settled, or erased.");
            }
            if self.stores.journal.json {
                output::json(&as_json(it, content))?;
            } else {
                output::verbatim(if index == 0 { "" } else { "\n" })?;
                describe(it, content)?;
            }
        }
        let is_unreadable = found.iter().any(|it| it.state() == OperationState::Unreadable);
        Ok(if is_unreadable { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn headers(request: &http::Request<Bytes>) -> impl Iterator<Item = String> {
    let headers = request.headers().iter();
    headers.map(|(name, value)| format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())))
}

fn as_json(it: &OperationInfo, Content { request, answer, context }: Content) -> Value {
    let mut all = json::operation(it);
    all["history"] = it.history().iter().map(json::event).collect();
    let request = request.map(|request| {
        json!({
            "method": request.method().as_str(),
            "url": request.uri().to_string(),
            "headers": headers(&request).collect::<Value>(),
            "body": String::from_utf8_lossy(request.body()),
        })
    });
    let asked = [
        ("request", request),
        ("answer_body", answer.map(Value::from)),
        ("context", context.map(Value::from)),
    ];
    for (name, value) in asked.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        all[name] = value;
    }
    all
}

fn describe(it: &OperationInfo, Content { request, answer, context }: Content) -> io::Result<()> {
    let (record, row) = (it.record(), it.row());
    let status = record.and_then(Operation::response).map(|answer| answer.status().to_string());
    let followers = row.map(|row| row.followers()).filter(|&count| count > 0);
    let mut fields = vec![
        ("name", Some(it.name().to_owned())),
        ("scope", it.scope().map(String::from)),
        ("origin", Some(it.origin().to_owned())),
        ("route", it.route().map(String::from)),
        ("mode", record.and_then(Operation::mode).map(|mode| mode.to_string())),
        ("key", it.key().map(String::from)),
        ("created", Some(format!("{}, {} ago", timestamp(it.created_at()), roughly(it.age())))),
        ("state", Some(format!("{}. {}", it.state(), it.headline()))),
        ("why", it.reason()),
        ("next", it.advice().map(String::from).or_else(|| it.next_step())),
        ("time left", row.and_then(|row| row.expires_in()).map(roughly)),
        ("order key", row.and_then(|row| row.order_key()).map(String::from)),
        ("behind it", followers.map(|count| super::counted(count, "row"))),
        ("last heard", it.last_heard().filter(|_| it.history().is_empty())),
        ("request id", record.and_then(Operation::request_id).map(String::from)),
        ("answer", status),
        ("note", record.and_then(Operation::note).map(String::from)),
        ("revision", it.revision().map(|revision| revision.to_string())),
        ("context", context.map(String::from)),
        ("body", answer),
    ];
    fields.extend(block("history", it.history().iter().flat_map(event)));
    if let Some(request) = &request {
        let first = format!("{} {}", request.method(), request.uri());
        let body = String::from_utf8_lossy(request.body());
        let lines =
            [first].into_iter().chain(headers(request)).chain(body.lines().map(String::from));
        fields.extend(block("request", lines));
    }
    let mut present = fields.into_iter().filter_map(|(label, value)| Some((label, value?)));
    present.try_for_each(|(label, value)| output::line(format_args!("{label:<10}  {value}")))
}

/// Only the first line has the label.
fn block(
    label: &'static str,
    lines: impl Iterator<Item = String>,
) -> impl Iterator<Item = (&'static str, Option<String>)> {
    lines.enumerate().map(move |(index, line)| (if index == 0 { label } else { "" }, Some(line)))
}

fn event(event: &Event) -> impl Iterator<Item = String> {
    let dropped = Some(event.dropped_before()).filter(|&count| count > 0);
    let id = event.request_id().map(|id| format!(" (request id {id})")).unwrap_or_default();
    let note = event.note().map(|note| format!(": {note}")).unwrap_or_default();
    let line = format!("{}  {event}{id}{note}", timestamp(event.at()));
    dropped.map(|count| format!("({count} more are no longer kept)")).into_iter().chain([line])
}
