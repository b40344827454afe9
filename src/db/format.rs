//! A store's format, and what opening does about the format that it finds.

use std::fmt;
use std::sync::Arc;

/// In a migration, a line that begins so begins a step, and the rest of it says what that does.
const STEP: &str = "\n-- Step: ";

/// The tables of one store on one database.
///
/// Its scripts are plain SQL, which is run in one transaction, under a lock. Each leaves its
/// version in the store. A migration renames what the format before it used, so that a process of
/// an older release fails on its next statement.
pub(crate) struct Format {
    /// What messages call the store, such as "journal".
    pub(crate) noun: &'static str,
    /// Its column `version` holds the format, and has that as its default too, which a dump of the
    /// schema alone keeps. It is never renamed, or an older release would make an empty store.
    pub(crate) version_table: &'static str,
    /// The others, which must all be readable. The first has the store's rows.
    pub(crate) data_tables: &'static [&'static str],
    /// The table that had the rows in each earlier format.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "it tells schemas apart"))]
    pub(crate) former_tables: &'static [&'static str],
    /// Makes a new store.
    pub(crate) schema: &'static str,
    /// The public name of that script, for a role that may not run it.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "SQLite has no roles"))]
    pub(crate) schema_name: &'static str,
    /// The first takes format 1 to 2.
    pub(crate) migrations: &'static [&'static str],
}

/// What opening a store may do to it.
#[derive(Clone)]
pub(crate) enum Opening {
    /// Creates it, or migrates it.
    Create,
    /// Migrates it, and refuses a missing one.
    Existing,
    /// Changes nothing, and so refuses an outdated one too.
    AsIs,
    /// As `Existing`, and reports each step as it begins.
    Migrate(Arc<dyn Fn(&MigrationStep) + Send + Sync>),
}

/// A step of a migration. `Display` says what it does, and how many there are.
#[derive(Debug)]
pub struct MigrationStep {
    format: usize,
    number: usize,
    of: usize,
    what: &'static str,
}

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum FormatError {
    #[error("there is no {0} there")]
    Missing(&'static str),
    #[error("it has format {found}, from a newer release of onceward; this one reads {known}")]
    Newer { found: usize, known: usize },
    #[error(
        "it has format {found}, and this release reads {known}. Stop the processes of the older \
         release, and run `onceward migrate`"
    )]
    Outdated { found: usize, known: usize },
    #[error("the table {0} does not say which format it has")]
    Unversioned(&'static str),
}

impl Format {
    pub(crate) fn version(&self) -> usize {
        self.migrations.len() + 1
    }

    /// The one version check. Gives the scripts that a store of the format `found` needs, which
    /// for a current one is none. `None` is a store that does not exist.
    pub(crate) fn plan(&self, found: Option<i32>, opening: &Opening) -> Result<Plan, FormatError> {
        let known = self.version();
        match (found.map(|found| usize::try_from(found).unwrap_or(0)), opening) {
            (None, Opening::Create) => Ok(Plan::Create),
            (None, _) => Err(FormatError::Missing(self.noun)),
            (Some(0), _) => Err(FormatError::Unversioned(self.version_table)),
            (Some(found), _) if found == known => Ok(Plan::Nothing),
            (Some(found), _) if found > known => Err(FormatError::Newer { found, known }),
            (Some(found), Opening::AsIs) => Err(FormatError::Outdated { found, known }),
            (Some(from), _) => Ok(Plan::Migrate { from }),
        }
    }

    /// The SQL of each step from the format `from` on. A step is reported as it is taken from here.
    pub(super) fn steps(&self, from: usize, opening: &Opening) -> impl Iterator<Item = &str> {
        let steps = (from + 1..).zip(&self.migrations[from - 1..]).flat_map(|(format, script)| {
            // Before the first step there are only comments.
            let steps = script.split(STEP).skip(1).filter_map(|step| step.split_once('\n'));
            let of = script.matches(STEP).count();
            (1..)
                .zip(steps)
                .map(move |(number, (what, sql))| (MigrationStep { format, number, of, what }, sql))
        });
        steps.map(move |(step, sql)| {
            tracing::info!("migrating the {}: {step}", self.noun);
            if let Opening::Migrate(report) = opening {
                report(&step);
            }
            sql
        })
    }

    /// Every migration, for someone else to run.
    pub(crate) fn migration_script(&self) -> String {
        format!("BEGIN;\n\n{}\nCOMMIT;\n", self.migrations.join("\n"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plan {
    Nothing,
    Create,
    Migrate { from: usize },
}

impl fmt::Display for MigrationStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { format, number, of, what } = self;
        write!(f, "format {format}, step {number} of {of}: {what}")
    }
}
