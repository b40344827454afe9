//! Finding out whom a run speaks for, where its fixed secrets do not say it all.

use std::sync::atomic::Ordering::Relaxed;

use super::Engine;
use super::claim::Claim;
use super::preflight::Secrets;
use super::run::{Recorded, Run};
use super::stop::Stop;
use crate::JournalError;
use crate::operation::Snapshot;
use crate::operation::identity::Foreign;
use crate::transport::Transport;
use crate::types::runtime::Runtime;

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
    /// callback, and the journal for its accounts, where those could decide.
    pub(super) async fn introduce(&self, claim: &Claim<'_, R>) -> Result<(), Stop> {
        let (run, Recorded { caller, queued_in, .. }) = (claim.run, claim.recorded);
        let record = Snapshot::taken(claim.handle.seen.as_ref()).map(Snapshot::record);
        let owns = || record.map_or(Ok(()), |record| caller.owns(record));
        let is_of_use = match owns() {
            Err(Foreign::Account { .. }) => {
                run.secrets.callback.is_some() && !run.secrets.own.is_empty()
            }
            Err(why) => why == Foreign::ModeUnknown,
            Ok(()) => caller.mode.get().is_none() && (record.is_none() || queued_in.is_some()),
        };
        if is_of_use {
            let limit = run.policy.attempt_timeout.min(claim.grace());
            let answer = self.ask(run, &run.request, false, limit).await?;
            let answer = answer.map_err(Stop::NoCredentials)?;
            self.note_secrets(run, &Secrets::with_callback(run, answer))?;
        }
        if let Err(Foreign::Account { .. }) = owns() {
            caller.learn(&claim.handle.facts(claim.grace()).await?);
        }
        let mode = caller.mode.get().copied().flatten();
        Foreign::check_mode(*queued_in, mode).and_then(|()| owns()).map_err(Stop::Foreign)
    }

    /// Notes what a callback's answer shows of the caller. Its mode may not differ from the one that
    /// the run has had so far, nor from that of its row.
    pub(super) fn note_secrets(&self, run: &Run, secrets: &Secrets) -> Result<(), Stop> {
        let Some(Recorded { caller, queued_in, .. }) = run.recorded.as_deref() else {
            return Ok(());
        };
        if secrets.all_from_callback {
            caller.client.get_or_init(|| self.settings.own_caller().owner().credential);
        }
        let own = run.contract.mode_of(&secrets.headers);
        let so_far = *caller.mode.get_or_init(|| own);
        Foreign::check_mode(*queued_in, own).map_err(Stop::Foreign)?;
        Foreign::check_mode(so_far, own).map_err(Stop::Foreign)
    }
}
