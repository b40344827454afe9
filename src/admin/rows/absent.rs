//! In place of this folder, in a build without a database, which has no outbox.

use std::sync::Arc;

use crate::operation::RecordId;
use crate::{Admin, JournalError};

impl Admin {
    pub(crate) async fn erase_rows(
        &self,
        _: Option<Arc<str>>,
        _: Arc<str>,
        _: Option<Arc<str>>,
    ) -> Result<(), JournalError> {
        Ok(())
    }

    pub(crate) async fn check_reaches_outbox(&self) -> Result<(), JournalError> {
        Ok(())
    }

    pub(crate) async fn check_no_row_waits(&self, _: &RecordId) -> Result<(), JournalError> {
        Ok(())
    }

    pub(crate) async fn announce(&self, _: &RecordId) {}
}
