//! Encryption at rest, in the journal and the outbox of each store.

#![cfg(feature = "encryption")]

#[path = "../support/mod.rs"]
mod support;

#[macro_use]
#[path = "../support/stores.rs"]
mod stores;

mod at_rest;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
#[path = "../cli/command.rs"]
#[allow(dead_code, reason = "the other tests of the command use the rest")]
mod command;
mod rekeying;
mod ring;
mod site;
mod tombstones;
mod unopened;

use site::run_on;
