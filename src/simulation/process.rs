//! One actor's client, built on the real engine.

use std::sync::{Arc, LazyLock};

use http::header::{AUTHORIZATION, IF_MATCH};
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

use super::deploy::{Deploy, REGION, Secret};
use super::port::{Port, last_digit};
use super::scenario::{
    ATTEMPT_TIMEOUT, DEADLINE, Kind, MAX_ATTEMPTS, MAX_BACKOFF, Naming, Role, Rule, Scenario,
};
use super::trace::{Event, Report};
use super::world;
use crate::engine::credentials::CredentialSource;
use crate::engine::{Call, Engine, Options, Settings};
use crate::journal::SharedStore;
use crate::operation::RecordId;
use crate::types::body::Body;
use crate::types::invalid::BadRequest;
use crate::types::request::Request;
use crate::{Admin, Credentials, Error, Operation, Outcome, Response, RetryPolicy};

pub(super) const ORIGIN: &str = "https://pay.example";
const NAME: &str = "charge/order-1";

/// One for each operation.
static URLS: LazyLock<[Url; 4]> =
    LazyLock::new(|| [0, 1, 2, 3].map(|n| format!("{ORIGIN}/v1/orders/{n}").parse().unwrap()));

pub(super) struct Process {
    pub(super) port: Port,
    pub(super) engine: Engine<Port, Port>,
    pub(super) admin: Admin,
    pub(super) scenario: Scenario,
    pub(super) role: Role,
    pub(super) operation: usize,
}

pub(super) fn settings(port: &Port, scenario: &Scenario, deploy: Deploy) -> Settings {
    let policy = RetryPolicy::default()
        .max_attempts(MAX_ATTEMPTS)
        .max_delay(MAX_BACKOFF)
        .attempt_timeout(ATTEMPT_TIMEOUT)
        .deadline(DEADLINE);
    let observer = port.clone();
    let mut settings = Settings {
        home: Some(ORIGIN.into()),
        contract: deploy.contract(scenario),
        journal: Some(SharedStore::new(Arc::new(port.clone()))),
        account: deploy.declared_account().map(Arc::from),
        random_keys: scenario.lacks(Rule::FirstKeyIsDerived),
        policy,
        on_attempt: Some(Box::new(move |attempt| {
            if let Some(verdict) = attempt.verdict {
                observer.world().note(Event::Read(observer.actor, verdict));
            }
        })),
        ..Settings::default()
    };
    let mut headers = HeaderMap::new();
    headers.insert(REGION, HeaderValue::from_static("eu"));
    let token = move |number: u8| format!("{}{number}", deploy.account().prefix());
    if scenario.auth.has_callback() {
        let port = port.clone();
        settings.credentials = Some(CredentialSource::new(Box::new(move |_| {
            let number = port.call(world::Call::Credential);
            Box::pin(async move { Ok(Credentials::bearer(token(number.await.ok_or("no token")?))) })
        })));
    } else {
        let token = token(1 + u8::from(deploy.secret == Secret::Rotated));
        headers.insert(AUTHORIZATION, format!("Bearer {token}").parse().unwrap());
    }
    settings.set_headers(headers);
    if scenario.has_look_up {
        let port = port.clone();
        settings.look_up = Some(Box::new(move |open| {
            let found = port.call(|caller| world::Call::LookUp(operation_of(&open), caller));
            Box::pin(async { Ok(Some(found.await.ok_or("the search is down")?)) })
        }));
    }
    settings
}

pub(super) fn operation_of(open: &Operation) -> usize {
    open.route().and_then(|route| last_digit(route.as_bytes())).unwrap_or_default().into()
}

impl Process {
    pub(super) fn new(port: Port, scenario: &Scenario) -> Self {
        let settings = settings(&port, scenario, scenario.deploy(port.actor));
        let store = settings.journal.clone().expect("every client has a journal");
        let engine = Engine::new(port.clone(), port.clone(), settings);
        port.world().actors[port.actor].lifecycle = Arc::clone(&engine.lifecycle);
        Self {
            engine,
            admin: Admin::of(store),
            scenario: scenario.clone(),
            role: scenario.role(port.actor),
            operation: scenario.operation_of(port.actor),
            port,
        }
    }

    pub(super) fn id(&self) -> RecordId {
        let name = if self.scenario.naming == Naming::OwnKeyAlone { "key-1" } else { NAME };
        RecordId { origin: ORIGIN.into(), scope: "".into(), name: name.into() }
    }

    pub(super) fn request(&self) -> Call {
        let method = match self.scenario.kind {
            Kind::Get => Method::GET,
            Kind::Put | Kind::PutIfMatch => Method::PUT,
            Kind::Delete => Method::DELETE,
            Kind::KeyedPost | Kind::PlainPost => Method::POST,
        };
        let mut headers = HeaderMap::new();
        if self.scenario.kind == Kind::PutIfMatch {
            headers.insert(IF_MATCH, HeaderValue::from_static("\"first\""));
        }
        let body =
            Body::Bytes(if self.role.card() == Some(1) { "card 1" } else { "card 2" }.into());
        let (name, key) = match (self.scenario.naming, self.role) {
            (Naming::Named, _) => (Some(NAME), None),
            (Naming::Unnamed, _) => (None, None),
            (Naming::NamedWithOwnKey, Role::SecondCard) => (Some(NAME), Some("key-2")),
            (Naming::NamedWithOwnKey, _) => (Some(NAME), Some("key-1")),
            (Naming::OwnKeyAlone, _) => (None, Some("key-1")),
        };
        Call {
            request: Request { method, url: URLS[self.operation].clone(), headers, body },
            origin: ORIGIN.into(),
            scope: "".into(),
            options: Options {
                name: name.map(Arc::from),
                key: key.map(Arc::from),
                remember_refusal: self.role == Role::RememberingCall && name.or(key).is_some(),
                ..Options::default()
            },
            problem: (self.role == Role::InvalidCall).then(|| BadRequest::new("simulated")),
        }
    }

    pub(super) fn report(&self, operation: usize, result: &Result<Response, Error>) -> Report {
        let (outcome, receipt) = match result {
            Ok(response) if response.is_success() => {
                (Outcome::Applied, last_digit(response.bytes()))
            }
            Ok(_) => (Outcome::NotApplied, None),
            Err(error) => (error.outcome(), None),
        };
        let error = result.as_ref().err().map(Error::kind);
        Report { actor: self.port.actor, operation, outcome, error, receipt }
    }

    /// For an outcome that comes with neither an answer nor an error.
    pub(super) fn bare_report(&self, operation: usize, outcome: Outcome) -> Report {
        Report { actor: self.port.actor, operation, outcome, error: None, receipt: None }
    }

    pub(super) fn note(&self, event: Event) {
        let mut world = self.port.world();
        world.abandon_call(self.port.actor);
        world.note(event);
    }
}
