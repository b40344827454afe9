//! What every set of tables in PostgreSQL needs: the URL, TLS, connections and transactions.
//!
//! A pooler may give each transaction another session. So no statement is prepared under a name,
//! and each transaction makes its own settings, which end with it.

mod address;
mod connection;
mod content;
mod database;
mod error;
mod options;
mod pool;
mod settings;
mod tables;
mod thread;
mod tls;
mod transaction;

pub(crate) use self::content::Content;
pub(crate) use self::database::Database;
pub(crate) use self::error::PostgresError;
pub(crate) use self::transaction::{Commit, Parameters, Statement, Transaction};
