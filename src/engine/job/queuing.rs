//! Between a client and a row: what a job takes from its producer, and which workers may send it.

use http::HeaderMap;

use super::{Job, Producer};
use crate::Class;
use crate::engine::call::Call;
use crate::engine::{Engine, Settings, prepare};
use crate::operation::identity::objection;
use crate::types::body::Body;
use crate::types::headers::fill_in;
use crate::types::invalid::BadRequest;
use crate::types::runtime::Runtime;

impl<T, R: Runtime> Engine<T, R> {
    /// The call as its row holds it. Refuses what a worker could not send.
    pub(crate) fn prepare_job(&self, mut call: Call) -> Result<(Call, Producer), BadRequest> {
        let bad = |why: &str| Err(BadRequest::new(why));
        if call.problem.is_none() && call.options.name.is_none() {
            return bad("a queued request needs a name; call operation");
        }
        let run = prepare::prepare(call.clone(), &self.settings, self.runtime.now());
        let own_header = run.secrets.own.first().map(|name| format!("the {name} header"));
        let own_field = run.secrets.query.first().map(|(name, _)| format!("the field {name}"));
        if let Some(problem) = run.problem.and_then(|problem| problem.detail) {
            return Err(problem);
        } else if run.class == Class::Safe {
            return bad("only a write can be queued");
        } else if !matches!(call.request.body, Body::Bytes(_)) {
            return bad("a stream or a file cannot be queued, since a worker could not read it");
        } else if let Some(secret) = own_header.or(own_field) {
            return bad(&format!(
                "{secret} is secret, and cannot be queued; give it to the worker's client, by default_header or credentials"
            ));
        }
        if !self.settings.is_home(&call.origin) {
            return Ok((call, Producer::default()));
        }
        let (base, url) = (&self.settings.base, &mut call.request.url);
        let path = base.hide(url.path()).into_owned();
        url.set_path(&path);
        call.options.route = call.options.route.map(|route| base.hide(&route).into());
        fill_in(&mut call.request.headers, &self.settings.headers, &HeaderMap::new());
        Ok((call, self.producer.clone()))
    }

    /// Whether this client may work on it. A callback's mode is checked once it has been asked.
    pub(crate) fn takes(&self, job: &Job) -> bool {
        let [theirs, own] =
            [&job.producer, &self.producer].map(|it| (&it.base, &it.mode, &it.account));
        let is_under_base = job.producer.base.is_some()
            || job.erased.is_some()
            || self.settings.base.contains(job.call.request.url.path());
        self.settings.is_home(&job.call.origin) && is_under_base && objection(theirs, own).is_none()
    }
}

impl Settings {
    pub(in crate::engine) fn producer(&self) -> Producer {
        Producer {
            base: self.home.as_ref().map(|_| self.base.tag),
            mode: self.contract.mode_of(&self.secrets).filter(|_| self.credentials.is_none()),
            account: self.account.clone(),
        }
    }
}
