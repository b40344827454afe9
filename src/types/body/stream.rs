//! A body that can be read once.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};

type Chunks = BoxStream<'static, io::Result<Bytes>>;

#[derive(Clone)]
pub(crate) struct OneShot(Arc<Mutex<Option<Chunks>>>);

impl OneShot {
    pub(crate) fn new(chunks: Chunks) -> Self {
        Self(Arc::new(Mutex::new(Some(chunks))))
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_none()
    }

    /// Takes the stream only when first polled, so an attempt that fails to connect leaves it
    /// for the next.
    pub(crate) fn chunks(&self) -> impl Stream<Item = io::Result<Bytes>> + Send + use<> {
        let shared = Arc::clone(&self.0);
        let mut taken = None;
        stream::poll_fn(move |context| {
            taken = taken
                .take()
                .or_else(|| shared.lock().unwrap_or_else(PoisonError::into_inner).take());
            match &mut taken {
                Some(chunks) => chunks.poll_next_unpin(context),
                None => {
                    Poll::Ready(Some(Err(io::Error::other("the body stream was already read"))))
                }
            }
        })
    }
}
