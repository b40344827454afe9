//! Whether a record is a run's own: of the same request, and for the same account.

mod accounts;
mod caller;
mod fingerprint;
mod key;
mod producer;
#[cfg(test)]
mod tests;
mod wanted;

pub(crate) use self::accounts::{Accounts, Fact};
pub(crate) use self::caller::{Caller, Credential, Foreign, Owner};
pub(crate) use self::fingerprint::Fingerprint;
pub(crate) use self::key::{derived_key, looks_random, random_key};
pub(crate) use self::producer::{Producer, Source, objection};
pub(crate) use self::wanted::{Comparison, OldSpelling, Wanted};
