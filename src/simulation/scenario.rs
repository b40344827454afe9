//! What is fixed before a schedule begins.

use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use crate::Class;

pub(super) const MAX_ATTEMPTS: u32 = 3;
pub(super) const MAX_BACKOFF: Duration = Duration::from_millis(400);
pub(super) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const DEADLINE: Duration = Duration::from_secs(60);
/// Its 5% equals the five minutes that `resolve` waits, so one margin serves for both.
pub(super) const RETENTION: Duration = Duration::from_secs(100 * 60);
pub(super) const MARGIN: Duration = Duration::from_secs(5 * 60);

#[derive(Debug, Clone)]
pub(super) struct Scenario {
    pub(super) kind: Kind,
    pub(super) naming: Naming,
    pub(super) auth: Auth,
    /// They start in this order. When all is quiet, one more call follows, and meets no fault.
    pub(super) cast: Vec<Role>,
    /// What comes of the first requests that the server executes. Later ones succeed.
    pub(super) executions: Vec<Execution>,
    /// The part of the margin that a clock may use up. Held-up requests get the rest.
    pub(super) clock_error: Duration,
    pub(super) flaw: Option<Flaw>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Get,
    Put,
    PutIfMatch,
    Delete,
    KeyedPost,
    PlainPost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    Named,
    /// Each call is an operation of its own.
    Unnamed,
    NamedWithOwnKey,
    OwnKeyAlone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Auth {
    Fixed,
    Callback,
    /// In these two, the server files each key under the credential that brought it.
    BoundFixed,
    BoundCallback,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Call,
    /// Another request under the same name and, where keys are the caller's own, a new key.
    SecondCard,
    SecondCardSameKey,
    OtherCredential,
    /// A call that cannot be sent as written.
    InvalidCall,
    Recovery,
    /// Resumes an open operation even where recovery would not.
    Resume,
    /// Resolves an open operation by what the server shows, or else forgets a rejected one.
    Person,
    Eraser,
}

/// A keyed server stores each of these under the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Execution {
    Succeeds,
    /// 402, which the contract reads as a rejection.
    Declined,
    /// 400, which shows as a rejection only when it is replayed.
    Invalid,
    CrashesBeforeEffect,
    CrashesAfterEffect,
}

/// An assumption of the promises that the world breaks, to show that the checks can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    ServerIgnoresKeys,
    ServerForgetsKeysEarly,
    ServerActsAndRefuses,
    ServerConfirmsWithoutActing,
    ServerDiscouragesRetries,
    JournalLosesSyncedWrites,
    RequestsOutlastTheMargin,
    OwnKeyOutlivesItsStoredFailure,
}

impl Kind {
    pub(super) const ALL: [Self; 6] =
        [Self::Get, Self::Put, Self::PutIfMatch, Self::Delete, Self::KeyedPost, Self::PlainPost];

    pub(super) fn class(self) -> Class {
        match self {
            Self::Get => Class::Safe,
            Self::Put | Self::PutIfMatch | Self::Delete => Class::Idempotent,
            Self::KeyedPost => Class::Keyed,
            Self::PlainPost => Class::NonIdempotent,
        }
    }
}

impl Naming {
    pub(super) const ALL: [Self; 4] =
        [Self::Named, Self::Unnamed, Self::NamedWithOwnKey, Self::OwnKeyAlone];
}

impl Execution {
    pub(super) const ALL: [Self; 5] = [
        Self::Succeeds,
        Self::Declined,
        Self::Invalid,
        Self::CrashesBeforeEffect,
        Self::CrashesAfterEffect,
    ];
}

impl Auth {
    pub(super) const ALL: [Self; 4] =
        [Self::Fixed, Self::Callback, Self::BoundFixed, Self::BoundCallback];

    pub(super) fn is_bound(self) -> bool {
        matches!(self, Self::BoundFixed | Self::BoundCallback)
    }
}

impl Role {
    /// The card in its own request, if it has one.
    pub(super) fn card(self) -> Option<u8> {
        match self {
            Self::Call | Self::OtherCredential | Self::InvalidCall => Some(1),
            Self::SecondCard | Self::SecondCardSameKey => Some(2),
            Self::Recovery | Self::Resume | Self::Person | Self::Eraser => None,
        }
    }
}

impl Scenario {
    pub(super) fn new(kind: Kind, cast: &[Role]) -> Self {
        Self {
            kind,
            naming: Naming::Named,
            auth: Auth::Fixed,
            cast: cast.to_vec(),
            executions: Vec::new(),
            clock_error: Duration::from_secs(2 * 60),
            flaw: None,
        }
    }

    pub(super) fn random(rng: &mut impl Rng) -> Self {
        use {Auth::*, Execution::*, Naming::*, Role::*};
        fn pick<T: Copy>(rng: &mut impl Rng, options: &[T]) -> T {
            *options.choose(rng).unwrap()
        }

        let keyed = rng.random_bool(0.5);
        let kind = if keyed { Kind::KeyedPost } else { pick(rng, &Kind::ALL) };
        let (naming, auth) = if kind == Kind::KeyedPost {
            let naming = pick(rng, &[Named, Named, Named, Unnamed, NamedWithOwnKey, OwnKeyAlone]);
            (naming, pick(rng, &[Fixed, Fixed, Callback, BoundFixed, BoundCallback]))
        } else {
            (pick(rng, &[Named, Named, Named, Unnamed]), pick(rng, &[Fixed, Fixed, Callback]))
        };
        let mut cast = vec![Call];
        for _ in 0..pick(rng, &[0, 1, 1, 2, 2, 2]) {
            cast.push(if rng.random_bool(0.7) {
                pick(rng, &[Call, Call, SecondCard, Recovery, Person])
            } else {
                pick(rng, &[SecondCardSameKey, OtherCredential, InvalidCall, Resume, Eraser])
            });
        }
        let endings =
            [Succeeds, Declined, Declined, Invalid, CrashesBeforeEffect, CrashesAfterEffect];
        let executions = (0..pick(rng, &[0, 0, 1, 2])).map(|_| pick(rng, &endings)).collect();
        let clock_error = Duration::from_secs(pick(rng, &[3, 2 * 60, 4 * 60]));
        Self { kind, naming, auth, cast, executions, clock_error, flaw: None }
    }

    /// The actor that makes the last call.
    pub(super) fn last_actor(&self) -> usize {
        self.cast.len()
    }

    pub(super) fn role(&self, actor: usize) -> Role {
        self.cast.get(actor).copied().unwrap_or(Role::Call)
    }

    /// The operation that this actor's own request belongs to.
    pub(super) fn operation_of(&self, actor: usize) -> usize {
        if self.naming == Naming::Unnamed { actor } else { 0 }
    }

    /// How long after it was sent a request may still take effect.
    pub(super) fn longest_hold_up(&self) -> Duration {
        match self.flaw {
            Some(Flaw::RequestsOutlastTheMargin) => 2 * MARGIN,
            _ => MARGIN - self.clock_error - Duration::from_secs(1),
        }
    }
}
