//! Giving a request its body.

use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use serde::Serialize;

use super::RequestBuilder;
use crate::client::form;
use crate::types::body::{Body, FileRef, OneShot, Piece};
use crate::types::headers::HeaderList;
use crate::types::invalid::BadRequest;
use crate::types::runtime::{Runtime, Tokio};
use crate::{BoxError, Multipart};

pub(super) enum Content {
    Ready(Body),
    /// Files are not read until the request is sent.
    OnDisk(Box<OnDisk>),
}

pub(super) enum OnDisk {
    File(PathBuf),
    Multipart(Multipart),
}

impl RequestBuilder {
    /// Sends these bytes.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.content = Content::Ready(Body::Bytes(body.into()));
        self.options.old_spelling.form = None;
        self
    }

    /// Sends `value` as JSON.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        let encoded = serde_json::to_vec(value)
            .map_err(|error| BadRequest::new(format!("cannot encode the JSON body: {error}")));
        self.encoded(encoded, "application/json")
    }

    /// Sends `value` as a form. Nested values go in brackets, as Stripe wants them:
    /// `metadata[order]=7&items[0][price]=5`. A list whose name ends in `[]` is not numbered:
    /// `expand[]=a&expand[]=b`.
    ///
    /// `None`, `null` and empty lists are left out. To clear a field, give it the empty string.
    pub fn form(self, value: &(impl Serialize + ?Sized)) -> Self {
        let mut encoded = form::encode(value);
        let old_text = encoded.as_mut().ok().and_then(|encoded| encoded.old_text.take());
        let mut this = self.encoded(encoded.map(|it| it.text), "application/x-www-form-urlencoded");
        this.options.old_spelling.form = old_text.map(Bytes::from);
        this
    }

    fn encoded(mut self, body: Result<impl Into<Bytes>, BadRequest>, kind: &'static str) -> Self {
        self.headers.map.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
        match body {
            Ok(body) => return self.body(body),
            Err(problem) => self.headers.fail(problem),
        }
        self
    }

    /// Sends a file, read from disk for each attempt. The journal holds its path and digest, and
    /// an upload whose file has changed is aborted before its last byte. One that takes over
    /// 90 s needs a longer [`deadline`](crate::RetryPolicy::deadline).
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.content = Content::OnDisk(Box::new(OnDisk::File(path.into())));
        self
    }

    /// Sends a multipart form. Its files are treated as by [`file`](Self::file).
    pub fn multipart(mut self, form: Multipart) -> Self {
        self.content = Content::OnDisk(Box::new(OnDisk::Multipart(form)));
        self
    }

    /// Sends a stream. It can be read only once, so the request is never repeated, whatever its
    /// route, and no later call counts as the same request.
    pub fn stream<B, E>(mut self, chunks: impl Stream<Item = Result<B, E>> + Send + 'static) -> Self
    where
        B: Into<Bytes> + 'static,
        E: Into<BoxError> + 'static,
    {
        let chunks = chunks.map_ok(Into::into).map_err(io::Error::other).boxed();
        self.content = Content::Ready(Body::Stream(OneShot::new(chunks)));
        self
    }

    pub(super) async fn measure_files(&mut self) {
        let content = std::mem::replace(&mut self.content, Content::Ready(Body::default()));
        let Content::OnDisk(files) = content else { return self.content = content };
        let policy = self.options.policy.unwrap_or(self.client.engine.settings.policy);
        let too_slow = || Err(BadRequest::new("reading its files took the whole deadline"));
        let body = Tokio.within(policy.deadline, files.measure(&mut self.headers)).await;
        match body.unwrap_or_else(too_slow) {
            Ok(body) => self.content = Content::Ready(body),
            Err(problem) => self.headers.fail(problem),
        }
    }
}

impl OnDisk {
    async fn measure(self, headers: &mut HeaderList) -> Result<Body, BadRequest> {
        match self {
            Self::File(path) => {
                let file = FileRef::measure(&path).await.map_err(BadRequest::from_display)?;
                Ok(Body::Pieces(vec![Piece::File(file)]))
            }
            Self::Multipart(form) => {
                let (body, content_type) = form.encode().await?;
                headers.replace(Ok((CONTENT_TYPE, content_type)));
                Ok(body)
            }
        }
    }
}
