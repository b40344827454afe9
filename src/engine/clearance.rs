//! What a request needs before it may leave: its turn under the rate limit, its credentials, and
//! a claim in the journal. The claim comes last, so that a run which is stopped while it waits
//! leaves nothing in doubt.

use std::borrow::Cow;
use std::time::Duration;

use http::HeaderMap;
use http::header::AUTHORIZATION;

use super::Engine;
use super::attempt::{Outgoing, Tried};
use super::claim::Claim;
use super::credentials::{CredentialSource, CredentialsRequest};
use super::history::History;
use super::run::{Run, Subject};
use super::slot::Slot;
use super::stop::Stop;
use super::waiting::Gate;
use crate::operation::Snapshot;
use crate::operation::rules::OwnToken;
use crate::transport::{FaultWithCause, Limits, Transport};
use crate::types::headers::fill_in;
use crate::types::request::SharedRequest;
use crate::types::runtime::{FOREVER, Moment, Runtime};
use crate::{Credentials, ErrorKind, Fault, Outcome};

/// Why a request did not leave.
pub(super) enum Withheld<B> {
    Stop(Stop),
    /// This counts as an attempt.
    NoCredentials(Box<Tried<B>>),
}

impl<B, S: Into<Stop>> From<S> for Withheld<B> {
    fn from(stop: S) -> Self {
        Self::Stop(stop.into())
    }
}

/// What goes on one request, and is never stored.
struct Secrets<'a> {
    headers: Cow<'a, HeaderMap>,
    query: Vec<(String, String)>,
    own_token: Option<OwnToken>,
    all_from_callback: bool,
}

impl<T: Transport, R: Runtime> Engine<T, R> {
    pub(super) fn claim_for<'a>(
        &'a self,
        run: &'a Run<'a>,
        seen: Option<Snapshot>,
    ) -> Option<Claim<'a, R>> {
        let (id, subject) = run.recorded.as_ref()?;
        let slot = Slot { seen, ..Slot::new(&self.runtime, self.settings.journal.as_ref()?, id) };
        Some(Claim::new(slot, run, subject, &self.lifecycle))
    }

    pub(super) async fn claim(
        &self,
        run: &Run<'_>,
        mut claim: Option<&mut Claim<'_, R>>,
        history: &History<T::Body>,
    ) -> Result<Outgoing, Withheld<T::Body>> {
        let may_wait = run.credentials.is_some() || self.settings.has_rate_limit();
        if let Some(claim) = claim.as_deref_mut().filter(|claim| claim.held().is_none())
            && (!may_wait || Box::pin(self.is_on_record(run, claim, history)).await?)
        {
            self.take(claim).await?;
        }
        let secrets = match may_wait {
            true => Box::pin(self.wait_and_claim(run, claim.as_deref_mut(), history)).await?,
            false => Secrets::fixed(run),
        };

        let plain = request_of(run, claim.as_deref(), history).clone();
        let mut request = plain.to_request();
        if !history.has_left_origin() {
            if let Some(claim) = &mut claim {
                let callback = (secrets.own_token, secrets.all_from_callback);
                claim.bind((&secrets.headers, &secrets.query), callback, history.outcome()).await?;
            }
            if !secrets.headers.is_empty() {
                request.headers.extend(secrets.headers.into_owned());
            }
            if !secrets.query.is_empty() {
                request.url.query_pairs_mut().extend_pairs(secrets.query);
            }
        }
        if may_wait && claim.is_some() {
            self.wait_at(Gate::AfterClaim, run).await?;
        }

        // Last, since any step before it may have stalled.
        let now = self.runtime.now();
        let began = history.attempt_began().unwrap_or(now);
        let limits = self.limits(run, claim.as_deref(), now, began)?;
        let joined = claim.as_deref().is_some_and(Claim::has_joined);
        if let Some(claim) = claim {
            claim.set_known(Outcome::Unknown);
        }
        let uses_callback_token = secrets.own_token.is_some_and(|own| own != OwnToken::Overrides);
        Ok(Outgoing { request, plain, limits, began, uses_callback_token, joined })
    }

    /// The steps that can take long, and then the claim if the run has none yet.
    async fn wait_and_claim<'r>(
        &self,
        run: &'r Run<'_>,
        mut claim: Option<&mut Claim<'_, R>>,
        history: &History<T::Body>,
    ) -> Result<Secrets<'r>, Withheld<T::Body>> {
        self.wait_at(Gate::First, run).await?;
        loop {
            let secrets = self.secrets(run, claim.as_deref(), history).await?;
            let Some(claim) = claim.as_deref_mut().filter(|claim| claim.held().is_none()) else {
                return Ok(secrets);
            };
            self.take(claim).await?;
            // If another run got there first, it is the stored request that must be signed.
            if !claim.has_joined() {
                return Ok(secrets);
            }
        }
    }

    /// Whether the journal has an answer or an open record, neither of which needs a wait first.
    async fn is_on_record(
        &self,
        run: &Run<'_>,
        claim: &mut Claim<'_, R>,
        history: &History<T::Body>,
    ) -> Result<bool, Stop> {
        if let Subject::Stored(_) = claim.subject {
            return Ok(true);
        }
        if !claim.subject.is_named() || history.attempts_made() > 0 {
            return Ok(false);
        }
        claim.slot.read(run.time_left(self.runtime.now())).await?;
        let record = claim.slot.record();
        // A rejection of another request leaves the name to this one.
        Ok(record.is_some_and(|it| it.outcome() != Outcome::NotApplied || claim.subject.is(it)))
    }

    async fn take(&self, claim: &mut Claim<'_, R>) -> Result<(), Stop> {
        if self.lifecycle.is_stopping() {
            return Err(ErrorKind::Shutdown.into());
        }
        claim.take(self.settings.quiet_period).await
    }

    async fn secrets<'r>(
        &self,
        run: &'r Run<'_>,
        claim: Option<&Claim<'_, R>>,
        history: &History<T::Body>,
    ) -> Result<Secrets<'r>, Withheld<T::Body>> {
        let Some(source) = run.credentials.filter(|_| !history.has_left_origin()) else {
            return Ok(Secrets::fixed(run));
        };
        let now = self.runtime.now();
        let limit = self.limits(run, claim, now, now)?.timeout;
        let request = request_of(run, claim, history);
        let answer = match self.ask(source, run, request, history.token_rejected(), limit).await? {
            Ok(answer) => answer,
            Err(failure) => {
                let began = history.attempt_began().unwrap_or_else(|| self.runtime.now());
                let tried = Tried::not_sent(failure, began, run, history);
                return Err(Withheld::NoCredentials(Box::new(tried)));
            }
        };
        let checked = answer.check(run.contract, run.scheme.as_ref());
        checked.map_err(|bad| Stop::with_detail(ErrorKind::Credentials, bad))?;
        self.wait_at(Gate::AfterCredentials, run).await?;
        Ok(Secrets::with_callback(run, answer))
    }

    async fn ask(
        &self,
        source: &CredentialSource,
        run: &Run<'_>,
        request: &SharedRequest,
        rejected_in_this_run: bool,
        limit: Duration,
    ) -> Result<Result<Credentials, FaultWithCause>, Stop> {
        let rejected_earlier = source.take_rejection(&run.scope);
        let asked = (source.ask)(CredentialsRequest {
            scope: run.scope.clone(),
            request: request.to_request(),
            was_rejected: rejected_in_this_run || rejected_earlier,
        });
        let answer = self.wait_for(limit, asked).await;
        if rejected_earlier && !matches!(answer, Ok(Some(Ok(_)))) {
            source.note_rejection(&run.scope);
        }
        let answer = answer?
            .unwrap_or_else(|| Err("the credentials callback did not answer in time".into()));
        Ok(answer.map_err(|cause| FaultWithCause::new(Fault::Credentials, cause)))
    }

    /// How long a request may take, if one may still start. `began` is when its attempt did.
    fn limits(
        &self,
        run: &Run<'_>,
        claim: Option<&Claim<'_, R>>,
        now: Moment,
        began: Moment,
    ) -> Result<Limits, ErrorKind> {
        let (time_left, window_left) = (run.time_left(now), window_left(run, claim, now));
        if self.lifecycle.is_stopping() {
            return Err(ErrorKind::Shutdown);
        } else if window_left.is_zero() {
            return Err(ErrorKind::Expired);
        } else if time_left.is_zero() {
            return Err(ErrorKind::Deadline);
        }
        let timeout = run.policy.attempt_timeout.saturating_sub(now.since(began)).min(time_left);
        // An upload may go on for as long as the record says that this run may.
        let longest = match run.policy.has_own_attempt_timeout() {
            true => timeout,
            false => time_left.min(window_left + run.policy.attempt_timeout),
        };
        Ok(Limits { timeout, longest })
    }
}

/// How much longer attempts may start, by `valid_for` and by the key's expiry.
pub(super) fn window_left<R: Runtime>(
    run: &Run,
    claim: Option<&Claim<R>>,
    now: Moment,
) -> Duration {
    let by_record = claim.and_then(Claim::held).map_or(FOREVER, |held| held.window);
    by_record.min(run.send_within.unwrap_or(FOREVER)).saturating_sub(now.since(run.started))
}

/// What goes next: where a redirect points, or the stored request, or the run's own.
fn request_of<'a, R: Runtime, B>(
    run: &'a Run,
    claim: Option<&'a Claim<R>>,
    history: &'a History<B>,
) -> &'a SharedRequest {
    let joined = || claim?.held()?.joined.as_ref();
    history.hop().map(|hop| &hop.request).or_else(joined).unwrap_or(&run.request)
}

impl<'a> Secrets<'a> {
    fn fixed(run: &'a Run) -> Self {
        let headers = Cow::Borrowed(&*run.secrets);
        Self { headers, query: Vec::new(), own_token: None, all_from_callback: false }
    }

    /// The callback's headers replace all others, but for the request's own `Authorization`.
    fn with_callback(run: &Run, answer: Credentials) -> Self {
        let (mut headers, query) = answer.into_parts();
        let own = run.own_secrets.contains(&AUTHORIZATION).then(|| &run.secrets[AUTHORIZATION]);
        let own_token = match own.zip(headers.get(AUTHORIZATION)) {
            None => OwnToken::Unopposed,
            Some((own, given)) if own == given => OwnToken::Same,
            Some(_) => OwnToken::Overrides,
        };
        if own_token == OwnToken::Overrides {
            headers.remove(AUTHORIZATION);
        }
        let all_from_callback = !run.own_secrets.is_empty()
            && run.own_secrets.iter().all(|it| headers.contains_key(it));
        fill_in(&mut headers, &run.secrets, &HeaderMap::new());
        Self { headers: Cow::Owned(headers), query, own_token: Some(own_token), all_from_callback }
    }
}
