//! Telling `on_call` and the metrics how each call ends, even if its future is dropped.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Engine;
use super::run::Run;
use super::settings::Settings;
use crate::telemetry::Labels;
use crate::types::runtime::{Moment, Runtime};
use crate::{CallSummary, Class, Error, Response, Trigger};

/// It reports once: at [`end`](Self::end), or else when it is dropped. It is empty, and does
/// nothing, if nobody listens.
pub(crate) struct Watch<'a, R: Runtime>(Option<Watched<'a, R>>);

struct Watched<'a, R> {
    settings: &'a Settings,
    runtime: &'a R,
    trigger: Trigger,
    started: Moment,
    labels: Labels,
    is_read: bool,
}

impl<T, R: Runtime> Engine<T, R> {
    /// `origin` is `None` for a call that is too broken to have one.
    pub(crate) fn watch(&self, trigger: Trigger, origin: Option<&str>) -> Watch<'_, R> {
        let Self { settings, runtime, .. } = self;
        let labels = |origin| Labels::new(settings.home.as_ref(), origin, None);
        Watch(settings.is_watched().then(|| Watched {
            settings,
            runtime,
            trigger,
            started: runtime.now(),
            labels: origin.map(labels).unwrap_or_default(),
            is_read: false,
        }))
    }
}

impl<R: Runtime> Watch<'_, R> {
    pub(super) fn follow(&mut self, run: &Run) {
        if let Some(watched) = &mut self.0 {
            watched.started = run.started;
            self.classify(run.class, run.route_label());
        }
    }

    /// For a call that has no run. Until then it counts as a write on no known route.
    pub(crate) fn classify(&mut self, class: Class, route: Option<Arc<str>>) {
        if let Some(watched) = &mut self.0 {
            watched.is_read = class == Class::Safe;
            watched.labels.route = route;
        }
    }

    pub(crate) fn end(mut self, result: Result<&Response, &Error>) {
        self.report(Some(result));
    }

    fn report(&mut self, result: Option<Result<&Response, &Error>>) {
        let Some(Watched { settings, runtime, trigger, started, labels, is_read }) = self.0.take()
        else {
            return;
        };
        let duration = runtime.now().since(started);
        let summary = CallSummary { trigger, labels: &labels, is_read, result, duration };
        #[cfg(feature = "metrics")]
        crate::telemetry::facade::call(&summary);
        // A broken observer must not cost the caller the answer to a charge.
        if let Some(observer) = &settings.on_call
            && catch_unwind(AssertUnwindSafe(|| observer(&summary))).is_err()
        {
            tracing::warn!("the observer given to on_call panicked");
        }
    }
}

impl<R: Runtime> Drop for Watch<'_, R> {
    fn drop(&mut self) {
        self.report(None);
    }
}
