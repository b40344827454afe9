//! Erasing rows and outcomes.

use std::sync::Arc;

use url::Position;

use super::stores::unreadable;
use super::{Stores, job_of};
use crate::outbox::audience::Audience;
use crate::outbox::row::{Content, Row};
use crate::outbox::table::{Edit, Filter, Stored};
use crate::{Admin, JournalError, JournalErrorKind};

impl Admin {
    /// The outbox's part of an erasure. A row that cannot be read stops no other, and is reported
    /// at the end.
    pub(crate) async fn erase_rows(
        &self,
        origin: Option<Arc<str>>,
        scope: Arc<str>,
        name: Option<Arc<str>>,
    ) -> Result<(), JournalError> {
        let Some(stores) = self.stores() else { return Ok(()) };
        let filter = Filter { origin, scope: Some(scope), name, ..Filter::default() };
        let (mut walk, mut ended) = (stores.outbox.walk(filter.clone()), Ok(()));
        while let Some(listed) = walk.next().await? {
            match self.erase_row(&stores, &listed.row).await {
                Err(error) if error.kind() == JournalErrorKind::Unreadable => ended = Err(error),
                erased => erased?,
            }
        }
        stores.outbox.table.edit(Edit::ClearOutcomes(filter)).await?;
        stores.outbox.table.scrub().await?;
        stores.outbox.wake();
        ended
    }

    /// The journal goes first, so that a worker that has read the row can no longer send it.
    async fn erase_row(&self, stores: &Stores, stored: &Stored) -> Result<(), JournalError> {
        stores.bind(&stored.name.origin).await?;
        let (job, row) = stores.read(stored)?;
        job.cancel(&self.store, &self.by).await?;
        self.erase_record(&stored.name).await?;
        stores.blank(stored, &row).await?;
        stores.outbox.table.edit(Edit::Expedite(vec![stored.id])).await.map(drop)
    }

    /// For an erasure that is done as far as the journal goes.
    pub(crate) async fn check_reaches_outbox(&self) -> Result<(), JournalError> {
        let why = "erasing did not reach the outbox's rows or onceward_outcomes, and a queued row \
                   may still be sent; erase again with Admin::with_outbox, or with --outbox";
        match self.lacks_outbox().await? {
            true => Err(JournalError::new(JournalErrorKind::NotConfigured, why)),
            false => Ok(()),
        }
    }
}

impl Stores {
    /// Leaves of a row only what is needed to find its record and to tell its handler.
    pub(crate) async fn blank(&self, stored: &Stored, row: &Row) -> Result<(), JournalError> {
        let (unreadable, keys, old) = (unreadable(stored), self.keys(), &row.content);
        let origin = old.url[..Position::AfterPort].parse().map_err(JournalError::unavailable)?;
        let content = Content {
            erased: Some(job_of(stored, row).map_err(unreadable)?.fingerprint()),
            context: old.context.clone(),
            base: old.base,
            mode: old.mode,
            account: old.account.clone(),
            ..Content::bare(old.method.clone(), origin)
        };
        let blank = Row { content, queued_by: None, ..row.clone() };
        // Without its path, nothing else says which APIs it is not for.
        let declined = Audience::parse(&stored.audience).declined;
        let rewrite = Edit::Rewrite {
            row: stored.id,
            text: blank.encode(&keys).map_err(unreadable)?,
            if_size: None,
            audience: Audience { declined, ..blank.audience(&keys) }.to_string(),
            reason: String::new(),
            old_reason: stored.progress.reason.clone(),
        };
        self.outbox.table.edit(rewrite).await.map(drop)
    }
}
