//! Between a row's content and the engine's job.

use crate::RetryPolicy;
use crate::engine::{Call, Job, Options, Producer, Storage};
use crate::outbox::row::{Content, Limits, Row, Store, Unreadable};
use crate::outbox::table::Stored;
use crate::types::body::Body;
use crate::types::invalid::BadRequest;
use crate::types::json::Pointer;
use crate::types::request::Request;

pub(crate) fn content_of(call: Call, producer: Producer) -> Result<Content, BadRequest> {
    let Call { request: Request { method, url, headers, body }, options, .. } = call;
    let Body::Bytes(body) = body else {
        return Err(BadRequest::new("a row cannot hold a stream or a file"));
    };
    Ok(Content {
        headers,
        body,
        key: options.key,
        route: options.route,
        ignored: options.ignored.iter().map(|pointer| pointer.steps().to_vec()).collect(),
        limits: options.policy.map(|it| Limits {
            attempt_timeout: it.has_own_attempt_timeout().then_some(it.attempt_timeout),
            deadline: it.deadline,
        }),
        store: options.storage.map(|it| Store { request_body: it.request_body, answer: it.answer }),
        base: producer.base,
        mode: producer.mode,
        account: producer.account,
        ..Content::bare(method, url)
    })
}

pub(crate) fn job_of(stored: &Stored, row: &Row) -> Result<Job, Unreadable> {
    let (id, content) = (row.id.clone(), &row.content);
    let ignored = content.ignored.iter().cloned().map(Pointer::from_steps).collect::<Option<_>>();
    let options = Options {
        name: Some(id.name),
        key: content.key.clone(),
        route: content.route.clone(),
        ignored: ignored.ok_or(Unreadable::Damaged("its content is not a request"))?,
        policy: content.limits.map(|Limits { attempt_timeout, deadline }| {
            let policy = RetryPolicy::default().deadline(deadline);
            attempt_timeout.map_or(policy, |timeout| policy.attempt_timeout(timeout))
        }),
        storage: content
            .store
            .map(|Store { request_body, answer }| Storage { request_body, answer }),
        ..Options::default()
    };
    let request = Request {
        method: content.method.clone(),
        url: content.url.clone(),
        headers: content.headers.clone(),
        body: Body::Bytes(content.body.clone()),
    };
    Ok(Job {
        call: Call { request, origin: id.origin, scope: id.scope, options, problem: None },
        producer: Producer {
            base: content.base,
            mode: content.mode,
            account: content.account.clone(),
        },
        source: row.source,
        valid_left: stored.valid_left(row),
        as_of: stored.as_of,
        unaccounted: stored.progress.unaccounted,
        erased: content.erased,
    })
}
