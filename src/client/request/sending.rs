//! Handing a request to the engine.

use super::RequestBuilder;
use super::content::Content;
use crate::client::OperationName;
use crate::engine::{Call, Finished};
use crate::types::body::Body;
use crate::types::invalid::BadRequest;
use crate::types::request::Request;
use crate::types::response::CallReport;
use crate::types::runtime::{Runtime, Tokio};
use crate::{Class, Client, Download, Error, ErrorKind, Outcome, Response, Trigger};

impl RequestBuilder {
    /// Sends the request, and repeats it where that is harmless and may help.
    ///
    /// `Ok` is the server's last word: [`is_success`](Response::is_success) means applied, and
    /// anything else means not applied.
    ///
    /// Dropping the future is safe. If a request may have left, the operation stays open in the
    /// journal, and the same call or [`recover`](Client::recover) finishes it.
    ///
    /// # Errors
    ///
    /// Every other ending. Decide what to do by [`Error::outcome`].
    pub async fn send(self) -> Result<Response, Error> {
        Ok(self.execute().await?.response)
    }

    /// Sends a safe request, and leaves the reply's body to be read as it arrives. The request
    /// is retried until the headers come. The body is bound only by the
    /// [`idle_timeout`](Self::idle_timeout).
    ///
    /// # Errors
    ///
    /// As [`send`](Self::send), and for any reply but a success, so that an error page is never
    /// taken for the file. [`Error::response`] then has it.
    pub async fn download(mut self) -> Result<Download, Error> {
        self.options.download = true;
        let idle_timeout = self.idle_timeout;
        let Finished { response, stream } = self.execute().await?;
        Ok(Download::new(response.error_for_status()?, stream, idle_timeout))
    }

    /// Boxed, so that the futures of callers stay small.
    fn execute(mut self) -> impl Future<Output = Result<Finished<reqwest::Response>, Error>> {
        Box::pin(async move {
            let started = Tokio.now();
            self.offer_name(OperationName::current());
            if let Content::OnDisk(_) = self.content {
                Box::pin(self.measure_files()).await;
            }
            let is_watched = self.client.engine.settings.is_watched();
            let watched = is_watched.then(|| (self.client.clone(), Class::of_method(&self.method)));
            let (client, call) = self.into_call().map_err(never_sent).inspect_err(|error| {
                if let Some((client, class)) = watched {
                    let mut watch = client.engine.watch(Trigger::Send, None);
                    watch.classify(class, None);
                    watch.end(Err(error));
                }
            })?;
            client.engine.send(call, started).await
        })
    }

    /// An error means that it has no origin or no scope. Any other mistake goes with the call,
    /// whose outcome then depends on what the journal has under its name.
    pub(crate) fn into_call(self) -> Result<(Client, Call), BadRequest> {
        let Self { client, method, target, template, mut headers, content, mut options, .. } = self;
        let base = client.base.as_deref();
        let mut target = target.or_else(|problem| {
            headers.fail(problem.clone());
            base.cloned().ok_or(problem)
        })?;
        match template.map_or(Ok(None), |template| template.fill(base, &mut target.url)) {
            Ok(route) => options.route = route,
            Err(problem) => headers.fail(problem),
        }
        let body = match content {
            Content::Ready(body) => body,
            Content::OnDisk(_) => {
                headers.fail(BadRequest::new("a file or a multipart form cannot be queued"));
                Body::default()
            }
        };
        if !matches!(body, Body::Bytes(_)) {
            options.old_spelling.form = None;
        }
        let call = Call {
            request: Request { method, url: target.url, headers: headers.map, body },
            origin: target.origin,
            scope: client.scope.clone()?,
            options,
            problem: headers.problem,
        };
        Ok((client, call))
    }
}

/// For a call without an origin or a scope, under which nothing can ever have been sent.
fn never_sent(problem: BadRequest) -> Error {
    Error::new(ErrorKind::InvalidRequest, Outcome::NotApplied, CallReport::default())
        .with_detail(problem)
}
