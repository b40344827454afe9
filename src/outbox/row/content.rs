//! The part of a row that may be sensitive: a line of JSON, and then the body as it is.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Unreadable;
use crate::RetryPolicy;
use crate::engine::{Call, Options, Storage};
use crate::operation::RecordId;
use crate::types::body::Body;
use crate::types::invalid::BadRequest;
use crate::types::json::Pointer;
use crate::types::request::Request;

const MAX_BODY_AND_CONTEXT: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Head {
    #[serde(with = "http_serde::method")]
    method: Method,
    url: Url,
    #[serde(with = "crate::types::header_pairs")]
    headers: HeaderMap,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    context: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    route: Option<Arc<str>>,
    /// Each is the steps of a JSON pointer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ignored: Vec<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    limits: Option<Limits>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    store: Option<Store>,
}

/// What matters of a request's own policy, since a turn is one attempt.
#[derive(Serialize, Deserialize)]
struct Limits {
    attempt_timeout: Option<Duration>,
    deadline: Duration,
}

/// What the journal may hold.
#[derive(Serialize, Deserialize)]
struct Store {
    request_body: bool,
    answer: bool,
}

pub(super) fn encode(call: &Call, context: Option<&str>) -> Result<Vec<u8>, BadRequest> {
    let Call { request: Request { method, url, headers, body }, options, .. } = call;
    let Body::Bytes(body) = body else {
        return Err(BadRequest::new("a row cannot hold a stream or a file"));
    };
    let size = body.len() + context.map_or(0, str::len);
    if size > MAX_BODY_AND_CONTEXT {
        return Err(BadRequest::new(format!(
            "its body and context are {size} bytes, and a row holds at most {} MiB",
            MAX_BODY_AND_CONTEXT >> 20
        )));
    }
    let head = Head {
        method: method.clone(),
        url: url.clone(),
        headers: headers.clone(),
        context: context.map(String::from),
        key: options.key.clone(),
        route: options.route.clone(),
        ignored: options.ignored.iter().map(|pointer| pointer.steps().to_vec()).collect(),
        limits: options.policy.map(|it| Limits {
            attempt_timeout: it.has_own_attempt_timeout().then_some(it.attempt_timeout),
            deadline: it.deadline,
        }),
        store: options.storage.map(|it| Store { request_body: it.request_body, answer: it.answer }),
    };
    let head = serde_json::to_vec(&head).map_err(BadRequest::from_display)?;
    Ok([&head[..], b"\n", body].concat())
}

/// The call, and its context.
pub(super) fn decode(content: Bytes, id: RecordId) -> Result<(Call, Option<String>), Unreadable> {
    let damaged = Unreadable::Damaged("its content is not a request");
    let end = memchr::memchr(b'\n', &content).ok_or(damaged.clone())?;
    let head: Head = serde_json::from_slice(&content[..end]).map_err(|_| damaged.clone())?;
    let Head { method, url, headers, context, key, route, ignored, limits, store } = head;
    let options = Options {
        name: Some(id.name),
        key,
        route,
        ignored: ignored
            .into_iter()
            .map(Pointer::from_steps)
            .collect::<Option<_>>()
            .ok_or(damaged)?,
        policy: limits.map(|Limits { attempt_timeout, deadline }| {
            let policy = RetryPolicy::default().deadline(deadline);
            attempt_timeout.map_or(policy, |timeout| policy.attempt_timeout(timeout))
        }),
        storage: store.map(|Store { request_body, answer }| Storage { request_body, answer }),
        ..Options::default()
    };
    let request = Request { method, url, headers, body: Body::Bytes(content.slice(end + 1..)) };
    Ok((Call { request, origin: id.origin, scope: id.scope, options, problem: None }, context))
}
