//! Labels with a bounded number of values, since each value is a time series for good.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError, RwLock};

/// Stands for whatever has no label of its own.
pub(super) const OTHER: &str = "other";

/// An app may build a client for each customer's webhook.
static ORIGINS: FirstSeen = FirstSeen::new(100);
/// A template may itself have been built with `format!`.
static TEMPLATES: FirstSeen = FirstSeen::new(200);

/// Where a call went. `None` is shown as [`OTHER`].
#[derive(Debug, Clone, Default)]
pub(crate) struct Labels {
    pub(super) origin: Option<Arc<str>>,
    pub(crate) route: Option<Arc<str>>,
}

impl Labels {
    /// `home` is the origin of the client's base URL. Any other may have come from a customer.
    pub(crate) fn new(home: Option<&Arc<str>>, origin: &str, route: Option<Arc<str>>) -> Self {
        let origin = home.filter(|home| ***home == *origin && ORIGINS.admits(home)).cloned();
        Self { origin, route }
    }
}

/// The call's own template, or else the contract's route as it was declared. Never the path.
pub(crate) fn route_label(
    template: Option<&Arc<str>>,
    declared: Option<&Arc<str>>,
) -> Option<Arc<str>> {
    template.filter(|template| TEMPLATES.admits(template)).or(declared).cloned()
}

/// The first so many distinct values in this process.
struct FirstSeen {
    limit: usize,
    seen: RwLock<BTreeSet<Arc<str>>>,
}

impl FirstSeen {
    const fn new(limit: usize) -> Self {
        Self { limit, seen: RwLock::new(BTreeSet::new()) }
    }

    fn admits(&self, value: &Arc<str>) -> bool {
        let seen = self.seen.read().unwrap_or_else(PoisonError::into_inner);
        if seen.contains(value) {
            return true;
        } else if seen.len() == self.limit {
            return false;
        }
        drop(seen);
        let mut seen = self.seen.write().unwrap_or_else(PoisonError::into_inner);
        if seen.len() < self.limit {
            seen.insert(Arc::clone(value));
        }
        seen.contains(value)
    }
}
