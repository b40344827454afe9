//! The part of a record that exists once it is settled.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};

use crate::types::header_pairs;
use crate::types::response::{Answer, CallReport};
use crate::{Outcome, Response, Verdict};

/// The body of a longer replay is not kept.
const LONGEST_REPLAY: usize = 64 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Settled {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answer: Option<StoredAnswer>,
    /// From the person or the look-up that resolved it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) closure: Option<Closure>,
    /// For how long after it was settled another copy of its request may land.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) strays_for: Option<Duration>,
}

/// Why a record was closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Closure {
    Refused,
    Rejected,
    Expired,
    Cancelled,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredAnswer {
    #[serde(with = "http_serde::status_code")]
    status: StatusCode,
    #[serde(with = "header_pairs")]
    headers: HeaderMap,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    existing_id: Option<String>,
}

impl StoredAnswer {
    fn split(Answer { status, headers, body, existing_id }: Answer) -> (Self, Bytes) {
        (Self { status, headers, existing_id }, body)
    }

    fn with_body(&self, body: Bytes) -> Answer {
        let Self { status, headers, existing_id } = self.clone();
        Answer { status, headers, body, existing_id }
    }
}

impl Settled {
    /// With the payload.
    pub(super) fn with_answer(answer: Option<Answer>) -> (Self, Bytes) {
        let (answer, body) = answer.map(StoredAnswer::split).unzip();
        (Self { answer, ..Self::default() }, body.unwrap_or_default())
    }

    pub(super) fn answer(&self, payload: &Bytes) -> Option<Answer> {
        Some(self.answer.as_ref()?.with_body(payload.clone()))
    }

    pub(crate) fn with_note(self, note: &str) -> Self {
        Self { note: Some(note.to_owned()), ..self }
    }

    pub(crate) fn closed_as(self, closure: Closure) -> Self {
        Self { closure: Some(closure), ..self }
    }

    pub(crate) fn erased(&self) -> Self {
        Self { answer: None, note: None, ..*self }
    }
}

/// The answer that a server replayed to a key's first send. It stays within the open record,
/// whose payload is the request.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Replay {
    head: StoredAnswer,
    #[serde(with = "hex")]
    body: Vec<u8>,
    verdict: Verdict,
}

impl Replay {
    pub(crate) fn new(answer: Answer, verdict: Verdict) -> Option<Self> {
        let (head, body) = StoredAnswer::split(answer);
        (body.len() <= LONGEST_REPLAY).then(|| Self { head, body: body.into(), verdict })
    }

    pub(crate) fn response(&self, call: CallReport) -> Response {
        let answer = self.head.with_body(self.body.clone().into());
        Response::recalled(answer, self.verdict, Outcome::Unknown, call)
    }
}
