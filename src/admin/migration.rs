//! Migrating a store ahead of the processes that use it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::db::{MigrationStep, Opening};
use crate::outbox::Outbox;
use crate::types::invalid::ConfigError;

/// Brings a journal or an outbox from an older release to today's format, as `onceward migrate`
/// does. Opening a store migrates it too, but shows no progress, and needs a role that may change
/// tables.
///
/// A migration is one transaction, and needs no encryption keys. Processes of the older release
/// fail from then on, and send nothing.
///
/// ```no_run
/// # async fn upgrade() -> Result<(), onceward::ConfigError> {
/// onceward::Migration::of_journal("payments.db").run(|step| eprintln!("{step}")).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Migration {
    store: Store,
    place: PathBuf,
}

#[derive(Debug, Clone, Copy)]
enum Store {
    Journal,
    Outbox,
}

impl Migration {
    /// `place` is a SQLite file or a PostgreSQL URL.
    pub fn of_journal(place: impl AsRef<Path>) -> Self {
        Self { store: Store::Journal, place: place.as_ref().into() }
    }

    /// `place` is a SQLite file or a PostgreSQL URL.
    pub fn of_outbox(place: impl AsRef<Path>) -> Self {
        Self { store: Store::Outbox, place: place.as_ref().into() }
    }

    /// Tells `progress` of each step as it begins, and says whether there was anything to do.
    ///
    /// # Errors
    ///
    /// If there is no such store, it is from a newer release, or it cannot be changed. It is then
    /// left as it was.
    pub async fn run(
        &self,
        progress: impl Fn(&MigrationStep) + Send + Sync + 'static,
    ) -> Result<bool, ConfigError> {
        let migrated = Arc::new(AtomicBool::new(false));
        let noted = Arc::clone(&migrated);
        let opening = Opening::Migrate(Arc::new(move |step| {
            noted.store(true, Relaxed);
            progress(step);
        }));
        match (self.store, self.url()) {
            #[cfg(feature = "postgres")]
            (Store::Journal, Some(url)) => {
                drop(crate::journal::PostgresJournal::start(url, opening).await?)
            }
            #[cfg(feature = "postgres")]
            (Store::Outbox, Some(url)) => drop(Outbox::open_postgres(url, opening).await?),
            #[cfg(feature = "sqlite")]
            (Store::Journal, None) => {
                drop(crate::journal::SqliteJournal::start(&self.place, opening).await?)
            }
            #[cfg(feature = "sqlite")]
            (Store::Outbox, None) => drop(Outbox::open_sqlite(&self.place, opening).await?),
            #[cfg(not(all(feature = "postgres", feature = "sqlite")))]
            _ => return Err(self.lacks_feature()),
        }
        Ok(migrated.load(Relaxed))
    }

    /// The same as SQL, for the tables' owner to run. It does not connect.
    ///
    /// # Errors
    ///
    /// For a journal in SQLite, whose writers must take a lock that SQL does not know.
    pub fn script(&self) -> Result<String, ConfigError> {
        let format = match (self.store, self.url()) {
            #[cfg(feature = "postgres")]
            (Store::Journal, Some(_)) => crate::journal::postgres::FORMAT,
            #[cfg(feature = "postgres")]
            (Store::Outbox, Some(_)) => Outbox::POSTGRES_FORMAT,
            (Store::Journal, None) => {
                return Err(ConfigError::new("a journal in SQLite has no script; migrate it here"));
            }
            #[cfg(feature = "sqlite")]
            (Store::Outbox, None) => Outbox::SQLITE_FORMAT,
            #[cfg(not(all(feature = "postgres", feature = "sqlite")))]
            _ => return Err(self.lacks_feature()),
        };
        Ok(format.migration_script())
    }

    /// Whether the place is in PostgreSQL, and not a file.
    pub fn is_for_postgres(&self) -> bool {
        self.url().is_some()
    }

    fn url(&self) -> Option<&str> {
        self.place.to_str().filter(|text| crate::db::is_postgres(text))
    }

    #[cfg(not(all(feature = "postgres", feature = "sqlite")))]
    fn lacks_feature(&self) -> ConfigError {
        let feature = if self.url().is_some() { "postgres" } else { "sqlite" };
        ConfigError::new(format!("this program was built without onceward's feature `{feature}`"))
    }
}

/// The place may hold a password.
impl std::fmt::Debug for Migration {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Migration").field("store", &self.store).finish_non_exhaustive()
    }
}
