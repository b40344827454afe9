//! Each fault that a network, a server, a disk or a caller can cause, through the public API.
//! Effects and requests are counted at the server.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod accounts;
mod as_heard;
mod as_sent;
mod bad_input;
mod bad_journal;
mod caller;
mod charges;
mod concurrent_runs;
mod connections;
mod credentials;
mod downloads;
mod everyday;
mod examples;
mod fast_clock;
mod history;
mod huge_replies;
mod keys;
mod kit;
mod kit_outbox;
mod lasting_faults;
mod logs;
mod lost_journal;
mod lost_replies;
mod pacing;
mod params;
mod paths;
#[cfg(feature = "rate-limit")]
mod rate_limit;
mod readme;
mod redirects;
mod reply_rules;
mod restarts;
mod secrets;
mod slow_uploads;
#[cfg(feature = "rate-limit")]
mod stopped_batches;
mod time_limits;
mod true_reports;
mod unsent;
mod uploads;
