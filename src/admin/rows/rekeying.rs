//! Moving an outbox's rows to the first key of the journal's ring.

use crate::admin::Rekeyed;
use crate::crypto::Keys;
use crate::outbox::Outbox;
use crate::outbox::row::{self, reason};
use crate::outbox::table::{Rewrite, RowId, Stored};
use crate::{Admin, JournalError, JournalErrorKind};

impl Outbox {
    /// As [`Admin::rekey`], for the rows and with the keys of `journal`. Workers go on meanwhile,
    /// and no row's lease or next turn changes.
    ///
    /// The database is the app's, so this does not clear its free pages or its log. With SQLite,
    /// run `VACUUM` and `PRAGMA wal_checkpoint(TRUNCATE)` afterwards for that.
    ///
    /// # Errors
    ///
    /// As [`Admin::rekey`].
    pub async fn rekey(&self, journal: &Admin) -> Result<u64, JournalError> {
        let keys = journal.keys_for_rekeying().await?;
        self.check_first_key(&keys).await?;
        let mut tally = Rekeyed::default();
        let mut after = RowId::MIN;
        while let Some(page) = self.page(&mut after).await? {
            for row in page {
                tally.count(self.rekey_row(&keys, &row).await)?;
            }
        }
        tally.finish("rows")
    }

    /// The journal may have no record yet that would show the key to be mistyped.
    async fn check_first_key(&self, keys: &Keys) -> Result<(), JournalError> {
        let (mut after, mut failure) = (RowId::MIN, None);
        while let Some(page) = self.page(&mut after).await? {
            let has_first_key = |row: &&Stored| {
                let key = row.text().and_then(row::check).ok().flatten();
                key.is_some() && keys.is_current(key.as_ref())
            };
            for row in page.iter().filter(has_first_key) {
                match row.read(keys) {
                    Ok(_) => return Ok(()),
                    Err(why) => failure = Some(why),
                }
            }
        }
        let Some(why) = failure else { return Ok(()) };
        let why =
            format!("nothing rekeyed: the first key opens none of the rows with its id; {why}");
        Err(JournalError::new(JournalErrorKind::NotConfigured, why))
    }

    async fn page(&self, after: &mut RowId) -> Result<Option<Vec<Stored>>, JournalError> {
        let page = self.table.list(None, *after).await?;
        let Some(last) = page.last() else { return Ok(None) };
        *after = last.id;
        Ok(Some(page))
    }

    /// Says whether it had to be written.
    async fn rekey_row(&self, keys: &Keys, row: &Stored) -> Result<bool, JournalError> {
        let unreadable = |why| JournalError::about(&row.name, JournalErrorKind::Unreadable, why);
        let (old_text, old_reason) = (row.text().map_err(unreadable)?, &row.progress.reason);
        let text = row::reseal(keys, old_text).map_err(unreadable)?;
        let reason = reason::reseal(keys, &row.name, old_reason).map_err(unreadable)?;
        if text.is_none() && reason.is_none() {
            return Ok(false);
        }
        let rewrite = Rewrite {
            id: row.id,
            text: text.unwrap_or_else(|| String::from_utf8_lossy(old_text).into_owned()),
            reason: reason.unwrap_or_else(|| old_reason.clone()),
            old_reason: old_reason.clone(),
        };
        self.table.rewrite(rewrite).await
    }
}
