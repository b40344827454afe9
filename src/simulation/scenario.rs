//! What is fixed before a schedule begins.

use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use super::deploy::{Deploy, Edition};
use crate::Class;

pub(super) const MAX_ATTEMPTS: u32 = 3;
pub(super) const MAX_BACKOFF: Duration = Duration::from_millis(400);
pub(super) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const DEADLINE: Duration = Duration::from_secs(60);
/// Its 5% equals the five minutes that `resolve` waits, so one margin serves for both.
pub(super) const RETENTION: Duration = Duration::from_secs(100 * 60);
pub(super) const MARGIN: Duration = Duration::from_secs(5 * 60);
/// How long a row of the outbox may be sent.
pub(super) const VALID_FOR: Duration = Duration::from_secs(3 * 60 * 60);

#[derive(Debug, Clone)]
pub(super) struct Scenario {
    pub(super) kind: Kind,
    pub(super) naming: Naming,
    pub(super) auth: Auth,
    /// They start in this order.
    pub(super) cast: Vec<Role>,
    /// Follows when all is quiet, and meets no fault.
    pub(super) last: Role,
    /// One for each actor. Those that are missing are the default.
    pub(super) deploys: Vec<Deploy>,
    /// Of the client that queued the row.
    pub(super) producer: Deploy,
    /// What may befall the first journal.
    pub(super) loss: Option<Loss>,
    pub(super) marks_replays: bool,
    pub(super) has_look_up: bool,
    /// Whether the contract reads a 429 as `unprocessed`.
    pub(super) trusts_429: bool,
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
pub(super) enum Loss {
    Restore,
    Rebind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Call,
    /// Another request under the same name and, where keys are the caller's own, a new key.
    SecondCard,
    SecondCardSameKey,
    /// A call that cannot be sent as written.
    InvalidCall,
    Recovery,
    /// Resumes an open operation even where recovery would not.
    Resume,
    /// Resolves an open operation by what the server shows, or else forgets a rejected one.
    Person,
    Eraser,
    /// Pauses an open operation, and later unpauses it.
    Pauser,
    RememberingCall,
    /// Passes of recovery, an hour apart, until nothing is left for them.
    RecoveryLoop,
    /// These work on the row of the outbox, which was committed before the schedule began. Any
    /// number may at once, so a lease can have ended at any moment.
    Worker,
    Deliverer,
    Canceller,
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
    Without(Rule),
}

/// A rule of ours that the world undoes, to show that the promises need it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    MergedHoldersGetANewId,
    PassLeavesAWorkersRecord,
    DeliverSaysUnknownWhileOpen,
    PruningLeavesTombstones,
    OnlyAClosedRecordEndsARow,
    ClosedIsAStateOfItsOwn,
    RejectionIsClosedFirst,
    RowWaitsForAnotherRequest,
    RecordKnowsItsOwner,
    RecordKeepsItsComparison,
    JournalLearnsAccounts,
    RowKnowsItsProducer,
    FirstKeyIsDerived,
    FirstKeyOutlivesAPassingRefusal,
    SpentKeyIsRemembered,
    RebindPutsRowsInDoubt,
}

impl Kind {
    pub(super) const ALL: [Self; 6] =
        [Self::Get, Self::Put, Self::PutIfMatch, Self::Delete, Self::KeyedPost, Self::PlainPost];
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

    pub(super) fn has_callback(self) -> bool {
        matches!(self, Self::Callback | Self::BoundCallback)
    }

    pub(super) fn is_bound(self) -> bool {
        matches!(self, Self::BoundFixed | Self::BoundCallback)
    }
}

impl Role {
    /// The card in its own request, if it has one.
    pub(super) fn card(self) -> Option<u8> {
        match self {
            Self::Call | Self::InvalidCall | Self::RememberingCall => Some(1),
            Self::Worker | Self::Deliverer | Self::Canceller => Some(1),
            Self::SecondCard | Self::SecondCardSameKey => Some(2),
            Self::Recovery | Self::RecoveryLoop | Self::Resume => None,
            Self::Person | Self::Eraser | Self::Pauser => None,
        }
    }

    pub(super) fn is_pass(self) -> bool {
        matches!(self, Self::Recovery | Self::RecoveryLoop)
    }

    pub(super) fn works_on_the_row(self) -> bool {
        matches!(self, Self::Worker | Self::Deliverer | Self::Canceller)
    }
}

impl Scenario {
    pub(super) fn new(kind: Kind, cast: &[Role]) -> Self {
        Self {
            kind,
            naming: Naming::Named,
            auth: Auth::Fixed,
            cast: cast.to_vec(),
            last: if cast.iter().any(|role| role.works_on_the_row()) {
                Role::Worker
            } else {
                Role::Call
            },
            deploys: Vec::new(),
            producer: Deploy::default(),
            loss: None,
            marks_replays: true,
            has_look_up: false,
            trusts_429: false,
            executions: Vec::new(),
            clock_error: Duration::from_secs(2 * 60),
            flaw: None,
        }
    }

    pub(super) fn random(rng: &mut impl Rng, is_queued: bool) -> Self {
        let mut scenario = if is_queued { Self::random_row(rng) } else { Self::random_calls(rng) };
        scenario.marks_replays = rng.random_bool(0.8);
        scenario.loss = match rng.random_range(0..10) {
            0 if scenario.may_forget() => Some(Loss::Restore),
            1 | 2 if is_queued => Some(Loss::Rebind),
            _ => None,
        };
        scenario.vary_deploys(rng);
        scenario
    }

    fn random_calls(rng: &mut impl Rng) -> Self {
        use {Auth::*, Execution::*, Naming::*, Role::*};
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
                pick(
                    rng,
                    &[SecondCardSameKey, InvalidCall, Resume, Eraser, Pauser, RememberingCall],
                )
            });
        }
        let endings =
            [Succeeds, Declined, Declined, Invalid, CrashesBeforeEffect, CrashesAfterEffect];
        let executions = (0..pick(rng, &[0, 0, 1, 2])).map(|_| pick(rng, &endings)).collect();
        let clock_error = Duration::from_secs(pick(rng, &[3, 2 * 60, 4 * 60]));
        Self {
            naming,
            auth,
            executions,
            clock_error,
            last: pick(rng, &[Call, Call, Call, RecoveryLoop]),
            has_look_up: kind != Kind::Get && rng.random_bool(0.25),
            trusts_429: kind == Kind::PlainPost && rng.random_bool(0.5),
            ..Self::new(kind, &cast)
        }
    }

    fn random_row(rng: &mut impl Rng) -> Self {
        use {Kind::*, Role::*};
        let base = Self::random_calls(rng);
        let kind = pick(rng, &[KeyedPost, KeyedPost, KeyedPost, PlainPost, PlainPost, PutIfMatch]);
        let roles: &[Role] = match rng.random_bool(0.3) {
            true => &[Worker, Worker, Deliverer, Canceller, Recovery],
            false => {
                &[Worker, Worker, Deliverer, Canceller, Call, SecondCard, Recovery, Person, Pauser]
            }
        };
        let cast: Vec<_> = (0..pick(rng, &[1, 2, 3, 3, 4])).map(|_| pick(rng, roles)).collect();
        let is_keyed = kind == KeyedPost;
        Self {
            naming: pick(
                rng,
                &[Naming::Named, if is_keyed { Naming::NamedWithOwnKey } else { Naming::Named }],
            ),
            auth: if is_keyed { base.auth } else { Auth::Fixed },
            last: Worker,
            has_look_up: rng.random_bool(0.5),
            kind,
            cast,
            ..base
        }
    }

    pub(super) fn is_queued(&self) -> bool {
        self.last == Role::Worker
    }

    pub(super) fn lacks(&self, rule: Rule) -> bool {
        self.flaw == Some(Flaw::Without(rule))
    }

    /// The one that follows when all is quiet.
    pub(super) fn last_actor(&self) -> usize {
        self.cast.len()
    }

    pub(super) fn role(&self, actor: usize) -> Role {
        self.cast.get(actor).copied().unwrap_or(self.last)
    }

    pub(super) fn deploy(&self, actor: usize) -> Deploy {
        self.deploys.get(actor).copied().unwrap_or_default()
    }

    /// Whether all actors are alike in this.
    pub(super) fn all_agree<T: PartialEq>(&self, on: impl Fn(Deploy) -> T) -> bool {
        (1..=self.last_actor()).all(|actor| on(self.deploy(actor)) == on(self.deploy(0)))
    }

    /// By this actor's contract.
    pub(super) fn class_for(&self, actor: usize) -> Class {
        match self.kind {
            Kind::Get => Class::Safe,
            Kind::Put | Kind::PutIfMatch | Kind::Delete => Class::Idempotent,
            Kind::KeyedPost if self.deploy(actor).edition != Edition::Unkeyed => Class::Keyed,
            Kind::KeyedPost | Kind::PlainPost => Class::NonIdempotent,
        }
    }

    /// To a plain PUT or DELETE, a forgotten request is another writer's, and the promises do not
    /// cover those.
    pub(super) fn may_forget(&self) -> bool {
        !matches!(self.kind, Kind::Put | Kind::Delete)
    }

    pub(super) fn derives_keys(&self) -> bool {
        (self.kind, self.naming) == (Kind::KeyedPost, Naming::Named) && !self.auth.has_callback()
    }

    pub(super) fn has_own_key(&self) -> bool {
        matches!(self.naming, Naming::NamedWithOwnKey | Naming::OwnKeyAlone)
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

pub(super) fn pick<T: Copy>(rng: &mut impl Rng, options: &[T]) -> T {
    *options.choose(rng).unwrap()
}
