//! What goes wrong in one run.

use std::fmt;

use http::StatusCode;

use crate::Outcome;
use crate::testing::ServerFault::{self, LoseAck, LoseRequest, StatusAfter, StatusBefore};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trouble {
    None,
    WorkerDiesAfterHandler,
    TwoWorkersTell,
    LateUnknown,
    EarlyUnknown,
    /// The first request meets it.
    Server(ServerFault),
    /// The first request's ack is lost, and the requests of that attempt's look-up meet this.
    Search(ServerFault),
    WorkerDiesAfterEffect,
}

const OF_HEARING: [Trouble; 4] = [
    Trouble::WorkerDiesAfterHandler,
    Trouble::TwoWorkersTell,
    Trouble::EarlyUnknown,
    Trouble::LateUnknown,
];

const OF_SENDING: [Trouble; 8] = [
    Trouble::Server(LoseRequest),
    Trouble::Server(LoseAck),
    Trouble::Server(StatusBefore(StatusCode::SERVICE_UNAVAILABLE)),
    Trouble::Server(StatusAfter(StatusCode::INTERNAL_SERVER_ERROR)),
    Trouble::Server(StatusAfter(StatusCode::SERVICE_UNAVAILABLE)),
    Trouble::Search(LoseRequest),
    Trouble::Search(StatusBefore(StatusCode::SERVICE_UNAVAILABLE)),
    Trouble::WorkerDiesAfterEffect,
];

impl Trouble {
    /// Those of hearing come first, since the others may bring one of them about, and would
    /// then name the handler's flaw less well.
    pub(super) fn all_before(ending: Outcome) -> impl Iterator<Item = Self> {
        let of_sending = OF_SENDING.into_iter().filter(move |_| ending == Outcome::Applied);
        OF_HEARING.into_iter().chain(of_sending)
    }

    pub(super) fn repeats_the_ending(self) -> bool {
        matches!(self, Self::WorkerDiesAfterHandler | Self::TwoWorkersTell)
    }

    /// What it means if the handler leaves another state than it does with no trouble.
    pub(super) fn flaw_in_handler(self) -> &'static str {
        match self {
            Self::WorkerDiesAfterHandler | Self::TwoWorkersTell => "is not safe to hear twice",
            Self::LateUnknown => "overwrites an ending",
            Self::EarlyUnknown => "takes Unknown for an ending, or misreads a look-up's answer",
            _ => "ends differently",
        }
    }

    pub(super) fn cure(self) -> &'static str {
        match self.repeats_the_ending() || self == Self::LateUnknown {
            true => ". Run the acknowledging statement in its transaction",
            false => "",
        }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("no fault"),
            Self::WorkerDiesAfterHandler => f.write_str("a worker that dies after the handler ran"),
            Self::TwoWorkersTell => f.write_str("two workers that tell the handler at once"),
            Self::LateUnknown => f.write_str("a late Unknown after the ending"),
            Self::EarlyUnknown => f.write_str("an Unknown before the ending"),
            Self::Server(fault) => fault.fmt(f),
            Self::Search(StatusBefore(status)) => write!(f, "a search that gets {status}"),
            Self::Search(_) => f.write_str("a search that is lost"),
            Self::WorkerDiesAfterEffect => f.write_str("a worker that dies after the effect"),
        }
    }
}
