//! Other people's servers, which count the effects. `scripts/interop` starts them and runs these.

#![cfg(feature = "cli")]

#[path = "../cli/command.rs"]
#[allow(dead_code, reason = "the rest is for the command's own tests")]
mod command;
#[path = "../support/mod.rs"]
mod support;

mod lossy_proxy;
mod nginx;
mod stripe;

/// The host and port of a server that the script started.
fn address(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is unset; run scripts/interop"))
}
