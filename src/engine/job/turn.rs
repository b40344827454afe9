//! A step as the worker asks for it.

use std::time::Duration;

use super::{Job, Sending};
use crate::engine::Engine;
use crate::operation::rules::Next;
use crate::transport::Transport;
use crate::types::runtime::Runtime;
use crate::{Error, Fault, Response};

pub(crate) enum Turn {
    Ended(Result<Response, Error>),
    Waits(Wait),
    Stuck(Wait),
}

pub(crate) struct Wait {
    pub(crate) error: Error,
    pub(crate) origin: OriginHealth,
    pub(crate) at_least: Duration,
    pub(crate) at_most: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OriginHealth {
    Answered,
    Failing,
    NotAsked,
}

impl Turn {
    pub(crate) fn into_result(self) -> Result<Response, Error> {
        match self {
            Self::Ended(result) => result,
            Self::Waits(wait) | Self::Stuck(wait) => Err(wait.error),
        }
    }
}

impl<T: Transport, R: Runtime> Engine<T, R> {
    pub(crate) async fn take_turn(&self, job: Job, sending: Sending) -> Turn {
        let stepped = self.step_job(Job { producer: self.producer(), ..job }, sending).await;
        let (bounds, error) = match (stepped.next, stepped.result) {
            (Next::Retry(bounds) | Next::Blocked(_, bounds), Err(error)) => (bounds, error),
            (_, result) => return Turn::Ended(result),
        };
        let origin = match error.attempts().last().map(|it| (it.status(), it.fault())) {
            None
            | Some((None, Some(Fault::Credentials | Fault::Unsendable | Fault::RequestBody))) => {
                OriginHealth::NotAsked
            }
            Some((Some(status), _)) if !status.is_server_error() && status != 429 => {
                OriginHealth::Answered
            }
            _ => OriginHealth::Failing,
        };
        let at_least = bounds.at_most.map_or(bounds.at_least, |most| most.min(bounds.at_least));
        let wait = Wait { error, origin, at_least, at_most: bounds.at_most };
        if let Next::Blocked(..) = stepped.next { Turn::Stuck(wait) } else { Turn::Waits(wait) }
    }
}
