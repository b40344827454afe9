//! What a client tells a dashboard. `docs/monitoring.md` lists it.

#[cfg(feature = "metrics")]
pub(crate) mod facade;
#[cfg(all(feature = "metrics", any(feature = "sqlite", feature = "postgres")))]
pub(crate) mod gauges;
mod labels;
mod summary;

pub(crate) use self::labels::{Labels, route_label};
pub use self::summary::{CallSummary, Trigger};
