//! Records every span, event and log line of a process, at every level.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

/// A span or an event.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub is_span: bool,
    pub target: String,
    /// The index of the span around it.
    pub parent: Option<usize>,
    pub fields: BTreeMap<String, String>,
}

impl Entry {
    /// `-` where it is absent.
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("-", String::as_str)
    }
}

impl Visit for Entry {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.insert(field.name().to_owned(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Vec<Entry>>>);

struct Index(usize);

impl Recorder {
    /// For all threads, and for good: call it in a child process.
    pub fn install() -> Self {
        let recorder = Self::default();
        tracing_subscriber::registry().with(recorder.clone()).init();
        recorder
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.0.lock().unwrap().clone()
    }

    fn add(&self, metadata: &Metadata, parent: Option<usize>, fill: impl Fn(&mut Entry)) -> usize {
        let (is_span, target) = (metadata.is_span(), metadata.target().to_owned());
        let mut entry = Entry { is_span, target, parent, fields: BTreeMap::new() };
        fill(&mut entry);
        let mut entries = self.0.lock().unwrap();
        entries.push(entry);
        entries.len() - 1
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let span = context.span(id).unwrap();
        let parent = span.parent().map(|parent| parent.extensions().get::<Index>().unwrap().0);
        let index = self.add(attributes.metadata(), parent, |entry| attributes.record(entry));
        span.extensions_mut().insert(Index(index));
    }

    fn on_record(&self, id: &Id, values: &Record, context: Context<S>) {
        let index = context.span(id).unwrap().extensions().get::<Index>().unwrap().0;
        values.record(&mut self.0.lock().unwrap()[index]);
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let parent =
            context.event_span(event).map(|span| span.extensions().get::<Index>().unwrap().0);
        self.add(event.metadata(), parent, |entry| event.record(entry));
    }
}
