//! What is owed, as an operator sees it.

use std::time::{Duration, SystemTime};
use std::{fmt, vec};

use crate::JournalError;
use crate::crypto::Keys;
use crate::operation::RecordId;
use crate::outbox::Outbox;
use crate::outbox::row::reason;
use crate::outbox::table::{RowId, RowState, Stored};

impl Outbox {
    /// Every row, of every origin and scope, oldest first.
    pub fn rows(&self) -> OutboxRows {
        OutboxRows::new(self, None)
    }

    /// The rows with this name, at any origin and in any scope, oldest first.
    pub fn rows_named(&self, name: impl AsRef<str>) -> OutboxRows {
        OutboxRows::new(self, Some(name.as_ref().to_owned()))
    }
}

/// An outbox's rows, oldest first, read a page at a time.
///
/// ```
/// # async fn list(outbox: onceward::Outbox) -> Result<(), onceward::JournalError> {
/// let mut rows = outbox.rows();
/// while let Some(row) = rows.next().await {
///     let row = row?;
///     println!("{} is {}: {:?}", row.name(), row.state(), row.reason());
/// }
/// # Ok(())
/// # }
/// ```
#[must_use = "nothing is read until `next` is called"]
pub struct OutboxRows {
    outbox: Outbox,
    keys: Keys,
    name: Option<String>,
    page: vec::IntoIter<Stored>,
    /// `None` after the last page.
    after: Option<RowId>,
}

impl OutboxRows {
    pub(super) fn new(outbox: &Outbox, name: Option<String>) -> Self {
        let page = vec::IntoIter::default();
        Self { outbox: outbox.clone(), keys: Keys::default(), name, page, after: Some(RowId::MIN) }
    }

    /// Opens encrypted rows with these keys, which are the journal's. Without them such rows are
    /// listed as [`Unreadable`](RowState::Unreadable).
    #[cfg(feature = "encryption")]
    pub fn with_keys(self, keys: crate::KeyRing) -> Self {
        Self { keys: Keys(Some(keys)), ..self }
    }

    /// The next row, or `None` after the last. A row that cannot be read is listed as
    /// [`Unreadable`](RowState::Unreadable). An error is the database's, and ends the list.
    pub async fn next(&mut self) -> Option<Result<OutboxRow, JournalError>> {
        if self.page.len() == 0 {
            let page = self.outbox.table.list(self.name.as_deref(), self.after?).await;
            self.after = page.as_ref().ok().and_then(|page| Some(page.last()?.id));
            match page {
                Ok(page) => self.page = page.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
        Some(Ok(OutboxRow::new(&self.outbox, &self.keys, self.page.next()?)))
    }
}

impl fmt::Debug for OutboxRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboxRows").finish_non_exhaustive()
    }
}

/// What an outbox held of one request when it was read. Its times are by the database's clock.
#[derive(Clone)]
pub struct OutboxRow {
    pub(super) outbox: Outbox,
    pub(super) name: RecordId,
    id: RowId,
    queued_at: SystemTime,
    age: Duration,
    due_in: Duration,
    leased: bool,
    turns: u32,
    state: RowState,
    reason: String,
    readable: Option<Readable>,
}

#[derive(Clone)]
struct Readable {
    route: String,
    context: Option<String>,
    expires_in: Duration,
}

impl OutboxRow {
    fn new(outbox: &Outbox, keys: &Keys, stored: Stored) -> Self {
        let (read, age, due_in) = (stored.read(keys), stored.age(), stored.due_in());
        let Stored { id, name, queued, leased, progress, .. } = stored;
        let (state, reason) = match &read {
            Ok(_) => {
                let reason = reason::open(keys, &name, &progress.reason);
                (progress.state, reason.unwrap_or_else(|why| why.to_string()))
            }
            Err(why) => (RowState::Unreadable, why.to_string()),
        };
        let readable = read.ok().map(|(owed, context)| Readable {
            route: format!("{} {}", owed.call.request.method, owed.call.request.url.path()),
            context,
            expires_in: owed.valid_left,
        });
        let (outbox, turns) = (outbox.clone(), progress.turns.try_into().unwrap_or(0));
        Self {
            outbox,
            name,
            id,
            queued_at: queued,
            age,
            due_in,
            leased,
            turns,
            state,
            reason,
            readable,
        }
    }

    /// Its `id` in the tables.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// The name given to [`operation`](crate::RequestBuilder::operation).
    pub fn name(&self) -> &str {
        &self.name.name
    }

    /// The scheme, host and port that it goes to, such as `https://api.stripe.com`.
    pub fn origin(&self) -> &str {
        &self.name.origin
    }

    /// The id given to [`Client::scoped`](crate::Client::scoped), if any.
    pub fn scope(&self) -> Option<&str> {
        Some(&*self.name.scope).filter(|scope| !scope.is_empty())
    }

    /// The method and the path, such as `POST /v1/charges`. `None` if it is unreadable.
    pub fn route(&self) -> Option<&str> {
        Some(&self.readable.as_ref()?.route)
    }

    /// The text given to [`Queued::context`](crate::Queued::context), if any.
    pub fn context(&self) -> Option<&str> {
        self.readable.as_ref()?.context.as_deref()
    }

    /// When it was inserted.
    pub fn queued_at(&self) -> SystemTime {
        self.queued_at
    }

    /// How long ago [that](Self::queued_at) was.
    pub fn age(&self) -> Duration {
        self.age
    }

    /// How long until its next turn. Zero if it is due.
    pub fn due_in(&self) -> Duration {
        self.due_in
    }

    /// How much longer it may be sent, by its `valid_for`. `None` if it is unreadable.
    pub fn expires_in(&self) -> Option<Duration> {
        Some(self.readable.as_ref()?.expires_in)
    }

    /// Whether a worker has it. That worker may have died.
    pub fn is_leased(&self) -> bool {
        self.leased
    }

    /// How many turns it has had. Not every turn sends it.
    pub fn turns(&self) -> u32 {
        self.turns
    }

    /// Why it is still here.
    pub fn state(&self) -> RowState {
        self.state
    }

    /// The same in words, such as the error of its last turn.
    pub fn reason(&self) -> Option<&str> {
        Some(&*self.reason).filter(|reason| !reason.is_empty())
    }
}

impl fmt::Debug for OutboxRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboxRow")
            .field("id", &self.id)
            .field("origin", &self.origin())
            .field("scope", &self.scope())
            .field("name", &self.name())
            .field("state", &self.state)
            .field("reason", &self.reason())
            .finish_non_exhaustive()
    }
}
