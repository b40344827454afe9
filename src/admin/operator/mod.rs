//! The journal and its outbox as one list of operations. The command line, the page and the
//! metrics are all built on this.

mod actions;
mod filter;
mod info;
mod listing;
mod summary;
pub(crate) mod time_text;
mod words;

pub use self::actions::Action;
pub use self::filter::{Filter, Position};
pub use self::info::OperationInfo;
pub use self::listing::Listing;
pub use self::summary::{Attention, Ending, ScopeSummary, Summary};
