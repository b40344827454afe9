//! From a call to a run: what will be sent, and what will be recorded.

use std::borrow::Cow;
use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use uuid::Uuid;

use super::call::{Call, Options, check_name};
use super::run::{Run, Subject};
use super::settings::Settings;
use crate::contract::{KeyTerms, check_key};
use crate::operation::rules::{NewRecord, Role};
use crate::operation::{Fingerprint, RecordId, StoredRequest};
use crate::types::body::Body;
use crate::types::headers::{fill_in, take_secrets};
use crate::types::invalid::BadRequest;
use crate::types::request::{Request, SharedRequest};
use crate::types::runtime::Moment;
use crate::{Class, Contract};

/// A call that cannot be sent as written.
pub(super) struct Invalid {
    pub(super) problem: BadRequest,
    /// Where an earlier run of the same write would be recorded.
    pub(super) id: Option<RecordId>,
    pub(super) class: Class,
    pub(super) declared_route: Option<Arc<str>>,
}

pub(super) fn prepare(
    call: Call,
    settings: &Settings,
    started: Moment,
) -> Result<Run<'_>, Invalid> {
    let Call { mut request, origin, scope, options, problem } = call;
    let contract = settings.contract_for(&origin);
    let terms = contract.terms(&request.method, request.url.path());
    let scheme = terms.key.as_ref().map(|key| &key.scheme);
    let policy = options.policy.unwrap_or(settings.policy);
    let storage = options.storage.unwrap_or(settings.storage);

    let placed = scheme.map_or(Ok(None), |scheme| scheme.find(&request));
    let own_key = options.key.clone().or_else(|| Some(placed.clone().ok()??.into()));
    let own_name = options.name.clone().or_else(|| own_key.clone()).or_else(|| {
        let key = contract.unhonoured_key(&terms, &request.headers);
        key.filter(|key| settings.journal.is_some() && check_name("", key).is_ok()).map(Arc::from)
    });
    let id = |name| RecordId { origin: origin.clone(), scope: scope.clone(), name };
    let invalid = |problem| Invalid {
        problem,
        id: own_name.clone().filter(|_| terms.class != Class::Safe).map(id),
        class: terms.class,
        declared_route: terms.label.clone(),
    };
    let placed = problem.map_or(placed, Err).map_err(invalid)?;
    check_options(&options, terms.class, settings).map_err(invalid)?;
    check_own_key(options.key.as_deref(), placed.as_deref(), terms.key.as_ref())
        .map_err(invalid)?;
    policy.check(terms.key.as_ref().map(|key| key.retention)).map_err(invalid)?;

    let has_key = placed.is_some() && !scheme.is_some_and(|it| it.remove_header(&mut request));
    let (secrets, own_secrets) = split_secrets(&mut request, &origin, settings);
    let class = class_of(&request.body, terms.class);
    let key = scheme.map(|_| own_key.unwrap_or_else(new_key));
    let name = own_name.clone().or_else(|| key.clone());

    // Taken before our key goes in, since that differs between calls for one operation.
    let recorded = name
        .clone()
        .filter(|_| class != Class::Safe)
        .map(|name| (id(name), fingerprints(&request, &options, contract, terms.key.as_ref())));
    if let (Some(scheme), Some(key), false) = (scheme, &key, has_key) {
        scheme.place(&mut request, key).map_err(invalid)?;
    }
    let request = SharedRequest::from(request);

    let credentials = settings.credentials_for(&origin);
    let recorded = recorded.map(|(id, ((fingerprint, body), old_spelling))| {
        let (stored, payload) = StoredRequest::new(&request, storage.request_body);
        let differs = |name| !secrets.get_all(name).iter().eq(settings.secrets.get_all(name));
        let new = NewRecord {
            class,
            named: own_name.is_some(),
            key: key.clone(),
            key_terms: terms.key.clone(),
            request: stored,
            payload,
            fingerprint,
            body,
            aliases: old_spelling.into_iter().collect(),
            has_own_secrets: own_secrets.iter().any(differs),
            has_fixed_credential: credentials.is_none(),
        };
        (id, Subject::Request(new))
    });
    let route = match &options.route {
        Some(template) => [request.head.method.as_str(), template].join(" ").into(),
        None => terms.route(&request.head.method, request.head.url.path()),
    };
    Ok(Run {
        role: if options.remember_refusal { Role::RememberingCall } else { Role::Call },
        request,
        origin,
        scope,
        class,
        scheme: terms.key.map(|key| key.scheme),
        route,
        template: options.route,
        declared_route: terms.label,
        name,
        key,
        contract,
        secrets,
        own_secrets,
        credentials,
        policy,
        started,
        valid_for: options.valid_for,
        send_within: options.valid_for,
        download: options.download,
        recorded,
        store_answer: storage.answer,
        keep: settings.keep_settled,
    })
}

/// A stream can be sent once, whatever its route allows.
fn class_of(body: &Body, of_route: Class) -> Class {
    match (of_route, body) {
        (Class::Idempotent | Class::Keyed, Body::Stream(_)) => Class::NonIdempotent,
        (class, _) => class,
    }
}

fn new_key() -> Arc<str> {
    Arc::from(&*Uuid::new_v4().hyphenated().encode_lower(&mut Uuid::encode_buffer()))
}

/// Takes the secret headers out of the request, and adds the client's headers to both parts. Also
/// gives the names of the secrets that the request brought.
fn split_secrets<'a>(
    request: &mut Request,
    origin: &str,
    settings: &'a Settings,
) -> (Cow<'a, HeaderMap>, Vec<HeaderName>) {
    let mut secrets = take_secrets(&mut request.headers, settings.contract_for(origin));
    let own: Vec<_> = secrets.keys().cloned().collect();
    if settings.is_home(origin) {
        fill_in(&mut request.headers, &settings.headers, &secrets);
        let is_replaced = |name| request.headers.contains_key(name);
        if own.is_empty() && !settings.secrets.keys().any(is_replaced) {
            return (Cow::Borrowed(&settings.secrets), own);
        }
        fill_in(&mut secrets, &settings.secrets, &request.headers);
    }
    (Cow::Owned(secrets), own)
}

type Spelling = (Fingerprint, Body);

/// Of the request, and of its old spelling if it has one.
fn fingerprints(
    request: &Request,
    options: &Options,
    contract: &Contract,
    key: Option<&KeyTerms>,
) -> (Spelling, Option<Spelling>) {
    let of = |request: &Request| {
        let (accounts, place) = (contract.account_headers(), key.map(|key| &key.scheme.place));
        (Fingerprint::of(request, accounts, place, &options.ignored), request.body.clone())
    };
    let old = &options.old_spelling;
    let old = (old.query.is_some() || old.form.is_some()).then(|| {
        let mut respelled = request.clone();
        respelled.url.set_query(old.query.as_deref().or(request.url.query()));
        respelled.body = old.form.clone().map_or(respelled.body, Body::Bytes);
        of(&respelled)
    });
    (of(request), old)
}

fn check_options(options: &Options, class: Class, settings: &Settings) -> Result<(), BadRequest> {
    if let Some(name) = &options.name {
        check_name("an operation's name", name)?;
    }
    let why = if options.name.is_some() && settings.journal.is_none() {
        "a name needs a journal: give the client a SqliteJournal, or a MemoryJournal to do without a disk"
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
