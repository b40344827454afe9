//! The client beneath other libraries. Each adapter only translates a request and its ending; the
//! retries, the journal and the transport are the client's own.

#[cfg(any(feature = "middleware", feature = "tower"))]
mod buffered;
#[cfg(feature = "middleware")]
mod middleware;
#[cfg(feature = "async-stripe")]
mod stripe;
#[cfg(feature = "tower")]
mod tower;

#[cfg(feature = "async-stripe")]
pub use self::stripe::StripeError;
