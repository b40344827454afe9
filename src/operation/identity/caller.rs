//! Whom an operation is for.

use std::fmt;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use http::header::{PROXY_AUTHORIZATION, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Accounts, Comparison, Fact};
use crate::Mode;
use crate::operation::{Record, State};
use crate::types::digest::{Digest, Hasher, Tag};

/// What a record keeps of its caller. Its tags are salted with the journal's id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mode: Option<Mode>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) account: Option<Tag>,
    /// Having no fixed secrets is a credential too.
    pub(crate) credential: Tag,
    /// Its client's, where the request's own secrets were only those of the credentials callback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) client: Option<Tag>,
}

/// An unsalted digest of a request's fixed secrets, which is never stored.
#[derive(Clone, Copy)]
pub(crate) struct Credential(pub(super) Digest);

impl Credential {
    /// `None` if there are none.
    pub(crate) fn of(headers: &HeaderMap, url: Option<&Url>, by: &Comparison) -> Option<Self> {
        let lasts = |&(name, value): &_| by.roles.is_secret(name, value) && !varies(name, value);
        let mut headers: Vec<_> = headers.iter().filter(lasts).collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        let mut fields =
            url.map(|url| by.roles.split_query(url, by.key.as_ref()).1).unwrap_or_default();
        fields.sort();

        let mut hasher = Hasher::default();
        for (name, value) in &headers {
            hasher.field("header").field(name).field(value);
        }
        for (name, value) in &fields {
            hasher.field("query").field(name).field(value);
        }
        (headers.len() + fields.len() > 0).then(|| Self(hasher.finish()))
    }
}

/// Whether a secret header is made for one request or one hop, and so says nothing of the account.
fn varies(name: &HeaderName, value: &HeaderValue) -> bool {
    const IN_NAME: [&str; 10] = [
        "signature",
        "hmac",
        "dpop",
        "nonce",
        "timestamp",
        "-date",
        "csrf",
        "xsrf",
        "captcha",
        "security-token",
    ];
    const IN_VALUE: [&[u8]; 4] = [b"signature=", b"hmac ", b"hawk ", b"sharedkey "];
    let holds = |part: &[u8]| {
        value.as_bytes().windows(part.len()).any(|window| window.eq_ignore_ascii_case(part))
    };
    [PROXY_AUTHORIZATION, SET_COOKIE].contains(name)
        || IN_NAME.iter().any(|word| name.as_str().contains(word))
        || IN_VALUE.into_iter().any(holds)
}

/// Whom a run speaks for.
pub(crate) struct Caller {
    /// The journal's id and the origin.
    salt: ([u8; 16], Arc<str>),
    /// As they were given, secret or not: a record may call other ones secret than today's contract.
    headers: Arc<HeaderMap>,
    url: Option<Url>,
    today: Comparison,
    pub(crate) credential: Option<Credential>,
    account: Option<Tag>,
    /// Empty until a credentials callback has shown it.
    pub(crate) mode: OnceLock<Option<Mode>>,
    /// For [`Owner::client`], once the callback has shown that.
    pub(crate) client: OnceLock<Tag>,
    has_callback: bool,
    accounts: Arc<RwLock<Accounts>>,
}

/// Why a record is not a caller's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Foreign {
    Mode {
        recorded: Mode,
        own: Mode,
    },
    Account {
        recorded: Tag,
        own: Tag,
    },
    /// The credentials callback has yet to show the caller's mode.
    ModeUnknown,
}

impl Foreign {
    /// A mode that is not known conflicts with none.
    pub(crate) fn check_mode(recorded: Option<Mode>, own: Option<Mode>) -> Result<(), Self> {
        match recorded.zip(own) {
            Some((recorded, own)) if recorded != own => Err(Self::Mode { recorded, own }),
            _ => Ok(()),
        }
    }
}

impl Caller {
    /// With no account, and no mode as yet.
    pub(crate) fn new(
        salt: ([u8; 16], Arc<str>),
        (headers, url): (Arc<HeaderMap>, Option<&Url>),
        today: Comparison,
        accounts: Arc<RwLock<Accounts>>,
    ) -> Self {
        let url = url.filter(|url| url.query().is_some());
        Self {
            credential: Credential::of(&headers, url, &today),
            url: url.cloned(),
            account: None,
            mode: OnceLock::new(),
            client: OnceLock::new(),
            has_callback: false,
            salt,
            headers,
            today,
            accounts,
        }
    }

    pub(crate) fn declaring(self, account: Option<&str>, has_callback: bool) -> Self {
        Self { account: account.map(|id| self.tag("account", id.as_bytes())), has_callback, ..self }
    }

    pub(crate) fn without_account(self) -> Self {
        Self { account: None, ..self }
    }

    pub(crate) fn owner(&self) -> Owner {
        self.owner_with(self.credential)
    }

    /// What the journal should remember of it, so that its account outlives its secret.
    pub(crate) fn declaration(&self) -> Option<Fact> {
        let account = self.account.filter(|_| self.is_identified())?;
        Some(Fact::Declared { credential: self.owner().credential, account })
    }

    /// Takes in the journal's facts, for every caller of its client.
    pub(crate) fn learn(&self, facts: &[String]) {
        let accounts = facts.iter().filter_map(|fact| fact.parse().ok()).collect();
        *self.accounts.write().unwrap_or_else(PoisonError::into_inner) = accounts;
    }

    /// Whether its fixed secrets alone decide which account it reaches.
    fn is_identified(&self) -> bool {
        self.credential.is_some() && !self.has_callback
    }

    /// Whether it may send this record, and take its answer as its own. A record from before there
    /// were owners is anybody's.
    pub(crate) fn owns(&self, record: &Record) -> Result<(), Foreign> {
        // It holds nothing of anyone's, and its "never" is true for all.
        if matches!(&record.state, State::Closed(closed) if closed.answer.is_none()) {
            return Ok(());
        }
        if self.mode.get().is_none() && record.owner.is_none_or(|owner| owner.mode.is_some()) {
            return Err(Foreign::ModeUnknown);
        }
        let Some(recorded) = &record.owner else { return Ok(()) };
        let own = match record.comparison.as_ref().filter(|by| **by != self.today) {
            Some(by) => self.owner_with(Credential::of(&self.headers, self.url.as_ref(), by)),
            None => self.owner(),
        };
        Foreign::check_mode(recorded.mode, own.mode)?;
        let accounts = self.accounts.read().unwrap_or_else(PoisonError::into_inner);
        let is_same = match recorded.account.zip(own.account) {
            Some((a, b)) if !self.is_identified() => accounts.with_same([a]).contains(&b),
            _ => *recorded == own || accounts.are_one(recorded, &own),
        };
        let [recorded, own] = [recorded, &own].map(|it| it.account.unwrap_or(it.credential));
        if is_same { Ok(()) } else { Err(Foreign::Account { recorded, own }) }
    }

    fn owner_with(&self, credential: Option<Credential>) -> Owner {
        let digest = credential.as_ref().map_or(&[][..], |credential| &credential.0.0);
        let mode = self.mode.get().copied().flatten();
        Owner {
            mode,
            account: self.account,
            credential: self.tag("credential", digest),
            client: self.client.get().copied(),
        }
    }

    fn tag(&self, kind: &str, bytes: &[u8]) -> Tag {
        Hasher::default().field(self.salt.0).field(&*self.salt.1).field(kind).field(bytes).tag()
    }
}

/// Reads on from "the operation began under another credential:".
impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mode { recorded, own } => write!(
                f,
                "it was made with a {recorded} credential, and this is a {own} one. Move the test mode to a journal or scope of its own. If a test run has taken a live name, `onceward free` frees it"
            ),
            Self::Account { recorded, own } => write!(
                f,
                "if that is the same account with a new secret, run `onceward same-account {recorded} {own}`. If its secret often changes, first set ClientBuilder::account, on a client that has one account in each scope. Use another scope only if it really is another account, since a new scope sends it again"
            ),
            Self::ModeUnknown => {
                f.write_str("the callback gave no credential, so test cannot be told from live")
            }
        }
    }
}
