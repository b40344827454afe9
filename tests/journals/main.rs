//! One suite for every journal, and what is particular to each.

#[path = "../support/mod.rs"]
mod support;

#[macro_use]
mod fixture;

mod calls;
mod content;
mod converging;
mod limits;
mod look_ups;
#[cfg(feature = "postgres")]
mod postgres;
mod pruning;
mod recovery;
mod resolving;
mod shutdown;
mod sqlite_backup;
mod sqlite_changed;
#[cfg(target_os = "linux")]
mod sqlite_cost;
mod sqlite_files;
mod sqlite_locks;
