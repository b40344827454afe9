//! Keeping every repeat to the account of the first request.

use http::HeaderMap;

use super::release::held;
use crate::operation::{Generation, HolderId, Open, Record, Snapshot, Step, StoredRequest};
use crate::types::digest::{Digest, Hasher};
use crate::types::request::RequestHead;
use crate::{ErrorKind, Outcome};

/// What goes on a request and is never stored.
#[derive(Clone, Copy)]
pub(crate) struct Secrets<'a> {
    pub(crate) headers: &'a HeaderMap,
    pub(crate) query: &'a [(String, String)],
}

impl Secrets<'_> {
    /// Salted with the record's generation. What the `stored` request holds was no secret when it
    /// was made, and so is left out.
    pub(crate) fn digest(self, generation: Generation, stored: &RequestHead) -> Digest {
        let is_stored = |name, value| stored.headers.get_all(name).iter().any(|it| it == value);
        let mut headers: Vec<_> = self.headers.iter().filter(|it| !is_stored(it.0, it.1)).collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        let mut hasher = Hasher::default();
        hasher.field(generation.0.to_le_bytes());
        for (name, value) in headers {
            hasher.field("header").field(name).field(value);
        }
        let query = stored.url.query().unwrap_or_default();
        for (name, value) in self.query {
            if !query.split('&').any(|field| field.split_once('=') == Some((name, value))) {
                hasher.field("query").field(name).field(value);
            }
        }
        hasher.finish()
    }
}

/// Whether a client with these secrets would send the request under others than its own. It might
/// then reach another account, which does not know its key.
pub(super) fn lacks_secrets(record: &Record, open: &Open, secrets: Secrets) -> bool {
    let differs = |(own, stored): (Digest, &StoredRequest)| {
        own != secrets.digest(record.revision.generation, &stored.head)
    };
    open.overrides_callback || open.own_secrets.zip(open.request.as_ref()).is_some_and(differs)
}

/// Who an attempt would be sent as.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Identity {
    /// Its credential, where the server files keys under that.
    pub(crate) bound_to: Option<Digest>,
    /// `None` without a credentials callback.
    pub(crate) own_token: Option<OwnToken>,
    /// Whether the callback gave every secret header that the request has.
    pub(crate) all_from_callback: bool,
}

/// The request's own `Authorization`, beside that of the credentials callback.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OwnToken {
    /// One of the two has none.
    Unopposed,
    Same,
    Overrides,
}

/// Says whether the request may be sent as `identity`. That may change only while no attempt can
/// have had an effect under the old one.
pub(crate) fn bind(
    found: Option<&Snapshot>,
    holder: HolderId,
    identity: Identity,
    known: Outcome,
) -> Step<Result<(), ErrorKind>> {
    let Some((found, open)) = held(found, holder) else {
        return Step::Leave(Err(ErrorKind::OtherRun));
    };
    let overrides = match identity.own_token {
        Some(OwnToken::Overrides) => true,
        Some(OwnToken::Unopposed) => false,
        Some(OwnToken::Same) | None => open.overrides_callback,
    };
    let bound_to = identity.bound_to.or(open.bound_to);
    let changes = overrides != open.overrides_callback
        || open.bound_to.is_some_and(|old| Some(old) != bound_to);
    let untouched = known == Outcome::NotApplied && open.holders.len() == 1;
    if changes && !untouched {
        return Step::Leave(Err(ErrorKind::CredentialChanged));
    }
    // Recovery asks the same callback, and so lacks nothing.
    let own_secrets = open.own_secrets.filter(|_| !(untouched && identity.all_from_callback));
    if !changes && bound_to == open.bound_to && own_secrets == open.own_secrets {
        return Step::Leave(Ok(()));
    }
    let entry = found.worked_on(|open| {
        (open.bound_to, open.own_secrets) = (bound_to, own_secrets);
        open.overrides_callback = overrides;
    });
    Step::Write(entry, Ok(()))
}
