//! A blocking client's operations in the journal.

use std::time::Duration;

use super::{Client, block_on};
use crate::{Error, Finding, JournalError, Operation, Recovered, Response, Revision};

/// Methods that take an operation's name, and wait for the async client's.
macro_rules! by_name {
    ($($method:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[doc = concat!("See [`Client::", stringify!($method), "`](crate::Client::",
            stringify!($method), ").")]
        pub fn $method(&self, name: impl AsRef<str>, $($argument: $type),*) -> $output {
            block_on(self.0.$method(name.as_ref(), $($argument),*))
        }
    )*};
}

impl Client {
    by_name! {
        status() -> Result<Option<Operation>, JournalError>;
        resume() -> Result<Response, Error>;
        resolve(revision: Revision, finding: Finding) -> Result<(), JournalError>;
        pause() -> Result<(), JournalError>;
        unpause() -> Result<(), JournalError>;
        forget() -> Result<bool, JournalError>;
        erase() -> Result<bool, JournalError>;
    }

    /// See [`Client::pending`](crate::Client::pending).
    pub fn pending(&self) -> Operations {
        Operations(self.0.pending())
    }

    /// See [`Client::recover`](crate::Client::recover).
    pub fn recover<'a>(&self) -> Recovery<'a> {
        Recovery(self.0.recover())
    }

    /// See [`Client::erase_scope`](crate::Client::erase_scope).
    pub fn erase_scope(&self) -> Result<u64, JournalError> {
        block_on(self.0.erase_scope())
    }
}

/// The blocking form of [`Operations`](crate::Operations).
#[derive(Debug)]
#[must_use = "nothing is read until `next` is called"]
pub struct Operations(crate::Operations);

impl Iterator for Operations {
    type Item = Result<Operation, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        block_on(self.0.next())
    }
}

/// The blocking form of [`Recovery`](crate::Recovery).
#[derive(Debug)]
#[must_use = "nothing happens until `run` is called"]
pub struct Recovery<'a>(crate::Recovery<'a>);

impl<'a> Recovery<'a> {
    setters! { Recovery:
        older_than(age: Duration);
        concurrency(limit: usize);
        all_scopes();
        filter(filter: impl FnMut(&Operation) -> bool + Send + 'a);
        on_result(observer: impl FnMut(&Operation, Result<Response, Error>) + Send + 'a);
    }

    /// Makes the pass.
    pub fn run(self) -> Result<Recovered, JournalError> {
        block_on(self.0)
    }
}
