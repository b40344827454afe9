//! Whether an open record's request may be sent again, and for how much longer.

use std::time::Duration;

use super::obstacle::Obstacle;
use crate::contract::usable;
use crate::operation::{FirstKey, Open, Record, Times};
use crate::types::request::RequestHead;
use crate::types::runtime::FOREVER;
use crate::{Class, Contract};

/// The terms on which it would be sent.
pub(super) struct Repeat<'a> {
    /// Today's. Without one, the record is judged by itself.
    pub(super) contract: Option<&'a Contract>,
    pub(super) attempt_timeout: Duration,
    pub(super) valid_for: Option<Duration>,
}

impl Repeat<'_> {
    /// How much longer a repeat may start, if both the record and today's contract allow one.
    pub(super) fn window(
        &self,
        record: &Record,
        open: &Open,
        times: &Times,
        request: Result<&RequestHead, Obstacle>,
    ) -> Result<Duration, Obstacle> {
        if record.class == Class::NonIdempotent && request.err() != Some(Obstacle::OtherBase) {
            return Err(Obstacle::NotRepeatable);
        }
        let (request, mut retention) = (request?, open.retention);
        if let Some(contract) = self.contract {
            let today = contract.terms(&request.method, request.url.path());
            let scheme = today.key.as_ref().map(|key| &key.scheme);
            if today.class != record.class || scheme != open.scheme.as_ref() {
                return Err(Obstacle::ContractChanged);
            }
            retention = shorter(retention, today.key.map(|key| key.retention));
        }

        let valid_for = shorter(open.valid_for, self.valid_for);
        if retention.is_none() && valid_for.is_none() {
            return Ok(FOREVER);
        }
        let last = last_start(retention, record.first_key, valid_for, self.attempt_timeout);
        let left = last.saturating_sub(times.age());
        if left.is_zero() || times.clock_went_back() { Err(Obstacle::Expired) } else { Ok(left) }
    }
}

pub(super) fn shorter(a: Option<Duration>, b: Option<Duration>) -> Option<Duration> {
    a.into_iter().chain(b).min()
}

/// The age from which no attempt may start: it must time out while the server holds the key.
pub(super) fn last_start(
    retention: Option<Duration>,
    key: FirstKey,
    valid_for: Option<Duration>,
    attempt_timeout: Duration,
) -> Duration {
    let by_key = retention.map(|all| usable(all).saturating_sub(key.age() + attempt_timeout));
    shorter(by_key, valid_for).map_or(FOREVER, |age| age.min(FOREVER))
}
