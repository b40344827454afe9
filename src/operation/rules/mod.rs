//! The rules for changing a record. Each is a pure function from the record as it stands to a
//! [`Step`](super::Step), and is the same for every store.

mod begin;
mod claim;
mod credentials;
mod edit;
mod job;
mod next;
mod obstacle;
mod quiet;
mod release;
mod repeat;
mod resolve;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use self::begin::{KeyKind, NewRecord};
pub(crate) use self::claim::{Admission, Claimant, Role, claim, resume};
pub(crate) use self::credentials::{Identity, OwnToken, Secrets, bind};
#[cfg(feature = "encryption")]
pub(crate) use self::edit::rewrite;
pub(crate) use self::edit::{Refusal, adopt, erase, forget, free, retry, set_paused, touch};
pub(crate) use self::job::{
    QueuedRequest, account_for, close_if_rejected, ending_by_name, resolve_row, review,
    set_row_paused, tie,
};
pub(crate) use self::next::{LookUp, Next, Prospects, SHORTEST_WAIT, back_off, next};
pub use self::obstacle::Obstacle;
pub(crate) use self::obstacle::{Resumer, Unowned, obstacle, resumable_for, sendable_for};
pub(crate) use self::quiet::{last_worked, shown_revision, strays_for};
pub(crate) use self::release::{Release, Released, Settlement, release, sent_elsewhere, settle};
pub use self::resolve::Finding;
pub(crate) use self::resolve::{Look, Looked, note_look, record_look, resolve};
