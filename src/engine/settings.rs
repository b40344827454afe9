//! What a client was built with.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::call::Storage;
use super::credentials::CredentialSource;
use super::pruning::Pruner;
use crate::journal::SharedStore;
use crate::operation::Open;
use crate::operation::identity::{Accounts, Caller, Comparison};
use crate::operation::rules::{Resumer, Unowned};
use crate::types::base::Base;
use crate::{Attempt, BoxError, CallSummary, Contract, Finding, Operation, RetryPolicy};

type AttemptObserver = Box<dyn Fn(&Attempt) + Send + Sync>;
type CallObserver = Box<dyn Fn(&CallSummary<'_>) + Send + Sync>;
type LookUp =
    Box<dyn Fn(Operation) -> BoxFuture<'static, Result<Option<Finding>, BoxError>> + Send + Sync>;

pub(crate) struct Settings {
    /// The origin for which the contract, the credentials and the default headers hold. Without
    /// one, the default headers hold for any.
    pub(crate) home: Option<Arc<str>>,
    pub(crate) base: Arc<Base>,
    pub(crate) contract: Arc<Contract>,
    /// For every other origin.
    pub(crate) plain_http: Contract,
    pub(crate) journal: Option<SharedStore>,
    pub(crate) pruner: Option<Pruner>,
    pub(crate) policy: RetryPolicy,
    /// The default headers as they were given, and then the plain and the secret ones of them.
    pub(crate) defaults: Arc<HeaderMap>,
    pub(crate) headers: HeaderMap,
    pub(crate) secrets: HeaderMap,
    /// Those that `configure_http` has set, whose values only reqwest has.
    pub(crate) hidden_headers: Vec<HeaderName>,
    pub(crate) account: Option<Arc<str>>,
    /// What the journal said when it was last asked.
    pub(crate) accounts: Arc<RwLock<Accounts>>,
    /// Whether the journal has been told that the secrets are this account's.
    pub(crate) has_declared: AtomicBool,
    pub(crate) unowned: Unowned,
    pub(crate) random_keys: bool,
    pub(crate) credentials: Option<CredentialSource>,
    pub(crate) look_up: Option<LookUp>,
    pub(crate) on_attempt: Option<AttemptObserver>,
    pub(crate) on_call: Option<CallObserver>,
    pub(crate) max_response_size: usize,
    pub(crate) storage: Storage,
    pub(crate) keep_settled: Duration,
    pub(crate) quiet_period: Duration,
    pub(crate) shutdown_grace: Duration,
    #[cfg(feature = "rate-limit")]
    pub(crate) rate_limit: Option<crate::engine::rate_limit::RateLimit>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            home: None,
            base: Arc::default(),
            defaults: Arc::default(),
            hidden_headers: Vec::new(),
            account: None,
            accounts: Arc::default(),
            has_declared: false.into(),
            unowned: Unowned::default(),
            random_keys: false,
            contract: Arc::default(),
            plain_http: Contract::http(),
            journal: None,
            pruner: None,
            policy: RetryPolicy::default(),
            headers: HeaderMap::new(),
            secrets: HeaderMap::new(),
            credentials: None,
            look_up: None,
            on_attempt: None,
            on_call: None,
            max_response_size: 64 << 20,
            storage: Storage { request_body: true, answer: true },
            keep_settled: Duration::from_secs(30 * 24 * 60 * 60),
            quiet_period: Open::DEFAULT_QUIET_PERIOD,
            shutdown_grace: Duration::from_secs(20),
            #[cfg(feature = "rate-limit")]
            rate_limit: None,
        }
    }
}

impl Settings {
    /// The contract must have been set.
    pub(crate) fn set_headers(&mut self, mut headers: HeaderMap) {
        self.defaults = Arc::new(headers.clone());
        self.secrets = self.contract.roles.take_secrets(&mut headers);
        self.headers = headers;
    }

    /// Whom a request with these headers and this query speaks for. Its mode is not yet set.
    pub(super) fn caller(
        &self,
        origin: &Arc<str>,
        request: (Arc<HeaderMap>, Option<&Url>),
        today: Comparison,
    ) -> Caller {
        let journal = self.journal.as_ref().map(|store| *store.0.id().as_bytes());
        let salt = (journal.unwrap_or_default(), Arc::clone(origin));
        let account = self.account.as_deref().filter(|_| self.is_home(origin));
        Caller::new(salt, request, today, Arc::clone(&self.accounts))
            .declaring(account, self.credentials_for(origin).is_some())
    }

    /// Whom the client speaks for when it has no request of its own.
    pub(super) fn own_caller(&self) -> Caller {
        let (origin, today) =
            (self.home.clone().unwrap_or_default(), Comparison::new(&self.contract.roles, None));
        let caller = self.caller(&origin, (Arc::clone(&self.defaults), None), today);
        if self.credentials.is_none() {
            _ = caller.mode.set(self.contract.mode_of(&self.secrets));
        }
        caller
    }

    /// Whether the account is chosen by a header that no record can be compared by.
    pub(super) fn hides_account(&self) -> bool {
        let (roles, any) = (&self.contract.roles, HeaderValue::from_static(""));
        let chooses = |name| roles.is_secret(name, &any) || roles.is_account(name, &any);
        let mut hidden = self.hidden_headers.iter();
        self.account.is_none()
            && hidden.any(|name| !self.defaults.contains_key(name) && chooses(name))
    }

    pub(super) fn is_home(&self, origin: &str) -> bool {
        self.home.as_deref().is_none_or(|home| home == origin)
    }

    pub(crate) fn contract_for(&self, origin: &str) -> &Contract {
        if self.is_home(origin) { &self.contract } else { &self.plain_http }
    }

    pub(super) fn credentials_for(&self, origin: &str) -> Option<&CredentialSource> {
        self.credentials.as_ref().filter(|_| self.is_home(origin))
    }

    /// Whether anyone wants to hear how calls end.
    pub(crate) fn is_watched(&self) -> bool {
        cfg!(feature = "metrics") || self.on_call.is_some()
    }

    pub(super) fn has_rate_limit(&self) -> bool {
        #[cfg(feature = "rate-limit")]
        return self.rate_limit.is_some();
        #[cfg(not(feature = "rate-limit"))]
        false
    }

    pub(crate) fn resumer(&self) -> Resumer {
        Resumer {
            caller: self.own_caller(),
            base: Arc::clone(&self.base),
            contract: Arc::clone(&self.contract),
            attempt_timeout: self.policy.attempt_timeout,
            secrets: self.secrets.clone(),
            unowned: self.unowned.clone(),
        }
    }
}
