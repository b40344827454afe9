//! Moving a live journal to the first key of its ring.

use futures_util::future::join_all;

use super::Admin;
use super::listing::Walk;
use crate::crypto::Keys;
use crate::journal::store::{Filter, Sealing, Stage};
use crate::operation::{JournalError, JournalErrorKind, RecordId, rules};

/// How many records share a commit. Calls wait for that commit too.
const BATCH: usize = 16;

impl Admin {
    /// Seals with the ring's first key every record that is plain or has another key, and says how
    /// many there were. Run it once every process has that key first.
    ///
    /// Calls and workers go on meanwhile, and no operation's revision or times change. It may be
    /// stopped, and run again. With SQLite, what it replaced has left the files when it returns.
    /// An outbox has a `rekey` of its own.
    ///
    /// # Errors
    ///
    /// - [`NotConfigured`](JournalErrorKind::NotConfigured), with nothing changed, if the journal
    ///   has no keys, or the first key opens none of the records that have its id.
    /// - [`Unreadable`](JournalErrorKind::Unreadable) if some records could not be opened. They
    ///   are left as they were, and all others are done.
    pub async fn rekey(&self) -> Result<u64, JournalError> {
        let keys = self.keys_for_rekeying().await?;
        let mut tally = Rekeyed::default();
        // A record that settles meanwhile moves to the later stage, so none is missed.
        for stage in Stage::ALL {
            let (mut walk, mut batch) = (self.walk(stage, Sealing::Outdated), Vec::new());
            while let Some(listed) = walk.next().await? {
                batch.push(listed.id);
                if batch.len() == BATCH {
                    self.rewrite(std::mem::take(&mut batch), &mut tally).await?;
                }
            }
            self.rewrite(batch, &mut tally).await?;
        }
        self.store.0.scrub().await?;
        let done = tally.finish("records")?;
        if keys.sealing().is_none() {
            self.store.0.unmark_sealed().await?;
        }
        Ok(done)
    }

    /// A mistyped first key would seal everything so that the app could not open it.
    pub(crate) async fn keys_for_rekeying(&self) -> Result<Keys, JournalError> {
        let refused = |why: String| {
            JournalError::new(JournalErrorKind::NotConfigured, format!("nothing rekeyed: {why}"))
        };
        let keys = self.store.0.keys();
        if keys.0.is_none() {
            return Err(refused("the journal was given no keys".into()));
        }
        if keys.sealing().is_none() {
            return Ok(keys);
        }
        let mut failure = None;
        for stage in Stage::ALL {
            let mut walk = self.walk(stage, Sealing::Current);
            while let Some(listed) = walk.next().await? {
                match listed.record {
                    Ok(_) => return Ok(keys),
                    Err(error) => failure = Some(error),
                }
            }
        }
        failure.map_or(Ok(keys), |error| {
            Err(refused(format!("the first key opens none of the records with its id; {error}")))
        })
    }

    fn walk(&self, stage: Stage, sealing: Sealing) -> Walk {
        Walk::new(&self.store, Filter { sealing: Some(sealing), ..Filter::all(stage) })
    }

    async fn rewrite(&self, ids: Vec<RecordId>, tally: &mut Rekeyed) -> Result<(), JournalError> {
        let writes = ids.iter().map(|id| self.store.read_and_apply(id, rules::rewrite));
        join_all(writes).await.into_iter().try_for_each(|written| tally.count(written))
    }
}

/// What a rekeying has done. One thing that it cannot open stops no other.
#[derive(Default)]
pub(crate) struct Rekeyed {
    done: u64,
    unreadable: u64,
    first_unreadable: Option<JournalError>,
}

impl Rekeyed {
    pub(crate) fn count(
        &mut self,
        written: Result<bool, JournalError>,
    ) -> Result<(), JournalError> {
        match written {
            Ok(written) => self.done += u64::from(written),
            Err(error) if error.kind() == JournalErrorKind::Unreadable => {
                self.unreadable += 1;
                self.first_unreadable.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(crate) fn finish(self, things: &str) -> Result<u64, JournalError> {
        let Self { done, unreadable, first_unreadable: Some(first) } = self else {
            return Ok(self.done);
        };
        let all = done + unreadable;
        let why = format!("could not rekey {unreadable} of {all} {things}; the first is {first}");
        Err(JournalError::new(JournalErrorKind::Unreadable, why))
    }
}
