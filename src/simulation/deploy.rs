//! What may differ between the clients that meet on one name.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rand::{Rng, RngExt};

use super::scenario::{Kind, Naming, RETENTION, Scenario, pick};
use crate::{Contract, KeyRule, ReplyRule, Verdict};

/// Every client sends it, with one value.
pub(super) const REGION: &str = "x-region";
pub(super) const KEY_HEADERS: [&str; 2] = ["idempotency-key", "x-request-key"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Deploy {
    pub(super) secret: Secret,
    /// Whether it sets `ClientBuilder::account`.
    pub(super) declares: bool,
    pub(super) edition: Edition,
    /// Which of the two it has. To an actor with the second, the first is lost.
    pub(super) journal: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Secret {
    #[default]
    First,
    Rotated,
    OfAnotherAccount,
    OfTestMode,
}

/// The server keeps the keys and the effects of each apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Account {
    Main,
    Other,
    MainInTestMode,
}

/// How its contract differs from the usual one. The server keeps each of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Edition {
    #[default]
    Usual,
    RegionSelectsAccount,
    RegionIsSecret,
    /// The last three change keys.
    ShorterRetention,
    OtherKeyHeader,
    Unkeyed,
}

impl Account {
    pub(super) const ALL: [Self; 3] = [Self::Main, Self::Other, Self::MainInTestMode];

    /// How its tokens begin. They end in a digit.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Main => "sk_live_main",
            Self::Other => "sk_live_other",
            Self::MainInTestMode => "sk_test_main",
        }
    }
}

impl Edition {
    pub(super) const ALL: [Self; 6] = [
        Self::Usual,
        Self::RegionSelectsAccount,
        Self::RegionIsSecret,
        Self::ShorterRetention,
        Self::OtherKeyHeader,
        Self::Unkeyed,
    ];

    pub(super) fn retention(self) -> Duration {
        if self == Self::ShorterRetention { RETENTION / 2 } else { RETENTION }
    }

    /// Where a request that could have a key gets it.
    pub(super) fn key_header(self) -> Option<&'static str> {
        (self != Self::Unkeyed).then_some(KEY_HEADERS[usize::from(self == Self::OtherKeyHeader)])
    }

    /// Without keys, trusting a 429, with keys, and with keys that are bound to a credential.
    fn contracts(self) -> [Arc<Contract>; 4] {
        let plain = || Contract::http().modes(&["sk_test_"], &["sk_live_"]).unwrap();
        let trusting = plain().reply(ReplyRule::new(Verdict::Unprocessed).status(429)).unwrap();
        let key = self.key_header().map(|name| KeyRule::header(name).retention(self.retention()));
        let keyed =
            |key: Option<KeyRule>| key.map_or_else(plain, |it| Contract::stripe().key(it).unwrap());
        let all =
            [plain(), trusting, keyed(key.clone()), keyed(key.map(KeyRule::bound_to_credential))];
        all.map(|contract| match self {
            Self::RegionSelectsAccount => contract.account_header(REGION).unwrap().into(),
            Self::RegionIsSecret => contract.secret_header(REGION).unwrap().into(),
            _ => contract.into(),
        })
    }
}

impl Deploy {
    pub(super) fn account(self) -> Account {
        match self.secret {
            Secret::First | Secret::Rotated => Account::Main,
            Secret::OfAnotherAccount => Account::Other,
            Secret::OfTestMode => Account::MainInTestMode,
        }
    }

    pub(super) fn declared_account(self) -> Option<&'static str> {
        self.declares.then_some(if self.account() == Account::Other { "other" } else { "main" })
    }

    /// What tells its fixed secrets from others.
    pub(super) fn credential(self) -> (Secret, bool) {
        (self.secret, self.edition == Edition::RegionIsSecret)
    }

    pub(super) fn contract(self, scenario: &Scenario) -> Arc<Contract> {
        static CONTRACTS: LazyLock<[[Arc<Contract>; 4]; 6]> =
            LazyLock::new(|| Edition::ALL.map(Edition::contracts));
        let variant = match scenario.kind {
            Kind::KeyedPost => 2 + usize::from(scenario.auth.is_bound()),
            _ => usize::from(scenario.trusts_429),
        };
        Arc::clone(&CONTRACTS[self.edition as usize][variant])
    }
}

impl Scenario {
    /// Lets the secrets, the contracts or the journals of its clients differ, or several of these.
    pub(super) fn vary_deploys(&mut self, rng: &mut impl Rng) {
        use Secret::*;
        let [secrets, contracts, journals] = [0.3, 0.2, 0.15].map(|odds| rng.random_bool(odds));
        let declaring = if secrets { pick(rng, &[0.0, 0.5, 1.0]) } else { 0.0 };
        // Nothing else tells apart two accounts whose tokens come from a callback.
        let is_told_apart = !self.auth.has_callback() || declaring == 1.0;
        let other = if is_told_apart { OfAnotherAccount } else { First };
        let editions = match (self.kind, self.naming) {
            (Kind::KeyedPost, Naming::Named | Naming::Unnamed) => &Edition::ALL[..],
            (Kind::KeyedPost, _) => &Edition::ALL[..4],
            _ => &Edition::ALL[..3],
        };
        let edition = if contracts { pick(rng, editions) } else { Edition::Usual };
        let mut draw = |has_own_journal: bool| Deploy {
            secret: match secrets {
                true => pick(rng, &[First, First, Rotated, Rotated, other, OfTestMode]),
                false => First,
            },
            declares: rng.random_bool(declaring),
            edition: pick(rng, &[Edition::Usual, edition]),
            journal: usize::from(has_own_journal && rng.random_bool(0.5)),
        };
        // An outbox refuses whoever has another journal than its own.
        let roles = (0..=self.last_actor()).map(|actor| self.role(actor));
        let may_differ = journals && self.loss.is_none() && self.may_forget();
        self.deploys = roles.map(|role| draw(may_differ && !role.works_on_the_row())).collect();
        self.producer = draw(false);
    }
}
