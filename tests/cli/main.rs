//! The `onceward` command, run as a user runs it.

#![cfg(feature = "cli")]

mod classify;
mod command;
mod curl;
mod import;
mod journal;
mod migrate;
mod outbox;
mod presets;
mod send;
#[path = "../support/mod.rs"]
mod support;
mod verify;
mod worker;
