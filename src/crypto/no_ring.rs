//! In place of `ring.rs`, without the feature `encryption`: types that have no values.

use super::{KeyId, Unsealable};
use crate::types::digest::Digest;

#[derive(Clone)]
pub(crate) enum KeyRing {}

impl KeyRing {
    pub(super) fn sealing(&self) -> Option<&Key> {
        match *self {}
    }

    pub(super) fn keys(&self) -> &[Key] {
        match *self {}
    }

    pub(super) fn find(&self, _: &KeyId) -> Option<&Key> {
        match *self {}
    }
}

pub(crate) enum Key {}

impl Key {
    pub(crate) fn id(&self) -> &KeyId {
        match *self {}
    }

    pub(crate) fn seal(&self, _: Digest, _: &[u8]) -> Result<Vec<u8>, Unsealable> {
        match *self {}
    }

    pub(super) fn open(&self, _: Digest, _: &[u8]) -> Option<Vec<u8>> {
        match *self {}
    }
}
