//! The span that queued a row, as the `traceparent` header of W3C Trace Context names it.

use std::fmt;

use hex::FromHex;
use tracing::Span;

#[derive(Debug, Clone, Copy)]
pub(crate) struct TraceParent {
    trace: [u8; 16],
    span: [u8; 8],
    flags: [u8; 1],
}

impl TraceParent {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let ["00", trace, span, flags] = text.splitn(4, '-').collect::<Vec<_>>()[..] else {
            return None;
        };
        Self::new(
            FromHex::from_hex(trace).ok()?,
            FromHex::from_hex(span).ok()?,
            FromHex::from_hex(flags).ok()?,
        )
    }

    /// An id of zeros means that there is no span.
    fn new(trace: [u8; 16], span: [u8; 8], flags: [u8; 1]) -> Option<Self> {
        (trace != [0; 16] && span != [0; 8]).then_some(Self { trace, span, flags })
    }
}

#[cfg(feature = "opentelemetry")]
impl TraceParent {
    pub(crate) fn current() -> Option<Self> {
        use opentelemetry::trace::TraceContextExt;
        use tracing_opentelemetry::OpenTelemetrySpanExt;

        let ids = Span::current().context().span().span_context().clone();
        Self::new(ids.trace_id().to_bytes(), ids.span_id().to_bytes(), [ids.trace_flags().to_u8()])
    }

    pub(crate) fn link_from(self, span: &Span) {
        use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId, TraceState};
        use tracing_opentelemetry::OpenTelemetrySpanExt;

        let (trace_id, span_id) = (TraceId::from_bytes(self.trace), SpanId::from_bytes(self.span));
        let (flags, is_remote) = (TraceFlags::new(self.flags[0]), true);
        span.add_link(SpanContext::new(trace_id, span_id, flags, is_remote, TraceState::NONE));
    }
}

/// `tracing` alone has no ids that mean anything to another process.
#[cfg(not(feature = "opentelemetry"))]
impl TraceParent {
    pub(crate) fn current() -> Option<Self> {
        None
    }

    pub(crate) fn link_from(self, _: &Span) {}
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [trace, span, flags] = [&self.trace[..], &self.span, &self.flags].map(hex::encode);
        write!(f, "00-{trace}-{span}-{flags}")
    }
}
