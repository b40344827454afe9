//! The real engine and journal rules, on a virtual clock, against a model server.
//!
//! A [`scenario`] says who takes part. Each actor is a future whose every request and journal
//! access stops at a [`port`]. The [`executor`] then performs one [`action`] at a time, which
//! either lets something happen or injects a fault. A [`search`] picks the actions, and the
//! [`promises`] are checked against the [`trace`].
//!
//! That is all about one name. `fleet` runs whole workers on many.

mod action;
mod actors;
mod clock;
mod deploy;
mod executor;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod fleet;
mod journal;
mod outbox;
mod port;
mod process;
mod promises;
mod scenario;
mod search;
mod server;
mod tests;
mod trace;
mod without;
mod world;
