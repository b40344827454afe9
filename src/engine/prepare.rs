//! From a call to a run: what will be sent, and what will be recorded.

use std::borrow::Cow;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};

use super::call::{Call, Options, check_name};
use super::run::{Problem, Recorded, Run, RunSecrets, Subject};
use super::settings::Settings;
use crate::contract::{KeyScheme, KeyTerms, check_key};
use crate::operation::RecordId;
use crate::operation::identity::{
    Caller, Comparison, Source, Wanted, derived_key, looks_random, random_key,
};
use crate::operation::rules::{KeyKind, NewRecord, Role};
use crate::types::body::Body;
use crate::types::headers::fill_in;
use crate::types::invalid::BadRequest;
use crate::types::request::{Request, SharedRequest};
use crate::types::runtime::Moment;
use crate::{Class, Contract, ErrorKind};

/// A call that cannot be sent as written has a run too, with a `problem`: an earlier run under its
/// name may have been sent.
pub(super) fn prepare(call: Call, settings: &Settings, started: Moment) -> Run<'_> {
    let Call { mut request, origin, scope, mut options, problem } = call;
    let contract = settings.contract_for(&origin);
    let terms = contract.terms(&request.method, request.url.path());
    let (scheme, class) =
        (terms.key.as_ref().map(|key| &key.scheme), class_of(&request.body, terms.class));
    let policy = options.policy.unwrap_or(settings.policy);
    let storage = options.storage.unwrap_or(settings.storage);

    let placed = scheme.map_or(Ok(None), |scheme| scheme.find(&request));
    let checked = problem.map_or(placed.clone(), Err).and_then(|placed| {
        check_options(&options, terms.class, settings)?;
        check_own_key(options.key.as_deref(), placed.as_deref(), terms.key.as_ref())?;
        policy.check(terms.key.as_ref().map(|key| key.retention))
    });
    let placed = placed.ok().flatten().map(Arc::<str>::from);
    let own_key = options.key.clone().or_else(|| placed.clone());
    let own_name = options.name.clone().or_else(|| own_key.clone()).or_else(|| {
        let key = contract.unhonoured_key(&terms, &request.headers);
        key.filter(|key| settings.journal.is_some() && check_name("", key).is_ok()).map(Arc::from)
    });
    let has_key = placed.is_some() && !scheme.is_some_and(|it| it.remove_header(&mut request));
    let is_recorded = (class != Class::Safe || options.job.is_some())
        && (own_name.is_some() || (scheme.is_some() && checked.is_ok()));

    // Taken before our key goes in, since that differs between calls for one operation.
    let defaults = Defaults::of(settings, &origin, &options);
    let identity = is_recorded.then(|| identify(&request, &mut options, &defaults, scheme));
    let secrets = split_secrets(&mut request, terms.key.as_ref(), &defaults);

    let derived = || {
        let ((wanted, caller), name) = identity.as_ref().zip(options.name.as_ref())?;
        let credential = caller.credential.filter(|_| !settings.random_keys)?;
        derived_key(credential, (&scope, name), wanted.fingerprint)
    };
    let (key, key_kind) = match scheme.filter(|_| checked.is_ok()) {
        None => (None, KeyKind::Given),
        Some(_) if own_key.is_some() => (own_key, KeyKind::Given),
        Some(_) => derived().map_or_else(
            || (Some(random_key()), KeyKind::Random),
            |key| (Some(key), KeyKind::Derived),
        ),
    };
    let checked = checked.and_then(|()| match scheme.zip(key.as_ref()) {
        Some((scheme, key)) if !has_key => scheme.place(&mut request, key),
        _ => Ok(()),
    });
    let (request, name) = (SharedRequest::from(request), own_name.clone().or_else(|| key.clone()));

    let recorded = identity.zip(name.clone()).map(|((wanted, caller), name)| {
        let new = NewRecord {
            wanted,
            request: request.clone(),
            class,
            named: own_name.is_some(),
            disposable_name: own_name.as_deref().is_some_and(|it| is_disposable(it, &options)),
            key: key.clone(),
            key_kind,
            key_terms: terms.key.clone(),
            store_body: storage.request_body,
            has_own_secrets: secrets.unlike(settings).next().is_some() || !secrets.query.is_empty(),
            has_fixed_credential: secrets.callback.is_none(),
        };
        Box::new(Recorded {
            id: RecordId { origin: origin.clone(), scope: scope.clone(), name },
            subject: Subject::Request(new),
            caller: secrets.qualify(caller, &defaults),
            queued_in: options.job.and_then(|job| job.mode),
            store_answer: storage.answer,
        })
    });
    let (base, head) = (&*settings.base, &request.head);
    let template = options.route.map(|template| base.hide(&template).into());
    let route = match &template {
        Some(template) => [head.method.as_str(), Arc::as_ref(template)].join(" ").into(),
        None => base.hide_in_route(terms.route(&head.method, head.url.path())),
    };
    Run {
        role: if options.remember_refusal { Role::RememberingCall } else { Role::Call },
        problem: checked
            .err()
            .map(|it| Problem { kind: ErrorKind::InvalidRequest, detail: Some(it) }),
        request,
        secrets,
        origin,
        scope,
        name,
        key,
        contract,
        class,
        scheme: terms.key.map(|key| key.scheme),
        base,
        route,
        template,
        declared_route: terms.label.map(|label| base.hide_in_route(label)),
        policy,
        started,
        valid_for: options.valid_for,
        send_within: options.valid_for,
        download: options.download,
        recorded,
    }
}

/// What a request asks for, and for whom.
fn identify(
    request: &Request,
    options: &mut Options,
    defaults: &Defaults,
    scheme: Option<&KeyScheme>,
) -> (Wanted, Caller) {
    let Request { method, url, mut headers, body } = request.clone();
    defaults.fill_in(&mut headers, &defaults.settings.defaults, &HeaderMap::new());
    let leeway = (std::mem::take(&mut options.ignored), std::mem::take(&mut options.old_spelling));
    let today = Comparison::new(&defaults.contract.roles, scheme.map(|it| &it.place));
    let mut wanted = Wanted::new((method, url, headers.into(), body), leeway, today.clone());
    wanted.as_queued = options.job.map(|job| job.fingerprint);
    let given = (Arc::clone(&wanted.headers), Some(&wanted.url));
    let caller = defaults.settings.caller(defaults.origin, given, today);
    (wanted, caller)
}

/// Whether a call's only name is a key that was drawn for it alone.
fn is_disposable(name: &str, options: &Options) -> bool {
    options.name.is_none() && options.key.is_none() && (options.from_sdk || looks_random(name))
}

impl RunSecrets<'_> {
    /// The request's own secret headers, but for those that its client has too.
    fn unlike(&self, settings: &Settings) -> impl Iterator<Item = &HeaderName> {
        let is_same = |name| self.headers.get_all(name).iter().eq(settings.secrets.get_all(name));
        self.own.iter().filter(move |&name| !is_same(name))
    }

    /// Adds what they show of the caller's mode and account.
    fn qualify(&self, caller: Caller, Defaults { settings, contract, .. }: &Defaults) -> Caller {
        let overrides_callback = self.callback.is_some() && self.own.contains(&AUTHORIZATION);
        if self.callback.is_none() || overrides_callback {
            _ = caller.mode.set(contract.mode_of(&self.headers));
        }
        // A token in place of the client's may be anyone's, whatever account the client declares.
        let overrides = self.unlike(settings).any(|name| settings.secrets.contains_key(name));
        if overrides || overrides_callback { caller.without_account() } else { caller }
    }
}

/// A stream can be sent once, whatever its route allows.
fn class_of(body: &Body, of_route: Class) -> Class {
    match (of_route, body) {
        (Class::Idempotent | Class::Keyed, Body::Stream(_)) => Class::NonIdempotent,
        (class, _) => class,
    }
}

/// Which of its client's default headers a request gets.
struct Defaults<'a, 'o> {
    settings: &'a Settings,
    contract: &'a Contract,
    origin: &'o Arc<str>,
    is_home: bool,
    source: Option<Source>,
}

impl<'a, 'o> Defaults<'a, 'o> {
    fn of(settings: &'a Settings, origin: &'o Arc<str>, options: &Options) -> Self {
        let (contract, is_home) = (settings.contract_for(origin), settings.is_home(origin));
        Self { settings, contract, origin, is_home, source: options.job.map(|job| job.source) }
    }

    /// A row has the account headers of the client that queued it, and gets none from its worker.
    fn fill_in(&self, headers: &mut HeaderMap, defaults: &HeaderMap, taken: &HeaderMap) {
        let roles = &self.contract.roles;
        let inherited = defaults.iter().filter(|(name, value)| match self.source {
            None | Some(Source::Sql) => true,
            Some(Source::Format1) => !roles.declares_account(name),
            Some(Source::Rust) => !roles.is_account(name, value),
        });
        match self.source {
            _ if !self.is_home => {}
            None => fill_in(headers, defaults, taken),
            Some(_) => {
                let inherited = inherited.map(|(name, value)| (name.clone(), value.clone()));
                fill_in(headers, &inherited.collect(), taken);
            }
        }
    }
}

/// Takes the secrets out of the request, and adds the client's headers to both parts.
fn split_secrets<'a>(
    request: &mut Request,
    key: Option<&KeyTerms>,
    defaults: &Defaults<'a, '_>,
) -> RunSecrets<'a> {
    let Defaults { settings, contract, origin, is_home, .. } = *defaults;
    let (url, query) = contract.roles.split_query(&request.url, key.map(|key| &key.scheme.place));
    if let Cow::Owned(url) = url {
        request.url = url;
    }
    let mut headers = contract.roles.take_secrets(&mut request.headers);
    let own: Vec<_> = headers.keys().cloned().collect();
    defaults.fill_in(&mut request.headers, &settings.headers, &headers);
    let is_replaced = |name| request.headers.contains_key(name);
    let headers = if is_home && own.is_empty() && !settings.secrets.keys().any(is_replaced) {
        Cow::Borrowed(&settings.secrets)
    } else {
        defaults.fill_in(&mut headers, &settings.secrets, &request.headers);
        Cow::Owned(headers)
    };
    RunSecrets { headers, own, query, callback: settings.credentials_for(origin) }
}

fn check_options(options: &Options, class: Class, settings: &Settings) -> Result<(), BadRequest> {
    if let Some(name) = &options.name {
        check_name("an operation's name", name)?;
    }
    let why = if options.name.is_some() && settings.journal.is_none() {
        "a name needs a journal: give the client a SqliteJournal, or a MemoryJournal to do without a disk"
    } else if options.name.is_some() && options.job.is_none() && settings.hides_account() {
        "a secret or account header is set in configure_http, where one account cannot be told from another; set it with bearer_auth or default_header"
    } else if options.job.is_some() && class == Class::Safe {
        "today's contract says that it is not a write"
    } else if options.download && class != Class::Safe {
        "only a safe request can be downloaded; use send"
    } else if options.remember_refusal && options.name.is_none() && options.key.is_none() {
        "remember_refusal needs a name to remember it under; call operation"
    } else {
        return Ok(());
    };
    Err(BadRequest::new(why))
}

/// `given` is from the builder, and `placed` is what the request itself holds.
fn check_own_key(
    given: Option<&str>,
    placed: Option<&str>,
    terms: Option<&KeyTerms>,
) -> Result<(), BadRequest> {
    match (given, placed, terms) {
        (Some(_), _, None) => Err(BadRequest::new(
            "the contract declares no key for this route, so the server is not known to honour one",
        )),
        (Some(given), Some(placed), _) if given != placed => {
            Err(BadRequest::new("the request already holds another idempotency key"))
        }
        (Some(key), _, Some(terms)) | (_, Some(key), Some(terms)) => {
            check_key(key, terms.max_length)
        }
        _ => Ok(()),
    }
}
