//! The rules for changing a record. Each is a pure function from the record as it stands to a
//! [`Step`](super::Step), and is the same for every store.

mod backoff;
mod claim;
mod credentials;
mod edit;
mod obstacle;
mod owed;
mod quiet;
mod release;
mod repeat;
mod resolve;
#[cfg(test)]
pub(super) mod tests;

pub(crate) use self::backoff::{back_off, backoff_ceiling};
pub(crate) use self::claim::{Admission, Claimant, NewRecord, Role, claim, resume};
pub(crate) use self::credentials::{Identity, OwnToken, bind, credential_digest};
#[cfg(feature = "encryption")]
pub(crate) use self::edit::rewrite;
pub(crate) use self::edit::{Refusal, erase, forget, keep_at_least, retry, set_paused};
pub use self::obstacle::Obstacle;
pub(crate) use self::obstacle::{Resumer, obstacle, resumable_for};
pub(crate) use self::owed::{Row, Standing, Want, close_if_rejected, review, sendable_for};
pub(crate) use self::quiet::{last_worked, shown_revision, time_until_quiet};
pub(crate) use self::release::{Release, Released, Settlement, release, settle};
pub use self::resolve::Finding;
pub(crate) use self::resolve::{IfNotApplied, Look, Looked, record_look, resolve};
