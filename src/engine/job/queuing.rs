//! Between a client and a row: what a job takes from its producer, and which workers may send it.

use http::HeaderMap;

use super::{Job, Producer};
use crate::Class;
use crate::contract::Mode;
use crate::engine::call::Call;
use crate::engine::{Engine, prepare};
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
        Ok((call, self.producer()))
    }

    /// This client, as the rows that it queues know it.
    pub(crate) fn producer(&self) -> Producer {
        let settings = &self.settings;
        Producer {
            base: settings.home.as_ref().map(|_| settings.base.tag),
            mode: settings
                .contract
                .mode_of(&settings.secrets)
                .filter(|_| settings.credentials.is_none()),
            account: settings.account.clone(),
        }
    }

    /// Whether this client may work on it. A callback's mode is checked once it has been asked.
    pub(crate) fn takes(&self, job: &Job) -> bool {
        let (own, theirs) = (self.producer(), &job.producer);
        let is_under_base = match theirs.base {
            Some(_) => theirs.base == own.base,
            None => {
                job.erased.is_some() || self.settings.base.contains(job.call.request.url.path())
            }
        };
        self.settings.is_home(&job.call.origin)
            && is_under_base
            && Mode::conflict(theirs.mode, own.mode).is_none()
            && (theirs.account.is_none() || theirs.account == own.account)
    }
}
