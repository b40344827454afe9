//! The part of a record that exists once it is settled.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};

use super::unknown::{Lenient, UnknownFields};
use crate::types::header_pairs;
use crate::types::response::Answer;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Settled {
    pub(crate) answer: Option<StoredAnswer>,
    /// From the person or the look-up that resolved it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    closure: Option<Lenient<Closure>>,
    #[serde(flatten)]
    unknown: UnknownFields,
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
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl Settled {
    /// With the payload.
    pub(super) fn with_answer(answer: Option<Answer>) -> (Self, Bytes) {
        let Some(Answer { status, headers, body, existing_id }) = answer else {
            return Default::default();
        };
        let answer = StoredAnswer { status, headers, existing_id, unknown: UnknownFields::new() };
        (Self { answer: Some(answer), ..Self::default() }, body)
    }

    pub(super) fn answer(&self, payload: &Bytes) -> Option<Answer> {
        let StoredAnswer { status, headers, existing_id, .. } = self.answer.clone()?;
        Some(Answer { status, headers, body: payload.clone(), existing_id })
    }

    pub(crate) fn with_note(self, note: &str) -> Self {
        Self { note: Some(note.to_owned()), ..self }
    }

    pub(crate) fn closed_as(self, closure: Closure) -> Self {
        Self { closure: Some(Lenient::Known(closure)), ..self }
    }

    pub(crate) fn closure(&self) -> Option<Closure> {
        self.closure.as_ref()?.known()
    }

    /// Unknown fields go too, since they may be content.
    pub(crate) fn erase(&mut self) {
        *self = Self { closure: self.closure.take(), ..Self::default() };
    }
}
