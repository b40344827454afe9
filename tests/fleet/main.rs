//! The examples `payment_server` and `queue_consumer`: each alone, and then as a fleet under fire.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod fleet;
mod network;
mod payment_server;
mod programs;
mod queue_consumer;
mod trial;
