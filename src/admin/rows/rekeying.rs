//! Moving an outbox's rows to the first key of the journal's ring.

use super::stores::unreadable;
use crate::admin::Rekeyed;
use crate::crypto::Keys;
use crate::outbox::Outbox;
use crate::outbox::row::{self, reason};
use crate::outbox::table::{Edit, Filter, Stored};
use crate::{Admin, JournalError, JournalErrorKind};

impl Outbox {
    /// As [`Admin::rekey`], for the rows and with the keys of `journal`. Workers go on meanwhile,
    /// and no row's lease or next attempt changes.
    ///
    /// A ring that seals marks the outbox as sealed, and clears the content of `onceward_outcomes`.
    /// One that begins with `plain` takes the mark away.
    ///
    /// # Errors
    ///
    /// As [`Admin::rekey`].
    pub async fn rekey(&self, journal: &Admin) -> Result<u64, JournalError> {
        let keys = journal.keys_for_rekeying().await?;
        self.check_first_key(&keys).await?;
        let seals = keys.sealing().is_some();
        if seals {
            self.table.edit(Edit::Seal(true)).await?;
            self.table.edit(Edit::ClearOutcomes(Filter::default())).await?;
        }
        let (mut walk, mut tally) = (self.walk(Filter::default()), Rekeyed::default());
        while let Some(listed) = walk.next().await? {
            tally.count(self.rekey_row(&keys, &listed.row).await)?;
        }
        self.table.scrub().await?;
        let done = tally.finish("rows")?;
        if !seals {
            self.table.edit(Edit::Seal(false)).await?;
        }
        Ok(done)
    }

    /// The journal may have no record yet that would show the key to be mistyped.
    async fn check_first_key(&self, keys: &Keys) -> Result<(), JournalError> {
        let (mut walk, mut failure) = (self.walk(Filter::default()), None);
        while let Some(listed) = walk.next().await? {
            let key = listed.row.text().and_then(row::check).ok().flatten();
            if key.is_some() && keys.is_current(key.as_ref()) {
                let Err(why) = listed.row.read(keys) else { return Ok(()) };
                failure = Some(why);
            }
        }
        let Some(why) = failure else { return Ok(()) };
        let why =
            format!("nothing rekeyed: the first key opens none of the rows with its id; {why}");
        Err(JournalError::new(JournalErrorKind::NotConfigured, why))
    }

    /// Says whether it had to be written.
    async fn rekey_row(&self, keys: &Keys, stored: &Stored) -> Result<bool, JournalError> {
        let (unreadable, old_reason) = (unreadable(stored), &stored.progress.reason);
        let key = stored.text().and_then(row::check).map_err(unreadable)?;
        if keys.is_current(key.as_ref())
            && reason::has_first_key(keys, old_reason).map_err(unreadable)?
        {
            return Ok(false);
        }
        let row = stored.read(keys).map_err(unreadable)?;
        let reason = reason::open(keys, &stored.name, old_reason).map_err(unreadable)?;
        let rewrite = Edit::Rewrite {
            row: stored.id,
            text: row.encode(keys).map_err(unreadable)?,
            if_size: stored.size.try_into().ok(),
            audience: row.audience(keys).to_string(),
            reason: reason::seal(keys, &stored.name, reason),
            old_reason: old_reason.clone(),
        };
        Ok(self.table.edit(rewrite).await? > 0)
    }
}
