//! Connections and migrations, for the journal and the outbox alike.

#![cfg(any(feature = "sqlite", feature = "postgres"))]

mod format;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;

pub use self::format::MigrationStep;
pub(crate) use self::format::{Format, FormatError, Opening, Plan};

/// The SQL that ends every PostgreSQL script which makes a table.
#[cfg(feature = "postgres")]
macro_rules! private_sql {
    () => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/db/postgres/private.sql"))
    };
}
#[cfg(feature = "postgres")]
pub(crate) use private_sql;

/// Whether a place is a URL or libpq's `host=… user=…`, and not the name of a file.
pub(crate) fn is_postgres(place: &str) -> bool {
    const SETTINGS: [&str; 6] = ["host", "hostaddr", "port", "user", "password", "dbname"];
    let mut names = place.rsplit('=').skip(1).filter_map(|text| text.split_whitespace().last());
    place.contains("://") || names.any(|name| SETTINGS.contains(&name))
}
