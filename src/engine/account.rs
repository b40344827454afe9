//! Finding out whom a run speaks for, where its fixed secrets do not say it all.

use std::sync::atomic::Ordering::Relaxed;

use http::HeaderMap;

use super::Engine;
use super::claim::Claim;
use super::run::Run;
use super::stop::Stop;
use crate::operation::Snapshot;
use crate::operation::identity::Foreign;
use crate::transport::Transport;
use crate::types::runtime::Runtime;
use crate::{JournalError, Mode};

impl<T: Transport, R: Runtime> Engine<T, R> {
    /// Tells the journal that the client's secrets are its account's, unless it knows.
    pub(crate) fn declare_account(
        &self,
    ) -> Option<impl Future<Output = Result<(), JournalError>> + use<T, R>> {
        let settings = &self.settings;
        let store = settings.journal.as_ref().filter(|_| settings.account.is_some())?;
        let fact =
            (!settings.has_declared.load(Relaxed)).then(|| settings.own_caller().declaration())?;
        if fact.is_none() {
            settings.has_declared.store(true, Relaxed);
        }
        Some(store.0.add_fact(fact?.to_string()))
    }

    /// Fails unless the record that the claim last saw is its caller's. It asks the credentials
    /// callback for its mode, and the journal for its accounts, where those would decide.
    pub(super) async fn introduce(&self, claim: &Claim<'_, R>) -> Result<(), Stop> {
        let (run, caller) = (claim.run, &claim.recorded.caller);
        let record = Snapshot::taken(claim.handle.seen.as_ref()).map(Snapshot::record);
        let owns = || record.map_or(Ok(()), |record| caller.owns(record));
        if caller.mode.get().is_none() && (record.is_none() || owns() == Err(Foreign::ModeUnknown))
        {
            let limit = run.policy.attempt_timeout.min(claim.grace());
            let answer = self.ask(run, &run.request, false, limit).await?;
            let answer = answer.map_err(|failure| Stop::NoCredentials(failure.cause))?;
            check_mode(run, &super::preflight::Secrets::with_callback(run, answer).headers)?;
        }
        if let Err(Foreign::Account { .. }) = owns() {
            caller.learn(&claim.handle.facts(claim.grace()).await?);
        }
        owns().map_err(Stop::Foreign)
    }
}

/// Notes the mode of the secrets that a callback has given. It may not differ from the mode that
/// the run has had so far, nor from that of its row.
pub(super) fn check_mode(run: &Run, secrets: &HeaderMap) -> Result<(), Stop> {
    let Some((recorded, modes)) = run.recorded.as_ref().zip(run.contract.modes.as_ref()) else {
        return Ok(());
    };
    let own = modes.of(secrets.values());
    let conflict = Mode::conflict(recorded.queued_in, own)
        .or_else(|| Mode::conflict(*recorded.caller.mode.get_or_init(|| own), own));
    conflict.map_or(Ok(()), |(recorded, own)| Err(Stop::Foreign(Foreign::Mode { recorded, own })))
}
