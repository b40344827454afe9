//! Connections and migrations, for the journal and the outbox alike.

#[cfg(feature = "postgres")]
pub(crate) mod postgres;
