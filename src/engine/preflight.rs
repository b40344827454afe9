//! What a request needs before it may leave: its turn under the rate limit, its credentials, and
//! a claim in the journal. The claim comes last, so that a run which is stopped while it waits
//! leaves nothing in doubt.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::HeaderMap;
use http::header::AUTHORIZATION;

use super::Engine;
use super::attempt::{Outgoing, Tried};
use super::attempts::Attempts;
use super::claim::Claim;
use super::credentials::CredentialsRequest;
use super::handle::{Handle, write_too_slow};
use super::run::Run;
use super::stop::Stop;
use super::waiting::Gate;
use crate::contract::fill_query;
use crate::operation::Snapshot;
use crate::operation::rules::{self, OwnToken};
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
pub(super) struct Secrets<'a> {
    pub(super) headers: Cow<'a, HeaderMap>,
    query: Vec<(String, String)>,
    own_token: Option<OwnToken>,
    pub(super) all_from_callback: bool,
}

impl<T: Transport, R: Runtime> Engine<T, R> {
    pub(super) fn claim_for<'a>(
        &'a self,
        run: &'a Run<'a>,
        seen: Option<Snapshot>,
    ) -> Option<Claim<'a, R>> {
        let (recorded, store) = run.recorded.as_deref().zip(self.settings.journal.as_ref())?;
        let handle = Handle { seen, ..Handle::new(&self.runtime, store, &recorded.id) };
        Some(Claim::new(handle, (run, recorded), &self.settings, &self.lifecycle))
    }

    pub(super) async fn preflight(
        &self,
        run: &Run<'_>,
        mut claim: Option<&mut Claim<'_, R>>,
        so_far: &Attempts<T::Body>,
    ) -> Result<Outgoing, Withheld<T::Body>> {
        if let Some(problem) = &run.problem {
            return Err(problem.into());
        }
        let may_wait = run.secrets.callback.is_some() || self.settings.has_rate_limit();
        if let Some(claim) = claim.as_deref_mut().filter(|claim| claim.held().is_none())
            && (!may_wait || Box::pin(self.is_on_record(run, claim, so_far)).await?)
        {
            self.take(claim, so_far).await?;
        }
        let secrets = match may_wait {
            true => Box::pin(self.wait_and_claim(run, claim.as_deref_mut(), so_far)).await?,
            false => Secrets::fixed(run),
        };

        let plain = request_of(run, claim.as_deref(), so_far).clone();
        let mut request = plain.to_request();
        if !so_far.has_left_origin() {
            if let Some(claim) = &mut claim {
                let callback = (secrets.own_token, secrets.all_from_callback);
                let query = [&run.secrets.query[..], &secrets.query].concat();
                let all = rules::Secrets { headers: &secrets.headers, query: &query };
                claim.bind(all, callback, so_far.outcome()).await?;
            }
            if !run.secrets.query.is_empty() {
                fill_query(&mut request.url, &run.secrets.query);
            }
            secrets.add_headers(&mut request.headers, run);
            if !secrets.query.is_empty() {
                request.url.query_pairs_mut().extend_pairs(secrets.query);
            }
        }
        if may_wait && claim.is_some() {
            self.wait_at(Gate::AfterClaim, run).await?;
        }

        // Last, since any step before it may have stalled.
        let now = self.runtime.now();
        let began = so_far.attempt_began().unwrap_or(now);
        let limits = self.limits(run, claim.as_deref(), now, began)?;
        let joined = claim.as_deref().is_some_and(Claim::has_joined);
        let derived_key = claim.as_deref().is_some_and(Claim::has_derived_key);
        if let Some(claim) = claim {
            claim.set_known(Outcome::Unknown);
        }
        let uses_callback_token = secrets.own_token.is_some_and(|own| own != OwnToken::Overrides);
        Ok(Outgoing { request, plain, limits, began, uses_callback_token, joined, derived_key })
    }

    /// The steps that can take long, and then the claim if the run has none yet.
    async fn wait_and_claim<'r>(
        &self,
        run: &'r Run<'_>,
        mut claim: Option<&mut Claim<'_, R>>,
        so_far: &Attempts<T::Body>,
    ) -> Result<Secrets<'r>, Withheld<T::Body>> {
        self.wait_at(Gate::First, run).await?;
        loop {
            let secrets = self.secrets(run, claim.as_deref(), so_far).await?;
            let Some(claim) = claim.as_deref_mut().filter(|claim| claim.held().is_none()) else {
                return Ok(secrets);
            };
            self.take(claim, so_far).await?;
            // If the record has another request or key for it, that is what must be signed.
            if claim.held().is_none_or(|held| held.request.is_none()) {
                return Ok(secrets);
            }
        }
    }

    /// Whether the journal has an answer or an open record, neither of which needs a wait first.
    async fn is_on_record(
        &self,
        run: &Run<'_>,
        claim: &mut Claim<'_, R>,
        so_far: &Attempts<T::Body>,
    ) -> Result<bool, Stop> {
        let recorded = claim.recorded;
        if recorded.new_record().is_none() {
            return Ok(true);
        }
        if !recorded.is_named() || so_far.count() > 0 {
            return Ok(false);
        }
        claim.handle.read(run.time_left(self.runtime.now())).await?;
        let record = claim.handle.record().filter(|record| !record.is_free());
        // A rejection of another request leaves the name to this one.
        Ok(record.is_some_and(|it| it.is_open() || it.is_final() || recorded.subject.is(it)))
    }

    async fn take(
        &self,
        claim: &mut Claim<'_, R>,
        so_far: &Attempts<T::Body>,
    ) -> Result<(), Withheld<T::Body>> {
        if self.lifecycle.is_stopping() {
            return Err(ErrorKind::Shutdown.into());
        }
        if let Some(declaration) = self.declare_account() {
            let declared = Box::pin(self.runtime.within(claim.grace(), declaration)).await;
            declared.unwrap_or_else(|| Err(write_too_slow()))?;
            self.settings.has_declared.store(true, Relaxed);
        }
        // The callback's mode may be needed before the record is seen, and the accounts after.
        for _ in 0..2 {
            match claim.take().await {
                Err(Stop::Foreign(_)) => {}
                taken => return Ok(taken?),
            }
            match Box::pin(self.introduce(claim)).await {
                Err(Stop::NoCredentials(failure)) => {
                    return Err(self.without_credentials(failure, claim.run, so_far));
                }
                introduced => introduced?,
            }
        }
        Ok(Box::pin(claim.take()).await?)
    }

    fn without_credentials(
        &self,
        failure: FaultWithCause,
        run: &Run,
        so_far: &Attempts<T::Body>,
    ) -> Withheld<T::Body> {
        let began = so_far.attempt_began().unwrap_or_else(|| self.runtime.now());
        Withheld::NoCredentials(Box::new(Tried::not_sent(failure, began, run, so_far)))
    }

    async fn secrets<'r>(
        &self,
        run: &'r Run<'_>,
        claim: Option<&Claim<'_, R>>,
        so_far: &Attempts<T::Body>,
    ) -> Result<Secrets<'r>, Withheld<T::Body>> {
        if run.secrets.callback.is_none() || so_far.has_left_origin() {
            return Ok(Secrets::fixed(run));
        }
        let now = self.runtime.now();
        let limit = self.limits(run, claim, now, now)?.timeout;
        let request = request_of(run, claim, so_far);
        let answer = self.ask(run, request, so_far.token_rejected(), limit).await?;
        let answer = answer.map_err(|failure| self.without_credentials(failure, run, so_far))?;
        let checked = answer.check(run.contract, run.scheme.as_ref());
        checked.map_err(|bad| Stop::with_detail(ErrorKind::Credentials, bad))?;
        let secrets = Secrets::with_callback(run, answer);
        self.note_secrets(run, &secrets)?;
        self.wait_at(Gate::AfterCredentials, run).await?;
        Ok(secrets)
    }

    pub(super) async fn ask(
        &self,
        run: &Run<'_>,
        request: &SharedRequest,
        rejected_in_this_run: bool,
        limit: Duration,
    ) -> Result<Result<Credentials, FaultWithCause>, Stop> {
        let Some(source) = run.secrets.callback else { return Ok(Ok(Credentials::new())) };
        let mut request = request.to_request();
        fill_query(&mut request.url, &run.secrets.query);
        // A signature must cover such a header as `X-Amz-Security-Token`.
        let signed = run
            .secrets
            .headers
            .iter()
            .filter(|it| run.contract.roles.is_secret_by_name_alone(it.0));
        signed.for_each(|(name, value)| _ = request.headers.append(name, value.clone()));
        let rejected_earlier = source.take_rejection(&run.scope);
        let asked = (source.ask)(CredentialsRequest {
            scope: run.scope.clone(),
            request,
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
    so_far: &'a Attempts<B>,
) -> &'a SharedRequest {
    let granted = || claim?.held()?.request.as_ref();
    so_far.hop().map(|hop| &hop.request).or_else(granted).unwrap_or(&run.request)
}

impl<'a> Secrets<'a> {
    fn fixed(run: &'a Run) -> Self {
        let headers = Cow::Borrowed(&*run.secrets.headers);
        Self { headers, query: Vec::new(), own_token: None, all_from_callback: false }
    }

    fn add_headers(&self, headers: &mut HeaderMap, run: &Run) {
        for name in self.headers.keys() {
            if headers.contains_key(name) {
                // What was no secret when the request was stored may be another account's token.
                if self.headers.get(name) == run.secrets.headers.get(name) {
                    continue;
                }
                headers.remove(name);
            }
            self.headers.get_all(name).iter().for_each(|it| _ = headers.append(name, it.clone()));
        }
    }

    /// The callback's headers replace all others, but for the request's own `Authorization`.
    pub(super) fn with_callback(run: &Run, answer: Credentials) -> Self {
        let (mut headers, query) = answer.into_parts();
        let own =
            run.secrets.own.contains(&AUTHORIZATION).then(|| &run.secrets.headers[AUTHORIZATION]);
        let own_token = match own.zip(headers.get(AUTHORIZATION)) {
            None => OwnToken::Unopposed,
            Some((own, given)) if own == given => OwnToken::Same,
            Some(_) => OwnToken::Overrides,
        };
        if own_token == OwnToken::Overrides {
            headers.remove(AUTHORIZATION);
        }
        let all_from_callback = !run.secrets.own.is_empty()
            && run.secrets.query.is_empty()
            && run.secrets.own.iter().all(|it| headers.contains_key(it));
        fill_in(&mut headers, &run.secrets.headers, &HeaderMap::new());
        Self { headers: Cow::Owned(headers), query, own_token: Some(own_token), all_from_callback }
    }
}
