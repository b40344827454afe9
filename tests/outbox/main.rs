//! The outbox, with one suite for both of its stores.

#[macro_use]
#[path = "../support/stores.rs"]
mod stores;
#[path = "../support/mod.rs"]
mod support;

mod audience;
mod bad_input;
mod beside_calls;
mod by_name;
mod doubt;
mod erasing;
mod fixture;
mod from_sql;
mod hearing;
mod history;
mod isolation;
mod journal;
mod leases;
mod listing;
mod order;
#[cfg(feature = "postgres")]
mod postgres;
mod queuing;
#[cfg(feature = "encryption")]
mod sealed;
mod sending;
mod sqlite;
mod waiting;

use fixture::run_on;
