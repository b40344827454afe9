//! What each role does, with the real engine and the real operator's tools.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::action::PAST_THE_MARGIN;
use super::port::Port;
use super::process::{ORIGIN, Process, operation_of};
use super::scenario::{Role, Scenario};
use super::trace::Event;
use crate::operation::rules;
use crate::types::runtime::Runtime;
use crate::{Error, ErrorKind, JournalErrorKind, Operation, Response};

pub(super) const HOUR: Duration = Duration::from_secs(60 * 60);

pub(super) fn start(port: Port, scenario: &Scenario) -> BoxFuture<'static, ()> {
    let process = Process::new(port, scenario);
    match process.role {
        Role::Recovery | Role::Resume => Box::pin(async move { _ = process.resume().await }),
        Role::RecoveryLoop => Box::pin(process.recover_until_done()),
        Role::Person => Box::pin(process.resolve()),
        Role::Eraser => Box::pin(async move { drop(process.admin.erase_id(&process.id()).await) }),
        Role::Pauser => Box::pin(process.pause()),
        Role::Worker => Box::pin(process.work()),
        Role::Deliverer => Box::pin(process.deliver()),
        Role::Canceller => Box::pin(process.cancel()),
        _ => Box::pin(process.call()),
    }
}

impl Process {
    async fn call(self) {
        let result = self.engine.send(self.request(), self.port.now()).await;
        self.tell(self.operation, &result.map(|finished| finished.response));
    }

    /// As a pass of recovery that does not wait for running calls. Gives its error if it was to
    /// send.
    async fn resume(&self) -> Option<ErrorKind> {
        let open = self.first_open().await?;
        let (engine, store) = (&self.engine, &self.admin.store);
        let may_look_up = self.scenario.has_look_up && open.record.named;
        let result = match self.role {
            Role::Resume => engine.resume(store, &open.id).await,
            _ if open.obstacle().is_some() && !may_look_up => return None,
            _ => engine.recover(store, &open).await,
        };
        self.tell(operation_of(&open), &result);
        result.err().filter(|_| open.obstacle().is_none()).map(|error| error.kind())
    }

    async fn recover_until_done(self) {
        for passes_left in (0..4).rev() {
            match self.resume().await {
                None => return,
                Some(why) if passes_left == 0 => self.note(Event::NeverEnded(why)),
                Some(_) => self.port.sleep(HOUR).await,
            }
        }
    }

    /// What the person finds is true when they look, which is just after they read the record.
    async fn resolve(self) {
        for is_last_try in [false, true] {
            let Some(open) = self.first_open().await else {
                return drop(self.admin.store.change(&self.id(), rules::forget).await);
            };
            let (actor, operation) = (self.port.actor, operation_of(&open));
            let finding = self.port.world().finding(actor, operation);
            let outcome = finding.outcome;
            let Err(error) =
                self.admin.resolve_id(&open.id, open.revision(), finding, Duration::ZERO).await
            else {
                return self.note(Event::Told(self.bare_report(operation, outcome)));
            };
            self.note(Event::NotResolved(error.kind()));
            if is_last_try || error.kind() != JournalErrorKind::TooEarly {
                return;
            }
            self.port.sleep(PAST_THE_MARGIN).await;
        }
    }

    async fn pause(self) {
        let Some(open) = self.first_open().await else { return };
        if self.admin.set_paused(&open.id, true).await.is_ok() {
            self.port.sleep(PAST_THE_MARGIN).await;
            drop(self.admin.set_paused(&open.id, false).await);
        }
    }

    async fn first_open(&self) -> Option<Operation> {
        let resumer = self.engine.settings.resumer();
        self.admin.pending_in(ORIGIN.into(), "".into(), resumer).next().await?.ok()
    }

    fn tell(&self, operation: usize, result: &Result<Response, Error>) {
        self.note(Event::Told(self.report(operation, result)));
    }
}
