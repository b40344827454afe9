//! Making idempotency keys.

use std::sync::Arc;

use uuid::{Builder, Uuid, Version};

use super::{Credential, Fingerprint};
use crate::types::digest::Hasher;

pub(crate) fn random_key() -> Arc<str> {
    text(Uuid::new_v4())
}

/// The first key of a named operation, which a process without the journal computes again. It is
/// keyed by the credential, so that nobody else can guess it, or confirm a body from it.
///
/// Releases must agree on it, so none of this may change.
pub(crate) fn derived_key(
    credential: Credential,
    (scope, name): (&str, &str),
    request: Fingerprint,
) -> Option<Arc<str>> {
    let Fingerprint::V1(request) = request else { return None };
    let mut hasher = Hasher::default();
    hasher.field("onceward key").field(credential.0.0).field(scope).field(name).field(request.0);
    let digest = hasher.finish().0;
    // Some servers take version 4 alone.
    Some(text(Builder::from_random_bytes(std::array::from_fn(|at| digest[at])).into_uuid()))
}

/// Whether a program is likely to have drawn this key for one call.
pub(crate) fn looks_random(key: &str) -> bool {
    Uuid::try_parse(key).is_ok_and(|uuid| uuid.get_version() == Some(Version::Random))
}

fn text(uuid: Uuid) -> Arc<str> {
    Arc::from(&*uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
}
